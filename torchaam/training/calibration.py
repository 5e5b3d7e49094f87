"""Training the judge, on good, displaced and hopeless fits by cascades that had not seen the images."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from torchaam.model.confidence import ConfidenceEstimator, evidence
from torchaam.model.predictors import LinearPredictor
from torchaam.model.samplers import Blocks
from torchaam.model.stage import FeatureExtractor
from torchaam.ops.similarity import rotation, scale_of, transform
from torchaam.training.cascade import CascadeTrainer, advance
from torchaam.training.predictors.moments import Batch, accumulate, held_out
from torchaam.training.predictors.problem import StageProblem
from torchaam.training.predictors.regression import least_squares
from torchaam.training.samples.views import Samples, box_starts, misses

_TRIALS = 3000
_SIDE, _ENOUGH = 0.2, 20  # of a patch, in object sizes, from so many landmarks on
_FAILED, _LEAST_FAILURE = 3.0, 0.04  # a fit has failed at so many typical errors, and so many object sizes
_WORST = 0.5
# Of passing noise or background, against other mistakes: a search takes the best of many tries.
_DECOY_COST, _LOST_COST = 2000.0, 30.0
_OPTIMISM = (
    1.12  # by cross-validation: new images match the whole model better than held-out ones matched its parts
)


def train_confidence(trainer: CascadeTrainer) -> ConfidenceEstimator:
    shape, processes = trainer.shape, trainer.processes
    trials, points, ordinary = _trials(trainer)
    for versions in trainer.stages:
        points = advance(versions, trials, points)
    errors = misses(shape, points, trials.truth).norm(dim=2).nan_to_num(_WORST).clamp(1e-5, _WORST)
    decoy = trials.sources >= len(trials.corpus.points)
    errors[decoy] = _WORST
    mean_errors = (errors * trials.labelled).sum(1) / trials.labelled.sum(1)
    limit = min(max(_FAILED * trainer.median(mean_errors[ordinary]), _LEAST_FAILURE), _WORST / 2)

    # Where there are few landmarks, each has to see more for the same evidence.
    wider = max(1.0, _ENOUGH / len(shape.mean)) ** 0.7
    side, cells = trainer.patch_side(_SIDE * wider), min(round(3 * wider**0.7), 6)
    patches = Blocks.on(torch.arange(len(shape.mean), device=points.device), side, 3 * cells, cells)
    steps = trainer.patch_problem(FeatureExtractor(shape, patches, joint=False, texture=None), side).thinned(
        _TRIALS // processes.size
    )
    ends = replace(steps, samples=trials, starts=points)
    matches = (-(errors / limit).square() / 2).exp()[..., None]

    def match_batches() -> Iterator[Batch]:
        for (_, rows), batch in zip(trials.chunks(patches.pixels), ends.batches()):
            yield batch._replace(targets=matches[rows])

    predictors = [
        LinearPredictor(torch.cat([step.R, match.R], 2), torch.cat([step.bias, match.bias], 1))
        for step, match in zip(_ridge(steps.batches(), steps), _ridge(match_batches(), steps))
    ]
    outputs = torch.cat([held_out(predictors, batch.part)(batch.features) for batch in ends.batches()])
    columns = *evidence(outputs, shape.deviation(points, shape.pose(points))), errors, trials.labelled
    local, overall, errors, labelled = (
        processes.cat(column).cpu().double().nan_to_num() for column in columns
    )
    good, ordinary = processes.cat(mean_errors < limit).cpu(), processes.cat(ordinary).cpu()
    cost = processes.cat(
        torch.where(decoy, _DECOY_COST, torch.where(mean_errors > _WORST / 2, _LOST_COST, 1.0))
    ).cpu()
    weights = _logistic(overall, good, cost), *_log_errors(local, overall, errors, labelled, good, ordinary)
    return ConfidenceEstimator(shape, patches, predictors[0], *(each.to(points) for each in weights))


def _trials(trainer: CascadeTrainer) -> tuple[Samples, Tensor, Tensor]:
    """Samples, their (n, P, 2) starts, and (n,) which of those are as good as a detector's box."""
    trials, perturber, shape = (
        trainer.samples.thinned(_TRIALS // trainer.processes.size),
        trainer.perturber,
        trainer.shape,
    )
    count, corpus = len(trials), trials.corpus
    kind = torch.arange(count, device=perturber.device) % 21  # odd, so that each kind is also mirrored
    ordinary, lost, decoy = kind < 8, kind >= 13, kind >= 18
    starts = box_starts(
        trials.truth, trainer.initialiser, 0.0, perturber, spread=torch.where(ordinary, 0.6, 2.5)[:, None]
    )
    pose = shape.pose(trials.truth)
    size = scale_of(pose)[:, None]
    anywhere = torch.cat([pose[:, :2] * (0.7 * perturber.uniform(count, 1) - 0.4).exp(), pose[:, 2:]], 1)
    anywhere[:, 2:] += (
        size * (0.7 + 0.35 * perturber.uniform(count, 1)) * rotation(torch.pi * perturber.uniform(count))
    )
    on_decoy = torch.cat(
        [pose[:, :2] / size * 70 * (0.7 * perturber.uniform(count, 1)).exp(), 128 + 0 * pose[:, 2:]], 1
    )
    starts[lost] = transform(shape.mean, torch.where(decoy[:, None], on_decoy, anywhere))[lost]
    sources = torch.where(
        decoy, len(corpus.points) + perturber.below(corpus.negatives, count), trials.sources
    )
    views = torch.where(decoy[:, None, None], torch.eye(2, device=perturber.device), trials.views)
    return replace(trials, sources=sources, views=views), starts, ordinary


def _ridge(batches: Iterator[Batch], problem: StageProblem) -> list[LinearPredictor]:
    moments = accumulate(batches, problem.samples.fold_count, problem.processes)
    return moments.predictors(least_squares(moments.regularised(problem.ridge(0.2))))


def _logistic(
    inputs: Tensor, good: Tensor, cost: Tensor
) -> Tensor:  # (n, D), (n,), (n,) -> (D + 1,), the bias last
    centre, spread = inputs.mean(0), inputs.std(0).nan_to_num() + 1e-9
    x = torch.cat([(inputs - centre) / spread, torch.ones_like(inputs[:, :1])], 1)
    weights, penalty = x.new_zeros(x.shape[1]), 0.3 * torch.eye(x.shape[1]).to(x)
    for _ in range(20):  # Newton's method
        odds = (x @ weights).sigmoid()
        curvature = x.T @ (x * (cost * odds * (1 - odds))[:, None]) + penalty
        weights += torch.linalg.solve(curvature, x.T @ (cost * (good.to(x) - odds)) - penalty @ weights)
    slopes = weights[:-1] / spread
    return torch.cat([slopes, (weights[-1] - slopes @ centre)[None]])


def _log_errors(
    local: Tensor,  # (n, P, 2)
    overall: Tensor,  # (n, 3)
    errors: Tensor,  # (n, P)
    labelled: Tensor,  # (n, P)
    good: Tensor,  # (n,)
    ordinary: Tensor,  # (n,)
) -> tuple[Tensor, Tensor]:
    """(5,) slopes and (P,) biases of the log error, set so that ordinary fits get their true mean."""
    x = torch.cat([local, overall[:, None].expand(-1, local.shape[1], -1)], 2)
    weight = labelled * torch.where(good, 1.0, 0.1)[:, None] + 1e-9  # most fits that users see are good
    centred = x - (weight[..., None] * x).sum(0) / weight.sum(0)[:, None]
    weighted = (centred * weight[..., None]).flatten(0, 1).T
    slopes = torch.linalg.solve(
        weighted @ centred.flatten(0, 1) + 1e-9 * torch.eye(5), weighted @ errors.log().flatten()
    )
    weight = labelled * (ordinary * torch.where(good, 1.0, 0.1))[:, None] + 1e-9
    return slopes, (_OPTIMISM * (weight * errors).sum(0) / (weight * (x @ slopes).exp()).sum(0)).log()
