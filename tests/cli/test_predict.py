import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import torchaam
from tests.cli.support import ROOT, files_in, points_of, rows_of
from torchaam.cli import fitting
from torchaam.data.writing import WRITE_FORMATS


@pytest.mark.parametrize("boxed", [True, False])
def test_batches_give_a_row_per_image_in_order(predict, boxes, test_faces, boxed, monkeypatch):
    monkeypatch.setattr(fitting, "_CPU_BATCH_COST", 7)
    assert predict(*[f"boxes={boxes}"] * boxed) == 0
    rows = rows_of("out")
    assert [row["image"] for row in rows] == [path.name for path in test_faces.paths]
    assert list(rows[0])[136:140] == ["y67", "confidence", "ok", "expected_error"]
    assert (points_of(rows) - test_faces.points).norm(dim=2).mean(1).median() < 2
    assert files_in("out") == ["predictions.csv"]


def test_bad_images_are_reported_and_the_rest_kept(predict, folder, boxes, test_faces, capsys):
    Path("in").mkdir()
    for name in ("=1+1.png", "cut.png", "no box.png"):
        shutil.copy(folder / "test_0000.png", Path("in", name))
    os.truncate("in/cut.png", 999)
    Image.new("L", (192, 192)).save("in/blank.png")
    box = boxes.read_text().splitlines()[1].split(",", 1)[1]
    named = [f"{name}.png,{box}" for name in ("cut", "=1+1", "blank", "=1+1")]
    Path("boxes.csv").write_text("\n".join(["image,left,top,right,bottom", *named]))
    assert predict("images=in", "boxes=boxes.csv", "overlays=true", "morphometrics=true", "format=tps") == 3
    rows = rows_of("out")
    assert [(row["image"], row["ok"], bool(row["x0"]), bool(row["problem"])) for row in rows] == [
        *[("'=1+1.png", "1", True, False)] * 2,
        ("blank.png", "0", True, False),
        ("cut.png", "0", False, True),
        ("no box.png", "0", False, True),
    ]
    size = (test_faces.points[0] - test_faces.points[0].mean(0)).norm().item()
    assert float(rows[0]["centroid_size"]) == pytest.approx(size, rel=0.05)
    assert files_in("out/overlays") == ["=1+1.png.png", "blank.png.png"]
    summary = capsys.readouterr().out.split("3 images need a look")[1]
    assert all(name in summary for name in ("cut.png", "no box.png", "blank.png"))


@pytest.mark.parametrize(("format", "name"), [("pts", "pts"), ("coco", "predictions.json")])
def test_other_formats_hold_the_same_points(predict, folder, boxes, format, name):
    assert predict(f"boxes={boxes}", f"format={format}") == 0
    written = torchaam.load_dataset(f"out/{name}", images=folder)
    torch.testing.assert_close(written.points, points_of(rows_of("out")), atol=1e-3, rtol=0)


def test_every_instance(predict, test_faces):
    Path("in").mkdir()
    Image.fromarray(np.hstack(test_faces.pixels[:2])).save("in/two.png")
    Image.new("L", (99, 99)).save("in/none.png")
    assert predict("images=in", "instances=all") == 0
    rows = rows_of("out")
    assert [(row["image"], row["problem"]) for row in rows] == [
        ("none.png", "no object found"),
        *[("two.png", "")] * 2,
    ]
    assert [row["object"] for row in rows] == ["1", "1", "2"]
    assert sorted(float(row["x30"]) // 192 for row in rows[1:]) == [0, 1]


def test_earlier_overlays_are_not_taken_for_images(predict, folder):
    shutil.copy(folder / "test_0000.png", ".")
    assert predict("images=.", "overlays=true") == predict("images=.", "out=again") == 0
    assert rows_of("again") == rows_of("out")


def test_each_column_holds_what_its_title_says(predict, aam, folder, boxes, test_faces):
    assert predict(f"boxes={boxes}") == 0
    rows, fit = rows_of("out"), aam.fit(test_faces.images, test_faces.boxes)
    expected = {"confidence": fit.confidence, "ok": fit.ok, "expected_error": fit.expected_error.mean(1)}
    expected |= {f"expected_error_{n}": fit.expected_error[:, n] for n in range(68)}
    for title, values in expected.items():
        assert [float(row[title]) for row in rows] == pytest.approx(values.float().tolist(), abs=0.02), title
    assert all(Path("out", row["folder"], row["image"]).samefile(folder / row["image"]) for row in rows)


@pytest.mark.parametrize("format", ["csv", "tps", "dlib", "coco", "pts"])
def test_only_good_fits_load_as_labels_and_on_their_own_images(predict, folder, format):
    for name in ("in", "out"):  # the second holds namesakes
        Path(name).mkdir()
        for number in range(3):
            shutil.copy(folder / f"test_000{number}.png", name)
    Image.new("L", (192, 192)).save("in/test_0001.png")
    assert predict("images=in", f"format={format}") == 0
    assert [row["ok"] for row in rows_of("out")] == ["1", "0", "1"]
    name = "pts" if format == "pts" else f"predictions{WRITE_FORMATS[format]}"
    paths = [path.resolve() for path in torchaam.load_dataset(f"out/{name}").paths]
    assert paths == [Path(f"in/test_000{number}.png").resolve() for number in (0, 2)]


def test_coco_has_scores(predict, boxes):
    assert predict(f"boxes={boxes}", "format=coco") == 0
    scores = [each["score"] for each in json.loads(Path("out/predictions.results.json").read_text())]
    assert scores == pytest.approx([float(row["confidence"]) for row in rows_of("out")], abs=1e-3)


def test_each_page_of_a_stack_gets_a_row(predict, test_faces):
    first, *others = map(Image.fromarray, test_faces.pixels[:3])
    first.save("stack.tif", save_all=True, append_images=others)
    assert predict("images=stack.tif", "overlays=true") == 0
    rows = rows_of("out")
    assert [row["image"] for row in rows] == [f"stack#page{page}.tif" for page in (1, 2, 3)]
    assert (points_of(rows) - test_faces.points[:3]).norm(dim=2).mean(1).max() < 4
    assert len(files_in("out/overlays")) == 3


def test_files_that_are_left_out_are_named(predict, folder, caplog):
    shutil.copy(folder / "test_0000.png", ".")
    Path("raw.cr2").write_bytes(bytes(99))
    assert predict("images=.") == 0
    assert "raw.cr2" in caplog.text


def test_predict_imports_nothing_that_it_does_not_need(checkpoint, folder, boxes, tmp_path):
    code = (
        "import sys; from torchaam.cli.main import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    )
    arguments = [
        "predict",
        f"checkpoint={checkpoint}",
        f"images={folder}",
        f"boxes={boxes}",
        f"out={tmp_path}",
    ]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=ROOT, check=True
    )
    # numba itself imports scipy's top level, to check its version.
    assert not {"matplotlib", "kornia", "scipy.spatial", "scipy.optimize", "jinja2"} & set(
        done.stdout.split()
    )


def test_a_slow_model_gets_short_batches():
    def longest(encoder):
        aam = SimpleNamespace(device=torch.device("cpu"), cascade=SimpleNamespace(encoder=encoder))
        return max(batch.stop - batch.start for batch in fitting.plan_batches(aam, [1] * 2000, [0] * 2000))

    assert longest(None) > 400 and longest(torch.nn.Identity()) <= 20
