"""Beginning from labels, predictions and videos."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import torchaam
from tests.annotate.support import NAMES, labels_in, write_faces
from tests.data import other_tools
from torchaam.annotate.opening import open_project
from torchaam.annotate.project.frames import frame_numbers
from torchaam.annotate.project.predictions import read_predictions
from torchaam.annotate.project.shape import DOUBTFUL, ERROR, MARK, XY
from torchaam.annotate.results.order import Order
from torchaam.annotate.session import Session
from torchaam.cli.main import main
from torchaam.data.writing import WRITE_FORMATS
from torchaam.errors import InputError


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The first three of four images, in the current folder."""
    monkeypatch.chdir(tmp_path)
    truth = write_faces(tmp_path / "images")
    paths = [tmp_path / "images" / name for name in truth]
    return torchaam.Dataset.from_arrays(paths[:3], list(truth.values())[:3], NAMES, scale=0.1, lines=[(0, 1)])


@pytest.fixture
def label(monkeypatch, no_training):
    """Runs the command up to where it would serve, and returns its exit status."""
    monkeypatch.setattr("torchaam.annotate.server.Server.run", lambda server: server._socket.close())
    return lambda *settings: main(["label", "open=false", *settings])


def contents(path):
    return {file: file.read_bytes() for file in (path.rglob("*") if path.is_dir() else [path])}


@pytest.mark.parametrize("format", WRITE_FORMATS)
def test_labels_of_any_format_are_imported_and_never_written(data, format):
    source = Path("theirs" if format == "pts" else "theirs" + WRITE_FORMATS[format])
    torchaam.write_dataset(data, source, format)
    before = contents(source)
    with open_project(source, "images") as project:
        assert project.labels.name == "theirs.torchaam.json" and "only read" in project.notes[0]
        project.save("0.png", [])
        project.accept("3.png", data.points[0])
    with open_project(source) as project:  # what was deleted does not come back
        found = labels_in(project.labels)
    assert sorted(found) == ["1.png", "2.png", "3.png"] and contents(source) == before
    np.testing.assert_allclose(
        found["2.png"][0, :, :2], data.points[2], atol=0.5 if format == "dlib" else 1e-3
    )


def test_an_import_keeps_names_lines_and_scale_and_is_not_repeated_on_a_namesake(data):
    torchaam.write_dataset(data, "theirs.json", "coco")
    open_project("own.json", source="theirs.json").close()
    Path("images/0.png").rename("images/moved.png")
    Path("images/3.png").rename("images/0.png")
    open_project("own.json", source="theirs.json").close()
    own = torchaam.load_dataset("own.json")
    assert [path.name for path in own.paths] == ["moved.png", "1.png", "2.png"]
    assert (own.names, own.lines) == (NAMES, [[0, 1]]) and torch.equal(own.scale, data.scale)


def test_a_json_file_that_is_not_coco_is_imported(data):
    Image.new("L", (100, 50)).save("images/a.png")
    Path("one.json").write_text(other_tools.labelme(other_tools.shapes(), "images/a.png"))
    with open_project("own.json", "images", source="one.json") as project:
        assert list(labels_in(project.labels)) == ["a.png"]


def test_another_tools_file_with_no_labels_yet_gives_its_landmarks(data):
    document = {"images": [], "annotations": [], "categories": [{"id": 1, "keypoints": ["a", "b", "a"]}]}
    Path("theirs.json").write_text(json.dumps(document))
    with open_project("theirs.json", "images") as project:
        assert project.scheme.names == ["a", "b", "a (3)"]
    assert json.loads(Path("theirs.json").read_text()) == document


def test_the_curves_of_a_tps_file_become_curves(data):
    lines = [
        "LM=3",
        "10 10",
        "90 10",
        "50 90",
        "CURVES=1",
        "POINTS=3",
        "20 50",
        "50 60",
        "80 50",
        "IMAGE=0.png",
    ]
    Path("theirs.tps").write_text("\n".join(lines))
    with open_project("own.json", "images", source="theirs.tps") as project:
        assert [curve.landmarks for curve in project.scheme.curves] == [(3, 4, 5)]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["images=nowhere", "labels=a.json"], "no images there"),
        (["images=images", "labels=a.tps"], "ends in .json"),
        (["labels=a.json"], "images= must say"),
        (["images=images", "labels=notes.json"], "not valid JSON"),
        (["images=images", "data.path=none.tps"], "no such file"),
        (["images=images", "checkpoint=none.safetensors"], "none.safetensors"),
        (["images=images", "predictions=images"], "neither the folder of a run"),
        (["images=images", "model.rotaton=3"], "rotation"),
        (["images=images", "mm_per_pixel=0"], "above 0"),
    ],
)
def test_bad_settings_are_named_and_leave_nothing_behind(data, label, capsys, settings, words):
    Path("notes.json").write_text("my notes")
    assert label(*settings) == 2 and words in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["images", "notes.json"]


def test_with_no_settings_there_is_a_project_to_try(label, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert label() == 0 and "http://127.0.0.1:" in capsys.readouterr().out
    assert len(torchaam.load_dataset("runs/label-demo/labels.json")) == 2


def write_predictions(data):
    columns = {"confidence": [0.9, 0.1, 0.6], "ok": [1, 0, 1]}
    for format in ("csv", "coco"):
        torchaam.write_dataset(data, f"run/predictions{WRITE_FORMATS[format]}", format, columns)


def test_predictions_are_suggestions_and_the_least_confident_comes_first(data, no_training):
    write_predictions(data)
    with Session(open_project("own.json", "images"), predictions=read_predictions(Path("run"))) as session:
        assert session.upcoming() == ["1.png", "2.png", "0.png", "3.png"]
        assert list(session.statuses().values()) == ["suggested", "doubtful", "suggested", "new"]
        (shape,) = session.shapes("1.png")
    np.testing.assert_allclose(shape.table[:, XY], data.points[1], atol=1e-3)
    assert (shape.table[:, MARK] == DOUBTFUL).all() and labels_in("own.json") == {}


def test_a_review_keeps_the_runs_scale_and_reads_columns_by_name(data, label, tmp_path):
    titles = "a_x,a_y,b_x,b_y,c_x,c_y,confidence,expected_error_b,likelihood_a,mm_per_pixel"
    rows = [f"images/{number}.png,9,9,50,9,30,50,0.9,2.5,0.25,0.{number + 1}" for number in range(2)]
    Path("predictions.csv").write_text("\n".join([f"image,{titles}", *rows]))
    predictions = read_predictions(Path("predictions.csv"))
    assert (predictions[0].table[1, ERROR], predictions[0].likelihood[0]) == (2.5, 0.25)
    with Session(open_project("own.json", "images"), predictions=predictions) as session:
        session.project.accept("0.png", session.shapes("0.png")[0].table[:, XY])
        items = Order.of(session.project, tmp_path, [], True, False, {}).items
    assert [item.spacing for item in items] == [(0.1, 0.1), (0.2, 0.2), None, None]
    assert label("labels=own.json") == 0 and torchaam.load_dataset("own.json").scale == pytest.approx(0.1)
    assert (
        label("labels=own.json", "mm_per_pixel=0.5") == 0 and torchaam.load_dataset("own.json").scale == 0.5
    )


@pytest.mark.parametrize(
    "setting", ["predictions=run", "data.path=run/predictions.csv", "labels=run/predictions.json"]
)
def test_predictions_never_become_labels_by_being_named(data, label, setting):
    write_predictions(data)
    before = contents(Path("run"))
    assert label(setting) == 0
    assert labels_in("images-labels.json") == {} and contents(Path("run")) == before


def test_a_videos_frames_become_files_with_the_doubtful_ones_of_a_run(data, no_training):
    pytest.importorskip("av")
    with torchaam.video_encoder(Path("clip.mp4"), 25) as append:
        for shade in range(0, 240, 20):
            append(np.full((192, 192, 3), shade, np.uint8))
    Path("predictions.csv").write_text(
        "image,x0,y0,x1,y1,x2,y2,confidence,ok\n4,9,9,50,9,30,50,0.9,1\n7,9,9,50,9,30,60,0.1,0\n"
    )
    predictions = read_predictions(Path("predictions.csv"))
    project = open_project("own.json", "clip.mp4", frames=3, predictions=predictions)
    with Session(project, predictions=predictions) as session:
        assert [int(Path(name).stem) for name in project.images.names] == [0, 4, 7, 8]
        assert frame_numbers(project.images, project.labels) == [0, 4, 7, 8]
        name = session.upcoming()[0]
        project.accept(name, session.shapes(name)[0].table[:, XY])
    own = torchaam.load_dataset("own.json")
    assert own.points[0, 2, 1] == 60 and np.mean(Image.open(own.paths[0])) == pytest.approx(140, abs=3)
    Path("clip.mp4").rename("renamed.mp4")
    with open_project("own.json", "renamed.mp4", frames=3) as project:
        assert len(project.images.names) == 4 and list(project.entries) == [name]


@pytest.mark.parametrize(("format", "later"), [("sleap", False), ("tps", True)])
def test_labels_bring_their_images_into_the_project_of_a_video(data, label, format, later):
    pytest.importorskip("av")
    with torchaam.video_encoder(Path("clip.mp4"), 25) as append:
        for shade in range(0, 80, 20):
            append(np.full((192, 192, 3), shade, np.uint8))
    if format == "sleap":
        sio = pytest.importorskip("sleap_io")
        instance = sio.Instance.from_numpy(data.points[0].numpy(), skeleton=sio.Skeleton(list(NAMES)))
        frame = sio.LabeledFrame(sio.load_video("clip.mp4"), 2, [instance])
        sio.save_slp(sio.Labels([frame]), source := "theirs.slp")
    else:
        torchaam.write_dataset(data, source := "theirs.tps", "tps")
    assert not later or label("images=clip.mp4", "labels=own.json") == 0
    assert label(*["images=clip.mp4"] * (not later), "labels=own.json", f"data.path={source}") == 0
    theirs, own = torchaam.load_dataset(source), torchaam.load_dataset("own.json")
    torch.testing.assert_close(own.points, theirs.points)
    assert [path.read_bytes() for path in own.paths] == [path.read_bytes() for path in theirs.paths]
    with open_project("own.json") as project:
        assert frame_numbers(project.images, project.labels) == [0, 1, 2, 3, *[None] * len(own)]
        project.accept(project.images.names[1], data.points[0])
    with open_project("next.json", "clip.mp4", source="own.json") as project:  # its frames are not doubled
        assert len(project.images.names) == 4 + len(own) and project.images.names[1] in project.entries


def test_labels_with_other_landmarks_are_refused(project, data):
    project.close()
    torchaam.write_dataset(torchaam.Dataset.from_arrays(data.paths, data.points[:, :4]), "theirs.tps", "tps")
    with pytest.raises(InputError, match="4 landmarks are not the project's 6"):
        open_project(project.labels, source="theirs.tps")
