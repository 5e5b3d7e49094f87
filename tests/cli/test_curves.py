import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from tests.cli.support import TINY, files_in, points_of, rows_of
from torchaam import AAM, load_dataset, write_dataset
from torchaam.cli.main import main


def test_curves_are_trained_and_come_back_with_their_sliders(folder, boxes, device):
    data = load_dataset(folder)
    order = [36, 45, 30, *range(17)]  # three landmarks, then the jaw
    data = replace(data, points=data.points[:, order], names=list(map(str, range(20))))
    write_dataset(replace(data, curves=[list(range(3, 20))]), "jaws.tps", "tps")
    assert (
        main(["train", "data.path=jaws.tps", "data.semilandmarks=5", "out=a", f"device={device}", *TINY]) == 0
    )
    assert AAM.load("a/model.safetensors").curves == [[3, 4, 5, 6, 7]]
    predict = ["predict", "checkpoint=a/model.safetensors", f"images={folder}", f"boxes={boxes}", "out=b"]
    assert main([*predict, "format=tps"]) == 0
    assert Path("b/predictions.tps").read_text().count("CURVES=1\nPOINTS=5\n") == len(data)
    assert Path("b/predictions.sliders.csv").read_text() == "before,slide,after\n4,5,6\n5,6,7\n6,7,8\n"
    assert main([*predict, "overwrite=true"]) == 0
    assert files_in("b") == ["predictions.csv", "predictions.sliders.csv"]
    assert load_dataset("b").curves == [[3, 4, 5, 6, 7]]


def test_predictions_for_sleap(predict, boxes, aam):
    sleap_io = pytest.importorskip("sleap_io")
    assert predict("format=sleap", f"boxes={boxes}") == 0
    labels = sleap_io.load_slp("out/predictions.slp")
    points = torch.tensor(labels.numpy()).float()[:, 0]
    expected = points_of([row for row in rows_of("out") if row["ok"] == "1"])
    torch.testing.assert_close(points, expected, atol=1e-3, rtol=0)
    assert labels.skeleton.node_names == aam.names and len(labels.skeleton.edges) == len(aam.lines)


def test_predictions_for_ultralytics_replace_those_of_an_earlier_run(predict, folder):
    photos = Path("photos")
    photos.mkdir()
    first, *others = (Path(shutil.copy(image, photos)) for image in sorted(folder.glob("*.png"))[:3])
    arguments = ["format=ultralytics", "images=photos", "out=photos/out", "overwrite=true"]
    assert predict(*arguments) == 0
    first.unlink()
    assert predict(*arguments) == 0
    rows, data = rows_of("photos/out"), load_dataset("photos/out/ultralytics")
    assert [path.name for path in data.paths] == [row["image"] for row in rows] == [p.name for p in others]
    torch.testing.assert_close(data.points, points_of(rows), atol=1e-3, rtol=0)
    assert len(files_in("photos/out")) == 6
