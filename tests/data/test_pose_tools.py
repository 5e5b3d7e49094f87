"""SLEAP's and Ultralytics' files, written by sleap-io and read by it."""

import shutil
import socket
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from torchaam import Dataset, InputError, load_dataset, write_dataset
from torchaam.cli.main import main

NAMES = ["nose", "ear", "no", "tail"]
SHAPE = np.array([[10, 20], [30.5, 5], [40, 45], [70, 30.25]])
LINES = [[0, 1], [3, 1]]


@pytest.fixture
def sio():
    return pytest.importorskip("sleap_io")


@pytest.fixture
def data(tmp_path):
    """Five images of two sizes, two of them namesakes; the first has two objects."""
    paths = [tmp_path / "photos" / name for name in ("a.png", "b.jpg", "c.png", "d.tif", "more/a.png")]
    paths[-1].parent.mkdir(parents=True)
    for index, path in enumerate(paths):
        Image.new("RGB", (100, 60 + 20 * (index > 2)), (40 * index, 9, 200)).save(path)
    points = SHAPE + np.array([0, 12, 1, 2, 3, 4])[:, None, None]
    points[2, 1] = np.nan
    return Dataset.from_arrays([paths[0], *paths], points, NAMES, lines=LINES)


def assert_same(found, data):
    np.testing.assert_allclose(found.points, data.points, atol=1e-4)
    assert (found.names, found.lines) == (NAMES, LINES)


def test_sleap_io_loads_our_slp(sio, data, tmp_path):
    (out,) = write_dataset(data, tmp_path / "out" / "labels.slp", "sleap")
    labels = sio.load_slp(str(out))
    np.testing.assert_allclose([each.numpy() for frame in labels for each in frame.instances], data.points)
    assert labels.skeleton.node_names == NAMES and labels.skeleton.edge_inds == [(0, 1), (3, 1)]
    for frame, path in zip(labels, data.paths[1:], strict=True):
        np.testing.assert_array_equal(frame.image, Image.open(path))
    found = load_dataset(out.parent)
    assert_same(found, data)
    assert found.paths == data.paths


def test_sleap_io_loads_our_ultralytics_folder(sio, data, tmp_path):
    write_dataset(data, tmp_path / "out", "ultralytics")
    train, val = (sio.load_ultralytics(str(tmp_path / "out"), split=split) for split in ("train", "val"))
    assert (len(train), len(val)) == (4, 1)
    found = [each.numpy() for frame in [*train, *val] for each in frame.instances]
    np.testing.assert_allclose(found, data.points, atol=1e-4)
    assert val.skeleton.node_names == NAMES and val.skeleton.edge_inds == [(0, 1), (3, 1)]
    for frame, path in zip([*train, *val], data.paths[1:]):
        np.testing.assert_array_equal(frame.image, Image.open(path))


def test_ultralytics_keeps_groups_apart_and_reads_back(data, tmp_path):
    hidden = torch.zeros(6, 4, dtype=torch.bool)
    hidden[3, 2] = True
    data = replace(data, groups=list("xxxyyy"), hidden=hidden)
    data.points[0, 0, 0] = -2
    write_dataset(data, tmp_path / "out", "ultralytics")
    found = load_dataset(tmp_path / "out")
    data.points[0, 0] = torch.nan
    assert_same(found, data)
    assert [path.parts[-3] for path in found.paths] == ["train"] * 3 + ["val"] * 3
    assert found.hidden.equal(hidden) and not found.notes
    with pytest.raises(InputError, match="already there"):
        write_dataset(data, tmp_path / "out", "ultralytics", overwrite=True)


@pytest.mark.parametrize("format", ["sleap", "ultralytics"])
def test_turned_photographs_and_doubtful_predictions(sio, tmp_path, format):
    exif, pixels = Image.Exif(), np.zeros((100, 60), np.uint8)
    exif[0x0112] = 6
    pixels[89, 20] = 255  # the nose, at 10,20 in the upright image
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    data = Dataset.from_arrays([tmp_path / "a.png"] * 2, [SHAPE, SHAPE + 9], NAMES, lines=LINES)
    out = tmp_path / ("out.slp" if format == "sleap" else "out")
    write_dataset(data, out, format, {"ok": [1, 0]})
    (frame,) = sio.load_slp(str(out)) if format == "sleap" else sio.load_ultralytics(str(out))
    (instance,) = frame.instances
    x, y = instance.numpy()[0].round().astype(int)
    assert frame.image[y, x, 0] == 255
    np.testing.assert_allclose(load_dataset(out).points, [SHAPE], atol=1e-4)


def project(sio, folder, brightness=20):
    """Two videos, whose frames tell their place by their brightness."""
    folder.mkdir(exist_ok=True)
    skeleton, frames = sio.Skeleton(list(NAMES), edges=[("nose", "ear"), ("tail", "ear")]), []
    for number in range(2):
        film = [np.full((64, 96, 3), brightness + 100 * number + 20 * index, np.uint8) for index in range(4)]
        sio.save_video(np.array(film), str(folder / f"day{number}.mp4"))
        video = sio.load_video(str(folder / f"day{number}.mp4"))
        user = sio.Instance.from_numpy(SHAPE + number, skeleton=skeleton)
        user.points["visible"][1] = number == 0
        guess = sio.PredictedInstance.from_numpy(SHAPE + 9, skeleton=skeleton)
        frames += [sio.LabeledFrame(video, 2, [guess, user]), sio.LabeledFrame(video, 3, [guess])]
    return sio.Labels(frames)


def assert_frames(path, brightness):
    data = load_dataset(path)
    expected = np.array([SHAPE, SHAPE + 1])
    expected[1, 1] = np.nan
    np.testing.assert_allclose(data.points, expected)
    assert data.lines == LINES and any("predicted" in note for note in data.notes)
    means = [np.mean(Image.open(file)) for file in data.paths]
    np.testing.assert_allclose(means, [brightness + 40, brightness + 140], atol=4)  # the videos are lossy


def test_the_frames_of_videos_and_of_packages(sio, tmp_path):
    labels = project(sio, tmp_path / "old")
    sio.save_slp(labels, str(tmp_path / "old" / "labels.slp"))
    sio.save_slp(labels, str(tmp_path / "labels.pkg.slp"), embed="user", verbose=False)
    folder = shutil.move(tmp_path / "old", tmp_path / "moved")
    assert_frames(folder, 20)
    project(sio, folder, 50)  # other videos of the same names
    assert_frames(folder, 50)
    (folder / "day1.mp4").unlink()
    with pytest.raises(InputError, match=r"labels\.slp: its video .*day1\.mp4 is not found"):
        load_dataset(folder)
    shutil.rmtree(folder)
    assert_frames(tmp_path / "labels.pkg.slp", 20)


def test_a_video_at_a_web_address_is_not_fetched(sio, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/day.mp4"
        video = sio.Video(address, backend_metadata={"shape": (4, 64, 96, 3)}, open_backend=False)
        instance = sio.Instance.from_numpy(SHAPE, skeleton=sio.Skeleton(list(NAMES)))
        sio.save_slp(sio.Labels([sio.LabeledFrame(video, 0, [instance])]), str(tmp_path / "a.slp"))
        with pytest.raises(InputError, match=r"day\.mp4 is not found"):
            load_dataset(tmp_path / "a.slp")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_what_sleap_cannot_do_is_named(sio, tmp_path):
    (tmp_path / "bad.slp").write_text("no HDF5")
    with pytest.raises(InputError, match=r"bad\.slp: not a SLEAP file"):
        load_dataset(tmp_path / "bad.slp")
    Image.new("L", (100, 60)).save(tmp_path / "a.webp")
    with pytest.raises(InputError, match=r"a\.webp: SLEAP opens only"):
        write_dataset(Dataset.from_arrays([tmp_path / "a.webp"], [SHAPE]), tmp_path / "a.slp", "sleap")
    assert not (tmp_path / "a.slp").exists()


def test_the_missing_extra_is_named(data, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sleap_io", None)
    with pytest.raises(InputError, match=r"torchaam\[sleap\]: pip install .sleap-io"):
        write_dataset(data, tmp_path / "labels.slp", "sleap")
    (tmp_path / "labels.slp").touch()
    with pytest.raises(InputError, match='pip install "sleap-io'):
        load_dataset(tmp_path)
    write_dataset(data, tmp_path / "labels.json", "coco")
    assert_same(load_dataset(tmp_path), data)


@pytest.mark.parametrize(("format", "name"), [("sleap", "annotations.slp"), ("ultralytics", "data.yaml")])
def test_convert(sio, data, tmp_path, format, name):
    (source,) = write_dataset(data, tmp_path / "labels.json", "coco")
    assert main(["convert", f"data.path={source}", f"format={format}", f"out={tmp_path / 'out'}"]) == 0
    assert_same(load_dataset(tmp_path / "out" / name), data)
