"""From the fits of many windows to one find for each image, by tensor ops that never wait for a device."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.inference import scanning
from torchaam.model.cascade import Cascade, Result
from torchaam.model.confidence import least_error
from torchaam.model.deep.encoder import MARGIN
from torchaam.model.detector import Detector
from torchaam.ops.images import Images
from torchaam.ops.similarity import scale_of

FEWEST, FEW, MANY = 3, 8, 32  # windows fitted after a coarse scan, one of the likely sizes, and one of all
SHORTLIST = 12  # times so many of the best windows are searched for ones that lie apart
# Log odds above which the likely sizes are enough, and above which even a few windows are. In
# cross-validation no wrong fit had over 3.
SURE, CERTAIN = 4.0, 6.0
_BACKED, _BACKING = 3, 2.0  # a find that so many tries have reached needs so much less
# What a search knows beyond one fit, in log odds. All are tuned by cross-validation on the benchmark sets.
_USUAL_SURPRISE, _MOST_SURPRISE = 2.0, 6.0  # a pose counts against a fit from the first up to the second
_AGREEING = 0.12  # object sizes; fits that end closer than this support each other
_RANK_PER_SUPPORT, _ODDS_PER_SUPPORT = 2.0, 3.0  # per log of their number: in choosing, and in the confidence
# The number that counts neither for a fit nor against it, and the most that counts. A deep fit reaches so far
# that even a poor likeness draws every window.
SUPPORT, DEEP_SUPPORT = (5.0, math.inf), (2.0, 2.0)
_HEAT = 1.5  # log odds by which another window's fit must be worse to be e times less likely the object


class Tries(NamedTuple):
    """The fits from W windows in each of N images."""

    points: Tensor  # (N, W, P, 2)
    logit: Tensor  # (N, W)
    surprise: Tensor  # (N, W), of the pose and the tone
    odds: Tensor  # (N, W): the log odds that this adds to the fit's own
    sizes: Tensor  # (N, W)

    def select(self, rows: Tensor) -> "Tries":
        return Tries(*(column[rows] for column in self))

    def beside(self, others: "Tries") -> "Tries":
        """With more windows of the same images."""
        return Tries(*(torch.cat(pair, 1) for pair in zip(self, others)))


class Find(NamedTuple):
    """The best of each image's tries."""

    points: Tensor  # (N, P, 2)
    logit: Tensor  # (N,)
    size: Tensor  # (N,)
    odds: Tensor  # (N,): the log odds that the search adds to the fit's own
    support: Tensor  # (N,): how many of the tries ended there
    spread: Tensor  # (N, P): how far each landmark lies from the other tries', weighted by their odds


def lying_apart(scores: Tensor, poses: Tensor, count: int) -> Tensor:  # (N, W), (N, W, 4) -> (N, count, 4)
    """The best windows, of those that are not near a better one."""
    scores, poses = scanning.best_of(scores, poses, SHORTLIST * count)
    repeated = scanning.is_near(poses, poses).triu(1).any(1)
    return scanning.best_of(scores - 1e3 * repeated, poses, count)[1]


def guesses(detector: Detector, sides: Tensor, is_deep: bool) -> Iterator[Tensor]:  # (N, 2) -> (N, 1, 4)
    """The usual pose; and for a deep model, which looks everywhere in its crop, the whole image."""
    yield (detector.usual * torch.cat([sides.amax(1, keepdim=True).expand(-1, 2), sides], 1))[:, None]
    if is_deep:
        size = sides.square().mean(1, keepdim=True).sqrt() / MARGIN
        yield torch.cat([size, 0 * size, (sides - 1) / 2], 1)[:, None]


def tries_of(cascade: Cascade, detector: Detector, images: Images, found: Result, sides: Tensor) -> Tries:
    """From the fits of as many windows in each of the images, whose `sides` are (N, 2)."""
    ends, count = cascade.shape.pose(found.points), len(found.logit) // len(sides)
    surprise = detector.surprise(ends, sides[:, None].expand(-1, count, -1).flatten(0, 1))
    tone = detector.tone_surprise(images, found.points.unflatten(0, (-1, count)), sides).flatten()
    odds = _USUAL_SURPRISE - surprise.clamp(max=_MOST_SURPRISE) - tone
    columns = found.points, found.logit, surprise + tone, odds, scale_of(ends)
    return Tries(*(column.unflatten(0, (-1, count)) for column in columns))


def is_doubtful(detector: Detector, find: Find, sides: Tensor, enough: float = SURE) -> Tensor:  # (N, 2)
    """(N,): whether to look further. A fit that ends outside the likely sizes came from a poor start."""
    sizes, (likely, largest) = find.size / sides.amax(1), detector.sizes
    odds = find.logit + find.odds + _BACKING * (find.support >= _BACKED)
    return (odds < enough) | (sizes < likely) | (sizes > largest)


def chosen(tries: Tries, expected: tuple[float, float] | None) -> Find:
    """A real object draws fits from many windows to one place, and a chance likeness seldom does.

    That support counts in the find's odds only where `expected` gives its usual and its greatest value.
    """
    flat, reach = tries.points.flatten(2), _AGREEING * tries.sizes * tries.points.shape[2] ** 0.5
    support = (torch.cdist(flat, flat) < reach[..., None]).sum(2).clamp(min=1).float()
    ranks = (tries.logit - tries.surprise + _RANK_PER_SUPPORT * support.log()).nan_to_num(-1e6)
    best = torch.arange(len(ranks), device=ranks.device), ranks.argmax(1)
    odds = tries.odds[best]
    if expected is not None:
        odds += _ODDS_PER_SUPPORT * (support[best].clamp(max=expected[1]) / expected[0]).log()
    gaps = (tries.points - tries.points[best][:, None]).norm(dim=3).nan_to_num()
    spread = ((ranks / _HEAT).softmax(1)[..., None] * gaps).sum(1)
    return Find(tries.points[best], tries.logit[best], tries.sizes[best], odds, support[best], spread)


def reconsidered(cascade: Cascade, result: Result, odds: Tensor, spread: Tensor) -> Result:  # (N,), (N, P)
    """The fits with the search's log `odds` added to theirs. One that is not ok may belong at another try."""
    logit, sizes = result.logit + odds, scale_of(cascade.shape.pose(result.points))[:, None]
    least = torch.maximum(sizes * least_error(logit), spread)
    error = torch.maximum(result.expected_error, torch.where(logit[:, None] < 0, least, 0.0))
    doubt = torch.maximum(odds, logit).clamp(max=0)  # what the search takes off a fit that is then not ok
    likelihood = (result.likelihood.logit() + doubt[:, None]).sigmoid()
    return Result(result.steps, logit, error, likelihood)
