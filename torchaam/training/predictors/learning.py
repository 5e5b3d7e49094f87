"""From a stage's problem to predictors, by the method that a config names."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from torchaam.model.features import HOG
from torchaam.model.predictors import Predictor
from torchaam.ops.similarity import turn
from torchaam.training.config import PredictorConfig
from torchaam.training.predictors import regression
from torchaam.training.predictors.binning import BinnedProblem
from torchaam.training.predictors.candidates import Candidates
from torchaam.training.predictors.gating import gated_predictors
from torchaam.training.predictors.linear_boosting import boost_linear
from torchaam.training.predictors.moments import Batch, accumulate
from torchaam.training.predictors.problem import StageProblem

_JOINT_RIDGE, _PATCH_RIDGE = 0.5, 0.15  # what `ridge: auto` means (tuned)
_DIFFERENCED = 300  # samples over which a Jacobian is averaged


def learn(problem: StageProblem, config: PredictorConfig) -> list[Predictor]:
    """The predictor, and then for each fold one that has not seen it."""
    if config.name in ("boost_nonlin", "boost_pwlin"):
        binned = BinnedProblem(problem, config)
        return binned.boost(binned.blocks(), config)
    if config.name == "lin_jac":
        return _gauss_newton(problem, config)
    moments = problem.moments(problem.batches(), ridge_of(problem, config))
    if config.name == "boost_lin":
        candidates = Candidates(problem.canvas())
        R = boost_linear(moments.xx, moments.xy, candidates, config)
    elif config.name == "lin_pcr":
        R = regression.principal_component_regression(moments, config.variance)
    elif config.name == "lin_cca":
        R = regression.canonical_correlation(moments, config.correlation)
    else:
        R = regression.least_squares(moments)
    if config.gate and not problem.joint and isinstance(problem.extractor.feature, HOG):
        return list(gated_predictors(moments, R))
    return list(moments.predictors(R))


def ridge_of(problem: StageProblem, config: PredictorConfig) -> float:
    if config.ridge != "auto":
        return config.ridge
    ridge = problem.ridge(_JOINT_RIDGE if problem.joint else _PATCH_RIDGE)
    if problem.joint and config.name == "lin_ridge":  # with thousands of images, less is no better (tuned)
        ridge = max(ridge, _JOINT_RIDGE)
    return ridge * config.ridge_factor


def _gauss_newton(problem: StageProblem, config: PredictorConfig) -> list[Predictor]:
    """Displace one parameter at a time from the truth, both ways, and average the differences."""
    samples, shape = problem.samples.thinned(_DIFFERENCED), problem.shape
    steps = config.step * problem.processes.mean(problem.targets().square().mean((0, 1))).sqrt()
    along_axes = torch.eye(2, device=steps.device).repeat(1, len(shape.mean))
    changes = (along_axes if problem.basis is None else problem.basis) * steps[:, None]

    def displaced() -> Iterator[Batch]:
        for change in torch.cat([changes, -changes]):
            starts = samples.truth - turn(change.view(-1, 2), shape.pose(samples.truth))
            yield from replace(problem, samples=samples, starts=starts, longest=torch.inf).batches()

    moments = accumulate(displaced(), samples.fold_count, problem.processes, with_xx=False)
    # For such a design, the least-squares slope of features on targets is the mean central difference.
    jacobian = regression.solve(moments.yy, moments.xy.mT).mT
    return list(moments.predictors(regression.gauss_newton(jacobian)))
