"""The linear predictors against their closed forms."""

import numpy as np
import pytest
import torch

from torchaam.ops.similarity import turn
from torchaam.training.config import PredictorConfig, model_config
from torchaam.training.distributed import ProcessGroup
from torchaam.training.predictors import regression
from torchaam.training.predictors.learning import learn
from torchaam.training.predictors.moments import Batch, accumulate
from torchaam.training.samples.cutting import Cutter
from torchaam.training.train import begin


@pytest.fixture
def problem(device):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 12)) * np.linspace(0.3, 3, 12) + 2
    y = x[:, 6:8] @ random.normal(size=(2, 4)) + random.normal(size=(200, 4))
    batch = Batch(0, *(torch.tensor(each[:, None], dtype=torch.float32, device=device) for each in (x, y)))
    return x - x.mean(0), y - y.mean(0), accumulate([batch], 1, ProcessGroup())


def test_ridge(problem):
    x, y, moments = problem
    expected = np.linalg.solve(x.T @ x + 0.5 * (x**2).sum(0).mean() * np.eye(12), x.T @ y)
    np.testing.assert_allclose(
        regression.least_squares(moments.regularised(0.5))[0].cpu(), expected, atol=1e-4
    )


def test_least_squares_takes_the_least_norm_where_there_is_no_single_solution(device):
    found = regression.solve(torch.ones(1, 2, 2, device=device), torch.ones(1, 2, 1, device=device))
    np.testing.assert_allclose(found.flatten().cpu(), [0.5, 0.5], atol=1e-5)


def test_principal_component_regression(problem):
    x, y, moments = problem
    _, singular, directions = np.linalg.svd(x, full_matrices=False)
    kept = directions[: np.searchsorted(np.cumsum(singular**2) / (singular**2).sum(), 0.8) + 1].T
    assert 1 < kept.shape[1] < 12
    expected = kept @ np.linalg.lstsq(x @ kept, y, rcond=None)[0]
    np.testing.assert_allclose(
        regression.principal_component_regression(moments, 0.8)[0].cpu(), expected, atol=1e-4
    )


def test_canonical_correlation(problem):
    x, y, moments = problem
    (x_basis, x_factor), (y_basis, _) = np.linalg.qr(x), np.linalg.qr(y)
    directions, correlations, _ = np.linalg.svd(x_basis.T @ y_basis, full_matrices=False)
    kept = np.linalg.solve(x_factor, directions[:, correlations > 0.5])
    assert kept.shape[1] == 2
    expected = kept @ np.linalg.lstsq(x @ kept, y, rcond=None)[0]
    np.testing.assert_allclose(regression.canonical_correlation(moments, 0.5)[0].cpu(), expected, atol=1e-3)


def test_gauss_newton_inverts_the_mean_finite_difference(faces, device):
    model = model_config(
        "baseline", mirror=False, parts=1, perturbations=1, stages=[{"pixels": 200, "modes": 2}]
    )
    trainer = begin(Cutter(faces), model, 0, device, ProcessGroup())[0]
    problem, truth, shape = trainer.problem(model.stages["s1"]), trainer.samples.truth, trainer.shape
    (predictor,) = learn(problem, PredictorConfig("lin_jac", step=0.1))

    def texture(change):
        points = truth + turn(change.view(-1, 2), shape.pose(truth))
        return (
            problem.extractor(trainer.samples.images(), points, shape.pose(points)).mean(0)[0].cpu().numpy()
        )

    steps = 0.1 * problem.targets().square().mean((0, 1)).sqrt()
    columns = [
        (texture(-s * row) - texture(s * row)) / (2 * s.item()) for s, row in zip(steps, problem.basis)
    ]
    expected = np.linalg.pinv(np.transpose(columns)).T
    assert np.linalg.norm(predictor.R[0].cpu().numpy() - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("band", [2, 5])
def test_moments_add_up_over_chunks_and_leave_out_parts_and_unusable_rows(band, device, monkeypatch):
    monkeypatch.setattr("torchaam.training.predictors.moments._BAND", band)
    generator = torch.Generator().manual_seed(0)
    x, y = (torch.randn(90, 2, size, generator=generator).to(device) + 1 for size in (5, 3))
    usable = (torch.rand(90, 2, generator=generator) > 0.2).to(device)
    chunks = [slice(start, start + 15) for start in range(0, 90, 15)]
    moments = accumulate(
        [Batch(at.start // 30, x[at], y[at], usable[at]) for at in chunks], 3, ProcessGroup()
    )
    for model, block in np.ndindex(4, 2):
        rows = usable[:, block] & (torch.arange(90, device=device) // 30 != model - 1)
        expected = torch.cat([x[rows, block], y[rows, block]], 1).T.cov(correction=0)
        found = [each[2 * model + block] for each in moments[:3]]
        torch.testing.assert_close(found, [expected[:5, :5], expected[:5, 5:], expected[5:, 5:]])


def test_patches_are_described_once_where_there_is_room_for_them(faces, device, monkeypatch):
    model = model_config([{"sampler": "patches"}], perturbations=3, mirror=False)
    trainer = begin(Cutter(faces.subset(range(6))), model, 0, device, ProcessGroup())[0]
    problem = trainer.problem(model.stages["s1"])
    monkeypatch.setattr("torchaam.training.predictors.problem._KEPT_BYTES", 2 * 6 * 68 * 72 * 4)
    first, second = list(problem.batches()), list(problem.batches())
    assert [a is b for a, b in zip(first, second)] == [True, True, False]
    assert first[2].features.equal(second[2].features) and first[2].rows == second[2].rows == slice(12, 18)
