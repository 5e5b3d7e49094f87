"""The files of StereoMorph, Psychomorph, labelme, CVAT, Label Studio and Ultralytics."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.data import other_tools as tools
from tests.data.other_tools import FILES, POINTS
from torchaam import Dataset, InputError, load_dataset, write_dataset

NAN = (np.nan, np.nan)
MOVED = {name: (x + 20, y + 2) for name, (x, y) in POINTS.items()}


@pytest.fixture
def save(tmp_path):
    def save(name, text=None):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("L", (100, 50)).save(tmp_path / name)
        else:
            (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    save("a.png")
    return save


def assert_objects(data, *objects):
    names = list(POINTS) if data.names[0] == "0" else data.names
    assert set(names) == set().union(*objects)
    np.testing.assert_allclose(data.points, [[each[name] for name in names] for each in objects], atol=1e-4)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_file_and_its_folder(save, name, encoding, line_end):
    path = save(name, "")
    path.write_bytes(FILES[name].replace("\n", line_end * 2).encode(encoding))
    for source in (path, path.parent):
        data = load_dataset(source)
        assert_objects(data, POINTS)
        assert data.paths == [path.with_name("a.png")]


@pytest.mark.parametrize("name", FILES)
def test_half_a_file_is_named(save, name):
    with pytest.raises(InputError, match=name):
        load_dataset(save(name, FILES[name][: 16 if name == "a.tem" else len(FILES[name]) * 3 // 4]))


@pytest.mark.parametrize("format", ["csv", "coco", "dlib", "tps"])
def test_these_files_do_not_disturb_other_labels(save, tmp_path, format):
    shape = [(round(x), y) for x, y in MOVED.values()]
    suffix = {"coco": "json", "dlib": "xml"}.get(format, format)
    write_dataset(Dataset.from_arrays([save("a.png")], [shape]), tmp_path / f"labels.{suffix}", format)
    for name, text in (FILES | {"data.yaml": "kpt_shape: [4, 3]", "b.json": "{", "b.txt": "\0"}).items():
        save(name, text)
    data = load_dataset(tmp_path)
    np.testing.assert_allclose(data.points, [shape])
    assert any("a.json" in note and "format=labelme loads it" in note for note in data.notes)
    assert_objects(load_dataset(tmp_path, format="labelme"), POINTS)


@pytest.mark.parametrize(("unit", "scale"), [("cm", 0.25), ("MM", 0.025), ("µm", 2.5e-5), ("inches", 0.635)])
def test_stereomorph_scales_become_millimetres(save, unit, scale):
    assert load_dataset(save("a.txt", tools.stereomorph(unit=unit))).scale.item() == pytest.approx(scale)


def test_an_unknown_unit_gives_no_scale(save):
    data = load_dataset(save("a.txt", tools.stereomorph(unit="cubits")))
    assert data.scale is None and "'cubits'" in data.notes[0]


def test_traced_curves_become_evenly_spaced(save, tmp_path):
    save("b.png")
    save("a.txt", tools.stereomorph(curves={"rim": [(10, 20), (11, 20), (30, 20), (30, 38)]}))
    save("b.txt", tools.stereomorph(curves={"rim": [(x, 9) for x in range(10, 30)]}))
    assert "curves=true" in load_dataset(tmp_path).notes[0]
    data = load_dataset(tmp_path, curves=True)
    corner = [(x, 20) for x in range(10, 30, 2)] + [(30, y) for y in range(20, 40, 2)]
    np.testing.assert_allclose(data.points[:, 4:], [corner, [(x, 9) for x in range(10, 30)]])
    assert data.names[3:6] == ["tail", "rim_1", "rim_2"]
    assert data.lines == [[index, index + 1] for index in range(4, 23)]
    (out,) = write_dataset(data, tmp_path / "out.tps", "tps")
    assert out.read_text().count("CURVES=1\nPOINTS=20\n") == 2
    np.testing.assert_allclose(load_dataset(out, curves=True).points, data.points, atol=1e-4)


def test_specimens_that_lack_a_landmark_or_a_curve_keep_the_layout_in_tps(save, tmp_path):
    curves, fewer = {"rim": [(10, 20), (30, 20)]}, dict(list(POINTS.items())[1:])
    for stem, points, own in (("a", fewer, curves), ("b", POINTS, curves), ("c", POINTS, {})):
        save(f"{stem}.png")
        save(f"{stem}.txt", tools.stereomorph(points, curves=own))
    (out,) = write_dataset(load_dataset(tmp_path, curves=True), tmp_path / "out.tps", "tps")
    assert out.read_text().count("LM=4\n") == out.read_text().count("POINTS=20\n") == 3


def test_an_accent_may_be_stored_in_either_way(save, tmp_path):
    save("b.png")
    for stem, name in (("a", "\u00f6hr"), ("b", "o\u0308hr")):
        save(f"{stem}.txt", tools.stereomorph(POINTS | {name: (50, 9)}))
    data = load_dataset(tmp_path)
    assert data.points.shape == (2, 5, 2) and data.points.isfinite().all()


@pytest.mark.parametrize(("name", "kind"), [("a.json", '"point"'), ("tasks.json", ': "keypointlabels"')])
def test_the_kind_of_a_shape_may_be_in_any_case(save, name, kind):
    assert_objects(load_dataset(save(name, FILES[name].replace(kind, kind.title(), 1))), POINTS)


def test_a_smaller_group_of_an_ljson_file_is_no_object(save):
    points = [(y, x) for x, y in POINTS.values()]
    groups = {"pupils": {"landmarks": {"points": points[:2]}}, "face": {"landmarks": {"points": points}}}
    data = load_dataset(save("a.ljson", json.dumps({"version": 3, "groups": groups})))
    assert_objects(data, POINTS)
    assert "fewer than 4 points" in data.notes[0]


def test_stereo_views_are_refused(save):
    text = "<shapes type=list>\n<landmarks.pixel type=list>\n</landmarks.pixel>\n</shapes>"
    with pytest.raises(InputError, match=r"a\.txt.*stereo views"):
        load_dataset(save("a.txt", text))


def test_tem_lines(save):
    assert load_dataset(save("a.tem", tools.tem())).lines == [[0, 1], [1, 2], [2, 3], [3, 1]]
    assert not load_dataset(save("a.tem", tools.tem(""))).notes
    data = load_dataset(save("a.tem", tools.tem("2\n0\n2\n0 1\n")))
    assert not data.lines and "damaged" in data.notes[0]
    with pytest.raises(InputError, match="declares 4 points, but more follow"):
        load_dataset(save("a.tem", tools.tem("5 6\n0\n")))


@pytest.mark.parametrize("suffix", ["txt", "json"])
def test_points_that_were_left_out_are_joined_by_name_even_if_numbered(save, tmp_path, suffix):
    whole = dict(zip(["1", "2", "3", "4", "10"], [*POINTS.values(), (50, 9)]))
    for stem, names in {"a": "1 2 3 4", "b": "10 3 2 1", "c": "1 2"}.items():
        points, image = {name: whole[name] for name in names.split()}, save(f"{stem}.png").name
        text = tools.stereomorph(points) if suffix == "txt" else tools.labelme(tools.shapes(points), image)
        save(f"{stem}.{suffix}", text)
    data = load_dataset(tmp_path)
    assert data.names == list(whole) and any("fewer than 3" in note for note in data.notes)
    assert_objects(data, whole | {"10": NAN}, whole | {"4": NAN})


def test_labelme_groups_and_boxes(save):
    others = tools.shapes({"mouse": [(95, 49), (25, 3)]}, 0, "rectangle")
    others += tools.shapes({"cage": [(1, 2), (9, 2), (9, 9)]}, kind="polygon")
    shapes = tools.shapes(MOVED, 0) + tools.shapes(POINTS, 5) + others
    data = load_dataset(save("labels/a.json", tools.labelme(shapes, "..\\a.png")))
    assert_objects(data, MOVED, POINTS)
    assert data.boxes[0].tolist() == [25, 3, 95, 49] and any("polygon" in note for note in data.notes)
    with pytest.raises(InputError, match=r"a\.json: has 'nose' more than once.*Group ID"):
        load_dataset(save("a.json", tools.labelme(tools.shapes() + tools.shapes(MOVED))))


def test_points_with_one_label_keep_their_order(save):
    shapes = [shape | {"label": "point"} for shape in tools.shapes()]
    assert_objects(load_dataset(save("a.json", tools.labelme(shapes))), POINTS)
    pairs = ";".join(f"{x},{y}" for x, y in POINTS.values())
    assert_objects(load_dataset(save("a.xml", tools.cvat(f'<points label="a" points="{pairs}"/>'))), POINTS)


def test_cvat_skeletons(save):
    first = tools.cvat_points(dict(reversed(POINTS.items())), ear='occluded="1"', no='outside="1"')
    skeletons = (f'<skeleton label="mouse">{each}</skeleton>' for each in (first, tools.cvat_points(MOVED)))
    data = load_dataset(save("a.xml", tools.cvat("".join(skeletons))))
    assert_objects(data, POINTS | {"no": NAN}, MOVED)
    assert data.names == list(POINTS) and data.lines == [[3, 1]]
    assert data.hidden.nonzero().tolist() == [[0, 1]]


def test_cvat_groups_and_videos(save):
    box = '<box label="mouse" xtl="25" ytl="3" xbr="95" ybr="49" group_id="2"/>'
    points = tools.cvat_points(POINTS, 'group_id="1"') + tools.cvat_points(MOVED, 'group_id="2"')
    data = load_dataset(save("a.xml", tools.cvat(box + points)))
    assert_objects(data, POINTS, MOVED)
    assert data.boxes[1].tolist() == [25, 3, 95, 49]
    with pytest.raises(InputError, match="CVAT for images"):
        load_dataset(save("a.xml", '<annotations><track id="0" label="mouse"/></annotations>'))


@pytest.mark.parametrize(
    "image",
    ["/data/local-files/?d=photos/a%20b.png", "s3://bucket/a b.png", "/data/upload/1/00ff00ff-a b.png"],
)
def test_label_studio_objects(save, image):
    box = {"type": "rectanglelabels", "value": {"x": 25, "y": 6, "width": 70, "height": 92, "rotation": 0}}
    relations = [{"type": "relation", "from_id": "B", "to_id": f"m{name}"} for name in POINTS]
    result = [*tools.regions(parentID="A"), *tools.regions(MOVED, "m"), box | {"id": "B"}, *relations]
    photo = save("photos/a b.png")
    data = load_dataset(save("tasks.json", tools.label_studio(result, image=image)))
    assert_objects(data, POINTS, MOVED)
    assert data.paths == [photo] * 2 and data.boxes[1].tolist() == [25, 3, 95, 49]


def test_two_annotations_of_a_task_are_repeats(save):
    path = save("tasks.json", tools.label_studio(tools.regions(), tools.regions(POINTS | {"nose": (12, 20)})))
    with pytest.raises(InputError, match="repeats"):
        load_dataset(path)
    assert_objects(load_dataset(path, repeats="mean"), POINTS | {"nose": (11, 20)})


@pytest.mark.parametrize(
    ("train", "folder"),
    [("images/train", "{}/train"), ("../train/images", "train/{}"), ("[train.txt]", "{}/train")],
)
def test_ultralytics_layouts(save, tmp_path, train, folder):
    image = save(f"set/{folder.format('images')}/a.1.png")
    labels = save(f"set/{folder.format('labels')}/a.1.txt", tools.ultralytics_row(["2.0", "1", "0", "2"]))
    save("set/train.txt", "./images/train/a.1.png\n")
    names = "kpt_names:\n  0: [nose, ear, no, tail]\ndownload: !!python/name:os.getcwd ''\n"
    save("set/mice.yaml", f"path: /gone\ntrain: {train}\nval: {train}\ntest:\nkpt_shape: [4, 3]\n{names}")
    data = load_dataset(tmp_path / "set")
    assert_objects(data, POINTS | {"no": NAN})
    assert data.paths == [image] and data.hidden.nonzero().tolist() == [[0, 1]] and not data.notes
    np.testing.assert_allclose(data.boxes, [[5, 2.5, 75, 47.5]], atol=1e-4)
    labels.write_text(tools.ultralytics_row([""] * 4))
    with pytest.raises(InputError, match=r"a\.1\.txt, line 1: 13 numbers"):
        load_dataset(tmp_path / "set")
    assert_objects(load_dataset(save("set/flat.yml", f"train: {train}\nkpt_shape: [4, 2]")), POINTS)


@pytest.mark.parametrize(("name", "shape"), [("stereomorph", (3, 96, 2)), ("webmorph", (2, 189, 2))])
def test_real_files(name, shape):
    folder = Path(os.environ.get("TORCHAAM_DATA", "missing")).parent / "formats" / name
    if not folder.is_dir():
        pytest.skip("needs the real files")
    data = load_dataset(folder, curves=True)
    assert data.points.shape == shape and data.lines and not data.notes


def test_two_people_may_draw_a_tasks_objects_in_another_order(save):
    first, second = tools.regions(parentID="a"), tools.regions(MOVED, "b", parentID="b")
    nudged = tools.regions({name: (x + 1, y) for name, (x, y) in POINTS.items()}, parentID="a")
    data = load_dataset(
        save("tasks.json", tools.label_studio(first + second, second + nudged)), repeats="mean"
    )
    assert len(data) == 2 and data.points[0, 0].tolist() == [POINTS["ear"][0] + 0.5, POINTS["ear"][1]]


def test_predictions_keep_landmarks_that_are_called_like_a_box(save):
    names = ["beak", "crop", "scale", "tail"]
    titles = [
        *(f"{name}_{axis}" for name in names for axis in "xy"),
        *(f"likelihood_{name}" for name in names),
    ]
    file = save("predictions.csv", f"image,{','.join(titles)}\na.png,10,20,30,5,40,45,70,30,1,1,1,1\n")
    assert load_dataset(file).names == names
