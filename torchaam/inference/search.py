"""Finding the one object of each image, with no box: scan, fit the best windows, keep the most confident."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.data.images import image_size, to_pixels
from torchaam.errors import InputError
from torchaam.inference import scanning
from torchaam.inference.arguments import Request
from torchaam.inference.finds import (
    DEEP_SUPPORT,
    FEW,
    MANY,
    SUPPORT,
    Find,
    Tries,
    chosen,
    guesses,
    is_doubtful,
    lying_apart,
    reconsidered,
    tries_of,
)
from torchaam.inference.fitting import fit_objects
from torchaam.model.cascade import Result
from torchaam.model.detector import Detector, Lattice
from torchaam.ops.devices import rows_that_fit, upload
from torchaam.ops.images import Images
from torchaam.ops.similarity import enlarge
from torchaam.ops.threads import parallel, spans

_AT_ONCE = 32  # images


def fit_found(
    runner: Runner, detector: Detector, request: Request
) -> Iterator[tuple[Result, dict[int, str]]]:
    """As `fit_objects`, a part at a time, for a request with no starts."""
    stream = iter(parallel(partial(_overview, runner.colour), request.images))
    for rows in spans(len(request.images), _AT_ONCE):
        arrays, factors = zip(*islice(stream, rows.stop - rows.start))
        find, scales = _best(runner, detector, arrays), torch.tensor(factors).clamp(min=1)[:, None]
        # An image that was not shrunk need not be decoded again.
        images = [
            own if factor == 1 else image for image, own, factor in zip(request.images[rows], arrays, factors)
        ]
        points = enlarge(find.points.cpu(), scales[:, None])
        pinned = None if request.pinned is None else request.pinned[rows]
        result, problems = fit_objects(runner, Request(images, None, points, pinned))
        spread = find.spread * upload(scales, runner.device)
        yield reconsidered(runner.cascade, result, find.odds, spread), problems


def _overview(colour: bool, image: Any) -> tuple[np.ndarray, int]:
    """The image, shrunk to a size that is enough for finding objects, and the factor."""
    try:
        factor = scanning.scan_factor(max(image_size(image)))
        return to_pixels(image, factor, colour), factor
    except InputError:  # with factor 0 the fit reads the image again, and reports it in its row
        return np.zeros((32, 32), np.uint8), 0


def _best(runner: Runner, detector: Detector, arrays: Sequence[np.ndarray]) -> Find:
    alike = defaultdict(list)
    for row, array in enumerate(arrays):
        alike[scanning.extent_of(array.shape)].append(row)
    finds = [_best_of_alike(runner, detector, [arrays[row] for row in rows]) for rows in alike.values()]
    order = upload(torch.tensor([row for rows in alike.values() for row in rows]).argsort(), runner.device)
    return Find(*(torch.cat(column)[order] for column in zip(*finds)))


def _best_of_alike(runner: Runner, detector: Detector, arrays: Sequence[np.ndarray]) -> Find:
    """For images of one extent. All sizes are scanned only where the likely ones leave doubt."""
    likely, largest = detector.sizes.tolist()
    tries = _try_windows(runner, detector, arrays, (likely, largest), FEW, guess=True)
    find = chosen(tries, None)
    sides = upload(scanning.sides_of(arrays), runner.device)
    doubtful = is_doubtful(detector, find, sides).cpu().nonzero()[:, 0]
    if len(doubtful):
        rest, wider = [arrays[row] for row in doubtful.tolist()], scanning.all_sizes(detector)
        more = _try_windows(runner, detector, rest, wider, MANY, guess=not runner.is_deep)
        tries = Tries(*(torch.cat([old[doubtful], new], 1) for old, new in zip(tries, more)))
        for column, new in zip(find, chosen(tries, DEEP_SUPPORT if runner.is_deep else SUPPORT)):
            column[doubtful] = new
    return find


def _try_windows(
    runner: Runner,
    detector: Detector,
    arrays: Sequence[np.ndarray],  # of one extent
    sizes: tuple[float, float],
    count: int,  # about so many in each image
    guess: bool,  # whether to start from `guesses` too
) -> Tries:
    images, sides = runner.pack(arrays), scanning.sides_of(arrays)
    count = scanning.windows_to_fit(detector, count, runner.is_deep)
    smallest = scanning.scanned_size(max(sizes[0], scanning.SMALLEST / sides.max().item()))
    lattice = detector.lattice(scanning.extent_of(arrays[0].shape), smallest, sizes[1])
    sides = upload(sides, runner.device)
    batches = spans(len(arrays), rows_that_fit(detector.pixels(lattice), runner.device))
    poses = torch.cat(
        [best_windows(detector, images.select(at), sides[at], lattice, count) for at in batches]
    )
    poses = torch.cat([poses, *guesses(detector, sides, runner.is_deep)], 1) if guess else poses
    return tries_of(runner.cascade, detector, scanning.fit_windows(runner, images, poses), sides)


def best_windows(
    detector: Detector,
    images: Images,
    sides: Tensor,  # (N, 2)
    lattice: Lattice,
    count: int,
) -> Tensor:
    """(N, count, 4) poses of the best windows that lie apart."""
    return lying_apart(*scanning.scan(detector, images, sides, lattice), count)
