"""Learning how a patch stage turns the landmarks' votes and the shape into one update."""

from collections.abc import Iterator

import torch

from torchaam.model.predictors import LinearPredictor, Predictor
from torchaam.training.predictors.moments import Batch, accumulate, held_out
from torchaam.training.predictors.problem import StageProblem
from torchaam.training.predictors.regression import solve
from torchaam.training.shapes import smooth_jitter_basis

# At 100 objects; each falls with the root of their number.
_WOBBLE, _JIGGLE, _DOUBT = 0.015, 0.006, 0.3


def learn_updates(problem: StageProblem, voters: list[Predictor]) -> list[LinearPredictor]:
    """One update for each of `voters`, from votes cast on images that the voters did not train on."""
    shape, samples = problem.sight.shape, problem.samples
    few, landmarks = (100 / problem.objects) ** 0.5, len(shape.mean)

    def batches() -> Iterator[Batch]:
        for (part, rows), batch in zip(samples.chunks(problem.sight.sampler.pixels), problem.batches()):
            starts, steps = problem.starts[rows], problem.steps(rows)
            # An unlabelled point's truth is a guess, against which a right vote would seem wrong.
            votes = torch.where(
                samples.labelled[rows, :, None], held_out(voters, part)(batch.features), steps
            )
            deviation = shape.deviation(starts, shape.pose(starts))
            yield Batch(part, torch.cat([votes, deviation], 1).flatten(1)[:, None], steps.flatten(1)[:, None])

    moments = accumulate(batches(), samples.fold_count, problem.processes)
    xx, xy, yy = (each.cpu().double() for each in moments[:3])
    # Some of what the votes' errors share is chance. Adding each one's own noise keeps it from being learnt.
    own = [
        matrix[:, : 2 * landmarks, : 2 * landmarks]
        .unflatten(2, (-1, 2))
        .unflatten(1, (-1, 2))
        .diagonal(0, 1, 3)
        for matrix in (xx, xy, yy)
    ]
    votes, cross, steps = (blocks.movedim(3, 1) for blocks in own)
    noise = votes - cross @ solve(steps + 1e-14 * torch.eye(2), cross.mT)
    own[0] += _DOUBT * few * noise.movedim(1, 3)
    # Unseen shapes stray from those of training, the more so the fewer those are.
    smooth = smooth_jitter_basis(shape).cpu().double()
    stray = _WOBBLE**2 * smooth.T @ smooth + _JIGGLE**2 * torch.eye(2 * landmarks)
    xx[:, 2 * landmarks :, 2 * landmarks :] += few**2 * stray
    xx.diagonal(dim1=1, dim2=2).add_(1e-9)
    return moments.predictors(solve(xx, xy).to(moments.xy))
