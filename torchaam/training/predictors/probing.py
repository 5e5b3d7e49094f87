"""Learning a patch stage with probes, for landmarks that may lie far from where the shape puts them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.model.predictors import LinearPredictor
from torchaam.ops.similarity import rotation, turn
from torchaam.training.predictors.moments import Batch
from torchaam.training.predictors.problem import StageProblem, side_by_side
from torchaam.training.samples.perturbation import Perturber

# All are tuned.
_LONGEST = 3.5  # an error is cut to so many times its landmark's median
_REACH, _SHARED = (
    1.2,
    0.2,
)  # probes spread this much wider than the errors; this share of that is all landmarks'
_NEAR, _MATCH_WIDTH = 0.08, 0.1  # of a patch's side: the spread of the starts, and of a good match
_FAR = 2.0  # times the probes' spread: where poor matches are taken from


class Probing(NamedTuple):
    probes: Tensor  # (K, P, 2)
    predictors: list[LinearPredictor]  # of each patch's step and match


def learn_probes(
    problem: StageProblem, errors: Tensor, side: float, count: int, ridge: float, perturber: Perturber
) -> Probing:
    """`errors` (m, P, 2) are what the stages so far leave on held-out images, and `side` is a patch's."""
    spread, samples = _spread(errors, problem), problem.samples
    near = perturber.normal(*samples.truth.shape) * (_NEAR * side)
    far = near + _FAR * (spread @ perturber.normal(*samples.truth.shape, 1))[..., 0]
    pose = problem.pose

    def batches(offsets: Tensor, targets: Tensor) -> Iterator[Batch]:  # (n, P, 2), (n, P, O)
        for fold, rows in samples.chunks(problem.extractor.sampler.pixels):
            points = samples.truth[rows] + turn(offsets[rows], pose[rows])
            features = problem.extractor(samples.images(rows), points, pose[rows])
            yield Batch(fold, features, targets[rows], samples.labelled[rows], rows)

    def matches(offsets: Tensor) -> Tensor:
        return (-offsets.square().sum(2, keepdim=True) / (2 * (_MATCH_WIDTH * side) ** 2)).exp()

    close = list(batches(near, -near))
    both = [
        *(batch._replace(targets=matches(near[batch.rows])) for batch in close),
        *batches(far, matches(far)),
    ]
    return Probing(
        (spread @ _spiral(count, errors.device)[:, None, :, None])[..., 0],
        side_by_side(problem.regressions(close, ridge), problem.regressions(both, ridge)),
    )


def _spread(errors: Tensor, problem: StageProblem) -> Tensor:  # (n, P, 2) -> (P, 2, 2)
    """Takes a standard normal to each landmark's probes."""
    lengths = errors.norm(dim=2, keepdim=True)
    errors = errors * (_LONGEST * lengths.quantile(0.5, 0) / (lengths + 1e-9)).clamp(max=1)
    covariance = problem.processes.mean(errors.permute(1, 2, 0) @ errors.transpose(0, 1) / len(errors))
    shared = (covariance.diagonal(0, 1, 2).mean() + 1e-12) * torch.eye(2, device=errors.device)
    return _REACH * torch.linalg.cholesky_ex((1 - _SHARED) * covariance + _SHARED * shared)[0]


def _spiral(count: int, device: torch.device) -> Tensor:
    """(count, 2) evenly spread draws of a standard normal, the first at 0."""
    index = torch.arange(count, device=device)
    return (-2 * (1 - index / count).log()).sqrt()[:, None] * rotation(index * math.pi * (3 - 5**0.5))
