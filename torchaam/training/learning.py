"""A learning curve: the same model, trained on a quarter and on half of the labels."""

import logging
import math
from typing import Any

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.folds import assign_folds, count_units
from torchaam.errors import InputError
from torchaam.evaluation.fits import fit_labelled, rows_by_image
from torchaam.evaluation.learning import LearningCurve
from torchaam.training.train import Progress, train

logger = logging.getLogger("torchaam")
_SHARES = 1 / 4, 1 / 2
_RUNS = 10  # smaller sets are made of whole runs of neighbouring objects, which often show one subject
_MOST_IMAGES = 200  # to test on; the gain is then known to a few per cent
_GOLDEN = (math.sqrt(5) - 1) / 2  # the fractions of its multiples spread evenly, however many are taken


def learning_curve(
    data: Dataset,
    count: int,
    test: Dataset,
    points: Tensor,
    boxes: Tensor | None,
    progress: Progress | None = None,
    **options: Any,
) -> LearningCurve | None:
    """Train on parts of `data` with `train`'s options. None if no smaller part can be trained on.

    Args:
        count: the number of objects of `data` that the curve's last model trained on.
        test: the objects that it fitted. In a cross-validation this is `data` itself.
        points: (N, P, 2), those fits.
        boxes: (N, 4) that they started from, or None if they were searched for.
    """
    parts = _smaller_parts(data, count)
    used = set(parts[-1]) if parts and test is data else set()
    images = [rows for rows in rows_by_image(test) if rows[0] not in used]
    rows = [row for rows in images[:: math.ceil(len(images) / _MOST_IMAGES)] for row in rows]
    tested, fits = test.subset(rows), {}
    for done, part in enumerate(parts):
        if progress:
            progress("learning curve", done, len(parts))
        try:
            aam = train(data.subset(part), **options)
        except InputError as error:  # so few objects may lack a landmark, for example
            logger.warning("The learning curve has no point at %d objects: %s", len(part), error)
            continue
        fits[len(part)] = fit_labelled(aam, tested, None if boxes is None else boxes[rows]).points
    return (
        LearningCurve([*fits, count], tested, torch.stack([*fits.values(), points[rows]])) if fits else None
    )


def _smaller_parts(data: Dataset, count: int) -> list[list[int]]:
    """Rows of `data`, near each share of `count` and fewer than it. Each part holds the one before."""
    runs = assign_folds(data, min(_RUNS, count_units(data)))
    rank = (torch.arange(int(runs.max()) + 1) * _GOLDEN % 1).argsort()[runs]
    sizes = rank.bincount().cumsum(0)
    lasts = {int((sizes / (share * count)).log().abs().argmin()) for share in _SHARES}
    return [(rank <= last).nonzero()[:, 0].tolist() for last in sorted(lasts) if sizes[last] < count]
