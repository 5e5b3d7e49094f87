"""Bringing objects' images to the model's device in batches, from wherever they lie."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.data.images import MAX_PIXELS, channels_first
from torchaam.inference.crops import Cropper, Placements, problems_of
from torchaam.model.cascade import Result
from torchaam.ops.boxes import box_sizes
from torchaam.ops.devices import rows_that_fit, upload
from torchaam.ops.images import Images
from torchaam.ops.pyramid import pack_pyramid, shrink_levels
from torchaam.ops.threads import spans

_MARGIN = 1.0  # of context around a box, in its sizes: as far as a poor start may have to travel
_SMALL = 200_000  # pixels; cutting such an image takes longer than it saves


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
    if runner.device.type == "cpu" and all(map(is_ready, images)) and sizes.max() < 2 * resolution:
        return _as_they_are(runner, images, len(images) if whole else most)
    levels = shrink_levels(torch.from_numpy(sizes), resolution)
    if isinstance(images, Tensor) and not images.is_cpu and images.ndim in (3, 4):
        batch = images.movedim(3, 1) if images.ndim == 4 and not channels_first(images[0]) else images
        if min(batch.shape[-2:]) > 1:
            return _shrunk_on_device(runner, batch, levels, most)
    return _cropped(runner, images, boxes, levels, most)


def _as_they_are(runner: Runner, images: Sequence[np.ndarray], most: int) -> Iterator[Batch]:
    for rows in spans(len(images), most):
        yield Batch(rows, runner.pack(images[rows]), None, {})


def _shrunk_on_device(runner: Runner, images: Tensor, levels: Tensor, most: int) -> Iterator[Batch]:
    # A pixel's grey, padded and shrunk copies take about a tenth of the memory that a sampled one does.
    most = min(most, rows_that_fit(1 + images[0].numel() // 10, runner.device))
    for rows in spans(len(images), most):
        own, factors = levels[rows], 2.0 ** levels[rows]
        pyramid = pack_pyramid(
            images[rows].to(runner.device),
            upload(own, runner.device),
            int(own.max()),
            runner.colour,
            runner.cascade.mix,
        )
        placements = Placements(factors, ((factors - 1) / 2)[:, None].repeat(1, 2))
        yield Batch(rows, pyramid, placements.to(runner.device), {})


def _cropped(
    runner: Runner, images: Sequence[Any], boxes: np.ndarray, levels: Tensor, most: int
) -> Iterator[Batch]:
    stream = Cropper(_MARGIN, runner.colour, _SMALL).crops(list(images), boxes, levels)
    for rows in spans(len(images), most):
        crops = list(islice(stream, rows.stop - rows.start))
        packed = runner.pack([each.pixels for each in crops])
        is_moved = any(each.shift != (0, 0) for each in crops)
        placements = Placements.of(crops).to(runner.device) if is_moved else None
        yield Batch(rows, packed, placements, problems_of(crops, rows.start))


def is_ready(image: Any) -> bool:
    """Whether a back end can take `image` as it is."""
    is_grey = type(image) is np.ndarray and image.ndim == 2 and image.dtype == np.uint8
    return is_grey and image.flags.c_contiguous and min(image.shape) > 1 and image.size <= MAX_PIXELS
