"""The promised accuracy, on the real sets. The limits leave room for another CPU's rounding, and no more."""

import csv
import json

import numpy as np
import pytest

import torchaam
from torchaam.cli.main import main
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
    fits = [aam.fit(unseen.paths, boxes=unseen.boxes)]
    for _ in range(30):
        fits.append(aam.fit(unseen.paths, points=fits[-1].points))
    boxed, once, last = (score(fits[at].points, unseen).mean_error.mean() for at in (0, 1, -1))
    assert last < 1.03 * once and once < 1.1 * boxed  # another start moves one hard hand by a third


def test_the_edge_does_not_lower_expected_errors(real_sets, device):
    """The wrists reach the image's edge. Filling in what lies beyond it took this ratio from 0.65 to 0.46."""
    aam = torchaam.train(torchaam.load_dataset(real_sets / "hands" / "train"), device=device)
    test = torchaam.load_dataset(real_sets / "hands" / "test", boxes=real_sets / "hands" / "test_boxes.csv")
    fit = aam.fit(test.paths, boxes=test.boxes)
    assert fit.expected_error.mean().cpu() > 0.57 * (fit.points.cpu() - test.points).norm(dim=2).mean()


def test_cephalograms_are_reported_in_millimetres_with_honest_measurements(real_sets, device, tmp_path):
    """The files are read again here without torchaam. Their pixels are 0.2 mm, and .pts counts from 1."""
    ceph, model, file = real_sets / "ceph", tmp_path / "model.safetensors", tmp_path / "ceph.yaml"
    torchaam.train(torchaam.load_dataset(ceph / "train").subset(range(40)), device=device).save(model)
    file.write_text("ANB: {signed_angle: [4, 1, 5], away_from: 0}\nSN: {distance: [0, 1]}")
    given = [f"checkpoint={model}", f"data.path={ceph / 'test'}", f"data.boxes={ceph / 'test_boxes.csv'}"]
    assert main(["evaluate", *given, "mm_per_pixel=0.2", f"measurements={file}", f"out={tmp_path}"]) == 0

    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text().splitlines()))
    fits = np.array([[[row[f"x{n}"], row[f"y{n}"]] for n in range(19)] for row in rows], float)
    texts = [(ceph / "test" / row["image"]).with_suffix(".pts").read_text() for row in rows]
    labels = np.array([text.split("{")[1].split()[:38] for text in texts], float).reshape(150, 19, 2) - 1
    misses = 0.2 * np.linalg.norm(fits - labels, axis=2)
    metrics = {
        name: each["value"] for name, each in json.loads((tmp_path / "metrics.json").read_text()).items()
    }
    assert metrics["mean_error_mm"] == pytest.approx(misses.mean(), abs=1e-4) and misses.mean() < 1.5
    assert metrics["within_2_mm"] == pytest.approx(100 * (misses <= 2).mean(), abs=0.04)
    assert f"Mean error <b>{misses.mean():.2f}</b> <small>mm" in (tmp_path / "report.html").read_text("utf-8")

    rays = (labels - labels[:, 1:2]) @ [1, 1j]  # from nasion
    sna, snb = (abs(np.angle(rays[:, point] / rays[:, 0], deg=True)) for point in (4, 5))
    assert [float(row["ANB_deg_label"]) for row in rows] == pytest.approx(sna - snb, abs=1e-3)
    assert (sna < snb).any() and (sna > snb).any()
    for title in ("ANB_deg", "SN_mm"):
        assert 2 / 3 < metrics[f"{title}_mean_absolute_error"] / metrics[f"{title}_expected_error"] < 3 / 2
