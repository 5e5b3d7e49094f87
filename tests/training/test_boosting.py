"""Both searches against the paper's algorithm, run candidate by candidate."""

from functools import partial

import numpy as np
import pytest
import torch

from tests import reference
from torchaam.model.predictors import AdditivePredictor
from torchaam.training.config import PredictorConfig
from torchaam.training.distributed import ProcessGroup
from torchaam.training.predictors.candidates import Candidates
from torchaam.training.predictors.linear_boosting import boost_linear, rounds
from torchaam.training.predictors.moments import Batch, accumulate
from torchaam.training.predictors.piecewise_boosting import PRIOR, Binned, boost_piecewise

SHAPE = (2, 4, 5)
POOLS = pytest.mark.parametrize(("pool", "shrinkage"), [(1, 1.0), (1, 0.3), (5, 0.8)])
SHARING = pytest.mark.parametrize("shared", [True, False])


@pytest.fixture
def problem(device):
    random = np.random.default_rng(0)
    x = random.normal(1, 1, (300, 40))
    y = x @ random.normal(size=(40, 3)) + 3 * np.abs(x[:, :3]) + random.normal(size=(300, 3))
    candidates = Candidates(torch.arange(40, device=device).view(SHAPE))
    among = candidates.allowed.nonzero()[:, 0]
    kernels = [
        reference.haar_kernel(feature, SHAPE).ravel() for feature in candidates.features(among).tolist()
    ]
    x, y = (torch.tensor(each, dtype=torch.float32, device=device) for each in (x, y))
    return x, y, candidates, among, x.double().cpu().numpy() @ np.transpose(kernels)


def moments_of(x, y):
    return accumulate([Batch(0, x[:, None], y[:, None])], 1, ProcessGroup())


@POOLS
@SHARING
def test_linear_boosting_on_moments_is_boosting_on_samples(problem, pool, shrinkage, shared):
    x, y, candidates, _, responses = problem
    moments, spec = (
        moments_of(x, y),
        PredictorConfig("", rounds=6, pool=pool, shrinkage=shrinkage, shared=shared),
    )
    (predictor,) = moments.predictors(boost_linear(moments.xx, moments.xy, candidates, spec))
    learners = [partial(reference.linear_learner, response) for response in responses.T]
    expected = reference.boost(learners, y.double().cpu().numpy(), 6, pool, shrinkage, shared)
    np.testing.assert_allclose(predictor(x[:, None])[:, 0].cpu(), expected, atol=2e-3)


@SHARING
def test_r_is_the_explicit_sum_of_the_learners(problem, shared):
    x, y, candidates, *_ = problem
    moments = moments_of(x, y)
    spec = PredictorConfig("", rounds=5, pool=4, shared=shared, line_search=True, max_overlap=0.7)
    explicit = np.zeros((300, 1 if shared else 3, 3 if shared else 1))
    for chosen, slopes, _ in rounds(moments.xx, moments.xy, candidates, spec):
        for group, k in np.ndindex(chosen.shape[1:]):
            kernel = reference.haar_kernel(candidates.features(chosen[0, group, k]).tolist(), SHAPE)
            explicit[:, group] += np.outer(x.cpu().numpy() @ kernel.ravel(), slopes[0, group, :, k].cpu())
    collapsed = x @ boost_linear(moments.xx, moments.xy, candidates, spec)[0]
    np.testing.assert_allclose(collapsed.cpu(), explicit.reshape(300, 3), atol=1e-3)


def test_a_line_searched_round_leaves_nothing_along_its_own_direction(problem):
    x, y, candidates, *_ = problem
    moments = moments_of(x, y)
    R = boost_linear(moments.xx, moments.xy, candidates, PredictorConfig("", pool=8, line_search=True))
    assert R.any()
    assert (R * (moments.xy - moments.xx @ R)).sum(1).abs().max() < 1e-3


@POOLS
@SHARING
@pytest.mark.parametrize("linear", [False, True])
def test_piecewise_boosting_on_bins_is_boosting_on_samples(problem, pool, shrinkage, shared, linear):
    """The second model must equal one that was trained without the first 100 samples."""
    x, y, candidates, among, responses = problem
    edges = np.quantile(responses, [0.25, 0.5, 0.75], axis=0).T
    bins = (responses[..., None] > edges).sum(2)
    tensor = partial(torch.tensor, device=x.device)
    binned = Binned(tensor(bins.T).byte(), 4, tensor(responses.T).float() if linear else None, ProcessGroup())
    seen = torch.ones(300, 2, device=x.device)
    seen[:100, 1] = 0
    spec = PredictorConfig("", rounds=3, pool=pool, shrinkage=shrinkage, shared=shared)
    for first, (chosen, tables, bias) in zip(
        (0, 100), zip(*boost_piecewise(binned, y, seen, candidates, among, spec))
    ):
        columns = candidates.features(among[chosen]), tensor(edges).float()[chosen], tables, bias
        predictor = AdditivePredictor(candidates.canvas, *(column[None] for column in columns))
        learners = [
            partial(
                reference.piecewise_learner,
                response[first:],
                bins=numbers[first:],
                prior=PRIOR,
                linear=linear,
            )
            for response, numbers in zip(responses.T, bins.T)
        ]
        expected = reference.boost(learners, y[first:].double().cpu().numpy(), 3, pool, shrinkage, shared)
        np.testing.assert_allclose(predictor(x[first:, None])[:, 0].cpu(), expected, atol=0.03)
