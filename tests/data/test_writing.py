import csv
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from torchaam.data.dataset import Dataset
from torchaam.data.loading import load_dataset
from torchaam.data.writing import WRITE_FORMATS, csv_header, csv_rows, image_folder, write_dataset
from torchaam.errors import InputError

words = st.text("aB1 ,;'\"&<=+-@#ü字_", min_size=1, max_size=6).filter(lambda word: word == word.strip())
stems = st.text("aB1 ,;'\"&<=+-@#%ü字_.\n\r\t\\", min_size=1, max_size=6).filter(lambda stem: stem[0] != ".")
repeatable = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def save_image(path, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.effect_noise((90, 60), 60).save(path, exif=exif)
    return path


def random_points(objects, landmarks, seed=0):
    points = np.random.default_rng(seed).uniform(0, 58, (objects, landmarks, 2))
    points[:, 0], points[:, 1] = (2, 3), (50, 55)
    return points


@pytest.mark.parametrize("format", WRITE_FORMATS)
@repeatable
@given(
    images=st.lists(st.tuples(stems, st.integers(1, 8), st.integers(1, 3)), min_size=1, max_size=3),
    names=st.lists(words, min_size=3, max_size=12, unique=True),
    seed=st.integers(0, 999),
)
def test_round_trip(format, images, names, seed):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        paths = []
        for index, (stem, orientation, objects) in enumerate(images):
            paths += [
                save_image(root / f"d{index}"[: seed % 2 * 2] / f"{stem}{index}.jpg", orientation)
            ] * objects
        points = random_points(len(paths), len(names), seed)
        if format != "pts":
            points[1:, 3::2] = np.nan
        scale = np.where(np.arange(len(paths)) % 2, np.nan, 1e-5 + seed / 7)
        boxes = np.tile([1, 2, 51, 57], (len(paths), 1))
        data = Dataset.from_arrays(paths, points, names, boxes=boxes, scale=scale)
        out = root / ("labels" if format == "pts" else f"labels{WRITE_FORMATS[format]}")
        write_dataset(data, out, format)
        back = load_dataset(out)
    if format == "pts":  # a folder is read in the order of its names
        back = back.subset(sorted(range(len(back)), key=lambda row: paths.index(back.paths[row])))
    assert back.paths == data.paths
    np.testing.assert_allclose(back.points, data.points, atol=0.5 if format == "dlib" else 1e-4)
    if format in ("dlib", "coco"):
        assert back.names == names and back.boxes.equal(data.boxes)
    if format in ("tps", "coco", "csv"):
        np.testing.assert_allclose(back.scale, data.scale, rtol=1e-6)


@repeatable
@given(st.lists(st.floats(-9e7, 9e7) | st.floats(-2, 2) | st.just(np.nan), min_size=6, max_size=6))
def test_csv_digits_agree_with_python(values):
    cells = csv_rows(["a"], np.reshape(values, (1, 3, 2))).rstrip("\n").split(",")[1:]
    assert [cell == "" for cell in cells] == np.isnan(values).tolist()
    np.testing.assert_allclose([float(cell or "nan") for cell in cells], values, atol=5.1e-5, rtol=0)


@pytest.fixture
def data(tmp_path):
    paths = [save_image(tmp_path / "images" / name) for name in ("=1+1.jpg", "b.jpg", "b.png")]
    return Dataset.from_arrays(paths, random_points(3, 12))


def test_predictions_read_back(data, tmp_path, device):
    data.points[1] = torch.nan
    columns = {
        "confidence": torch.tensor([0.25, torch.nan, 1], device=device),
        "error": ["", "@bad, file", None],
    }
    (out,) = write_dataset(replace(data, points=data.points.to(device)), tmp_path / "p.csv", "csv", columns)
    rows = list(csv.reader(out.read_text().splitlines()))
    assert rows[0][:3] + rows[0][-4:] == ["image", "x0", "y0", "y11", "confidence", "error", "folder"]
    assert rows[1][0] == "'=1+1.jpg" and rows[2] == ["b.jpg", *[""] * 25, "'@bad, file", "images"]
    columns["folder"] = [image_folder(data.paths, tmp_path)] * 3
    images = [path.name for path in data.paths]
    assert out.read_text() == csv_header(12, list(columns)) + csv_rows(images, data.points, columns)
    back = load_dataset(out)
    assert back.paths == data.paths[::2] and "line 3" in back.notes[0]


def test_pts_keep_their_origin_and_spare_earlier_files(data, tmp_path):
    written = write_dataset(data, tmp_path / "one", "pts")
    assert [path.name for path in written] == ["=1+1.pts", "b.jpg.pts", "b.png.pts"]
    again = write_dataset(load_dataset(tmp_path / "one", origin=0), tmp_path / "two", "pts")
    assert [path.read_text() for path in again] == [path.read_text() for path in written]
    with pytest.raises(InputError, match="already there"):
        write_dataset(data, tmp_path / "one", "pts")


def test_what_a_format_cannot_hold_is_refused_or_reported(data, tmp_path, caplog):
    named = replace(data, names=list("abcdefghijkl"), scale=torch.ones(3))
    write_dataset(named, tmp_path / "named", "pts")
    assert "no landmark names" in caplog.text and "no scale" in caplog.text
    odd = [save_image(tmp_path / "R&D.png")] * 3
    write_dataset(replace(data, paths=odd), tmp_path / "odd.xml", "dlib")
    assert "rounded" in caplog.text and "R&D.png: dlib does not undo" in caplog.text
    data.points[2, 4] = torch.nan
    with pytest.raises(InputError, match=r"b\.png: pts cannot hold its missing points"):
        write_dataset(data, tmp_path / "gaps", "pts")
    assert not (tmp_path / "gaps").exists()


def test_a_failed_write_keeps_the_earlier_file(data, tmp_path):
    (out,) = write_dataset(data, tmp_path / "out" / "p.csv", "csv")
    before = out.read_text()
    with pytest.raises(InputError, match="2 values for 3"):
        write_dataset(data, out, "csv", {"short": [1, 2]})
    assert out.read_text() == before and list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("exif", ["stored", "upright"])
def test_coco_sizes_tell_a_quarter_turn(tmp_path, exif):
    data = Dataset.from_arrays([save_image(tmp_path / "a.jpg", 6)], random_points(1, 4))
    (out,) = write_dataset(data, tmp_path / "a.json", "coco", exif=exif)
    assert f'"width": {90 if exif == "stored" else 60}' in out.read_text()
    np.testing.assert_allclose(load_dataset(out).points, data.points, atol=1e-4)


@pytest.mark.parametrize("names", [None, list("zyxwvutsrqpo")])
def test_dlib_trains_with_the_landmarks_in_order(tmp_path, names):
    dlib = pytest.importorskip("dlib")
    paths = [save_image(tmp_path / "images" / f"ü {index}.png") for index in range(3)]
    points = random_points(1, 12).round().repeat(3, axis=0)
    (xml,) = write_dataset(Dataset.from_arrays(paths, points, names), tmp_path / "out" / "set.xml", "dlib")
    options = dlib.shape_predictor_training_options()
    options.cascade_depth, options.num_trees_per_cascade_level, options.oversampling_amount = 1, 2, 1
    dlib.train_shape_predictor(str(xml), str(tmp_path / "model.dat"), options)
    box = dlib.rectangle(*load_dataset(xml).boxes[0].int().tolist())
    shape = dlib.shape_predictor(str(tmp_path / "model.dat"))(np.array(Image.open(paths[0])), box)
    np.testing.assert_allclose([(part.x, part.y) for part in shape.parts()], points[0], atol=1)
