import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import torchaam
from tests.cli.support import files_in, points_of, rows_of
from torchaam.cli.main import main
from torchaam.data.video import read_frames
from torchaam.data.writing import write_dataset


@pytest.mark.parametrize(
    ("format", "out", "written"),
    [("tps", "a", "a/annotations.tps"), ("coco", "b.json", "b.json"), ("pts", "c", "c")],
)
def test_convert(folder, test_faces, format, out, written):
    arguments = ["convert", f"data.path={folder}", f"format={format}", f"out={out}"]
    assert main(arguments) == 0
    torch.testing.assert_close(
        torchaam.load_dataset(written, images=folder).points, test_faces.points, atol=1e-3, rtol=0
    )
    assert (main(arguments), main([*arguments, "overwrite=true"])) == (2, 0)


def test_check_ranks_swapped_points_first(folder, device):
    data = torchaam.load_dataset(folder)
    data.points[5, [36, 54]] = data.points[5, [54, 36]]
    write_dataset(data, "labels.tps", "tps")
    small = ["model=fast", "model.perturbations=20", "folds=2", "threads=1"]
    assert main(["check", "data.path=labels.tps", "out=a", f"device={device}", *small]) == 0
    assert files_in("a") == ["check.html", "suspects.csv"]
    with open("a/suspects.csv", newline="") as file:
        assert next(csv.DictReader(file))["image"] == "test_0005.png"


def test_track_a_folder_and_then_its_video(checkpoint, folder, test_faces, device):
    pytest.importorskip("av")
    Path("frames").mkdir()
    for step in range(5):
        Image.fromarray(np.roll(test_faces.pixels[0], 2 * step, 1)).save(f"frames/{step}.png")
    os.truncate("frames/2.png", 999)
    shutil.copy(folder / "test_0000.pts", "first.pts")
    track = ["track", f"checkpoint={checkpoint}", f"device={device}"]
    assert main([*track, "video=frames", "points=first.pts", "overlays=true", "out=a"]) == 3
    rows = rows_of("a")
    assert [row["ok"] for row in rows] == list("11011") and "2.png" in rows[2]["problem"]
    assert (points_of(rows)[4] - test_faces.points[0] - torch.tensor([8, 0])).norm(dim=1).mean() < 2
    assert len(list(read_frames("a/overlay.mp4"))) == 4
    assert main([*track, "video=a/overlay.mp4", f"box={test_faces.boxes[0].tolist()}", "out=b"]) == 0
    assert [float(row["time"]) for row in rows_of("b")] == pytest.approx([0, 0.04, 0.08, 0.12])
    assert main([*track, "video=frames", "box=[1,2]", "out=c"]) == 2
    assert not Path("c").exists()


def test_export_hands_the_model_and_a_free_path_to_the_exporter(checkpoint, monkeypatch):
    monkeypatch.setattr(
        "torchaam.cli.commands.export.export_onnx", lambda aam, path: path.write_text(str(len(aam.names)))
    )
    statuses = [
        main(["export", f"checkpoint={checkpoint}", f"out={out}"]) for out in ("a", "a/model.onnx", "b.onnx")
    ]
    assert statuses == [0, 2, 0]
    assert Path("a/model.onnx").read_text() == Path("b.onnx").read_text() == "68"
