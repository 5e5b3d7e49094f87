"""The scale, from wherever it comes, reaches the results."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

import torchaam
from tests.cli.support import interrupt, metrics_of, points_of, rows_of
from torchaam.data.scales import spacings

PATHS = [Path("/set/a.png"), Path("/set/b.png")]


def assert_sizes(rows, scales):
    spacing = np.reshape(scales, (len(rows), -1))  # one number each, or across and down
    points = points_of(rows).double().numpy() * spacing[:, None]
    sizes = np.sqrt(((points - points.mean(1, keepdims=True)) ** 2).sum((1, 2)))
    square = np.where(np.ptp(spacing, 1) == 0, spacing[:, 0], np.nan)
    for title, expected in (("mm_per_pixel", square), ("centroid_size_mm", sizes)):
        np.testing.assert_allclose([float(row[title] or "nan") for row in rows], expected, rtol=1e-4)


@pytest.mark.parametrize(("format", "file"), [("tps", "predictions.tps"), ("coco", "predictions.json")])
def test_one_number_reaches_every_file(predict, boxes, format, file):
    assert predict(f"boxes={boxes}", "mm_per_pixel=5e-5", f"format={format}", "morphometrics=true") == 0
    assert_sizes(rows_of("out"), [5e-5] * 24)
    for name in (file, "predictions.csv"):
        assert torchaam.load_dataset(f"out/{name}").scale.tolist() == pytest.approx([5e-5] * 24)


def test_a_table_goes_by_image_and_a_resumed_run_notices_a_change(predict, boxes, monkeypatch, capsys):
    table, given = Path("scales (1).csv"), [f"boxes={boxes}", "mm_per_pixel=scales (1).csv", "resume=true"]
    text = "image,mm_per_pixel\n" + "".join(f"test_{n:04}.png,{n / 100}\n" for n in range(23, 0, -1))
    table.write_text(text)
    interrupt(monkeypatch, torchaam.AAM, "fit", 2)
    assert predict(*given) == 130
    table.write_text(text.replace("0.23", "0.24"))
    assert predict(*given) == 2 and "the scales" in capsys.readouterr().err
    table.write_text(text)
    assert predict(*given) == 0
    assert_sizes(rows_of("out"), [np.nan, *np.arange(1, 24) / 100])


def test_dicom_files_bring_their_own_unless_one_is_given(predict, test_faces):
    from tests.data.images.test_dicom import saved, tagged  # skips without pydicom

    Path("scans").mkdir()
    for name, spacing in (("a.dcm", [0.2, 0.2]), ("b", [0.3, 0.3]), ("c.dcm", [0.2, 0.4])):
        saved(tagged(test_faces.pixels[0], PixelSpacing=spacing), f"scans/{name}")
    assert predict("images=scans") == predict("images=scans", "mm_per_pixel=2", "out=given") == 0
    assert_sizes(rows_of("out"), [[0.2, 0.2], [0.3, 0.3], [0.4, 0.2]])
    assert_sizes(rows_of("given"), [2, 2, 2])


def test_evaluate_gives_millimetres_and_the_shares_within_them(evaluate, boxes, test_faces):
    assert evaluate(f"data.boxes={boxes}", "mm_per_pixel=6", "out=a") == 0
    misses = 6 * (points_of(rows_of("a")) - test_faces.points).norm(dim=2)
    metrics = {name: figure["value"] for name, figure in metrics_of("a").items()}
    assert metrics["mean_error_mm"] == pytest.approx(misses.mean().item(), rel=1e-3)
    shares = {f"within_{mm}_mm": 100 * (misses <= mm).float().mean().item() for mm in (2, 2.5, 3, 4)}
    assert {name: metrics[name] for name in shares} == pytest.approx(shares, abs=0.2)
    page = Path("a/report.html").read_text("utf-8")
    assert len(set(shares.values())) == 4 and "Within 2.5 mm" in page
    each = [float(cell) for cell in re.findall(r">([\d.]+) %</td>", page)]
    assert sorted(each) == pytest.approx(sorted((100.0 * (misses <= 2)).mean(0).tolist()), abs=0.1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", "Scales\r\nFile name;mm per pixel\r\n\r\nA.PNG;0,005\r\nb.png;\r\nother.png;3\r\n"),
        ("s.TPS", "LM=0\nIMAGE=a.png\nSCALE=0.005\nLM=1\n1 2\nIMAGE=b.png\n"),
    ],
)
def test_an_image_that_a_file_leaves_out_keeps_its_own_scale_or_is_named(name, text, caplog):
    Path(name).write_text(text)
    known = torch.tensor([[1, 1], [2, 3]])
    assert spacings(name, PATHS, known).tolist() == [[0.005, 0.005], [2, 3]] and not caplog.text
    assert spacings(name, PATHS)[1].isnan().all() and "b.png: no scale" in caplog.text


def test_a_table_may_give_both_directions_and_name_a_whole_stack():
    Path("s.csv").write_text("image,mm_per_pixel_y,mm_per_pixel_x\ns.tif,1,2\ns#page2.tif,3,4\n")
    pages = [Path(f"/set/s#page{page}.tif") for page in (1, 2, 3)]
    assert spacings("s.csv", pages).tolist() == [[2, 1], [4, 3], [2, 1]]


@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf", "0,005", "0.2mm", True, [1]])
def test_a_wrong_number_is_refused(value):
    with pytest.raises(torchaam.InputError, match="must be a number above 0"):
        spacings(value, PATHS)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("a.png,0", "line 2: 0 is not a scale"),
        ("a.png,1\na.png,2", "line 3: 'a.png' already has the scale 1"),
        ("c.png,1", "no scale to any of the images"),
        ("a.png,big", "line 2"),
    ],
)
def test_a_wrong_table_is_refused(rows, words):
    Path("s.csv").write_text(f"image,mm_per_pixel\n{rows}")
    with pytest.raises(torchaam.InputError, match=words):
        spacings("s.csv", PATHS)
