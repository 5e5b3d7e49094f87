import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from torchaam.data.dataset import Dataset
from torchaam.errors import InputError
from torchaam.evaluation import metrics
from torchaam.ops import chunks

NAN, INF = math.nan, math.inf
TRIANGLE = torch.tensor([[0.0, 0], [30, 0], [30, 40]])  # sides 30, 40 and, as the diagonal, 50


def dataset(points, **columns):
    names = list("abcdefghijklmnopqrst"[: points.shape[1]])
    return Dataset([Path(f"{index}.png") for index in range(len(points))], points, names, **columns)


def values(scores):
    summary = json.loads(json.dumps(scores.summary(), allow_nan=False))
    assert all(figure["unit"] for figure in summary.values())
    return {name: figure["value"] for name, figure in summary.items()}


def assert_equals(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected).to(actual), equal_nan=True, atol=1e-5, rtol=0)


def test_distances_tell_missing_labels_from_missing_predictions(device):
    truth = torch.tensor([[[1, 1], [NAN, 0], [0, 0], [NAN, NAN], [0, 0]]], device=device)
    predicted = torch.tensor([[[4, 5], [0, 0], [NAN, 0], [NAN, NAN], [-INF, 0]]], device=device)
    assert_equals(metrics.point_distances(predicted, truth), [[5, NAN, INF, NAN, INF]])


def test_lengths_use_labelled_points_only(device):
    truth = TRIANGLE.repeat(4, 1, 1).to(device)
    truth[1, 0, 1] = truth[2, 1:] = truth[3] = NAN
    assert_equals(metrics.normalising_length(truth), [50, 40, NAN, NAN])
    assert_equals(metrics.normalising_length(truth, (0, 1)), [30, NAN, NAN, NAN])
    assert_equals(metrics.normalising_length(truth, ("c", 1), ["a", "b", "c"]), [40, 40, NAN, NAN])


def test_curve_failure_rate_and_area(device):
    errors = torch.tensor([10, 2, NAN, 30, INF, 4], device=device)
    assert_equals(metrics.cumulative_curve(errors, torch.tensor([0, 2, 5, 10, 99])), [0, 0.2, 0.4, 0.6, 0.8])
    assert_equals(metrics.failure_rate(errors), 0.4)
    assert_equals(metrics.failure_rate(errors, 3), 0.8)
    assert_equals(metrics.area_under_curve(errors), (0.2 * 2 + 0.4 * 6) / 10)


def test_summary_of_a_worked_example(device):
    truth = torch.stack([TRIANGLE, 2 * TRIANGLE])
    offsets = torch.tensor([[[3.0, 4], [1, 0], [0, 0]], [[12, 0], [0, 12], [-12, 0]]])
    data = dataset(truth, scale=torch.tensor([0.5, NAN]))
    scores = metrics.score((truth + offsets).to(device), data)
    rms = math.sqrt(26 / 3)
    assert_equals(scores.mean_error, [4, 12])
    assert_equals(scores.landmark_error, [11, 7, 6])
    assert_equals(scores.landmark_error_px, [8.5, 6.5, 6])
    assert scores.summary()["mean_error"]["unit"] == "% of box diagonal"
    assert values(scores) == pytest.approx({
        "mean_error": 8, "median_error": 8, "rms_error": rms + 6,
        "mean_error_px": 7, "rms_error_px": rms / 2 + 6, "mean_error_mm": 1, "rms_error_mm": rms / 2,
        "within_2_mm": 200 / 3, "within_2.5_mm": 100, "within_3_mm": 100, "within_4_mm": 100,
        "failure_rate": 50, "auc": 0.3, "scored": 2, "unscored": 0, "unpredicted": 0,
    })  # fmt: skip

    by_pair = metrics.score((truth + offsets).to(device), data, ["b", "c"], threshold=20)
    assert by_pair.unit == "% of distance from b to c"
    assert_equals(by_pair.mean_error, [5, 15])
    assert (values(by_pair)["failure_rate"], values(by_pair)["auc"]) == (0, 0.5)


def test_missing_labels_are_left_out_and_missing_predictions_fail(device):
    truth = TRIANGLE.repeat(3, 1, 1)
    predicted = truth + torch.tensor([1.0, 0])
    truth[0, 1] = truth[1] = predicted[0, 1] = predicted[2, 0] = NAN
    scores = metrics.score(predicted.to(device), dataset(truth))
    assert_equals(scores.mean_error, [2, NAN, INF])
    assert_equals(scores.landmark_error_px, [1, 1, 1])
    assert values(scores) == pytest.approx({
        "mean_error": 2, "median_error": None, "rms_error": 2, "mean_error_px": 1, "rms_error_px": 1,
        "failure_rate": 50, "auc": 0.4, "scored": 2, "unscored": 1, "unpredicted": 1,
    })  # fmt: skip


@pytest.mark.parametrize("count", [0, 2])
def test_nothing_to_score_gives_nulls(count):
    summary = values(metrics.score(torch.zeros(count, 3, 2), dataset(torch.full((count, 3, 2), NAN))))
    assert {name: value for name, value in summary.items() if value is not None} == {
        "scored": 0, "unscored": count, "unpredicted": 0,
    }  # fmt: skip


def test_me17_leaves_out_temples_and_chin(device):
    truth = torch.arange(20.0)[None, :, None] * torch.tensor([30, 40])
    predicted = truth + torch.tensor([0, 2])
    predicted[:, [8, 13, 19], 1] += 100
    summary = values(metrics.score(predicted.to(device), dataset(truth), "me17"))
    assert (summary["me17"], summary["mean_error"], summary["mean_error_px"]) == pytest.approx((4, 4, 17))
    assert "me17" not in metrics.score(predicted, dataset(truth)).summary()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"normalise": "me17"}, "20 landmarks"),
        ({"normalise": "ab"}, "'ab'"),
        ({"normalise": 1}, "two landmarks"),
        ({"normalise": [0, 1, 2]}, "two landmarks"),
        ({"normalise": [0, 3]}, "3 is no landmark"),
        ({"normalise": ["a", "nose"]}, "'nose'"),
        ({"normalise": ["a", 0]}, "different"),
        ({"threshold": 0}, "threshold"),
        ({"predicted": torch.zeros(1, 4, 2)}, r"\(1, 4, 2\), not \(1, 3, 2\)"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        metrics.score(**{"predicted": TRIANGLE[None], "data": dataset(TRIANGLE[None]), **settings})


@pytest.mark.parametrize("normalise", ["diagonal", "me17"])
def test_chunks_change_no_score(monkeypatch, normalise):
    truth, moves = torch.rand(2, 7, 20, 2, generator=torch.Generator().manual_seed(0))
    truth[1, 3] = moves[4, 2] = NAN
    data = dataset(100 * truth, scale=torch.arange(1.0, 8))
    whole = metrics.score(100 * truth + moves, data, normalise)
    monkeypatch.setattr(chunks, "_NUMBERS", 3 * 40)
    for name, value in vars(metrics.score(100 * truth + moves, data, normalise)).items():
        np.testing.assert_array_equal(value, getattr(whole, name))
    assert metrics.score(truth[:0], data.subset([]), normalise).distances.shape == (0, 20)
