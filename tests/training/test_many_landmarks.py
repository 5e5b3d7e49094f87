"""Above 100 landmarks, the matrices that link them are of low rank."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import torchaam
from tests.simulated_gpu import GPU, on_gpu, simulated_gpu
from torchaam import AAM, Dataset
from torchaam.backends.runner import Runner
from torchaam.model.predictors import LinearPredictor, LowRankPredictor
from torchaam.training.config import model_config
from torchaam.training.distributed import ProcessGroup
from torchaam.training.predictors import voting
from torchaam.training.predictors.learning import learn
from torchaam.training.predictors.moments import Batch
from torchaam.training.samples.cutting import Cutter
from torchaam.training.train import begin

STAGES = [{"sampler": "tiles", "cells": 2}, {"sampler": "patches", "cells": 2, "samples": 9}]


def with_midpoints(data):
    points = torch.cat([data.points, (data.points[:, 1:] + data.points[:, :-1]) / 2], 1)
    return replace(Dataset.from_arrays(data.images, points), boxes=data.boxes)


@pytest.fixture(scope="module")
def dense_faces(test_faces):
    return with_midpoints(test_faces)


@pytest.fixture(scope="module")
def model(faces, device):
    data = replace(with_midpoints(faces), boxes=None)
    return torchaam.train(data, STAGES, device=device, perturbations=8, damping=True)


@pytest.mark.parametrize(("groups", "values"), [(2, 2), (1, 1)])
def test_the_predictor_is_its_matrix(groups, values):
    generator, count = torch.Generator().manual_seed(0), 5
    shapes = (groups * count * values, 3), (3, count * values), (groups, count, values, values)
    U, V, own, bias, x = (
        torch.randn(shape, generator=generator)
        for shape in (*shapes, (1, count * values), (4, 1, shapes[0][0]))
    )
    R, predictor = U @ V, LowRankPredictor(U, V, own, bias)
    for group, landmark, row, column in np.ndindex(own.shape):
        R[(group * count + landmark) * values + row, landmark * values + column] += own[
            group, landmark, row, column
        ]
    torch.testing.assert_close(predictor.R[0], R)
    torch.testing.assert_close(predictor.scaled(0.3)(x), 0.3 * (x @ R + bias))


def test_with_every_mode_the_low_rank_update_is_the_dense_one(faces, monkeypatch):
    """Both solve the same problem, with the same noise, for the whole model and for each fold."""
    data = Dataset.from_arrays(faces.images[:30], faces.points[:30, ::8])
    config = model_config(STAGES, perturbations=10, mirror=False)
    trainer = begin(Cutter(data), config, 0, torch.device("cpu"), ProcessGroup())[0]
    stage = config.stages["s2"]
    problem = trainer.problem(stage)
    predictors = learn(problem, stage.predictor)
    voters = trainer.stages_of(problem, predictors, stage)
    # In float32, rounding would hide a small mistake.
    batches = [Batch(fold, x.double(), y.double()) for fold, x, y, *_ in voting._evidence(problem, voters)]
    monkeypatch.setattr(voting, "_evidence", lambda *_: batches)
    monkeypatch.setattr(voting, "_LEAST_NOISE", 0.0)
    prior = trainer.update_prior
    # Two dimensions are left out, which each landmark's own inputs then have to make up for.
    basis = torch.randn(18, 16, generator=torch.Generator().manual_seed(0)).double()
    dense = voting.learn_updates(problem, voters, prior)
    low_rank = voting.learn_updates(problem, voters, prior._replace(U=torch.block_diag(basis, basis)))
    assert len(low_rank) == 4
    for found, expected in zip(low_rank, dense):
        assert type(found) is LowRankPredictor and type(expected) is LinearPredictor
        torch.testing.assert_close((found.R, found.bias), (expected.R, expected.bias), atol=1e-5, rtol=0)


def test_usual_models_keep_their_matrices(aam):
    assert type(aam.cascade.stages[-1].update) is type(aam.cascade.confidence.links) is LinearPredictor


def test_the_patches_gain_and_the_model_is_saved_whole(model, dense_faces, device, tmp_path):
    assert type(model.cascade.stages[-1].update) is type(model.cascade.confidence.links) is LowRankPredictor
    fit = model.fit(dense_faces.images, dense_faces.boxes)
    errors = (fit.steps.cpu() - dense_faces.points[:, None]).norm(dim=-1).mean((0, 2))
    assert errors[2] < 0.7 * errors[1] and fit.ok.float().mean() > 0.8
    model.save(tmp_path / "model.safetensors")
    again = AAM.load(tmp_path / "model.safetensors", device).fit(dense_faces.images, dense_faces.boxes)
    assert again.points.equal(fit.points) and again.likelihood.equal(fit.likelihood)


def test_training_stays_on_the_gpu_and_fitting_never_waits(faces, dense_faces):
    data = with_midpoints(faces.subset(range(6)))
    with simulated_gpu() as gpu:
        aam = torchaam.train(data, STAGES[1:], device=GPU, perturbations=8, mirror=False)
        aam.fit(dense_faces.images[:2], dense_faces.boxes[:2])
    assert all(map(on_gpu, aam.buffers())) and gpu.waits_inside(Runner.run) == []
