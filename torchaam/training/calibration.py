"""Training the confidence estimator on held-out trial fits."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from torchaam.model.confidence import WORST_ERROR, ConfidenceEstimator, evidence, per_landmark, stacked
from torchaam.model.detector import Detector
from torchaam.model.predictors import LinearPredictor
from torchaam.ops.boxes import tight_boxes
from torchaam.ops.similarity import scale_of
from torchaam.training.cascade import CascadeTrainer
from torchaam.training.extractors import hog_patches
from torchaam.training.likelihood import learn_likelihood
from torchaam.training.predictors.logistic import logistic
from torchaam.training.predictors.moments import Batch, held_out
from torchaam.training.predictors.problem import StageProblem, side_by_side
from torchaam.training.samples.mistakes import Kind
from torchaam.training.trials import Trials, gathered, run_trials

_TRIALS = 3000
_SIDE, _ENOUGH = 0.2, 20  # a patch's side in object sizes, where there are so many landmarks or more (tuned)
_STEP_RIDGE, _MATCH_RIDGE, _FLAT_EVERY = 0.2, 0.5, 10  # tuned
# A fit has failed when its error is so many times the typical one, and at least so many object sizes.
_FAILED, _LEAST_FAILURE = 3.0, 0.05
_MOST_FAILURE = 0.1  # of the box's diagonal. However poor the model, a fit so far off has failed.
# What passing a fit on a negative or far from its object costs, against other mistakes. They are high since a
# search keeps the best of many tries, and were raised until no blank or noise image passed one.
_NEGATIVE_COST, _LOST_COST = 2000.0, 30.0
# Between these AUROCs against real fits, a mirror image turns from just another object into a mistake.
_MIRRORS_ALIKE, _MIRRORS_UNLIKE = 0.95, 0.985
# The mean and spread of the slopes over the benchmark sets. With few objects, the trials' own are chance.
_CONFIDENCE_PRIOR = torch.tensor([[30.0, -200.0, -60.0], [15.0, 300.0, 60.0]])
_MANY_OBJECTS = 200  # from which each trial counts in full against that prior (tuned)
_CAUTION = 6.0  # log odds taken off, over the number of objects: a few cannot show what else goes wrong
# The ratio of true to expected error in cross-validation, over the benchmark sets. New images match the
# whole model's patches better than the trials matched those of the folds, and so look more accurate.
_OPTIMISM = 1.06
_FULL_FOLDS = 20  # objects; with fewer, the hardest fold is mostly one whose cascade had too few others
_HIDDEN_MATCH = -1.5  # the target for a hidden landmark; below 0, since they are few among the trials (tuned)


def train_confidence(trainer: CascadeTrainer, detector: Detector) -> tuple[ConfidenceEstimator, Tensor]:
    """The estimator, and each landmark's (P,) mean held-out error from good boxes, in object sizes."""
    shape = trainer.shape
    trials = run_trials(trainer, detector, _TRIALS // trainer.processes.size)
    failure = _failure(trainer, trials)

    # Each patch predicts the step that is still due, learnt near the truth, and how well it matches,
    # learnt where the trials ended.
    near, side = _patch_problem(trainer)
    steps = near.regressions(near.batches(keep=False), near.ridge(_STEP_RIDGE))
    predictor, outputs = _with_matches(near, steps, trials, failure)
    if not (unlikeness := _mirror_unlikeness(trainer, trials, outputs)):
        trials = trials.select((trials.kinds != Kind.MIRRORED).nonzero()[:, 0].cpu())
        predictor, outputs = _with_matches(near, steps, trials, failure)

    mean_errors = trials.samples.mean_of(trials.errors)
    cost = torch.where(mean_errors > WORST_ERROR / 2, _LOST_COST, 1.0)
    cost[trials.kinds == Kind.NEGATIVE] = _NEGATIVE_COST
    cost[trials.kinds == Kind.MIRRORED] *= unlikeness
    local, overall = evidence(outputs, shape.deviation(trials.points, shape.pose(trials.points)))
    local, overall, errors, labelled, good, ordinary, cost, folds = gathered(
        trainer,
        local,
        overall,
        trials.errors,
        trials.samples.labelled,
        mean_errors < failure,
        trials.ordinary,
        cost,
        trials.samples.folds.to(cost.device),
    )
    cost *= min(1.0, trainer.objects / _MANY_OBJECTS)
    slopes, bias = logistic(overall[:, None], good[:, None], cost[:, None], _CONFIDENCE_PRIOR)
    bias -= _CAUTION / trainer.objects
    counted = labelled * ordinary[:, None] + 1e-9
    error_weights, error_bias = _log_errors(
        local, overall, errors, labelled, counted, good, folds, trainer.objects
    )
    likelihood_weights, links = learn_likelihood(trainer, trials, outputs, failure, side)
    estimator = ConfidenceEstimator(
        shape,
        near.extractor,
        predictor,
        torch.cat([slopes, bias]).to(outputs),
        error_weights.to(outputs),
        error_bias.to(outputs),
        likelihood_weights,
        links,
    )
    return estimator, ((errors * counted).sum(0) / counted.sum(0)).to(outputs)


def _failure(trainer: CascadeTrainer, trials: Trials) -> float:
    """The mean error from which a fit has failed, in object sizes."""
    truth, ordinary = trials.samples.truth, trials.ordinary
    boxes, typical = tight_boxes(truth), trainer.median(trials.samples.mean_of(trials.errors)[ordinary])
    diagonals = (boxes[:, 2:] - boxes[:, :2]).norm(dim=1) / scale_of(trainer.shape.pose(truth))
    return min(max(_FAILED * typical, _LEAST_FAILURE), _MOST_FAILURE * trainer.median(diagonals[ordinary]))


def _patch_problem(trainer: CascadeTrainer) -> tuple[StageProblem, float]:
    """With its patches' side."""
    # Where there are few landmarks, each has to see more for the same evidence.
    wider = max(1.0, _ENOUGH / len(trainer.shape.mean)) ** 0.7
    side, cells = trainer.patch_side(_SIDE * wider), min(round(3 * wider**0.7), 6)
    problem = trainer.patch_problem(
        hog_patches(trainer.shape, side, 3 * cells, cells, trainer.map_channels), side
    )
    return problem.thinned(_TRIALS // trainer.processes.size), side


def _with_matches(
    near: StageProblem, steps: list[LinearPredictor], trials: Trials, failure: float
) -> tuple[LinearPredictor, Tensor]:
    """The predictor of steps and matches, and its (n, P, 3) held-out outputs where the trials ended."""
    ends = replace(near, samples=trials.samples, starts=trials.points)
    # A landmark that was left unlabelled is taken to be hidden.
    hidden = _HIDDEN_MATCH * (trials.samples.mean_of(trials.errors) < failure)[:, None]
    closeness = (-(trials.errors / failure).square() / 2).exp()
    matches = torch.where(trials.samples.visible, closeness, hidden)[..., None]

    def batches() -> Iterator[Batch]:
        for fold, features, _, _, rows in ends.batches():
            yield Batch(fold, features, matches[rows])
            # A flat patch matches nothing, however faint the landmark usually is.
            yield Batch(fold, 0 * features[::_FLAT_EVERY], 0 * matches[rows][::_FLAT_EVERY])

    predictors = side_by_side(steps, near.regressions(batches(), near.ridge(_MATCH_RIDGE)))
    return predictors[0], torch.cat(
        [held_out(predictors, each.fold)(each.features) for each in ends.batches()]
    )


def _mirror_unlikeness(trainer: CascadeTrainer, trials: Trials, outputs: Tensor) -> float:  # (n, P, 3)
    """0 to 1: how clearly mirror images match worse. They do not where half a symmetric thing is labelled."""
    matches, ordinary, kinds = gathered(trainer, outputs[..., 2].mean(1), trials.ordinary, trials.kinds)
    worse = matches[kinds == Kind.MIRRORED] < matches[ordinary > 0, None]
    area = worse.double().mean().nan_to_num(1.0)  # with no mirror images, there are none to drop
    return float(((area - _MIRRORS_ALIKE) / (_MIRRORS_UNLIKE - _MIRRORS_ALIKE)).clamp(0, 1))


def _log_errors(
    local: Tensor,  # (n, P, 2)
    overall: Tensor,  # (n, 3)
    errors: Tensor,  # (n, P)
    labelled: Tensor,  # (n, P)
    counted: Tensor,  # (n, P): the labelled landmarks of ordinary trials
    good: Tensor,  # (n,)
    folds: Tensor,  # (n,)
    objects: float,
) -> tuple[Tensor, Tensor]:
    """(5,) slopes and (P,) biases of the log error, set so that ordinary fits get their true mean."""
    share = (0.1 + 0.9 * good)[:, None]  # most fits that users see are good
    x, weight = stacked(local, overall), labelled * share + 1e-9
    # In place, since with many landmarks this is the largest tensor of the training.
    x -= torch.stack([(weight * each).sum(0) for each in x.unbind(2)], 1) / weight.sum(0)[:, None]
    x = x.mul_(weight.sqrt()[..., None]).flatten(0, 1)
    slopes = torch.linalg.solve(x.T @ x + 1e-9 * torch.eye(5), x.T @ (weight.sqrt() * errors.log()).flatten())
    weight, expected = counted * share, per_landmark(local, overall, slopes).exp()
    factors = (weight * errors).sum(0) / (weight * expected).sum(0)
    # Folds often show different subjects, and a new subject may be as hard as the hardest of them.
    in_fold = (folds == folds.unique()[:, None]).to(weight)
    sums, counts = in_fold @ (weight * errors).sum(1), in_fold @ weight.sum(1)
    hardest = ((sums / counts.clamp(min=1)).max() / (sums.sum() / counts.sum())).clamp(min=1)
    return slopes, (_OPTIMISM * hardest ** min(1.0, objects / _FULL_FOLDS) * factors).log()
