"""Fitting a list of images batch by batch, with at least one row for each image."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit

NOTHING = "no object found"  # a result like any other, so the exit status stays 0

# Work is measured in fits of a small image from a box. The others are rough multiples of that, on a CPU.
SEARCH_COST, DETECTION_COST = 4, 32
_BYTES_PER_FIT = 250_000  # of a compressed image
_MOST_FOR_DECODING = 8  # so that a batch of large photographs is long enough to keep all threads busy
_CPU_BATCH_COST = 512  # at most a few seconds of work, which is what an interruption loses
_GPU_BATCH_COST = 2048  # a GPU needs long batches to be busy
_ENCODER_COST = 32  # on a CPU, a fit with a pretrained encoder takes 0.2 s, about this many plain ones
_FIRST_BATCH = 8  # images; the next batches double, so that even a short run is shared and keeps rows


class Rows(NamedTuple):
    """N rows of predictions.csv, on the CPU."""

    image: Tensor  # (N,), indices into the list of all images
    points: Tensor  # (N, P, 2)
    confidence: Tensor  # (N,)
    expected_error: Tensor  # (N, P)
    likelihood: Tensor  # (N, P)
    problems: list[str]


def model_cost(aam: AAM) -> int:
    """The work of one of this model's fits. A GPU is quick with any model, and needs its long batches."""
    return _ENCODER_COST if aam.cascade.encoder is not None and aam.device.type == "cpu" else 1


def plan_batches(aam: AAM, costs: Sequence[float], sizes: Sequence[int]) -> list[slice]:
    """Cut the images, with their `costs` in fits and their `sizes` in bytes, into batches.

    A fit's last digits depend on its batch. So the cuts depend on the model and the input alone, and not on
    the clock or the number of processes, which may differ when the run is resumed.
    """
    limit = _CPU_BATCH_COST if aam.device.type == "cpu" else _GPU_BATCH_COST
    per_fit = model_cost(aam)
    batches: list[slice] = []
    start, total = 0, 0.0
    for stop, (cost, size) in enumerate(zip(costs, sizes), 1):
        total += cost * per_fit + min(size / _BYTES_PER_FIT, _MOST_FOR_DECODING)
        if total >= limit or stop - start >= start + _FIRST_BATCH or stop == len(costs):
            batches.append(slice(start, stop))
            start, total = stop, 0.0
    return batches


def from_boxes(aam: AAM, paths: list[Path], owners: np.ndarray, boxes: np.ndarray, at: slice) -> Rows:
    own = slice(*np.searchsorted(owners, [at.start, at.stop]))
    images = owners[own].tolist()
    fit = aam.fit([paths[image] for image in images], boxes[own], skip_unreadable=True)
    without = sorted(set(range(at.start, at.stop)).difference(images))
    return merged([fit_rows(images, fit), blank_rows(aam, without, "no box")])


def from_search(aam: AAM, paths: list[Path], at: slice) -> Rows:
    return fit_rows(range(at.start, at.stop), aam.fit(paths[at], skip_unreadable=True))


def from_detection(aam: AAM, paths: list[Path], min_size: float | None, at: slice) -> Rows:
    parts = []
    for image in range(at.start, at.stop):
        try:
            fit = aam.detect(paths[image], min_size=min_size)
            parts.append(fit_rows([image] * len(fit), fit) if len(fit) else blank_rows(aam, [image], NOTHING))
        except InputError as error:
            parts.append(blank_rows(aam, [image], str(error)))
    return merged(parts)


def fit_rows(images: Sequence[int], fit: Fit) -> Rows:
    problems = [fit.problems.get(row, "") for row in range(len(fit))]
    columns = fit.points.cpu(), fit.confidence.cpu(), fit.expected_error.cpu(), fit.likelihood.cpu()
    return Rows(torch.tensor(images, dtype=torch.long), *columns, problems)


def blank_rows(aam: AAM, images: list[int], problem: str) -> Rows:
    points = torch.full((len(images), len(aam.names), 2), torch.nan)
    index = torch.tensor(images, dtype=torch.long)
    zeros = torch.zeros(points.shape[:2])
    return Rows(index, points, zeros[:, 0], points[..., 0], zeros, [problem] * len(images))


def merged(parts: list[Rows]) -> Rows:
    """All rows, in the order of their images."""
    columns = [torch.cat(column) for column in zip(*(part[:-1] for part in parts))]
    order, problems = columns[0].argsort(stable=True), [text for part in parts for text in part.problems]
    return Rows._make([*(column[order] for column in columns), [problems[n] for n in order.tolist()]])
