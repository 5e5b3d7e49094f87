"""What `track` writes for several objects, gaps and several videos."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import torchaam
from tests.cli.support import contents_of, files_in, interrupt, points_of, rows_of
from torchaam.cli.main import main
from torchaam.data.video import read_frames, video_encoder
from torchaam.viz.style import identity_colour

HIDDEN, COUNT = [4, 5, 6], 10


@pytest.fixture(scope="module")
def frames(test_faces, tmp_path_factory):
    """Two faces that drift right by 2 pixels a frame. In the `HIDDEN` frames there is nothing."""
    folder = tmp_path_factory.mktemp("frames")
    for number in range(COUNT):
        frame = np.roll(np.hstack(test_faces.pixels[:2]), 2 * number - 10, 1)
        Image.fromarray(np.full_like(frame, 120) if number in HIDDEN else frame).save(
            folder / f"{number}.png"
        )
    return folder


@pytest.fixture
def track(checkpoint, device, frames, test_faces):
    boxes = (test_faces.boxes[:2].numpy() + np.array([[-10, 0] * 2, [182, 0] * 2])).tolist()

    def run(*more, instances=1):
        box = str(boxes[0] if instances == 1 else boxes).replace(" ", "")
        given = [f"checkpoint={checkpoint}", f"device={device}", f"video={frames}", "plot=false", "out=out"]
        return main(["track", *given, f"instances={instances}", f"box={box}", *more])

    return run


def errors_of(rows, test_faces):
    shifts = [[2 * int(row["frame"]) - 10 + 192 * int(row["track"]), 0] for row in rows]
    truth = test_faces.points[[int(row["track"]) for row in rows]].numpy() + np.array(shifts)[:, None]
    return np.linalg.norm(points_of(rows).numpy() - truth, axis=2).mean(1)


def test_a_short_gap_is_filled_and_marked_and_a_longer_one_is_not(track, test_faces, capsys):
    assert track("fill=3", instances=2) == 0
    said = capsys.readouterr().out
    assert "Filled 6 rows" in said and "in 7 of 10 frames" in said and "frames 4.png to 6.png\n" in said
    rows = rows_of("out")
    assert [(row["frame"], row["track"]) for row in rows] == [(str(n), t) for n in range(COUNT) for t in "01"]
    for row in rows:
        is_hidden = int(row["frame"]) in HIDDEN
        assert (row["ok"], row["filled"]) == (("0", "1") if is_hidden else ("1", "0"))
        assert (float(row["likelihood_30"]) < 0.5) == is_hidden
    points = points_of(rows).numpy()[::2]
    assert points[5] == pytest.approx((points[3] + points[7]) / 2, abs=0.05)
    assert errors_of(rows, test_faces).max() < 2
    assert track("fill=2", "out=raw", instances=2) == 0
    assert {row["filled"] for row in rows_of("raw")} == {"0"}
    assert [row for row in rows_of("raw") if row["ok"] == "1"] == [row for row in rows if row["ok"] == "1"]


@pytest.mark.parametrize("instances", [1, "all"])
def test_deeplabcuts_table_has_the_same_values(track, aam, instances):
    assert track("format=deeplabcut", instances=instances) == 0
    with open("out/predictions.deeplabcut.csv", newline="") as file:
        lines = list(csv.reader(file))
    levels, count = {line[0]: line[1:] for line in lines[:-COUNT]}, 1 if instances == 1 else 2
    assert list(levels) == ["scorer", *["individuals"] * (count - 1), "bodyparts", "coords"]
    assert levels["bodyparts"][::3] == aam.names * count and levels["coords"][:3] == ["x", "y", "likelihood"]
    values, rows = np.array(lines[-COUNT:], float), rows_of("out")
    assert values[:, 0].tolist() == list(range(COUNT))
    values = values[:, 1:].reshape(COUNT * count, 68, 3)
    assert values[..., :2] == pytest.approx(points_of(rows).numpy(), abs=1e-3)
    assert values[:, 7, 2].tolist() == [float(row["likelihood_7"]) for row in rows]


@pytest.mark.parametrize("instances", [1, "all"])
def test_movement_loads_deeplabcuts_table(track, aam, instances):
    movement = pytest.importorskip("movement.io")
    assert track("format=deeplabcut", instances=instances) == 0
    poses = movement.load_dataset("out/predictions.deeplabcut.csv", source_software="DeepLabCut", fps=25)
    rows, count, positions = rows_of("out"), 1 if instances == 1 else 2, poses["position"]
    assert positions.shape == (COUNT, 2, 68, count)  # time, axis, landmark and animal
    assert poses[positions.dims[2]].values.tolist() == aam.names
    points = positions.values.transpose(0, 3, 2, 1).reshape(-1, 68, 2)
    assert points == pytest.approx(points_of(rows).numpy(), abs=1e-3)
    likelihoods = poses["confidence"].values[:, 7].ravel()
    assert likelihoods == pytest.approx([float(row["likelihood_7"]) for row in rows])


def test_frames_with_nobody_keep_their_rows(track, frames, test_faces):
    Path("late").mkdir()
    for number, source in enumerate([4, 4, 0, 1]):
        Path(f"late/{number}.png").write_bytes((frames / f"{source}.png").read_bytes())
    Path("late/1.png").write_bytes(b"")
    assert track("video=late", "box=null", "format=deeplabcut", "plot=true", instances="all") == 3
    rows = rows_of("out")
    assert [row["track"] for row in rows] == ["", "", "0", "1", "0", "1"]
    assert rows[0]["problem"] == "no object found" and "1.png" in rows[1]["problem"]
    lines = Path("out/predictions.deeplabcut.csv").read_text().splitlines()[4:]
    assert [line[:11] for line in lines[:2]] == ["0,,,0.0000,", "1,,,0.0000,"] and len(lines) == 4


def test_columns_by_name_hold_the_same_and_read_back(track, predict, aam):
    assert track() == track("columns=names", "out=named") == 0
    assert predict("columns=names", "format=coco", "out=stills") == 0
    plain, named, name = rows_of("out"), rows_of("named"), aam.names[30]
    assert [list(row.values()) for row in plain] == [list(row.values()) for row in named]
    titles = {
        "x30": f"{name}_x",
        "likelihood_30": f"likelihood_{name}",
        "expected_error_30": f"expected_error_{name}",
    }
    assert all(plain[0][old] == named[0][new] and new in rows_of("stills")[0] for old, new in titles.items())
    first, second = (torchaam.load_dataset(f"{out}/predictions.csv") for out in ("out", "named"))
    assert second.names == aam.names and second.paths == first.paths and second.points.equal(first.points)


def test_the_video_and_the_plot_show_each_identity(track):
    pytest.importorskip("av")
    assert track("overlays=true", "plot=true", instances=2) == 0
    frame = next(read_frames("out/overlay.mp4")).image.astype(int)
    plot = np.asarray(Image.open("out/tracks.png").convert("RGB")).astype(int)
    for number, half in enumerate(np.hsplit(frame, 2)):
        colour = np.array(list(bytes.fromhex(identity_colour(number)[1:])))
        assert (plot == colour).all(2).any()
        tint = (half[..., 2] - half[..., 0]).sum()  # the frames are grey
        assert np.sign(tint) == np.sign(colour[2] - colour[0]) and abs(tint) > 5000


def test_the_plot_is_not_left_among_the_frames(track, frames, capsys):
    Path("own").mkdir()
    Path("own/0.png").write_bytes((frames / "0.png").read_bytes())
    assert track("video=own", "out=own/results", "plot=true") == 0
    assert files_in("own/results") == ["predictions.csv"] and "pass for" in capsys.readouterr().out


def test_a_resumed_run_of_several_is_an_unbroken_one(track, monkeypatch):
    assert track("format=deeplabcut", "out=whole", instances="all") == 0
    with monkeypatch.context() as patch:
        interrupt(patch, torchaam.Tracker, "advance", HIDDEN[1] + 1)
        assert track("format=deeplabcut", instances="all") == 130
    assert track("format=deeplabcut", "resume=true", instances="all") == 0
    assert contents_of("out") == contents_of("whole")


@pytest.fixture
def videos(test_faces):
    pytest.importorskip("av")
    for face, name in enumerate(["a.mp4", "a.MKV", "day 2/b.mp4"]):
        Path("videos", name).parent.mkdir(exist_ok=True)
        with video_encoder(Path("videos", name), 25) as append:
            for _ in range(2):
                append(np.dstack([test_faces.pixels[face]] * 3))
    Image.fromarray(test_faces.pixels[5]).save("videos/preview.png")


def test_a_folder_of_videos_goes_on_past_a_bad_one(track, videos, test_faces, capsys):
    Path("videos/bad.avi").write_bytes(b"not a video")
    given = "video=videos", "box=null", "overlays=true", "out=videos/results"
    assert track(*given) == 3 and "bad.avi" in capsys.readouterr().err
    for face, name in enumerate(["a_mp4", "a_MKV", "day 2/b"]):
        assert (points_of(rows_of(f"videos/results/{name}")) - test_faces.points[face]).norm(dim=2).mean() < 2
    before = contents_of("videos/results")
    assert track(*given) == 2 and "already there" in capsys.readouterr().err
    assert track(*given, "resume=true") == 3 and "3 of 4 videos" in capsys.readouterr().out
    assert contents_of("videos/results") == before


def test_a_glob_of_videos_is_resumed_where_it_stopped(track, videos, monkeypatch, capsys):
    given = "video=videos/**/*.mp4", "box=null"
    with monkeypatch.context() as patch:
        interrupt(patch, torchaam.Tracker, "advance", 4)
        assert track(*given) == 130 and "resume=true out=out\n" in capsys.readouterr().err
    calls = interrupt(monkeypatch, torchaam.Tracker, "advance", None)
    assert track(*given, "resume=true") == 0 and len(calls) == 1
    assert files_in("out") == ["a/predictions.csv", "day 2/b/predictions.csv"]
    assert track("video=videos", "out=boxed") == 2 and "one video" in capsys.readouterr().err


@pytest.mark.parametrize("setting", ["format=coco", "columns=name", "fill=-1", "instances=0"])
def test_wrong_settings_are_named(track, setting, capsys):
    assert track(setting) == 2 and setting in capsys.readouterr().err and not Path("out").exists()
