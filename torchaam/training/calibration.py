"""Training the confidence estimator.

It learns from trial fits by the held-out cascades: from good boxes, from poor ones, on the background
and on negatives, which are images of noise.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.model.confidence import ConfidenceEstimator, evidence
from torchaam.ops.similarity import transform, untransform
from torchaam.training.cascade import CascadeTrainer, advance
from torchaam.training.extractors import hog_patches
from torchaam.training.predictors.moments import held_out
from torchaam.training.predictors.problem import StageProblem
from torchaam.training.samples.views import Samples, misses

_TRIALS = 3000
_SIDE, _ENOUGH = 0.2, 20  # a patch's side in object sizes, where there are so many landmarks or more (tuned)
_RIDGE = 0.2  # tuned
# A fit has failed when its error is so many times the typical one, and at least so many object sizes.
_FAILED, _LEAST_FAILURE = 3.0, 0.04
_NUDGE = 0.03  # of the pose, in object sizes, so that trials on one distractor differ
_WORST = 0.5  # object sizes; a larger error counts as this
# What passing a fit on a negative or on the background costs, against other mistakes. They are high since a
# search keeps the best of many tries, and were raised until no blank or noise image passed one.
_NEGATIVE_COST, _LOST_COST = 2000.0, 30.0
# The ratio of true to expected error in cross-validation, over the benchmark sets. New images match the
# whole model's patches better than the trials matched those of the folds, and so look more accurate.
_OPTIMISM = 1.12


class _Trials(NamedTuple):
    samples: Samples
    starts: Tensor  # (n, P, 2)
    ordinary: Tensor  # (n,): whether the start is as good as a detector's box, and the image as it was given
    negative: Tensor  # (n,): whether the image is a negative


def train_confidence(trainer: CascadeTrainer) -> tuple[ConfidenceEstimator, Tensor]:
    """The estimator, and each landmark's (P,) mean held-out error from good boxes, in object sizes."""
    shape, processes = trainer.shape, trainer.processes
    trials, points, ordinary, negative = _draw_trials(trainer)
    for stages in trainer.stages:
        points = advance(stages, trials, points)
    errors = misses(shape, points, trials.truth).norm(dim=2).nan_to_num(_WORST).clamp(1e-5, _WORST)
    errors[negative] = _WORST
    mean_errors = trials.mean_of(errors)
    limit = min(max(_FAILED * trainer.median(mean_errors[ordinary]), _LEAST_FAILURE), _WORST / 2)

    # Each patch predicts the step that is still due, learnt near the truth, and how well it matches,
    # learnt where the trials ended.
    near = _patch_problem(trainer)
    ends = replace(near, samples=trials, starts=points)
    matches = (-(errors / limit).square() / 2).exp()[..., None]
    match_batches = (batch._replace(targets=matches[batch.rows]) for batch in ends.batches())
    predictors = near.steps_and_matches(near.batches(), match_batches, near.ridge(_RIDGE))
    outputs = torch.cat([held_out(predictors, batch.fold)(batch.features) for batch in ends.batches()])

    cost = torch.where(negative, _NEGATIVE_COST, torch.where(mean_errors > _WORST / 2, _LOST_COST, 1.0))
    columns = *evidence(outputs, shape.deviation(points, shape.pose(points))), errors, trials.labelled
    local, overall, errors, labelled = (processes.cat(each).cpu().double().nan_to_num() for each in columns)
    good, ordinary, cost = (processes.cat(each).cpu() for each in (mean_errors < limit, ordinary, cost))
    weights = _logistic(overall, good, cost), *_log_errors(local, overall, errors, labelled, good, ordinary)
    estimator = ConfidenceEstimator(
        shape, near.extractor, predictors[0], *(each.to(points) for each in weights)
    )
    counted = labelled * ordinary[:, None] + 1e-9
    return estimator, ((errors * counted).sum(0) / counted.sum(0)).to(points)


def _patch_problem(trainer: CascadeTrainer) -> StageProblem:
    # Where there are few landmarks, each has to see more for the same evidence.
    wider = max(1.0, _ENOUGH / len(trainer.shape.mean)) ** 0.7
    side, cells = trainer.patch_side(_SIDE * wider), min(round(3 * wider**0.7), 6)
    problem = trainer.patch_problem(
        hog_patches(trainer.shape, side, 3 * cells, cells, trainer.map_channels), side
    )
    return problem.thinned(_TRIALS // trainer.processes.size)


def _draw_trials(trainer: CascadeTrainer) -> _Trials:
    """Of 21 trials, 8 start from a good box, 5 from a poor one, 5 beside the object and 3 on a negative."""
    rows, random = trainer.samples.every(_TRIALS // trainer.processes.size), trainer.perturber
    samples = trainer.samples.select(rows)
    kind = torch.arange(len(rows), device=random.device) % 21  # odd, so that each kind is also mirrored
    ordinary, lost, negative = kind < 8, kind >= 13, kind >= 18
    spread = torch.where(ordinary, 0.6, 2.5)[:, None]
    starts = random.box_starts(samples.truth, trainer.initialiser, 0.0, spread=spread)
    usual = ordinary & samples.original.to(random.device)
    if trainer.deep is None:
        samples, poses = samples.off_object(negative, random)
        starts = torch.where(lost[:, None, None], transform(trainer.shape.mean, poses), starts)
        return _Trials(samples, starts, usual, negative)

    # A backbone is too slow for new crops, so these trials begin after its heatmaps: at a view's own
    # result, near the object in that view, or at the result on one of the fold's few distractors.
    distractors = trainer.deep.distractors
    each = len(distractors) // distractors.fold_count
    chosen = samples.folds.to(random.device) * each + random.below(each, len(rows))
    nudges = _NUDGE * random.normal(len(rows), 4)
    nudges[:, 0] += 1
    found = trainer.deep.distractor_points[chosen]
    pose = trainer.shape.pose(found)
    found = transform(transform(untransform(found, pose), nudges), pose)
    starts = torch.where(ordinary[:, None, None], trainer.deep.points[rows], starts)
    samples = replace(
        samples,
        sources=torch.where(lost, distractors.sources[chosen], samples.sources),
        views=torch.where(lost[:, None, None], distractors.views[chosen], samples.views),
        truth=torch.where(lost[:, None, None], distractors.truth[chosen], samples.truth),
    )
    on_negative = lost & trainer.deep.on_negative[chosen]
    return _Trials(samples, torch.where(lost[:, None, None], found, starts), usual, on_negative)


def _logistic(inputs: Tensor, good: Tensor, cost: Tensor) -> Tensor:  # (n, D), (n,), (n,)
    """(D + 1,) weights of a logistic regression, the bias last."""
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
