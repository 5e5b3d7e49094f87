"""Finding the one object of each image, with no box: scan, fit the best windows, keep the most confident."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.data.images import image_size
from torchaam.errors import InputError
from torchaam.inference import scanning
from torchaam.inference.arguments import Request
from torchaam.inference.crops import mapper_for
from torchaam.inference.device_images import pixels_for
from torchaam.inference.finds import (
    CERTAIN,
    DEEP_SUPPORT,
    FEW,
    FEWEST,
    MANY,
    SUPPORT,
    SURE,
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
from torchaam.inference.restarting import rows_where
from torchaam.model.cascade import Result
from torchaam.model.detector import SIZE_STEP, Detector, Lattice
from torchaam.ops.devices import rows_that_fit, upload
from torchaam.ops.images import Images
from torchaam.ops.similarity import enlarge
from torchaam.ops.threads import spans

_AT_ONCE, _AT_ONCE_ON_GPU = 64, 1024  # images; a GPU takes as many launches for many as for few
_MOST_PIXELS = 2**27  # at once: 32 images of the largest size that is scanned
_Overview = tuple[np.ndarray, int]  # or a tensor, for an image on a GPU


def fit_found(
    runner: Runner, detector: Detector, request: Request
) -> Iterator[tuple[Result, dict[int, str]]]:
    """As `fit_objects`, a part at a time, for a request with no starts."""
    overviews = mapper_for(request.images)(partial(_overview, runner), request.images)
    for rows, part in _parts(overviews, _AT_ONCE if runner.device.type == "cpu" else _AT_ONCE_ON_GPU):
        arrays, factors = zip(*part)
        # Most of a small search is the overhead of its ops, and this spares them autograd's part of that.
        with torch.inference_mode() if runner.single else nullcontext():
            find = _best(runner, detector, arrays)
        scales = torch.tensor(factors).clamp(min=1)[:, None]
        # An image that was not shrunk need not be decoded again.
        images = [
            own if factor == 1 else image for image, own, factor in zip(request.images[rows], arrays, factors)
        ]
        points = enlarge(find.points.cpu(), scales[:, None])
        pinned = None if request.pinned is None else request.pinned[rows]
        result, problems = fit_objects(runner, Request(images, None, points, pinned))
        spread = find.spread * upload(scales, runner.device)
        yield reconsidered(runner.cascade, result, find.odds, spread), problems


def _parts(overviews: Iterable[_Overview], most: int) -> Iterator[tuple[slice, list[_Overview]]]:
    """The rows and overviews of each part."""
    part, first, pixels = [], 0, 0
    for overview in overviews:
        part.append(overview)
        pixels += overview[0].shape[0] * overview[0].shape[1]
        if len(part) == most or pixels >= _MOST_PIXELS:
            yield slice(first, first + len(part)), part
            part, first, pixels = [], first + len(part), 0
    if part:
        yield slice(first, first + len(part)), part


def _overview(runner: Runner, image: Any) -> _Overview:
    """The image, shrunk to a size that is enough for finding objects, and the factor."""
    try:
        factor = scanning.scan_factor(max(image_size(image)))
        return pixels_for(runner, image, factor), factor
    except InputError:  # with factor 0 the fit reads the image again, and reports it in its row
        return np.zeros((32, 32), np.uint8), 0


def _best(runner: Runner, detector: Detector, arrays: Sequence[np.ndarray]) -> Find:
    """The usual pose is tried first, and only the images that leave doubt are scanned."""
    images, sides = runner.pack(arrays), upload(scanning.sides_of(arrays), runner.device)
    poses = torch.cat([*guesses(detector, sides, runner.is_deep)], 1)
    tries = tries_of(runner.cascade, detector, images, scanning.fit_windows(runner, images, poses), sides)
    find, alike = chosen(tries, None), defaultdict(list)
    for row in rows_where(is_doubtful(detector, find, sides, CERTAIN)):
        alike[scanning.extent_of(arrays[row].shape)].append(row)
    for extent, members in alike.items():
        rows = upload(torch.tensor(members), runner.device)
        longest = max(max(arrays[row].shape[:2]) for row in members)
        own = tries.select(rows)
        for scan in scans(detector, runner.is_deep):
            smallest = scanning.scanned_size(max(scan.sizes[0], scanning.SMALLEST / longest))
            lattice = detector.lattice(extent, smallest, scan.sizes[1], step=scan.step)
            more = own.beside(
                _try_windows(runner, detector, images.select(rows), sides[rows], lattice, scan.windows)
            )
            better = chosen(more, scan.support)
            for column, new in zip(find, better):
                column[rows] = new
            left = is_doubtful(detector, better, sides[rows], scan.enough).nonzero()[:, 0]
            if not len(left):
                break
            rows, own = rows[left], (more if scan.is_kept else own).select(left)
    return find


class Scan(NamedTuple):
    sizes: tuple[float, float]
    step: float
    windows: int  # about so many are fitted in each image
    enough: float  # log odds at which an image needs no further scan
    is_kept: bool = True  # whether its fits count in the next scan's choice
    support: tuple[float, float] | None = None


def scans(detector: Detector, is_deep: bool) -> Iterator[Scan]:
    """Ever wider. A deep model's fits cost too much to spend one on a coarse scan."""
    if not is_deep:
        yield Scan(scanning.usual_sizes(detector), scanning.COARSE_STEP, FEWEST, CERTAIN, is_kept=False)
    likely, largest = detector.sizes.tolist()
    yield Scan((likely, largest), SIZE_STEP, FEW, SURE)
    yield Scan(
        scanning.all_sizes(detector), SIZE_STEP, MANY, SURE, support=DEEP_SUPPORT if is_deep else SUPPORT
    )


def _try_windows(
    runner: Runner,
    detector: Detector,
    images: Images,
    sides: Tensor,  # (N, 2)
    lattice: Lattice,
    count: int,  # about so many in each image
) -> Tries:
    count = scanning.windows_to_fit(detector, count, runner.is_deep)
    batches = spans(len(sides), rows_that_fit(detector.pixels(lattice), runner.device))
    poses = torch.cat(
        [best_windows(detector, images.select(at), sides[at], lattice, count) for at in batches]
    )
    return tries_of(runner.cascade, detector, images, scanning.fit_windows(runner, images, poses), sides)


def best_windows(
    detector: Detector,
    images: Images,
    sides: Tensor,  # (N, 2)
    lattice: Lattice,
    count: int,
) -> Tensor:
    """(N, count, 4) poses of the best windows that lie apart."""
    return lying_apart(*scanning.scan(detector, images, sides, lattice), count)
