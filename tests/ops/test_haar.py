import numpy as np
import pytest
import torch

from tests import reference
from torchaam.ops import haar
from torchaam.training.predictors.candidates import Candidates


@pytest.fixture(params=[(1, 9, 7), (3, 3, 3), (1, 2, 12)], ids=str)
def grid(request, device):
    """All candidates on a canvas with one pixel masked, and their kernels over the other pixels."""
    size = np.prod(request.param) - 1
    canvas = (
        torch.randperm(size + 1, generator=torch.Generator().manual_seed(0)).view(request.param).to(device)
    )
    candidates = Candidates(canvas)
    chosen = candidates.allowed.nonzero()[:, 0]
    kernels = np.array(
        [reference.haar_kernel(each, request.param) for each in candidates.features(chosen).tolist()]
    )
    kernels = kernels.reshape(len(chosen), -1)[:, canvas.flatten().argsort().cpu()[:size]]
    return (
        candidates,
        chosen,
        kernels,
        torch.randn(50, size, generator=torch.Generator().manual_seed(1)).to(device),
    )


def test_responses_by_integral_image_and_by_profiles(grid):
    candidates, chosen, kernels, vectors = grid
    expected = vectors.cpu().numpy() @ kernels.T
    lookups = haar.lookups(candidates.features(chosen), candidates.canvas.shape[1:])
    np.testing.assert_allclose(
        haar.responses(haar.to_canvas(vectors, candidates.canvas), *lookups).cpu(), expected, atol=1e-4
    )
    np.testing.assert_allclose(candidates.responses(vectors)[:, chosen].cpu(), expected, atol=1e-4)


def test_variances_from_the_covariance(grid):
    candidates, chosen, kernels, vectors = grid
    found = candidates.variances(vectors.T.cov()[None])[0, chosen]
    np.testing.assert_allclose(
        found.cpu(), (vectors.cpu().numpy() @ kernels.T).var(0, ddof=1), rtol=1e-3, atol=1e-5
    )


def test_the_grid_has_features_of_one_to_four_rectangles(device):
    candidates = Candidates(torch.arange(55 * 55, device=device).view(1, 55, 55))
    features = candidates.features(candidates.allowed.nonzero()[:, 0])
    assert ((features[:, 1] + 1) * (features[:, 4] + 1)).unique().tolist() == [1, 2, 3, 4]
    assert (features[:, 2] + (features[:, 1] + 1) * features[:, 3]).max() == 55
    assert len(features) < 50_000


def test_near_copies_stay_out_of_a_pool_unless_allowed(device):
    candidates = Candidates(torch.arange(400, device=device).view(1, 20, 20))
    kernels = candidates.responses(torch.eye(400, device=device)).T
    kernels = torch.nn.functional.normalize(kernels, dim=1)
    blob = torch.zeros(20, 20, device=device)
    blob[4:13, 6:15] = 1
    gains = (kernels @ blob.flatten()).square() * candidates.allowed

    def greatest_overlap(limit):
        pool = candidates.best(gains, 4, limit)
        assert pool[0] == gains.argmax()
        return (kernels[pool] @ kernels[pool].T).triu(1).abs().max()

    assert greatest_overlap(0.7) <= 0.7 < greatest_overlap(1.0)
