"""What is in a label file but is no label, and what has to be joined, asked about or named."""

import json

import numpy as np
import pytest
from PIL import Image

from torchaam.data.dataset import Dataset
from torchaam.data.loading import load_dataset
from torchaam.errors import InputError

WIDTH, HEIGHT = 128, 96
NAMES = ["snout", "ear", "hip", "tail", "paw"]
SHAPE = np.array([[30.0, 25], [80, 20], [95, 55], [60, 70], [25, 55]])
POINTS = (SHAPE + np.random.default_rng(0).normal(0, 1, (6, 5, 2))).round(1)
FORMATS = ["pts", "asf", "ljson", "tps", "dlib", "coco", "deeplabcut", "csv"]


def table(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def deeplabcut(images, points, names=NAMES, axes="xy"):
    titles = [["scorer"], ["bodyparts"], ["coords"]]
    for name in names:
        for axis in axes:
            for row, cell in zip(titles, ("me", name, axis)):
                row.append(cell)
    return table(*titles, *([image, *np.ravel(shape)] for image, shape in zip(images, points)))


def coco(images, points, /, **changes):
    ids = {image: number for number, image in enumerate(dict.fromkeys(images))}
    return {
        "images": [{"id": number, "file_name": image} for image, number in ids.items()],
        "categories": [{"id": 1, "name": "stoat", "keypoints": NAMES}],
        "annotations": [
            {
                "id": row,
                "image_id": ids[image],
                "category_id": 1,
                "keypoints": np.c_[shape, [2] * 5].ravel().tolist(),
            }
            for row, (image, shape) in enumerate(zip(images, points))
        ],
    } | changes


def write(folder, format, points, images=None):
    """Files that hold the very numbers of `points`, as other tools write them. Returns the path to load."""
    images = images or [f"s{row}.png" for row in range(len(points))]
    rows = list(zip(images, points))

    def pairs(shape):
        return "".join(f"{x} {y}\n" for x, y in shape)

    def parts(shape):
        return "".join(f"<part name='{name}' x='{x}' y='{y}'/>" for name, (x, y) in enumerate(shape))

    if format == "pts":
        files = {f"{image[:-4]}.pts": "{\n" + pairs(shape) + "}" for image, shape in rows}
    elif format == "asf":
        lines = [[f"0 1 {x / WIDTH} {y / HEIGHT} 0 0 0" for x, y in shape] for shape in points]
        files = {f"{row}.asf": "\n".join(["5", *lines[row], image]) for row, image in enumerate(images)}
    elif format == "ljson":
        files = {
            f"{i[:-4]}.ljson": json.dumps({"landmarks": {"points": s[:, ::-1].tolist()}}) for i, s in rows
        }
    elif format == "tps":
        files = {"labels.tps": "".join(f"LM=5\n{pairs(shape)}IMAGE={image}\n" for image, shape in rows)}
    elif format == "dlib":
        box = "<box left='20' top='15' width='80' height='60'>"
        body = "".join(f"<image file='{image}'>{box}{parts(shape)}</box></image>" for image, shape in rows)
        files = {"labels.xml": f"<dataset><images>{body}</images></dataset>"}
    elif format == "coco":
        files = {"labels.json": json.dumps(coco(images, points), ensure_ascii=False)}
    elif format == "deeplabcut":
        files = {"labels.csv": deeplabcut(images, points)}
    else:
        titles = ["file", *(f"{name}_{axis}" for name in NAMES for axis in "xy")]
        files = {"labels.csv": table(titles, *([image, *shape.ravel()] for image, shape in rows))}
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return folder / name if name.startswith("labels") else folder


def add_images(folder, *names, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (WIDTH, HEIGHT)).save(folder / name, exif=exif)


@pytest.fixture
def folder(tmp_path):
    add_images(tmp_path, *(f"s{row}.png" for row in range(6)))
    return tmp_path


def load(path, **options):
    """With the file's own numbers as coordinates."""
    return load_dataset(path, **{"origin": 0, "y_axis": "down"} | options)


def assert_points(data, expected):
    np.testing.assert_allclose(data.points, expected, atol=1e-4)


@pytest.mark.parametrize("value", [0, -1, -999, 999, 9999, 2**31 - 1])
@pytest.mark.parametrize("format", FORMATS)
def test_placeholders_are_not_labels(folder, format, value):
    points = POINTS.copy()
    points[1, 2] = points[4] = value * np.array([WIDTH, HEIGHT]) if format == "asf" else value
    data = load(write(folder, format, points))
    points[1, 2] = np.nan
    assert_points(data, points[[0, 1, 2, 3, 5]])
    assert any("fewer than 3" in note for note in data.notes)
    assert any("taken as not labelled" in note for note in data.notes) or value == -1


@pytest.mark.parametrize("format", FORMATS)
def test_a_real_point_in_the_corner_stays(folder, format):
    points = POINTS.copy()
    points[1] = points[1] * 0.5 - points[1, 0] * 0.5  # the whole object lies in the corner
    assert_points(load(write(folder, format, points)), points)


def test_coco_is_believed_about_one_visible_point_in_the_corner(folder):
    points = POINTS.copy()
    points[1, 2] = 0
    data = load(write(folder, "coco", points))
    assert_points(data, points)
    assert "annotation id 1: a point at 0,0 is kept" in data.notes[0]


def test_placeholders_can_be_turned_off(folder):
    points = POINTS.copy()
    points[:, 0] = 0
    path = write(folder, "csv", points)
    assert load(path).points[:, 0].isnan().all() and "placeholders=false" in load(path).notes[0]
    assert_points(load(path, placeholders=False), points)


def test_an_unfinished_specimen_needs_no_image(folder):
    assert len(load(write(folder, "tps", [*POINTS, SHAPE * 0]))) == 6


def test_placeholders_in_arrays():
    images, points = np.zeros((6, HEIGHT, WIDTH)), POINTS.copy()
    points[1, 2] = 0
    once = Dataset.from_arrays(images, points)
    assert once.points[1, 2].tolist() == [0, 0] and "object 1" in once.notes[0]
    points[3, 4] = 0
    assert Dataset.from_arrays(images, points).points.isnan().any(2).nonzero().tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "titles",
    ["{0}_x,{0}_y,{0}_visible", "x{1},y{1},v{1}", "{0}.x,{0}.y,Visibility", "x_{0},y_{0},vis_{0}", None],
)
@pytest.mark.parametrize("off, on", [(0, 2), ("FALSE", "TRUE"), ("0.0", "")])
def test_visibility_columns(folder, titles, off, on):
    cells = np.dstack([POINTS, POINTS[..., 0]]).astype(object)
    cells[..., 2], cells[1, 2, 2] = on, off
    images = [f"s{row}.png" for row in range(6)]
    text = deeplabcut(images, cells, axes=["x", "y", "visible"])
    if titles:
        header = ["file", *(titles.format(name, index) for index, name in enumerate(NAMES))]
        text = table(header, *([image, *row.ravel()] for image, row in zip(images, cells)))
    (folder / "labels.csv").write_text(text)
    assert load(folder).points.isnan().any(2).nonzero().tolist() == [[1, 2]]


@pytest.mark.parametrize("axis", [0, 1])
def test_specimens_shifted_to_zero_are_refused(folder, axis):
    shifted = POINTS.copy()
    shifted[..., axis] -= shifted[..., axis].min(axis=1, keepdims=True)
    path = write(folder, "tps", shifted)
    with pytest.raises(InputError, match=f"lowest {'xy'[axis]} of each is exactly 0"):
        load_dataset(path)
    assert len(load_dataset(path, placeholders=False)) == 6
    (note,) = load_dataset(write(folder, "tps", [*POINTS[:5], shifted[5]])).notes
    assert "line 36" in note and "shifted" in note


def test_body_parts_are_joined_by_name(tmp_path):
    versions = {"v1": [0, 1, 2, 3], "v2": [4, 3, 2, 1, 0], "v3": [0, 1, 2, 4]}
    for row, (video, parts) in enumerate(versions.items()):
        image = f"labeled-data/{video}/a.png"
        add_images(tmp_path, image)
        names = [NAMES[part].upper() if video == "v3" else NAMES[part] for part in parts]
        text = deeplabcut([image], [POINTS[row, parts]], names)
        (tmp_path / image).with_name("CollectedData_me.csv").write_text(text)
    data, expected = load_dataset(tmp_path), POINTS[:3].copy()
    expected[0, 4] = expected[2, 3] = np.nan
    assert data.names == NAMES[::-1] and "no paw" in data.notes[0]
    assert_points(data, expected[:, ::-1])


def test_categories_are_joined_if_they_name_the_same_keypoints(folder):
    document = coco(["s0.png", "s1.png"], [POINTS[0], POINTS[1, ::-1]])
    document["annotations"][1]["category_id"] = 2
    document["categories"].append({"id": 2, "name": "weasel", "keypoints": NAMES[::-1]})
    (folder / "labels.json").write_text(json.dumps(document))
    assert_points(load(folder), POINTS[:2])
    document["categories"][1]["keypoints"] = [*NAMES[:4], "wheel"]
    (folder / "labels.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="stoat, weasel do not name the same"):
        load(folder)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "utf-8"])
@pytest.mark.parametrize("format", ["asf", "tps", "dlib", "coco", "deeplabcut", "csv"])
def test_encodings(tmp_path, format, encoding):
    for name in ("über.png", "ÃÕ.png", "cœur €.png", "niño é.png"):
        add_images(tmp_path, name)
        write(tmp_path, format, POINTS[:1], [name])
        (file,) = [file for file in tmp_path.iterdir() if file.suffix != ".png"]
        file.write_bytes(file.read_text("utf-8").encode(encoding))
        assert load(tmp_path).paths == [tmp_path / name]


@pytest.mark.parametrize(
    "titles",
    ["bbox_x,bbox_y", "BBox X,BBox Y,BBox W", "animal_x,animal_y,animal_width,animal_height", "tip_x"],
)
@pytest.mark.parametrize("numbered", [False, True])
def test_other_coordinates_are_named_and_not_read(folder, titles, numbered):
    header = [
        f"{axis}{index}" if numbered else f"{name}_{axis}"
        for index, name in enumerate(NAMES)
        for axis in "xy"
    ]
    others = titles.split(",")
    (folder / "x.csv").write_text(
        table(["file", *others, *header], ["s0.png", *[7] * len(others), *SHAPE.ravel()])
    )
    if titles == "tip_x" and not numbered:
        with pytest.raises(InputError, match="'tip' needs one x and one y"):
            load(folder)
        return
    data = load(folder)
    assert_points(data, [SHAPE])
    assert others[0] in data.notes[0]


@pytest.mark.parametrize("again", ["s0.png", "./S0.PNG", "s0"])
@pytest.mark.parametrize("format", ["asf", "tps", "dlib", "coco", "deeplabcut", "csv"])
def test_an_object_labelled_twice(folder, format, again):
    images = ["s0.png", "s1.png", again]
    same = load(write(folder, format, POINTS[[0, 1, 0]], images))
    assert len(same) == 2 and any("repeats another label" in note for note in same.notes)
    path = write(folder, format, POINTS[:3], images)
    with pytest.raises(InputError, match="labelled twice"):
        load(path)
    for repeats, expected in {"first": POINTS[:2], "last": POINTS[1:3], "all": POINTS[:3]}.items():
        assert_points(load(path, repeats=repeats), expected)
    assert_points(load(path, repeats="mean"), [(POINTS[0] + POINTS[2]) / 2, POINTS[1]])
    assert len(load(write(folder, format, [SHAPE / 2, SHAPE, SHAPE / 2 + 50], images))) == 3


def test_two_label_files_of_one_image(folder):
    write(folder, "pts", [SHAPE / 2, SHAPE / 2 + 50], ["s0.png", "s0.png.png"])
    with pytest.raises(InputError, match=r"labelled twice, by .*s0\.pts and .*s0\.png\.pts"):
        load(folder)


def test_a_name_that_may_be_a_second_label_or_a_missing_image(folder):
    with pytest.raises(InputError, match=r"unless it is .*s0\.png, which .*line 2 labels too"):
        load(write(folder, "csv", POINTS[:2], ["s0.png", "s0.jpg"]))


@pytest.mark.parametrize(
    "box", [[100, 75, 125, 95], [0.2, 0.2, 0.8, 0.7], [50, 40, 53, 43], [90, 65, 160, 115]]
)
def test_boxes_that_miss_their_objects(folder, box):
    (folder / "boxes.csv").write_text(table(["image", "left", "top", "right", "bottom"], ["s0.png", *box]))
    with pytest.raises(InputError, match=r"s0\.png: the box .* misses"):
        load(write(folder, "tps", [SHAPE]), boxes=folder / "boxes.csv")
    with pytest.raises(InputError, match=r"object 0: the box .* misses"):
        Dataset.from_arrays([folder / "s0.png"], [SHAPE], boxes=[box])
    document = coco(["s0.png", "s1.png"], [SHAPE, SHAPE])
    document["annotations"][0]["bbox"] = [*box[:2], box[2] - box[0], box[3] - box[1]]
    document["annotations"][1]["bbox"] = [20, 20, 80, 50]
    (folder / "labels.json").write_text(json.dumps(document))
    data = load(folder / "labels.json")
    assert data.boxes.tolist() == [[25, 20, 95, 70], [20, 20, 100, 70]] and "misses" in data.notes[0]


def test_boxes_are_flipped_with_their_points(folder):
    assert load(write(folder, "dlib", [SHAPE]), y_axis="up").boxes.tolist() == [[20, 22, 99, 81]]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("orientation", [2, 3, 6])
def test_turned_photographs_are_asked_about(tmp_path, format, orientation):
    add_images(tmp_path, "a.jpg", orientation=orientation)
    path = write(tmp_path, format, [SHAPE], ["a.jpg"])
    with pytest.raises(InputError, match="set exif="):
        load(path)
    assert len(load(path, exif="upright")) == 1


def test_label_studio_declares_the_stored_size_but_labels_the_upright_image(tmp_path):
    add_images(tmp_path, "a.jpg", orientation=6)
    images, path = (
        [{"id": 0, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT}],
        tmp_path / "result.json",
    )
    path.write_text(json.dumps(coco(["a.jpg"], [SHAPE], images=images)))
    with pytest.raises(InputError, match="set exif="):
        load(path)
    assert_points(load(path, exif="upright"), [SHAPE])
    low = SHAPE + np.array([0, 50])  # these fit the upright image alone
    path.write_text(json.dumps(coco(["a.jpg"], [low], images=images)))
    assert_points(load(path), [low])


def test_files_that_look_like_labels_are_named(folder):
    write(folder, "pts", POINTS)
    write(folder, "coco", POINTS)
    strays = {
        "v2/weights.h5": "",
        "s1.lms": "",
        "shapes.txt": "<landmarks.pixel>",
        "yolo.txt": "0 0.5 0.5 0.2 0.2 0.4 0.4 2\n",
        "cvat.xml": "<annotations>",
    }
    (folder / "v2").mkdir()
    for name, text in (strays | {"README.txt": "Made in 2020.", "config.yaml": "a: 1"}).items():
        (folder / name).write_text(text)
    named = {note.partition(": ")[0] for note in load(folder).notes}
    assert named == {str(folder / name) for name in [*strays, "labels.json"]}
    with pytest.raises(InputError, match=r"no format that torchaam reads: .*weights\.h5"):
        load(folder / "v2")


def test_a_damaged_deeplabcut_file_is_not_passed_over(folder):
    (folder / "CollectedData_a.csv").write_text(deeplabcut(["s0.png"], [SHAPE]))
    (folder / "CollectedData_a.h5").touch()
    assert not load(folder).notes
    (folder / "CollectedData_b.csv").write_text("")
    with pytest.raises(InputError, match="CollectedData_b"):
        load(folder)


@pytest.mark.parametrize("format", ["asf", "tps", "dlib", "coco", "deeplabcut", "csv"])
def test_going_on_without_missing_images(folder, format):
    path = write(folder, format, POINTS)
    (folder / "s1.png").unlink()
    (folder / "s2.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"(?s)s1\.png.*skip_missing=true"):
        load(path)
    data = load(path, skip_missing=True)
    assert_points(data, POINTS[[0, 3, 4, 5]])
    assert "s1.png" in data.notes[0] and "s2.png" in data.notes[1]


def test_a_list_is_joined(folder, monkeypatch):
    monkeypatch.chdir(folder)
    first = write(folder, "csv", POINTS[:2])
    second = write(folder, "tps", POINTS[1:4], ["s1.png", "s2.png", "s3.png"])
    data = load([first, second.name], groups=r"s(\d)")
    assert_points(data, POINTS[:4])
    assert data.names == NAMES and data.groups == list("0123") and data.sources[2] == "labels.tps, line 8"
    second.write_text("LM=3\n1 2\n30 4\n5 60\nID=s5\n")
    with pytest.raises(InputError, match=r"3 points, where .*labels\.csv, line 2 has 5"):
        load([first, second])
    for wrong in ([], [first, 3], None):
        with pytest.raises(InputError, match="list of one or more paths"):
            load_dataset(wrong)


def test_pages_of_a_stack_are_found(tmp_path):
    (tmp_path / "images").mkdir()
    page = Image.new("L", (WIDTH, HEIGHT))
    page.save(tmp_path / "images" / "stack.tif", save_all=True, append_images=[page])
    names = ["stack#page1.tif", "stack#page2.tif"]
    for format in ("csv", "pts"):
        for images in (None, tmp_path / "images"):
            data = load(write(tmp_path, format, POINTS[:2], names), images=images)
            assert data.paths == [tmp_path / "images" / name for name in names]


@pytest.mark.parametrize("format", ["tps", "csv", "coco"])
def test_a_placeholder_whose_y_was_flipped(folder, format):
    points = POINTS.copy()
    points[:2, 1] = 0, HEIGHT
    data = load_dataset(write(folder, format, points))
    assert data.points.isnan().all(2).nonzero().tolist() == [[0, 1], [1, 1]]
    assert any("left corner" in note for note in data.notes)


def test_a_tps_in_millimetres_is_refused(folder):
    path = write(folder, "tps", POINTS / 25)
    with pytest.raises(InputError, match="not in pixels"):
        load_dataset(path)
    assert len(load_dataset(path, placeholders=False)) == len(POINTS)


@pytest.mark.parametrize("pair", ["crop_offset_x,crop_offset_y", "mm_per_px_x,mm_per_px_y", "finX,finY"])
def test_further_pairs_of_columns_are_named(folder, pair):
    header = ["image", *(f"{name}_{axis}" for name in NAMES for axis in "xy"), pair]
    rows = [[f"s{row}.png", *shape.ravel(), 40, 50] for row, shape in enumerate(POINTS)]
    (folder / "wide.csv").write_text(table(header, *rows))
    data = load_dataset(folder / "wide.csv")
    assert data.names == NAMES and pair.replace(",", ", ") in data.notes[0]


def test_coco_categories_that_differ_in_case_or_have_no_points(folder):
    document = coco([f"s{row}.png" for row in range(6)], POINTS)
    document["categories"] += [
        {"id": 2, "name": "weasel", "keypoints": [name.upper() for name in NAMES]},
        {"id": 3, "name": "cage", "keypoints": ["a", "b", "c"]},
    ]
    document["annotations"][1]["category_id"] = 2
    document["annotations"].append({"id": 9, "image_id": 0, "category_id": 3, "keypoints": [0] * 9})
    (folder / "kinds.json").write_text(json.dumps(document))
    np.testing.assert_allclose(load_dataset(folder / "kinds.json").points, POINTS, atol=1e-4)


@pytest.mark.parametrize("name, encoding", [("mine.lm", "ascii"), ("mine.csv", "utf-16-le")])
def test_numbers_under_any_suffix_or_encoding_are_named(folder, name, encoding):
    (folder / name).write_text("1 2\n3 4\n5 6\n7 8\n", encoding)
    with pytest.raises(InputError, match=name):
        load_dataset(folder)
