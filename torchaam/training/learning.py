"""From a lesson to predictors, by the method that a config names."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from torchaam.model.predictors import Predictor
from torchaam.ops.similarity import turn
from torchaam.training import regression
from torchaam.training.binning import BinnedLesson
from torchaam.training.candidates import Candidates
from torchaam.training.lesson import Lesson
from torchaam.training.linear_boosting import boost_linear
from torchaam.training.moments import Batch, accumulate
from torchaam.training.recipe import PredictorSpec


def learn(lesson: Lesson, spec: PredictorSpec) -> list[Predictor]:
    """The predictor, and then for each part one that has not seen it."""
    if spec.name in ("boost_nonlin", "boost_pwlin"):
        binned = BinnedLesson(lesson, spec)
        return binned.boost(binned.blocks(), spec)
    if spec.name == "lin_jac":
        return _gauss_newton(lesson, spec)
    ridge = spec.ridge
    if ridge == "auto":
        ridge = lesson.ridge(0.5 if lesson.sight.joint else 0.15)
    moments = accumulate(lesson.batches(), lesson.samples.part_count, lesson.team).regularised(ridge)
    if spec.name == "boost_lin":
        candidates = Candidates(lesson.sight.sampler.canvas(lesson.sight.joint))
        R = boost_linear(moments.xx, moments.xy, candidates, spec)
    elif spec.name == "lin_pcr":
        R = regression.principal_component_regression(moments, spec.variance)
    elif spec.name == "lin_cca":
        R = regression.canonical_correlation(moments, spec.correlation)
    else:
        R = regression.least_squares(moments)
    return list(moments.predictors(R))


def _gauss_newton(lesson: Lesson, spec: PredictorSpec) -> list[Predictor]:
    """Displace one parameter at a time from the truth, both ways, and average the differences."""
    samples, shape = lesson.samples.thinned(300), lesson.sight.shape
    steps = spec.step * lesson.team.mean(lesson.targets().square().mean((0, 1))).sqrt()
    along_axes = torch.eye(2, device=steps.device).repeat(1, len(shape.mean))
    changes = (along_axes if lesson.basis is None else lesson.basis) * steps[:, None]

    def displaced() -> Iterator[Batch]:
        for change in torch.cat([changes, -changes]):
            starts = samples.truth - turn(change.view(-1, 2), shape.pose(samples.truth))
            yield from replace(lesson, samples=samples, starts=starts, longest=torch.inf).batches()

    moments = accumulate(displaced(), samples.part_count, lesson.team, with_xx=False)
    # For such a design, the least-squares slope of features on targets is the mean central difference.
    jacobian = regression.solve(moments.yy, moments.xy.mT).mT
    return list(moments.predictors(regression.gauss_newton(jacobian)))
