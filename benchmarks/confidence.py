"""Whether `ok`, the expected error and the likelihood can be trusted when no box is given."""

import argparse
from dataclasses import replace

import numpy as np
import torch
from common import HARD_SETS, SETS, area_under_roc, header, load, root, row, training_set
from torch import Tensor

import torchaam
from torchaam import AAM, Dataset, Fit
from torchaam.evaluation.metrics import score

GOOD, WRONG = 5, 15  # per cent of the diagonal


def off_by(fit: Fit, data: Dataset) -> Tensor:
    return score(fit.points, data, "diagonal").mean_error


def passed_wrongly(fit: Fit, data: Dataset) -> str:
    return f"{int((fit.ok & (off_by(fit, data) > WRONG)).sum())} of {int(fit.ok.sum())}"


def expected_over_true(fit: Fit, data: Dataset) -> str:
    return f"{fit.expected_error.mean() / (fit.points - data.points).norm(dim=2).mean():.2f}"


def trust(name: str, model: str) -> AAM:
    """Print the set's row, and return its model of all images."""
    train, test = training_set(name), load(name, "test")
    aam, few = (
        torchaam.train(train, model),
        torchaam.train(train.subset(torch.arange(3) * len(train) // 3), model),
    )
    found, boxed = aam.fit(test.images), aam.fit(test.images, test.boxes)
    good = off_by(found, test) < GOOD
    row(
        name,
        passed_wrongly(found, test),
        f"{int(found.ok[good].sum())} of {int(good.sum())}",
        passed_wrongly(few.fit(test.images), test),
        expected_over_true(boxed, test),
        expected_over_true(found, test),
    )
    return aam


def mirrored_chests(aam: AAM) -> None:
    fit = aam.fit([np.fliplr(image) for image in load("chest", "test").images])
    header("chest", "")
    row("mirrored X-rays that are `ok`", f"{int(fit.ok.sum())} of {len(fit)}")


def hidden_parts(model: str) -> None:
    data = replace(torchaam.load_dataset(root() / "treadmill/project/CollectedData.csv"), boxes=None)
    cut = round(0.7 * len(data))
    test = data.subset(range(cut, len(data)))
    fit = torchaam.train(data.subset(range(cut)), model).fit(test.images)
    labelled = ~test.points[..., 0].isnan()
    header("treadmill's 17 parts, trained on the first 70 %", "")
    row("AUROC of the likelihood", f"{area_under_roc(fit.likelihood, labelled):.3f}")
    row("AUROC of the expected error", f"{area_under_roc(-fit.expected_error, labelled):.3f}")
    row(
        "labelled points with a likelihood over 0.5", f"{(fit.likelihood[labelled] > 0.5).float().mean():.0%}"
    )
    row("unlabelled points with one under 0.5", f"{(fit.likelihood[~labelled] < 0.5).float().mean():.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=[*SETS, *HARD_SETS, "openfield"])
    parser.add_argument("--model", default="standard")
    args = parser.parse_args()
    header(
        "set",
        "`ok` fits that are wrong",
        "good fits that are `ok`",
        "wrong, trained on 3",
        "expected / true error, from boxes",
        "with no box",
    )
    models = {name: trust(name, args.model) for name in args.sets}
    if "chest" in models:
        mirrored_chests(models["chest"])
    if "treadmill" in models:
        hidden_parts(args.model)


if __name__ == "__main__":
    main()
