"""What error to expect on new images, from the labelled ones alone."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.folds import assign_folds, count_units
from torchaam.errors import InputError
from torchaam.evaluation.fits import Fits, fit_labelled, in_order
from torchaam.evaluation.learning import LearningCurve
from torchaam.evaluation.metrics import Scores, score
from torchaam.training import learning
from torchaam.training.starts import chosen_start, start_boxes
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
    start: str  # "boxes", "perturbed" or "search"
    boxed: Fits | None = None  # after a search, what the same models fit from boxes
    learning: LearningCurve | None = None

    def score(self, **options: Any) -> Scores:
        """Takes `normalise` and `threshold`, as `evaluation.metrics.score` does."""
        return score(self.points, self.data, **options)


def cross_validate(
    data: Dataset,
    model: Any = "standard",
    *,
    folds: int = 5,
    start: str = "auto",
    learning_curve: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> CrossValidation:
    """Train `folds` models, with `train`'s options. A group, or an image with its copies, stays in one.

    Args:
        start: "search" with no box, from the data's "boxes", or from the labels' boxes, "perturbed".
            "auto" searches unless the data has boxes other than the labels' own.
        learning_curve: also train two models on fewer labels, to tell whether more would help.
    """
    units = count_units(data)
    if type(folds) is not int or not 2 <= folds <= units:
        raise InputError(
            f"folds={folds} must be from 2 to the number of {'groups' if data.groups else 'images'}, {units}"
        )
    start, fold, found, boxed = chosen_start(data, start), assign_folds(data, folds), [], []
    boxes, searches = start_boxes(data, start, seed), start == "search"
    options |= {"model": model, "seed": seed}
    for number in range(folds):
        if progress:
            progress(f"fold {number + 1}", number, folds)
        aam = train(data.subset((fold != number).nonzero()[:, 0]), **options)
        rows = (fold == number).nonzero()[:, 0].tolist()
        held = data.subset(rows)
        boxed.append((rows, fit_labelled(aam, held, boxes[rows])))
        found.append((rows, fit_labelled(aam, held, None)) if searches else boxed[-1])
    fits, curve = in_order(found), None
    if learning_curve:
        count, given = round(len(data) * (folds - 1) / folds), None if searches else boxes
        curve = learning.learning_curve(data, count, data, fits.points, given, progress, **options)
    if progress:
        progress("done", folds, folds)
    return CrossValidation(data, fold, *fits, start, in_order(boxed) if searches else None, curve)
