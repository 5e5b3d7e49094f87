"""From a problem to predictors, by the method that a config names."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from torchaam.model.predictors import Predictor
from torchaam.ops.similarity import turn
from torchaam.training.config import PredictorConfig
from torchaam.training.predictors import regression
from torchaam.training.predictors.binning import BinnedProblem
from torchaam.training.predictors.candidates import Candidates
from torchaam.training.predictors.linear_boosting import boost_linear
from torchaam.training.predictors.moments import Batch, accumulate
from torchaam.training.predictors.problem import StageProblem


def learn(problem: StageProblem, spec: PredictorConfig) -> list[Predictor]:
    """The predictor, and then for each part one that has not seen it."""
    if spec.name in ("boost_nonlin", "boost_pwlin"):
        binned = BinnedProblem(problem, spec)
        return binned.boost(binned.blocks(), spec)
    if spec.name == "lin_jac":
        return _gauss_newton(problem, spec)
    ridge = spec.ridge
    if ridge == "auto":
        ridge = problem.ridge(0.5 if problem.sight.joint else 0.15)
    moments = accumulate(problem.batches(), problem.samples.fold_count, problem.processes).regularised(ridge)
    if spec.name == "boost_lin":
        candidates = Candidates(problem.sight.sampler.canvas(problem.sight.joint))
        R = boost_linear(moments.xx, moments.xy, candidates, spec)
    elif spec.name == "lin_pcr":
        R = regression.principal_component_regression(moments, spec.variance)
    elif spec.name == "lin_cca":
        R = regression.canonical_correlation(moments, spec.correlation)
    else:
        R = regression.least_squares(moments)
    return list(moments.predictors(R))


def _gauss_newton(problem: StageProblem, spec: PredictorConfig) -> list[Predictor]:
    """Displace one parameter at a time from the truth, both ways, and average the differences."""
    samples, shape = problem.samples.thinned(300), problem.sight.shape
    steps = spec.step * problem.processes.mean(problem.targets().square().mean((0, 1))).sqrt()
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
