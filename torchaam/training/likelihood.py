"""Learning from trial fits the chance that a landmark is in view and well placed."""

from dataclasses import replace

import torch
from torch import Tensor

from torchaam.model.confidence import WORST_ERROR, evidence, stacked
from torchaam.model.predictors import Coupling, LinearPredictor, LowRankPredictor
from torchaam.ops.pca import low_rank_and_diagonal
from torchaam.ops.similarity import untransform
from torchaam.training.cascade import CascadeTrainer
from torchaam.training.predictors.logistic import logistic
from torchaam.training.predictors.voting import MOST_DENSE
from torchaam.training.samples.mistakes import Kind
from torchaam.training.trials import Trials, gathered

# The slopes' mean and spread, for the evidence and the pooled match: wide enough to leave them to the trials.
_PRIOR = torch.tensor([[0.0] * 6, [30.0, 300.0, 30.0, 300.0, 100.0, 30.0]])
_WELL_PLACED = 2.0  # times the error of a failed fit, since one landmark strays further than the mean
_FAILED_WEIGHT = 0.3  # of a failed trial, since most fits that users see are good
_MOST_LANDMARKS, _LEAST_TRIALS = 40_000, 300  # over all the trials that are used; more change nothing
_COVER = 0.175, 0.075  # half a cover's side in object sizes, give or take
# A landmark slides to a real cover's edge, where it matches a little. So a made-up cover hides only this
# share of it, and counts for more (both tuned).
_OPACITY, _COVER_WEIGHT = 0.75, 3.0
_ENOUGH_HIDDEN = 0.05  # the share of hidden landmarks from which no covers are made up
_CHANCE = 0.01  # variance added to each landmark's being hidden, so that one or two cases link nothing
_POOLED_MODES = 48  # of low-rank links; a cover is so large that few of them tell where it lies


def learn_likelihood(
    trainer: CascadeTrainer,
    trials: Trials,
    outputs: Tensor,  # (n, P, 3) of the estimator's patches
    failure: float,  # the mean error from which a fit has failed
    side: float,  # of the patches
) -> tuple[Tensor, Coupling]:
    """The estimator's (5,) `likelihood_weights`, and its `links`."""
    shape, count = trainer.shape, len(trainer.shape.mean)
    lost = outputs[trials.samples.mean_of(trials.errors) > WORST_ERROR / 2]
    rows = trials.samples.every(max(_MOST_LANDMARKS // count, _LEAST_TRIALS) // trainer.processes.size)
    trials, outputs = trials.select(rows), outputs[rows]
    visible, pose = trials.samples.visible, shape.pose(trials.points)
    covered, uncovered = _covered(trainer, untransform(trials.points, pose), outputs, lost, side)

    # Each trial counts once as it is, and those from a good box once more with a cover.
    hidden = float(trainer.processes.mean(1 - visible.float().mean()))
    made_up = _COVER_WEIGHT * max(0.0, 1 - hidden / _ENOUGH_HIDDEN) * (trials.kinds == Kind.GOOD_BOX)
    weight = torch.where(trials.samples.mean_of(trials.errors) < failure, 1.0, _FAILED_WEIGHT)
    local, overall, seen, placed, weights = gathered(
        trainer,
        *evidence(torch.cat([outputs, covered]), shape.deviation(trials.points, pose).repeat(2, 1, 1)),
        torch.cat([visible, visible & uncovered]),
        (trials.errors < _WELL_PLACED * failure).repeat(2, 1),
        torch.cat([weight, made_up * weight]),
    )
    pooling = _pooling(seen, weights)
    inputs = torch.cat([stacked(local, overall), pooling(local[:, None, :, 0]).mT], 2)
    slopes, bias = logistic(inputs, seen * placed, weights[:, None], _PRIOR)
    links = replace(pooling.scaled(float(slopes[5])), bias=bias[None])
    return slopes[:5].to(outputs), links.to(outputs)


def _covered(
    trainer: CascadeTrainer,
    places: Tensor,  # (n, P, 2) in the mean shape's frame
    outputs: Tensor,  # (n, P, 3)
    lost: Tensor,  # (m, P, 3): the outputs of trials that missed their object
    side: float,
) -> tuple[Tensor, Tensor]:
    """The outputs with a square over one landmark of each trial, and (n, P) which are not under it.

    The outputs are linear in what a patch sees. So they blend with those of a lost trial by the share of the
    patch that is covered, and no image has to be painted.
    """
    random, (count, landmarks, _) = trainer.perturber, places.shape
    centres = places.take_along_dim(random.below(landmarks, count)[:, None, None], 1)
    depth = _COVER[0] + _COVER[1] * random.uniform(count, 1) - (places - centres).abs().amax(2)
    other = lost[random.below(len(lost), count)] if len(lost) else 0 * outputs
    return outputs.lerp(other, _OPACITY * (depth / side + 0.5).clamp(0, 1)[..., None]), depth < 0


def _pooling(seen: Tensor, weights: Tensor) -> Coupling:  # (n, P), (n,)
    """Each output averages the landmarks that are hidden together with its own, which tell about it too."""
    covariance = torch.cov(seen.T, correction=0, aweights=weights) + _CHANCE * torch.eye(seen.shape[1])
    spread = covariance.diagonal().sqrt()
    shared = (covariance / spread / spread[:, None]).clamp(min=0).square()
    totals = shared.sum(0)
    if len(shared) <= MOST_DENSE:
        return LinearPredictor((shared / totals)[None], 0 * totals[None])
    factor, own = low_rank_and_diagonal(shared, _POOLED_MODES)
    return LowRankPredictor(factor, factor.T / totals, (own / totals).view(1, -1, 1, 1), 0 * totals[None])
