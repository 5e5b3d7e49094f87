"""`measurements=` in each command."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import torchaam
from tests.cli.support import contents_of, interrupt, metrics_of, points_of, rows_of
from torchaam.cli.main import main
from torchaam.data.video import video_encoder

FILE = "eyes: {distance: [36, 45]}\nroll: {direction: [36, 45]}\n"


@pytest.fixture(autouse=True)
def file(elsewhere):
    Path("m.yaml").write_text(FILE)


@pytest.fixture
def track(checkpoint, device):
    given = [f"checkpoint={checkpoint}", f"device={device}", "plot=false", "measurements=m.yaml", "out=out"]
    return lambda *more: main(["track", *given, *more])


def column(rows, title):
    return np.array([float(row[title] or "nan") for row in rows])


def assert_measured(rows, spacing, unit="mm", points=None, suffix=""):
    points = (points_of(rows) if points is None else points).double().numpy()
    x, y = ((points[:, 45] - points[:, 36]) * spacing).T
    np.testing.assert_allclose(column(rows, f"eyes_{unit}{suffix}"), np.hypot(x, y), rtol=1e-4)
    np.testing.assert_allclose(column(rows, f"roll_deg{suffix}"), np.degrees(np.arctan2(y, x)), atol=1e-3)


def test_predict_adds_them_and_resumes_only_with_the_same(
    predict, boxes, aam, test_faces, monkeypatch, capsys
):
    given = f"boxes={boxes}", "measurements=m.yaml", "mm_per_pixel=0.5", "resume=true"
    assert predict(*given, "out=whole") == 0
    rows, fit = rows_of("whole"), aam.fit(test_faces.images, test_faces.boxes)
    assert_measured(rows, 0.5)
    for title, values in torchaam.Measurements("m.yaml", aam.names).of_fits(aam, fit, 0.5).items():
        np.testing.assert_allclose(column(rows, title), values, rtol=1e-2, atol=1e-2)
    interrupt(monkeypatch, torchaam.AAM, "fit", 2)
    assert predict(*given) == 130
    Path("m.yaml").write_text(FILE.replace("45", "44"))
    assert predict(*given) == 2 and "the measurements" in capsys.readouterr().err
    Path("m.yaml").write_text(FILE + "# as it was")
    assert predict(*given) == 0 and contents_of("out") == contents_of("whole")


def test_track_measures_the_filled_points_also_when_resumed(track, test_faces, monkeypatch):
    Path("frames").mkdir()
    for number in range(6):
        frame = np.roll(test_faces.pixels[0], 2 * number, 1)
        Image.fromarray(frame * (number != 2)).save(f"frames/{number}.png")
    Path("frames/5.png").write_bytes(b"")
    assert track("video=frames", "out=whole") == 3
    rows = rows_of("whole")
    assert rows[2]["filled"] == "1" and rows[5]["eyes_px"] == rows[5]["eyes_px_expected_error"] == ""
    assert_measured(rows, 1, "px")
    errors = column(rows, "eyes_px_expected_error")
    assert errors[2] > 3 * errors[1] > 0
    interrupt(monkeypatch, torchaam.Tracker, "advance", 4)
    assert track("video=frames") == 130 and track("video=frames", "resume=true", "mm_per_pixel=2") == 2
    assert track("video=frames", "resume=true") == 3 and contents_of("out") == contents_of("whole")


def test_each_video_takes_its_own_scale(track, test_faces, caplog):
    pytest.importorskip("av")
    for day in "123":
        Path("videos", day).mkdir(parents=True)
        with video_encoder(Path("videos", day, "a.mp4"), 25) as append:
            append(np.dstack([test_faces.pixels[0]] * 3))
    Path("s.csv").write_text("id,video,mm_per_pixel\nx,1/a.mp4,0.1\ny,2/a.mp4,0.2\n")
    assert track("video=videos", "mm_per_pixel=s.csv") == 0 and "a.mp4: no scale" in caplog.text
    assert track("video=videos/2/a.mp4", "mm_per_pixel=s.csv", "out=one") == 0
    for out, scale, unit in (("out/1/a", 0.1, "mm"), ("one", 0.2, "mm"), ("out/3/a", 1, "px")):
        assert_measured(rows_of(out), scale, unit)
    assert rows_of("out/2/a")[0]["mm_per_pixel"] == "0.2"


def test_a_dicoms_unequal_spacing_reaches_every_command(predict, track, evaluate, aam, test_faces):
    from tests.data.images.test_dicom import saved, tagged  # skips without pydicom

    Path("scans").mkdir()
    spacing = np.array([[0.2, 0.2], [0.4, 0.1]])
    for row, (across, down) in enumerate(spacing.tolist()):
        saved(tagged(test_faces.pixels[0], PixelSpacing=[down, across]), f"scans/{row}.dcm")
    paths, labels = sorted(Path("scans").iterdir()), test_faces.points[[0, 0]]
    torchaam.write_dataset(torchaam.Dataset(paths, labels, aam.names), "scans", "pts")
    assert predict("images=scans", "measurements=m.yaml") == track("video=scans", "out=tracked") == 0
    assert evaluate("data.path=scans", "measurements=m.yaml", "start=perturbed", "out=scored") == 0
    for out in ("out", "tracked", "scored"):
        rows = rows_of(out)
        assert_measured(rows, spacing)
        assert [[row[f"mm_per_pixel{side}"] for side in ("", "_x", "_y")] for row in rows] == [
            ["0.2", "0.2", "0.2"],
            ["", "0.4", "0.1"],
        ]
    assert_measured(rows, spacing, points=labels, suffix="_label")
    metrics = {name: figure["value"] for name, figure in metrics_of("scored").items()}
    misses = np.linalg.norm((points_of(rows) - labels).numpy() * spacing[:, None], axis=2)
    assert metrics["mean_error_mm"] == pytest.approx(misses.mean(), rel=1e-3)
    gaps = column(rows, "eyes_mm") - column(rows, "eyes_mm_label")
    assert metrics["eyes_mm_bias"] == pytest.approx(gaps.mean(), abs=1e-4)
    assert Path("scored/report.html").read_text("utf-8").count('alt="The differences in') == 2
    in_python = torchaam.Measurements("m.yaml", aam.names).of_fits(aam, aam.fit(paths))
    np.testing.assert_allclose(in_python["eyes_mm"], column(rows_of("out"), "eyes_mm"), rtol=1e-3)


def test_convert_measures_labels(folder, capsys):
    given = "convert", f"data.path={folder}", "measurements=m.yaml", "mm_per_pixel=3"
    assert main([*given, "format=csv", "out=out/predictions.csv"]) == 0
    assert_measured(rows_of("out"), 3)
    assert main([*given, "format=tps"]) == 2 and "needs format=csv" in capsys.readouterr().err


def test_names_stay_text_and_do_not_pass_for_landmarks(predict, track, test_faces):
    names = ["=1+1", "a;@b", 'c,"d"', "likelihood_9", "x70", "z0", "visible", "confidence"]
    Path("m.yaml").write_text("".join(f"'{name}': {{angle: [0, 8, 16]}}\n" for name in names))
    Path("frames").mkdir()
    Image.fromarray(test_faces.pixels[0]).save("frames/1;=2.png")
    assert predict("images=frames", "measurements=m.yaml", "format=coco") == 0
    assert track("video=frames", "format=deeplabcut", "out=tracked") == 0
    for out in ("out", "tracked"):
        assert list(rows_of(out)[0])[-16::2] == ["'=1+1_deg", *(f"{name}_deg" for name in names[1:])]
        text = Path(out, "predictions.csv").read_text()
        assert '"a;@b_deg"' in text and '"1;=2.png"' in text
        assert torchaam.load_dataset(f"{out}/predictions.csv").points.allclose(points_of(rows_of(out)))
    assert len(next(csv.reader(Path("tracked/predictions.deeplabcut.csv").read_text().splitlines()))) == 205


@pytest.mark.parametrize(
    ("text", "words"),
    [("a: {distance: [36, 68]}", "no landmark '68'"), ("error: {distance: [0, 1]}", "choose another")],
)
def test_a_wrong_file_stops_each_command_before_its_work(
    predict, track, evaluate, train, folder, text, words, capsys
):
    Path("m.yaml").write_text(text)
    for command, *more in ([predict], [track, f"video={folder}"], [evaluate], [train, "folds=2"]):
        assert command("measurements=m.yaml", "out=out", *more) == 2 and words in capsys.readouterr().err
    assert train("measurements=m.yaml") == 2 and "folds=" in capsys.readouterr().err
    assert not Path("out").exists()
