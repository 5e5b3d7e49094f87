"""Finding the one object of each image, with no box: scan, fit the best windows, keep the most confident."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.data.images import image_size, to_pixels
from torchaam.errors import InputError
from torchaam.inference import scanning
from torchaam.inference.arguments import Request
from torchaam.inference.fitting import fit_objects
from torchaam.model.cascade import Cascade, Result
from torchaam.model.confidence import least_error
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
# What a search knows beyond one fit, in log odds. All are tuned by cross-validation on the benchmark sets.
_USUAL_SURPRISE, _MOST_SURPRISE = 2.0, 6.0  # a pose counts against a fit from the first up to the second
_AGREEING = 0.12  # object sizes; fits that end closer than this support each other
_RANK_PER_SUPPORT, _ODDS_PER_SUPPORT = 2.0, 3.0  # per log of their number: in choosing, and in the confidence
# The number that counts neither for a fit nor against it, and the most that counts. A deep fit reaches so far
# that even a poor likeness draws every window.
_SUPPORT, _DEEP_SUPPORT = (5.5, math.inf), (2.0, 2.0)
_HEAT = 1.5  # log odds by which another window's fit must be worse to be e times less likely the object


class _Tries(NamedTuple):
    """The fits from W windows in each of N images."""

    points: Tensor  # (N, W, P, 2)
    logit: Tensor  # (N, W)
    surprise: Tensor  # (N, W), of the pose
    sizes: Tensor  # (N, W)


class _Find(NamedTuple):
    """The best of each image's tries."""

    points: Tensor  # (N, P, 2)
    logit: Tensor  # (N,)
    size: Tensor  # (N,)
    odds: Tensor  # (N,): the log odds that the search adds to the fit's own
    spread: Tensor  # (N, P): how far each landmark lies from the other tries', weighted by their odds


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
        yield _reconsidered(runner.cascade, result, find.odds, spread), problems


def _reconsidered(cascade: Cascade, result: Result, odds: Tensor, spread: Tensor) -> Result:  # (N,), (N, P)
    """The fits with the search's log `odds` added to theirs. One that is not ok may belong at another try."""
    logit, sizes = result.logit + odds, scale_of(cascade.shape.pose(result.points))[:, None]
    least = torch.maximum(sizes * least_error(logit), spread)
    error = torch.maximum(result.expected_error, torch.where(logit[:, None] < 0, least, 0.0))
    doubt = torch.maximum(odds, logit).clamp(max=0)  # what the search takes off a fit that is then not ok
    likelihood = (result.likelihood.logit() + doubt[:, None]).sigmoid()
    return Result(result.steps, logit, error, likelihood)


def _overview(colour: bool, image: Any) -> tuple[np.ndarray, int]:
    """The image, shrunk to a size that is enough for finding objects, and the factor."""
    try:
        factor = scanning.scan_factor(max(image_size(image)))
        return to_pixels(image, factor, colour), factor
    except InputError:  # with factor 0 the fit reads the image again, and reports it in its row
        return np.zeros((32, 32), np.uint8), 0


def _best(runner: Runner, detector: Detector, arrays: Sequence[np.ndarray]) -> _Find:
    alike = defaultdict(list)
    for row, array in enumerate(arrays):
        alike[scanning.extent_of(array.shape)].append(row)
    finds = [_best_of_alike(runner, detector, [arrays[row] for row in rows]) for rows in alike.values()]
    order = upload(torch.tensor([row for rows in alike.values() for row in rows]).argsort(), runner.device)
    return _Find(*(torch.cat(column)[order] for column in zip(*finds)))


def _best_of_alike(runner: Runner, detector: Detector, arrays: Sequence[np.ndarray]) -> _Find:
    """For images of one extent. All sizes are scanned only where the likely ones leave doubt."""
    likely, largest = detector.sizes.tolist()
    tries = _try_windows(runner, detector, arrays, (likely, largest), _FEW, guess=True)
    find = _chosen(tries, None)
    # A fit that ends outside the scanned sizes came from a poor start, however good it looks.
    sizes = find.size.cpu() / scanning.sides_of(arrays).amax(1)
    is_unsure = (find.logit + find.odds).cpu() < _SURE
    doubtful = (is_unsure | (sizes < likely) | (sizes > largest)).nonzero()[:, 0]
    if len(doubtful):
        rest, wider = [arrays[row] for row in doubtful.tolist()], scanning.all_sizes(detector)
        more = _try_windows(runner, detector, rest, wider, _MANY, guess=not runner.is_deep)
        tries = _Tries(*(torch.cat([old[doubtful], new], 1) for old, new in zip(tries, more)))
        for column, new in zip(find, _chosen(tries, _DEEP_SUPPORT if runner.is_deep else _SUPPORT)):
            column[doubtful] = new
    return find


def _chosen(tries: _Tries, expected: tuple[float, float] | None) -> _Find:
    """A real object draws fits from many windows to one place, and a chance likeness seldom does.

    That support counts in the find's odds only where `expected` gives its usual and its greatest value.
    """
    flat, reach = tries.points.flatten(2), _AGREEING * tries.sizes * tries.points.shape[2] ** 0.5
    support = (torch.cdist(flat, flat) < reach[..., None]).sum(2).clamp(min=1).float()
    ranks = (tries.logit - tries.surprise + _RANK_PER_SUPPORT * support.log()).nan_to_num(-1e6)
    best = torch.arange(len(ranks), device=ranks.device), ranks.argmax(1)
    odds = _USUAL_SURPRISE - tries.surprise[best].clamp(max=_MOST_SURPRISE)
    if expected is not None:
        odds += _ODDS_PER_SUPPORT * (support[best].clamp(max=expected[1]) / expected[0]).log()
    gaps = (tries.points - tries.points[best][:, None]).norm(dim=3).nan_to_num()
    spread = ((ranks / _HEAT).softmax(1)[..., None] * gaps).sum(1)
    return _Find(tries.points[best], tries.logit[best], tries.sizes[best], odds, spread)


def _try_windows(
    runner: Runner,
    detector: Detector,
    arrays: Sequence[np.ndarray],  # of one extent
    sizes: tuple[float, float],
    count: int,  # about so many in each image
    guess: bool,  # whether to start from `_guesses` too
) -> _Tries:
    images, sides = runner.pack(arrays), scanning.sides_of(arrays)
    count = scanning.windows_to_fit(runner, detector, count)
    smallest = scanning.scanned_size(max(sizes[0], scanning.SMALLEST / sides.max().item()))
    lattice = detector.lattice(scanning.extent_of(arrays[0].shape), smallest, sizes[1])
    sides = upload(sides, runner.device)
    batches = spans(len(arrays), rows_that_fit(detector.pixels(lattice), runner.device))
    poses = torch.cat(
        [best_windows(detector, images.select(at), sides[at], lattice, count) for at in batches]
    )
    poses = torch.cat([poses, *_guesses(detector, sides, runner.is_deep)], 1) if guess else poses
    found = scanning.fit_windows(runner, images, poses)
    ends = runner.cascade.shape.pose(found.points)
    surprise = detector.surprise(ends, sides[:, None].expand(-1, poses.shape[1], -1).flatten(0, 1))
    columns = found.points, found.logit, surprise, scale_of(ends)
    return _Tries(*(column.unflatten(0, poses.shape[:2]) for column in columns))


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
