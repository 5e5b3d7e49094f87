"""A model's fits of labelled objects: from their boxes, or found with no box as `predict` finds them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit

# Where fits can start, and how a sentence says so.
STARTS = {"boxes": "the data's boxes", "perturbed": "the labels' boxes, perturbed", "search": "no box"}


class Fits(NamedTuple):
    """A row for each of N labelled objects, on the CPU. The points of one that was not found are NaN."""

    points: Tensor  # (N, P, 2)
    confidence: Tensor  # (N,)
    expected_error: Tensor  # (N, P)
    likelihood: Tensor  # (N, P)
    steps: Tensor  # (N, 1 + stages, P, 2)


def fit_labelled(aam: AAM, data: Dataset, boxes: Tensor | None) -> Fits:
    """Fit from `boxes` (N, 4). With none, search: by `detect` in images that have several objects."""
    images = data.images
    if boxes is not None:
        return _columns(aam.fit(images, boxes))
    by_image = rows_by_image(data)
    alone = [rows[0] for rows in by_image if len(rows) == 1]
    parts = [(alone, _columns(aam.fit([images[row] for row in alone])))]
    for rows in (rows for rows in by_image if len(rows) > 1):
        parts.append((rows, _matched(_columns(aam.detect(images[rows[0]])), data.points[rows].cpu())))
    return in_order(parts)


def rows_by_image(data: Dataset) -> list[list[int]]:
    rows: dict[Any, list[int]] = {}
    for row, path in enumerate(data.paths):
        rows.setdefault(path, []).append(row)
    return list(rows.values())


def in_order(parts: Sequence[tuple[list[int], Fits]]) -> Fits:
    """The fits of several parts of a dataset, each with its rows there, in the dataset's order."""
    rows, fits = zip(*parts)
    # Each fold's model adapts to its own images, and may get fewer stages. Its last points then stay.
    steps = torch.arange(max(each.steps.shape[1] for each in fits))
    padded = [each._replace(steps=each.steps[:, steps.clamp(max=each.steps.shape[1] - 1)]) for each in fits]
    order = torch.tensor([row for some in rows for row in some]).argsort()
    return Fits._make(torch.cat(column)[order] for column in zip(*padded))


def _columns(fit: Fit) -> Fits:
    return Fits._make(getattr(fit, name).cpu() for name in Fits._fields)


def _matched(found: Fits, labels: Tensor) -> Fits:
    """A different one of the `found` for each of `labels` (M, P, 2), however far, while there are enough."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    distances = (labels[:, None] - found.points).norm(dim=3).nanmean(2).nan_to_num(torch.inf)
    # With the logarithm, a close pair is not broken up to bring a stray fit a little nearer to some label.
    rows, partners = linear_sum_assignment(distances.log1p().nan_to_num().numpy())
    blanks = Fits._make(column.new_full((len(labels), *column.shape[1:]), torch.nan) for column in found)
    blanks.confidence[:], blanks.likelihood[:] = 0, 0
    for blank, column in zip(blanks, found):
        blank[rows] = column[partners]
    return blanks
