"""What error to expect on new images, from the labelled ones alone."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.folds import assign_folds, count_units
from torchaam.errors import InputError
from torchaam.evaluation.metrics import Scores, score
from torchaam.ops.boxes import jittered_boxes, tight_boxes
from torchaam.training.shapes import completed
from torchaam.training.train import Progress, train


@dataclass(frozen=True)
class CrossValidation:
    """Each object as fitted by a model that did not train on it, in the dataset's order, on the CPU."""

    data: Dataset
    fold: Tensor  # (N,)
    points: Tensor  # (N, P, 2)
    confidence: Tensor  # (N,)
    expected_error: Tensor  # (N, P)
    likelihood: Tensor  # (N, P)
    steps: Tensor  # (N, 1 + stages, P, 2)

    def score(self, **options: Any) -> Scores:
        """Takes `normalise` and `threshold`, as `evaluation.metrics.score` does."""
        return score(self.points, self.data, **options)


def start_boxes(data: Dataset, seed: int, **jitter: float) -> Tensor:
    """(N, 4): the dataset's own boxes, and where it has none, the labels' box jittered."""
    boxes = jittered_boxes(tight_boxes(completed(data.points)), seed, **jitter)
    return boxes if data.boxes is None else torch.where(data.boxes.isnan(), boxes, data.boxes)


def cross_validate(
    data: Dataset,
    model: Any = "standard",
    *,
    folds: int = 5,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> CrossValidation:
    """Train `folds` models, with `train`'s options. A group, or an image with its copies, stays in one."""
    units = count_units(data)
    if type(folds) is not int or not 2 <= folds <= units:
        raise InputError(
            f"folds={folds} must be from 2 to the number of {'groups' if data.groups else 'images'}, {units}"
        )
    fold, boxes, columns = assign_folds(data, folds), start_boxes(data, seed), []
    for number in range(folds):
        if progress:
            progress(f"fold {number + 1}", number, folds)
        held = fold == number
        aam = train(data.subset((~held).nonzero()[:, 0]), model, seed=seed, **options)
        fit = aam.fit(data.subset(held.nonzero()[:, 0]).images, boxes=boxes[held])
        columns.append(
            [
                each.cpu()
                for each in (fit.points, fit.confidence, fit.expected_error, fit.likelihood, fit.steps)
            ]
        )
    if progress:
        progress("done", folds, folds)
    order = fold.argsort(stable=True).argsort()
    return CrossValidation(data, fold, *(torch.cat(column)[order] for column in zip(*columns)))
