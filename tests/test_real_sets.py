"""The promised accuracy, on the real sets. The limits leave room for another CPU's rounding, and no more."""

import pytest

import torchaam
from torchaam.evaluation.metrics import score


def error(root, name, normalise, model, device):
    aam = torchaam.train(torchaam.load_dataset(root / name / "train"), model, device=device)
    test = torchaam.load_dataset(root / name / "test", boxes=root / name / "test_boxes.csv")
    assert (aam.mirror is not None) == (name in ("bioid", "lfpw"))
    return score(aam.fit(test.paths, boxes=test.boxes).points, test, normalise).mean_error.mean()


@pytest.mark.parametrize(
    ("name", "normalise", "most"),
    [
        ("bioid", "me17", 2.76),
        ("lfpw", [36, 45], 3.44),
        ("chest", "diagonal", 1.01),  # seeds give 0.966 to 0.993
        ("hands", "diagonal", 1.18),
        ("wings", "diagonal", 0.343),
        ("trilobites", "diagonal", 7.0),
        ("treadmill", "diagonal", 1.85),  # seeds give 1.53 to 1.81: a few swapped paws decide
    ],
)
def test_the_default(real_sets, device, name, normalise, most):
    assert error(real_sets, name, normalise, "standard", device) <= most


def test_the_hybrid_beats_the_baseline(real_sets, device):
    hybrid, baseline = (error(real_sets, "bioid", "me17", model, device) for model in ("hybrid", "baseline"))
    assert hybrid <= min(7, baseline)


def test_unfamiliar_hands_do_not_drift(real_sets, device):
    """With so few shapes to learn from, feeding the coarse stages their own results doubled the error."""
    data = torchaam.load_dataset(real_sets / "hands" / "train", boxes=real_sets / "hands" / "train_boxes.csv")
    aam, unseen = torchaam.train(data.subset(range(20)), device=device), data.subset(range(20, 30))
    again = first = aam.fit(unseen.paths, boxes=unseen.boxes)
    for _ in range(30):
        again = aam.fit(unseen.paths, points=again.points)
    assert (
        score(again.points, unseen).mean_error.mean() < 1.05 * score(first.points, unseen).mean_error.mean()
    )


def test_the_edge_does_not_lower_expected_errors(real_sets, device):
    """The wrists reach the image's edge. Filling in what lies beyond it took this ratio from 0.65 to 0.46."""
    aam = torchaam.train(torchaam.load_dataset(real_sets / "hands" / "train"), device=device)
    test = torchaam.load_dataset(real_sets / "hands" / "test", boxes=real_sets / "hands" / "test_boxes.csv")
    fit = aam.fit(test.paths, boxes=test.boxes)
    assert fit.expected_error.mean().cpu() > 0.57 * (fit.points.cpu() - test.points).norm(dim=2).mean()
