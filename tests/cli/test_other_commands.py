import csv
from pathlib import Path

import pytest
import torch

import torchaam
from tests.cli.support import files_in
from torchaam.cli.main import main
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


def test_export_hands_the_model_and_a_free_path_to_the_exporter(checkpoint, monkeypatch):
    monkeypatch.setattr(
        "torchaam.cli.commands.export.export_onnx",
        lambda aam, path, *options: path.write_text(str(len(aam.names))),
    )
    statuses = [
        main(["export", f"checkpoint={checkpoint}", f"out={out}"]) for out in ("a", "a/model.onnx", "b.onnx")
    ]
    assert statuses == [0, 2, 0]
    assert Path("a/model.onnx").read_text() == Path("b.onnx").read_text() == "68"
