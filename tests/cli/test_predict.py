import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import torchaam
from tests.cli.support import ROOT, files_in, points_of, rows_of
from torchaam.cli import processes


@pytest.mark.parametrize("boxed", [True, False])
def test_batches_give_a_row_per_image_in_order(predict, boxes, test_faces, boxed, monkeypatch):
    monkeypatch.setattr(processes, "BATCH", 7)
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
    assert sorted(float(row["x30"]) // 192 for row in rows[1:]) == [0, 1]


def test_earlier_overlays_are_not_taken_for_images(predict, folder):
    shutil.copy(folder / "test_0000.png", ".")
    assert predict("images=.", "overlays=true") == predict("images=.", "out=again") == 0
    assert rows_of("again") == rows_of("out")


def test_ctrl_c_keeps_the_earlier_file(predict, boxes, monkeypatch):
    fit, calls = torchaam.AAM.fit, []

    def interrupted(*arguments, **options):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit(*arguments, **options)

    Path("out").mkdir()
    Path("out/predictions.csv").write_text("earlier")
    monkeypatch.setattr(processes, "BATCH", 5)
    monkeypatch.setattr(torchaam.AAM, "fit", interrupted)
    assert predict(f"boxes={boxes}", "overwrite=true") == 130
    assert os.listdir("out") == ["predictions.csv"] and Path("out/predictions.csv").read_text() == "earlier"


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
