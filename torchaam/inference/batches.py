"""Feeding objects to a cascade in batches, from wherever their images lie."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.data.images import image_size, to_pixels
from torchaam.errors import InputError
from torchaam.inference import search
from torchaam.inference.crops import Crops, cut_all
from torchaam.model.cascade import Cascade, Result, grey_batch, joined, rows_that_fit
from torchaam.model.detector import Detector
from torchaam.ops.boxes import box_sizes
from torchaam.ops.images import pack, pack_pyramid, upload
from torchaam.ops.threads import parallel, spans

MARGIN = 1.0  # of context around a box, in its sizes
_SCANNED_SIDE = 1024  # images are halved for the search until their longer side is under twice this
_SMALL = 200_000  # pixels
_SEARCHED_AT_ONCE = 32


def fit_objects(
    cascade: Cascade,
    images: Sequence[Any],  # one per object
    boxes: np.ndarray,  # (N, 4)
    starts: Tensor,  # (N, K, P, 2)
    pinned: Tensor | None,  # (N, P, 2)
    resume: bool = False,
) -> tuple[Result, dict[int, str]]:
    """The fits, and why any rows could not be read."""
    device, sizes = cascade.templates.device, box_sizes(boxes)
    if device.type == "cpu" and sizes.max() < 2 * cascade.resolution and all(map(_is_ready, images)):
        # The kernel reads such arrays in place, so nothing is cut or copied.
        packed = pack([to_pixels(image) for image in images], device)
        if len(boxes) == 1 or (pinned is None and cascade.is_all_fused(starts.shape[1])):
            return cascade.refine(packed, starts, pinned, resume), {}
        batches = spans(len(boxes), cascade.batch_size(starts.shape[1]))
        return joined(
            [cascade.refine(packed.select(at), starts[at], _rows(pinned, at), resume) for at in batches]
        ), {}
    levels = cascade.levels(torch.from_numpy(sizes))
    batches, results = spans(len(boxes), cascade.batch_size(starts.shape[1])), []
    if isinstance(images, Tensor) and not images.is_cpu:
        batch = images.movedim(3, 1) if images.ndim == 4 and images.shape[3] in (1, 3, 4) else images
        # Grey, padded and shrunk copies take about a tenth of what a sampled pixel does.
        at_once = min(cascade.batch_size(starts.shape[1]), rows_that_fit(1 + batch[0].numel() // 10, device))
        for at in spans(len(boxes), at_once):
            level = upload(levels[at], device)
            pyramid = pack_pyramid(grey_batch(batch[at].to(device)), level, int(levels[at].max()))
            pins = None if pinned is None else upload(pinned[at], device)
            results.append(cascade.on_pyramid(pyramid, level, upload(starts[at], device), pins, resume))
        return joined(results), {}
    problems: dict[int, str] = {}
    for at, crops in cropped(images, boxes, levels, batches):
        pins = None if pinned is None else upload(crops.inward(pinned[at]), device)
        result = cascade.refine(
            pack(crops.pixels, device), upload(crops.inward(starts[at]), device), pins, resume
        )
        if not crops.are_whole:
            result = result.moved(upload(crops.factors, device), upload(crops.shifts, device))
        results.append(result)
        problems |= {at.start + row: problem for row, problem in crops.problems.items()}
    return joined(results), problems


def cropped(
    images: Sequence[Any], boxes: np.ndarray, levels: Tensor, batches: list[slice]
) -> Iterator[tuple[slice, Crops]]:
    stream = cut_all(list(images), boxes, levels, MARGIN, _SMALL)
    for at in batches:
        yield at, Crops.of(list(islice(stream, at.stop - at.start)))


def searched(
    cascade: Cascade, detector: Detector, images: Sequence[Any]
) -> Iterator[tuple[list[Any], Tensor]]:
    """Batch by batch: the images, decoded if that can be used again, and the (N, P, 2) objects found."""
    stream = iter(parallel(_overview_or_blank, images))
    for at in spans(len(images), _SEARCHED_AT_ONCE):
        greys, factors = zip(*islice(stream, at.stop - at.start))
        found = search.best(cascade, detector, greys).cpu()
        again = [grey if factor == 1 else image for image, grey, factor in zip(images[at], greys, factors)]
        yield again, enlarged(found, torch.tensor(factors).clamp(min=1)[:, None, None])


def overview(image: Any) -> tuple[np.ndarray, int]:
    """The grey image, shrunk to a size that is enough for finding objects, and the factor."""
    factor = 2 ** max(0, (max(image_size(image)) // _SCANNED_SIDE).bit_length() - 1)
    return to_pixels(image, factor), factor


def enlarged(points: Tensor, factor: Tensor | int) -> Tensor:  # (..., 2)
    return (points + 0.5) * factor - 0.5


def _overview_or_blank(image: Any) -> tuple[np.ndarray, int]:
    try:
        return overview(image)
    except InputError:  # with factor 0 the fit reads the image again, and reports it in its row
        return np.zeros((32, 32), np.uint8), 0


def _is_ready(image: Any) -> bool:
    return (
        type(image) is np.ndarray and image.ndim == 2 and image.dtype == np.uint8 and image.flags.c_contiguous
    )


def _rows(values: Tensor | None, at: slice) -> Tensor | None:
    return None if values is None else values[at]
