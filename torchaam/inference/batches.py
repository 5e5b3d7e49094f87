"""Bringing objects' images to the model's device in batches, from wherever they lie."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.inference.crops import Cropper, Placements, problems_of
from torchaam.inference.device_images import on_device
from torchaam.model.cascade import Result
from torchaam.ops.boxes import box_sizes
from torchaam.ops.devices import rows_that_fit
from torchaam.ops.images import Images, distinct
from torchaam.ops.pyramid import shrink_levels
from torchaam.ops.threads import spans

_MARGIN = 1.0  # of context around a box, in its sizes: as far as a poor start may have to travel
_SMALL = 200_000  # pixels; cutting such an image takes longer than it saves
_UPLOADED_AT_ONCE = 1024  # objects: enough to fill a GPU, which then fits them while the next are decoded


class Batch(NamedTuple):
    rows: slice  # of the objects
    images: Images
    placements: Placements | None  # None where the coordinates are the whole images' own
    problems: dict[int, str]  # by object: why its image could not be read

    def inward(self, points: Tensor) -> Tensor:  # (n, ..., 2), on the model's device
        return points if self.placements is None else self.placements.inward(points)

    def outward(self, result: Result) -> Result:
        if self.placements is None:
            return result
        factors, shifts = self.placements
        steps = result.steps * factors[:, None, None, None] + shifts[:, None, None]
        return result._replace(steps=steps, expected_error=result.expected_error * factors[:, None])


def load_batches(
    runner: Runner,
    images: Sequence[Any],  # one per object
    boxes: np.ndarray,  # (N, 4)
    most: int,  # objects in a batch
    whole: bool = False,  # whether one batch may hold all, if their images need no copies
) -> Iterator[Batch]:
    sizes, resolution = box_sizes(boxes), runner.cascade.resolution
    is_unshrunk = sizes.max() < 2 * resolution
    if runner.device.type == "cpu" and is_unshrunk and all(map(runner.is_ready, images)):
        return _as_they_are(runner, images, len(images) if whole else most)
    levels = torch.from_numpy(shrink_levels(sizes, resolution))
    if (tensors := on_device(images, runner.device)) is not None:
        return _shrunk_on_device(runner, tensors, levels, most)
    if runner.device.type != "cpu":
        most = min(most, _UPLOADED_AT_ONCE)
        if is_unshrunk and all(runner.is_ready(each) and each.size <= _SMALL for each in images):
            return _as_they_are(runner, images, most)
    return _cropped(runner, images, boxes, levels, most)


def _as_they_are(runner: Runner, images: Sequence[np.ndarray], most: int) -> Iterator[Batch]:
    for rows in spans(len(images), most):
        yield Batch(rows, runner.pack(images[rows]), None, {})


def _shrunk_on_device(
    runner: Runner, images: Tensor | list[Tensor], levels: Tensor, most: int
) -> Iterator[Batch]:
    held = images if isinstance(images, Tensor) else distinct(images)[0]
    largest = held[0].numel() if isinstance(held, Tensor) else max(each.numel() for each in held)
    # A pixel's grey, padded and shrunk copies take about a tenth of the memory that a sampled one does.
    if (room := rows_that_fit(1 + largest // 10, runner.device)) < len(held):
        most = min(most, room)
    for rows in spans(len(images), most):
        factors = 2.0 ** levels[rows]
        placements = Placements(factors, ((factors - 1) / 2)[:, None].repeat(1, 2))
        moved = placements.to(runner.device) if levels[rows].any() else None
        yield Batch(rows, runner.pack_shrunk(images[rows], levels[rows]), moved, {})


def _cropped(
    runner: Runner, images: Sequence[Any], boxes: np.ndarray, levels: Tensor, most: int
) -> Iterator[Batch]:
    stream = cropper_for(runner).crops(list(images), boxes, levels)
    for rows in spans(len(images), most):
        crops = list(islice(stream, rows.stop - rows.start))
        packed = runner.pack([each.pixels for each in crops])
        is_moved = any(each.shift != (0, 0) for each in crops)
        placements = Placements.of(crops).to(runner.device) if is_moved else None
        yield Batch(rows, packed, placements, problems_of(crops, rows.start))


def cropper_for(runner: Runner) -> Cropper:
    return Cropper(_MARGIN, runner.colour, _SMALL)
