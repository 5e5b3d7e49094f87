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
from torchaam.model.cascade import Result, joined
from torchaam.model.deep.encoder import MARGIN
from torchaam.model.detector import Detector, Lattice
from torchaam.ops.devices import rows_that_fit, upload
from torchaam.ops.images import Images
from torchaam.ops.similarity import enlarge, scale_of
from torchaam.ops.threads import parallel, spans

_AT_ONCE = 32  # images
_FEW, _MANY = 8, 32  # windows fitted after a scan of the likely sizes, and of all
_SHORTLIST = 12  # times so many of the best windows are searched for ones that lie apart
_SURE = 4.0  # log odds above which the likely sizes are enough


def located(runner: Runner, detector: Detector, request: Request) -> Iterator[Request]:
    """The request in parts, each with the points of the objects found."""
    stream = iter(parallel(partial(_overview, runner.colour), request.images))
    for rows in spans(len(request.images), _AT_ONCE):
        arrays, factors = zip(*islice(stream, rows.stop - rows.start))
        found = _best(runner, detector, arrays).cpu()
        # An image that was not shrunk need not be decoded again.
        images = [
            own if factor == 1 else image for image, own, factor in zip(request.images[rows], arrays, factors)
        ]
        points = enlarge(found, torch.tensor(factors).clamp(min=1)[:, None, None])
        yield Request(images, None, points, None if request.pinned is None else request.pinned[rows])


def _overview(colour: bool, image: Any) -> tuple[np.ndarray, int]:
    """The image, shrunk to a size that is enough for finding objects, and the factor."""
    try:
        factor = scanning.scan_factor(max(image_size(image)))
        return to_pixels(image, factor, colour), factor
    except InputError:  # with factor 0 the fit reads the image again, and reports it in its row
        return np.zeros((32, 32), np.uint8), 0


def _best(runner: Runner, detector: Detector, arrays: Sequence[np.ndarray]) -> Tensor:
    """(N, P, 2): the object in each image whose fit is most confident, and whose pose least unusual."""
    likely, largest = detector.sizes.tolist()
    found, odds = _best_of(runner, detector, arrays, (likely, largest), _FEW, guess=True)
    points = found.points.clone()
    # A fit that ends outside the scanned sizes came from a poor start, however good it looks.
    sizes = scale_of(runner.cascade.shape.pose(points)).cpu() / scanning.sides_of(arrays).amax(1)
    doubtful = ((found.logit.cpu() < _SURE) | (sizes < likely) | (sizes > largest)).nonzero()[:, 0]
    if len(doubtful):
        rest, wider = [arrays[row] for row in doubtful.tolist()], scanning.all_sizes(detector)
        again, new_odds = _best_of(runner, detector, rest, wider, _MANY, guess=not runner.is_deep)
        better = (new_odds > odds[doubtful])[:, None, None]
        points[doubtful] = torch.where(better, again.points, points[doubtful])
    return points


def _best_of(
    runner: Runner,
    detector: Detector,
    arrays: Sequence[np.ndarray],
    sizes: tuple[float, float],
    count: int,
    guess: bool,  # whether to start from `_guesses` too
) -> tuple[Result, Tensor]:
    """The best of the fits from about `count` windows in each image, and its (N,) odds given its pose."""
    alike, winners, odds, device = defaultdict(list), [], [], runner.device
    for row, array in enumerate(arrays):
        alike[scanning.extent_of(array.shape)].append(row)
    count = scanning.windows_to_fit(runner, detector, count)
    for extent, rows in alike.items():
        own = [arrays[row] for row in rows]
        images, sides = runner.pack(own), scanning.sides_of(own)
        smallest = scanning.scanned_size(max(sizes[0], scanning.SMALLEST / sides.max().item()))
        lattice, sides = detector.lattice(extent, smallest, sizes[1]), upload(sides, device)
        batches = spans(len(rows), rows_that_fit(detector.pixels(lattice), device))
        poses = torch.cat(
            [best_windows(detector, images.select(at), sides[at], lattice, count) for at in batches]
        )
        poses = torch.cat([poses, *_guesses(detector, sides, runner.is_deep)], 1) if guess else poses
        found, tries = scanning.fit_windows(runner, images, poses), poses.shape[1]
        each_sides = sides[:, None].expand(-1, tries, -1).flatten(0, 1)
        ranks = found.logit - detector.surprise(runner.cascade.shape.pose(found.points), each_sides)
        best, place = ranks.nan_to_num(-torch.inf).view(-1, tries).max(1)
        winners.append(found.select(torch.arange(len(rows), device=device) * tries + place))
        odds.append(best)
    order = upload(torch.tensor([row for rows in alike.values() for row in rows]).argsort(), device)
    return joined(winners).select(order), torch.cat(odds)[order]


def best_windows(
    detector: Detector,
    images: Images,
    sides: Tensor,  # (N, 2)
    lattice: Lattice,
    count: int,
) -> Tensor:
    """(N, count, 4) poses of the best windows that lie apart."""
    scores, poses = detector(images, lattice, sides.amax(1), torch.zeros_like(sides))
    scores = torch.where(scanning.is_possible(poses, sides), scores, -1e6)
    scores, order = scores.topk(min(_SHORTLIST * count, scores.shape[1]))
    poses = poses.take_along_dim(order[..., None], 1)
    repeated = scanning.is_near(poses, poses).triu(1).any(1)
    order = (scores - 1e3 * repeated).topk(min(count, scores.shape[1])).indices
    return poses.take_along_dim(order[..., None], 1)


def _guesses(detector: Detector, sides: Tensor, is_deep: bool) -> Iterator[Tensor]:  # (N, 2) -> (N, 1, 4)
    """The usual pose; and for a deep model, which looks everywhere in its crop, the whole image."""
    yield (detector.usual * torch.cat([sides.amax(1, keepdim=True).expand(-1, 2), sides], 1))[:, None]
    if is_deep:
        size = sides.square().mean(1, keepdim=True).sqrt() / MARGIN
        yield torch.cat([size, 0 * size, (sides - 1) / 2], 1)[:, None]
