import os
import re
import signal
from pathlib import Path

import pytest
import torch

import torchaam
from tests.cli.support import TINY, files_in, interrupt, metrics_of, points_of, rows_of
from torchaam.cli.datasets import dataset_of
from torchaam.cli.main import main
from torchaam.cli.settings import compose_settings
from torchaam.data.writing import write_dataset
from torchaam.evaluation.metrics import score
from torchaam.ops.boxes import tight_boxes
from torchaam.training import learning


@pytest.fixture
def no_report(monkeypatch):
    """For tests of the figures alone: drawing takes most of an evaluation's time."""
    monkeypatch.setattr("torchaam.evaluation.report.write_report", lambda *_: [])


def test_the_demo_needs_no_paths_and_a_second_run_gets_its_own_folder(no_report, capsys):
    for seed in (0, 1):
        assert main(["train", *TINY, "data.count=8", f"seed={seed}"]) == 0
    assert main(["evaluate", "data.count=3"]) == 0
    assert "train-2" in capsys.readouterr().out.split("Fitting")[1]
    assert os.listdir() == ["runs"]
    rows = rows_of("runs/evaluate-1")
    assert [(row["folder"], row["image"]) for row in rows] == [("", f"test_000{n}.png") for n in range(3)]


def test_results_are_replaced_only_on_request(train, capsys):
    Path("a").mkdir()
    Path("a/model.safetensors").write_text("earlier")
    assert train("out=a", "data.path=never-read") == 2
    assert "overwrite=true" in capsys.readouterr().err
    assert Path("a/model.safetensors").read_text() == "earlier"
    assert train("out=a/model.safetensors/b") == 2
    assert "cannot write" in capsys.readouterr().err
    assert train("out=a", "overwrite=true") == 0
    assert len(torchaam.AAM.load("a/model.safetensors").names) == 68


def test_ctrl_c_while_saving_leaves_nothing(train, monkeypatch):
    def interrupted(path, content):
        path.write_text("half")
        signal.default_int_handler(signal.SIGINT, None)  # a background job would ignore the signal itself

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    assert train("out=a") == 130
    assert os.listdir() == []


def test_folds_keep_groups_together(train, test_faces):
    assert train("out=a", "folds=2", r"data.groups=(\d)\.png") == 0
    rows = rows_of("a/crossvalidation")
    assert len({(row["image"][-5], row["fold"]) for row in rows}) == 10
    assert metrics_of("a/crossvalidation")["scored"]["value"] == len(rows) == 24
    assert {"boxed_mean_error", "learning_gain", "ok_but_wrong"} <= set(metrics_of("a/crossvalidation"))
    assert {"model.safetensors", "crossvalidation/report.html"} <= set(files_in("a"))
    assert {row["fold"] for row in rows} == {"0", "1"}
    errors = (points_of(rows) - test_faces.points).norm(dim=2).mean(1)
    assert [float(row["error_px"]) for row in rows] == pytest.approx(errors.tolist(), abs=1e-3)
    assert all(Path("a/crossvalidation", row["folder"], row["image"]).is_file() for row in rows)
    assert train("out=a", "overwrite=true") == 0
    assert sorted(os.listdir("a")) == ["model.safetensors", "train.yaml"]


def test_evaluate_gives_the_librarys_figures(evaluate, aam, test_faces, boxes):
    assert evaluate(f"data.boxes={boxes}", "normalise=[36,45]", "out=b") == 0
    assert {"report.html", "curve.png", "overlays.png"} <= set(files_in("b"))
    points = aam.fit(test_faces.images, test_faces.boxes).points.cpu()
    assert (points_of(rows_of("b")) - points).abs().mean() < 0.01
    metrics, expected = metrics_of("b"), score(points, test_faces, [36, 45]).mean_error.mean().item()
    assert metrics["mean_error"]["value"] == pytest.approx(expected, rel=0.01)
    assert metrics["throughput"]["value"] > 0 and "per second" in metrics["throughput"]["unit"]


def test_evaluates_columns_hold_what_their_titles_say(evaluate, no_report, aam, test_faces, boxes):
    assert evaluate(f"data.boxes={boxes}", "out=b") == 0
    rows, fit = rows_of("b"), aam.fit(test_faces.images, test_faces.boxes)
    scores = score(fit.points.cpu(), test_faces)
    expected = {"error": scores.mean_error, "error_px": scores.mean_error_px, "confidence": fit.confidence}
    expected |= {f"expected_error_{n}": fit.expected_error[:, n] for n in range(68)}
    expected |= {f"likelihood_{n}": fit.likelihood[:, n] for n in range(68)}
    for title, values in expected.items():
        assert [float(row[title]) for row in rows] == pytest.approx(values.tolist(), abs=0.02), title


def test_with_no_boxes_evaluate_gives_what_predict_does_and_the_boxed_figure_beside_it(
    evaluate, predict, no_report
):
    assert predict() == evaluate("out=a") == evaluate("start=perturbed", "out=b") == 0
    assert evaluate("start=perturbed", "seed=1", "out=c") == 0
    assert (points_of(rows_of("a")) - points_of(rows_of("out"))).abs().mean() < 0.01
    searched, boxed, reseeded = map(metrics_of, "abc")
    assert searched["boxed_mean_error"] == boxed["mean_error"] != reseeded["mean_error"]
    assert boxed["median_error"]["value"] < 3 and "boxed_mean_error" not in boxed
    assert evaluate("start=boxes") == evaluate("start=nowhere") == 2


def test_boxes_that_the_user_names_are_used_even_if_they_are_the_labels_own(evaluate, no_report, test_faces):
    rows = zip(test_faces.paths, tight_boxes(test_faces.points).tolist())
    lines = [",".join(map(str, [path, *box])) for path, box in rows]
    Path("tight.csv").write_text("\n".join(["image,left,top,right,bottom", *lines]))
    assert evaluate("data.boxes=tight.csv", "out=a") == 0
    assert "start: boxes" in Path("a/evaluate.yaml").read_text()


def test_evaluate_counts_the_fits_that_are_ok_and_those_of_them_that_are_wrong(evaluate, no_report, boxes):
    lines = boxes.read_text().splitlines()
    Path("poor.csv").write_text("\n".join([*lines[:-1], "test_0023.png,60,60,100,100"]))
    assert evaluate(f"data.boxes={boxes}", "out=b") == 0
    limit = metrics_of("b")["median_error"]["value"] + 1e-3
    assert evaluate("data.boxes=poor.csv", f"threshold={limit}", "out=a") == 0
    passed = [float(row["error"]) for row in rows_of("a") if row["ok"] == "1"]
    assert 24 > metrics_of("a")["ok"]["value"] == len(passed)
    assert (
        0 < metrics_of("a")["ok_but_wrong"]["value"] == sum(error > limit for error in passed) < len(passed)
    )


def test_evaluate_repeats_the_training_for_a_learning_curve(train, evaluate, no_report, capsys, monkeypatch):
    assert evaluate("learning_curve=true") == 2 and "train.yaml" in capsys.readouterr().err
    assert train("out=a") == 0
    trainings = interrupt(monkeypatch, learning, "train", call=0)
    assert evaluate("checkpoint=a/model.safetensors", "learning_curve=true", "start=perturbed", "out=b") == 0
    assert [len(data) for (data,) in trainings] == [7, 12]
    assert metrics_of("b")["learning_gain"]["value"] > 0


def test_landmarks_are_matched_by_name(evaluate, no_report, folder, aam, capsys):
    data = torchaam.load_dataset(folder)
    write_dataset(torchaam.Dataset(data.paths, data.points.flip(1), aam.names[::-1]), "turned.json", "coco")
    assert evaluate("data.path=turned.json", "out=a") == 0
    assert metrics_of("a")["median_error"]["value"] < 3
    write_dataset(torchaam.Dataset(data.paths, data.points[:, :30], aam.names[:30]), "few.json", "coco")
    assert evaluate("data.path=few.json") == 2
    assert "68 landmarks, but few.json has 30" in capsys.readouterr().err


def test_boxes_may_cover_one_split_alone(folder, boxes, test_faces):
    Path("some.csv").write_text("\n".join(boxes.read_text().splitlines()[:11]))
    settings = compose_settings(
        "evaluate", [f"data.path={folder}", r"data.splits.test=_000\d", "data.boxes=some.csv"]
    )
    assert torch.equal(dataset_of(settings.data).boxes, test_faces.boxes[:10])


def test_bioid_is_split_as_in_the_paper(real_sets):
    settings = compose_settings("train", ["data=bioid", f"data.path={real_sets / 'bioid'}"])
    assert len(dataset_of(settings.data)) == 750


def test_train_ends_with_the_held_out_error_and_points_to_deep_where_it_is_large(capsys, monkeypatch):
    def said(limit):
        monkeypatch.setattr("torchaam.training.adaptation._DEEP_ERROR", limit)
        assert main(["train", "model=fast", "data.count=20", "model.perturbations=20"]) == 0
        return capsys.readouterr().out

    good, poor = said(1.0), said(0.0)
    assert "model=deep" not in good and "model=deep is likely" in poor
    test = torchaam.demo_dataset("test", 30)
    fit = torchaam.AAM.load("runs/train-1/model.safetensors", "cpu").fit(test.images, test.boxes)
    foretold = float(re.search(r"held out in training: ([\d.]+) px", good)[1])
    assert 0.7 < foretold / (fit.points - test.points).norm(dim=2).mean() < 1.6
