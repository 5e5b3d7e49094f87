"""Learning how a patch stage turns the landmarks' votes and the shape into one update."""

from collections.abc import Iterator

import torch
from torch import Tensor

from torchaam.model.predictors import LinearPredictor
from torchaam.model.stage import Stage
from torchaam.training.predictors.moments import Batch, accumulate, held_out
from torchaam.training.predictors.problem import StageProblem
from torchaam.training.predictors.regression import solve
from torchaam.training.shapes import smooth_jitter_basis

# Tuned for 100 objects; each falls with the root of their number.
_SMOOTH_JITTER = 0.015  # by which unseen shapes stray from those of training, in object sizes
_POINT_JITTER = 0.006  # the same, for each landmark alone


def learn_updates(problem: StageProblem, voters: list[Stage], vote_noise: float) -> list[LinearPredictor]:
    """One update for each of `voters`, from votes cast on images that the voters did not train on."""
    shape, samples = problem.shape, problem.samples
    scarcity, coordinates = (100 / problem.objects) ** 0.5, shape.mean.numel()

    def batches() -> Iterator[Batch]:
        for fold, rows, votes in _held_out_votes(problem, voters):
            starts, steps = problem.starts[rows], problem.steps(rows)
            # An unlabelled point's truth is a guess, against which a right vote would seem wrong.
            votes = torch.where(samples.labelled[rows, :, None], votes, steps)
            deviation = shape.deviation(starts, shape.pose(starts))
            yield Batch(fold, torch.cat([votes, deviation], 1).flatten(1)[:, None], steps.flatten(1)[:, None])

    moments = accumulate(batches(), samples.fold_count, problem.processes)
    xx, xy, yy = (each.cpu().double() for each in moments[:3])
    # Some of the correlation between the votes' errors is chance. More noise keeps it from being learnt.
    votes, cross, steps = (_own_blocks(matrix[:, :coordinates, :coordinates]) for matrix in (xx, xy, yy))
    votes += vote_noise * scarcity * (votes - cross @ solve(steps + 1e-14 * torch.eye(2), cross.mT))
    smooth = smooth_jitter_basis(shape).cpu().double()
    stray = _SMOOTH_JITTER**2 * smooth.T @ smooth + _POINT_JITTER**2 * torch.eye(coordinates)
    xx[:, coordinates:, coordinates:] += scarcity**2 * stray
    xx.diagonal(dim1=1, dim2=2).add_(1e-9)
    return moments.predictors(solve(xx, xy).to(moments.xy))


def _held_out_votes(problem: StageProblem, voters: list[Stage]) -> Iterator[tuple[int, slice, Tensor]]:
    """A fold, a run of its rows, and their (n, P, 2) votes."""
    if voters[0].probes is None:  # the problem may have kept its features
        for batch in problem.batches():
            yield batch.fold, batch.rows, held_out(voters, batch.fold).votes_of(batch.features)
        return
    for fold, rows in problem.samples.chunks(voters[0].pixels):
        images, starts = problem.samples.images(rows), problem.starts[rows]
        yield fold, rows, held_out(voters, fold).votes(images, starts, problem.shape.pose(starts))


def _own_blocks(matrix: Tensor) -> Tensor:  # (G, 2P, 2P) -> (G, P, 2, 2)
    """A view of each landmark's block on the diagonal."""
    return matrix.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).diagonal(0, 1, 3).movedim(3, 1)
