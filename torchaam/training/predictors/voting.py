"""Learning how a patch stage turns the landmarks' votes and the shape into one update."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.model.predictors import Coupling, LinearPredictor, LowRankPredictor
from torchaam.model.shape import ShapeModel
from torchaam.model.stage import Stage
from torchaam.training.predictors.moments import Batch, Moments, accumulate, held_out
from torchaam.training.predictors.problem import StageProblem
from torchaam.training.predictors.regression import partly_shared, solve
from torchaam.training.shapes import widened_modes

MOST_DENSE = 100  # landmarks that are linked by a full matrix; from here on, the low-rank form is smaller
# Tuned for 100 objects; each falls with the root of their number.
_SMOOTH_JITTER = 0.015  # by which unseen shapes stray from those of training, in object sizes
_POINT_JITTER = 0.006  # the same, for each landmark alone
_MODES = 60  # of the shape, that a low-rank update reads; fewer lost accuracy, and more gained none
_LOW_RANK_SAMPLES = 3000  # over 20 for each weight of an output
_LEAST_NOISE = 1e-9  # a variance that keeps an input which never changes from making the system singular


class UpdatePrior(NamedTuple):
    """The noise that an update is learnt as if its inputs had, and what a low-rank one may read."""

    votes: float  # times the covariance of each vote's own error
    smooth: Tensor  # (K, 2P): white noise times this is added to the shape
    point: float  # the standard deviation that is added to each landmark alone
    U: Tensor | None  # (4P, Z): sums of the votes, and of the deviation, along the pose and the first modes


def update_prior(shape: ShapeModel, jitter: Tensor, objects: float, vote_noise: float) -> UpdatePrior:
    """For all patch stages. White noise times `jitter` (K, 2P) is a smooth change of shape."""
    scarcity, U = (100 / objects) ** 0.5, None
    smooth = _SMOOTH_JITTER * scarcity * jitter
    if len(shape.mean) > MOST_DENSE:
        basis = torch.cat([shape.pose_basis(), widened_modes(shape, smooth, _MODES)]).T
        U = torch.block_diag(basis, basis)
    return UpdatePrior(vote_noise * scarcity, smooth, _POINT_JITTER * scarcity, U)


def learn_updates(problem: StageProblem, voters: list[Stage], prior: UpdatePrior) -> Sequence[Coupling]:
    """One update for each of `voters`, from votes cast on images that the voters did not train on."""
    among, U = (problem.samples.fold_count, problem.processes), prior.U
    if U is None:
        return _dense_updates(accumulate(_evidence(problem, voters), *among), prior)
    some = problem.thinned(_LOW_RANK_SAMPLES // problem.processes.size)
    rows, count = [each[:3] for each in _evidence(some, voters)], len(U) // 4
    own = (Batch(fold, _by_landmark(x[:, 0], count), _by_landmark(y[:, 0], count)) for fold, x, y in rows)
    shared = (Batch(fold, torch.cat([x, y], 2), x @ U) for fold, x, y in rows)
    return _low_rank_updates(accumulate(own, *among), accumulate(shared, *among, with_xx=False), U, prior)


def _dense_updates(moments: Moments, prior: UpdatePrior) -> list[LinearPredictor]:
    xx, xy, yy, smooth = (each.cpu().double() for each in (*moments[:3], prior.smooth))
    coordinates = smooth.shape[1]
    votes, cross, steps = (_own_blocks(matrix[:, :coordinates, :coordinates]) for matrix in (xx, xy, yy))
    votes += prior.votes * _vote_errors(votes, cross, steps)
    xx[:, coordinates:, coordinates:] += smooth.T @ smooth + prior.point**2 * torch.eye(coordinates)
    xx.diagonal(dim1=1, dim2=2).add_(_LEAST_NOISE)
    return moments.predictors(solve(xx, xy).to(moments.xy))


def _low_rank_updates(
    own: Moments,  # of each landmark's four inputs x, against its step y
    shared: Moments,  # of all inputs and then all steps, against the sums z
    U: Tensor,  # (4P, Z), from the inputs to those sums
    prior: UpdatePrior,
) -> list[LowRankPredictor]:
    """The least squares of `_dense_updates`, among the matrices of this form."""
    count = len(U) // 4

    def rows_by_landmark(matrix: Tensor) -> Tensor:  # (..., G × 2P, K) -> (..., P, G × 2, K)
        return _by_landmark(matrix.cpu().double().mT, count).movedim(-3, -1)

    xx, xy, yy = (each.cpu().double().unflatten(0, (-1, count)) for each in own[:3])
    xz, yz = rows_by_landmark(shared.xy).split([4, 2], 2)
    to_z, smooth = rows_by_landmark(U), rows_by_landmark(torch.cat([0 * prior.smooth, prior.smooth], 1).T)
    alone = torch.zeros_like(xx) + (prior.point**2 * torch.tensor([0, 0, 1, 1]) + _LEAST_NOISE).diag()
    alone[..., :2, :2] += prior.votes * _vote_errors(xx[..., :2, :2], xy[..., :2, :], yy)
    xx = xx + alone + smooth @ smooth.mT + _LEAST_NOISE * torch.eye(4)  # z alone may tell all of some x
    xz = xz + alone @ to_z + smooth @ (smooth.flatten(0, 1).T @ to_z.flatten(0, 1))
    from_x, from_z = partly_shared(xx, xy, xz, yz, to_z.flatten(0, 1).T @ xz.flatten(1, 2))

    updates, weights = [], from_x.unflatten(2, (2, 2)).movedim(2, 1).to(U)
    for V, each, means in zip(from_z.movedim(1, 2).flatten(2).to(U), weights, shared.x):
        x, y = means.split([4 * count, 2 * count], 1)
        unbiased = LowRankPredictor(U, V, each, 0 * y)
        updates.append(replace(unbiased, bias=y - unbiased(x[None])[0]))
    return updates


def _vote_errors(votes: Tensor, cross: Tensor, steps: Tensor) -> Tensor:  # (..., 2, 2) covariances
    """The covariance of what the true step leaves unexplained of each vote.

    Some of the correlation between the votes' errors is chance. More such noise keeps it from being learnt.
    """
    return votes - cross @ solve(steps + 1e-14 * torch.eye(2), cross.mT)


def _evidence(problem: StageProblem, voters: list[Stage]) -> Iterator[Batch]:
    """One block, from the votes and the shape's deviation to the steps."""
    for fold, rows, votes in _held_out_votes(problem, voters):
        steps = problem.steps[rows]
        # An unlabelled point's truth is a guess, against which a right vote would seem wrong.
        votes = torch.where(problem.samples.labelled[rows, :, None], votes, steps)
        deviation = problem.shape.deviation(problem.starts[rows], problem.pose[rows])
        yield Batch(fold, torch.cat([votes, deviation], 1).flatten(1)[:, None], steps.flatten(1)[:, None])


def _held_out_votes(problem: StageProblem, voters: list[Stage]) -> Iterator[tuple[int, slice, Tensor]]:
    """A fold, a run of its rows, and their (n, P, 2) votes."""
    if voters[0].probes is None:  # the problem may have kept its features
        for batch in problem.batches():
            yield batch.fold, batch.rows, held_out(voters, batch.fold).votes_of(batch.features)
        return
    for fold, rows in problem.samples.chunks(voters[0].pixels):
        images, starts = problem.samples.images(rows), problem.starts[rows]
        yield fold, rows, held_out(voters, fold).votes(images, starts, problem.pose[rows])


def _own_blocks(matrix: Tensor) -> Tensor:  # (G, 2P, 2P) -> (G, P, 2, 2)
    """A view of each landmark's block on the diagonal."""
    return matrix.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).diagonal(0, 1, 3).movedim(3, 1)


def _by_landmark(values: Tensor, count: int) -> Tensor:  # (..., G × 2P) -> (..., P, G × 2)
    return values.unflatten(-1, (-1, count, 2)).transpose(-3, -2).flatten(-2)
