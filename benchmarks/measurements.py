"""Whether the expected errors of measurements are honest, and how long measuring takes."""

import argparse
import random
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from common import CEPH_MM_PER_PIXEL, fastest, header, load, row, training_set

import torchaam
from torchaam import AAM, Fit, Measurements

# In the order of the ISBI 2015 challenge.
CEPH_LANDMARKS = {"S": 0, "N": 1, "Or": 2, "Po": 3, "A": 4, "B": 5, "Me": 7, "Gn": 8, "Go": 9, "Ar": 18}
CEPH = {
    "SNA": {"angle": ["S", "N", "A"]},
    "SNB": {"angle": ["S", "N", "B"]},
    "ANB": {"signed_angle": ["A", "N", "B"], "away_from": "S"},
    "FMA": {"angle": [["Po", "Or"], ["Go", "Me"]]},
    "gonial": {"angle": ["Ar", "Go", "Me"]},
    "mandible": {"distance": ["Ar", "Gn"]},
}
COVERED = 2.5  # expected errors, within which 95 % of Gaussian errors lie


def at_random(landmarks: int, count: int) -> dict[str, Any]:
    """So many each of distances, angles, ratios and areas."""
    draw, definitions = random.Random(0), dict[str, Any]()
    for number in range(count):
        a, b, c, d = draw.sample(range(landmarks), 4)
        kinds = {"distance": [a, b], "angle": [a, b, c], "ratio": [[a, b], [c, d]], "area": [a, b, c]}
        definitions |= {f"{kind}{number}": {kind: listed} for kind, listed in kinds.items()}
    return definitions


def honesty(name: str, aam: AAM, fit: Fit) -> None:
    test = load(name, "test")
    measured = Measurements(at_random(len(aam.names), 100), aam.names).agreement(aam, fit, test).values()
    true = torch.stack([each.differences.abs() for each in measured])
    expected = torch.stack([each.expected_error for each in measured])
    low, median, high = (true.nanmean(1) / expected.nanmean(1)).quantile(
        torch.tensor([0.1, 0.5, 0.9]).double()
    )
    of_landmarks = (fit.points.cpu() - test.points).norm(dim=2).mean() / fit.expected_error.mean().cpu()
    covered = (true < COVERED * expected).sum() / true.isfinite().sum()
    row(name, f"{of_landmarks:.2f}", f"{median:.2f}", f"{low:.2f} to {high:.2f}", f"{covered:.0%}")


def cephalometry(aam: AAM, fit: Fit) -> None:
    test = load("ceph", "test")
    test = replace(test, scale=torch.full((len(test),), CEPH_MM_PER_PIXEL))
    header("ceph", "bias", "mean absolute error", "expected", "limits of agreement", "ICC")
    measurements = Measurements({"landmarks": CEPH_LANDMARKS} | CEPH, aam.names)
    for title, each in measurements.agreement(aam, fit, test).items():
        bias, true, expected, low, high, icc, _ = (f"{one['value']:.2f}" for one in each.summary().values())
        row(title, bias, true, expected, f"{low} to {high}", icc)


def speed(aam: AAM, fit: Fit) -> None:
    measurements = Measurements(at_random(len(aam.names), 5), aam.names)
    header("objects", "20 measurements with errors, ms")
    for count in (1, 500, 100_000):
        rows = torch.arange(count) % len(fit)
        many = SimpleNamespace(points=fit.points[rows], expected_error=fit.expected_error[rows])
        row(f"{count:,}", f"{1000 * fastest(lambda: measurements.of_fits(aam, many), passes=3)[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sets", nargs="+", default=["ceph", "wings", "hands", "trilobites", "treadmill", "lfpw"]
    )
    parser.add_argument("--model", default="standard")
    args, fits = parser.parse_args(), {}
    header("set", "true / expected: landmarks", "measurements", "middle 80 %", f"within {COVERED} expected")
    for name in args.sets:
        aam, test = torchaam.train(training_set(name), args.model), load(name, "test")
        fits[name] = aam, aam.fit(test.images, test.boxes)
        honesty(name, *fits[name])
    if "ceph" in fits:
        cephalometry(*fits["ceph"])
    speed(*fits[args.sets[-1]])


if __name__ == "__main__":
    main()
