import numpy as np
import pytest
import torch
from PIL import Image

from torchaam.data.boxes import match_boxes, read_boxes
from torchaam.data.dataset import Dataset
from torchaam.data.loading import load_dataset
from torchaam.errors import InputError

POINTS = np.array([[10.0, 20], [30, 5], [40, 45]])


@pytest.fixture
def make(tmp_path):
    """Write images, .pts files, and CSV files that list `rows`."""

    def make(*names, points=POINTS, rows=(), orientation=1):
        for name in names:
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".pts":
                path.write_text("{\n" + "".join(f"{x + 1} {y + 1}\n" for x, y in points) + "}")
            elif path.suffix == ".csv":
                lines = [",".join([row, *map(str, points.ravel())]) for row in rows]
                path.write_text("\n".join(["file,x1,y1,x2,y2,x3,y3", *lines]))
            else:
                exif = Image.Exif()
                exif[0x0112] = orientation
                Image.effect_noise((100, 50), 50).save(path, exif=exif)
        return path

    return make


def names(data, root):
    return [path.relative_to(root).as_posix() for path in data.paths]


def test_strays_are_left_out_with_one_warning(make, tmp_path, caplog):
    make("a10.jpg", "a10.pts", "a2.jpg", "a2.pts", "stray.pts", "bare.png", "more/bare2.png", "._a2.pts")
    data = load_dataset(tmp_path)
    assert names(data, tmp_path) == ["a2.jpg", "a10.jpg"] and data.boxes is None and data.scale is None
    (warning,) = caplog.records
    for name in ("stray.pts", "bare.png", "bare2.png"):
        assert name in warning.getMessage() and sum(name in note for note in data.notes) == 1


def test_one_message_names_every_bad_file(make, tmp_path):
    stems = ["good", "fine", "long", "collapsed", "outside", "empty", "cut"]
    make(*(stem + suffix for stem in stems for suffix in (".jpg", ".pts")))
    make("long.pts", points=np.r_[POINTS, POINTS])
    make("collapsed.pts", points=POINTS / 100)
    make("outside.pts", points=POINTS * 10)
    (tmp_path / "empty.jpg").write_bytes(b"")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:900])
    with pytest.raises(InputError, match=r"^5 problems") as caught:
        load_dataset(tmp_path)
    assert [stem for stem in stems if f"/{stem}." in str(caught.value)] == stems[2:]


def test_good_sets_are_not_decoded(make, tmp_path, monkeypatch):
    make("a.jpg", "a.pts", "b.png", "b.pts")
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda self: pytest.fail("decoded"))
    assert len(load_dataset(tmp_path)) == 2


@pytest.mark.parametrize("count", [2, 2001])
def test_landmark_limits(make, count):
    with pytest.raises(InputError, match="3 and 1,000"):
        load_dataset(make("a.jpg", "a.pts", points=np.resize(POINTS, (count, 2))))


@pytest.mark.parametrize(
    "image",
    ["set/train/sub/A.JPG", "set/a.png", "set/images/a.png", "set/images/x/a.png", "images/train/a.png"],
)
def test_images_are_found_nearby(make, tmp_path, monkeypatch, image):
    make("set/train/a.pts", image)
    assert names(load_dataset(tmp_path / "set/train"), tmp_path) == [image]
    monkeypatch.chdir(tmp_path / "set/train")
    data = load_dataset(".")
    assert data.paths[0].samefile(tmp_path / image) and not data.notes


def test_a_missing_image_is_not_replaced_by_a_namesake(make, tmp_path):
    make("train/1.pts", "train/2.pts", "train/2.jpg", "test/1.jpg")
    for images in (None, tmp_path):
        assert names(load_dataset(tmp_path / "train", images=images), tmp_path) == ["train/2.jpg"]
    with pytest.raises(InputError, match=r"'D:/train/1\.jpg' not found"):
        load_dataset(make("x.csv", rows=["D:/train/1.jpg", "D:/test/1.jpg"]))


def test_foreign_paths_match_by_their_last_folders(make, tmp_path):
    make("a/1.jpg", "b/1.jpg")
    data = load_dataset(make("x.csv", rows=[r"C:\data\B\1.JPG", "/home/me/a/1.png"]))
    assert names(data, tmp_path) == ["b/1.jpg", "a/1.jpg"]


def test_two_possible_images_are_reported(make, tmp_path):
    make("labels/a.pts", "images/a.jpg", "masks/a.png")
    with pytest.raises(InputError, match=r"images/a\.jpg, .*masks/a\.png"):
        load_dataset(tmp_path / "labels")
    assert names(load_dataset(tmp_path / "labels", images=tmp_path / "images"), tmp_path) == ["images/a.jpg"]


def test_two_sets_of_labels_are_reported(make, tmp_path):
    make("a.jpg", "a.pts", "predicted/a.pts")
    with pytest.raises(InputError, match="load one folder"):
        load_dataset(tmp_path)


def test_deeplabcut_project(make, tmp_path):
    header = "scorer,s,s,s,s,s,s\nbodyparts,n,n,e,e,t,t\ncoords,x,y,x,y,x,y\n"
    frames = [f"labeled-data/{video}/img1.png" for video in ("v1", "v2")]
    for frame in frames:
        for name in ("CollectedData_s.csv", "machinelabels.csv"):
            make(frame).with_name(name).write_text(f"{header}{frame},10,20,30,5,40,45")
    assert names(load_dataset(tmp_path), tmp_path) == frames
    (tmp_path / frames[0]).unlink()
    with pytest.raises(InputError, match="v1/CollectedData"):
        load_dataset(tmp_path)


def test_labels_that_fit_only_the_stored_pixels_are_read_so(make):
    points = POINTS + np.array([50, 0])
    data = load_dataset(make("a.jpg", "a.pts", points=points, orientation=6))
    assert data.points[0].tolist() == [[49 - y, x] for x, y in points] and "exif=stored" in data.notes[0]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_pts_that_fit_both_ways_need_the_setting(make, orientation):
    path = make("a.jpg", "a.pts", orientation=orientation)
    with pytest.raises(InputError, match="exif=upright"):
        load_dataset(path)
    assert load_dataset(path, exif="upright").points[0].tolist() == POINTS.tolist()
    assert load_dataset(path, exif="stored").points[0].tolist() != POINTS.tolist()


def test_doubtful_orientation_is_refused(make):
    path = make("a.jpg", "x.csv", rows=["a.jpg"], orientation=6)
    fits_upright_only = make("a.pts", points=POINTS + np.array([0, 40]))
    for labels in (path, fits_upright_only):
        with pytest.raises(InputError, match="exif=upright"):
            load_dataset(labels)


def test_boxes_go_to_the_objects_that_they_overlap(make, tmp_path):
    make("a.jpg", "a.pts", "b.jpg", "b.pts")
    make("a#2.pts", points=POINTS + np.array([50, 0]))
    boxes = tmp_path / "boxes.csv"
    boxes.write_text(
        "Image;Left;Top;Right;Bottom\nb.jpg;1;2;30;40\nc.jpg;;;;\nA.JPG;58;4;91,5;44\na.jpg;9;4;41;44\n"
    )
    assert load_dataset(tmp_path, boxes=boxes).boxes[:, 0].tolist() == [9, 58, 1]
    assert read_boxes(boxes)[0] == ["b.jpg", "A.JPG", "a.jpg"]
    index, found = match_boxes(boxes, [tmp_path / name for name in ("a.jpg", "c.jpg", "b.jpg")])
    assert index.tolist() == [0, 0, 2] and found[:, 2].tolist() == [91.5, 41, 30]
    boxes.write_text("image,left,top,right,bottom\na.jpg,9,4,41,44\n")
    with pytest.raises(InputError, match=r"(?s)no box.*a\.jpg.*no box.*b\.jpg"):
        load_dataset(tmp_path, boxes=boxes)


@pytest.mark.parametrize(
    "row, message", [("x/1.jpg,9,4,2,44", "line 2"), ("1.jpg,1,2,3,4", "could be"), ("2.jpg,1,2,3,4", "none")]
)
def test_bad_boxes(tmp_path, row, message):
    (tmp_path / "boxes.csv").write_text(f"image,left,top,right,bottom\n{row}")
    with pytest.raises(InputError, match=message):
        match_boxes(tmp_path / "boxes.csv", ["x/1.jpg", "y/1.jpg"])


def test_groups(make, tmp_path):
    make(*(f"2024_set/{stem}{suffix}" for stem in ("01_a", "01_b", "02_a") for suffix in (".jpg", ".pts")))
    assert load_dataset(tmp_path, groups=r"(\d+)_").groups == ["01", "01", "02"]
    (tmp_path / "groups.csv").write_text("image,group\n02_a,x\n01_a.jpg,y\n01_b.jpg,X\n")
    assert load_dataset(tmp_path, groups=str(tmp_path / "groups.csv")).groups == ["y", "X", "X"]
    with pytest.raises(InputError, match=r"01_b\.jpg.*no group"):
        load_dataset(tmp_path, groups=r"\d_a\.")


def test_from_arrays(device):
    images = torch.zeros(2, 1, 50, 100, device=device)
    points = torch.tensor(np.stack([POINTS, POINTS + 1]), device=device)
    data = Dataset.from_arrays(images, points, scale=0.5, groups=torch.tensor([4, 5])).subset([1])
    assert data.points.dtype == torch.float32 and data.points[0].tolist() == (POINTS + 1).tolist()
    assert (data.names, data.groups, data.scale.tolist()) == (["0", "1", "2"], ["5"], [0.5])
    assert data.images[0].shape == (1, 50, 100)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"points": POINTS}, r"\(N, P, 2\)"),
        ({"points": [POINTS, POINTS]}, "images must be"),
        ({"points": [POINTS * 0]}, "object 0: .*collapsed"),
        ({"images": [np.zeros(4)]}, "object 0: an image"),
        ({"names": ["a"]}, "names must be"),
        ({"boxes": [[5, 5, 1, 9]]}, "left < right"),
        ({"scale": 0}, "positive"),
    ],
)
def test_from_arrays_refuses(change, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(**{"images": [np.zeros((50, 100))], "points": [POINTS]} | change)
