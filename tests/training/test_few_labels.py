"""Training from a few labelled images, and training again as labels are added."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import torchaam
from torchaam import AAM, Dataset
from torchaam.inference import crops
from torchaam.training.samples.symmetry import symmetric_order

KEPT = [0, 8, 16, 19, 24, 30, 36, 39, 42, 45, 48, 54]
QUICK = [{"sampler": "tiles", "blocks": 4}, {"sampler": "patches", "samples": 7, "cells": 2}]


def first(data, count):
    return Dataset.from_arrays(data.images[:count], data.points[:count, KEPT])


@pytest.mark.parametrize(
    ("model", "count"),
    [("standard", 1), ("standard", 2), ("standard", 3), ("fast", 1), ("flexible", 1), ("accurate", 1)],
)
def test_a_few_images_are_enough(faces, test_faces, device, tmp_path, model, count):
    torchaam.train(first(faces, count), model, device=device, perturbations=300 // count).save(
        tmp_path / "model"
    )
    aam, truth = AAM.load(tmp_path / "model", device), test_faces.points[:, KEPT]
    fit = aam.fit(test_faces.images, test_faces.boxes)
    before, after = ((points.cpu() - truth).norm(dim=2).mean(1) for points in (fit.steps[:, 0], fit.points))
    assert after.median() < 0.5 * before.median()
    assert (aam.held_out_error is None) == (count == 1)
    assert 1 / 4 < (fit.expected_error.mean(1).cpu() / after).median() < 4
    noise = np.random.default_rng(0).integers(0, 256, (192, 192), np.uint8)
    assert not aam.fit([noise, 0 * noise]).ok.any()


def test_patches_stay_small_when_a_few_images_leave_a_large_error(faces):
    data = first(faces, 3)
    moved = data.points + 15 * torch.randn(3, 12, 2, generator=torch.Generator().manual_seed(0))
    aam = torchaam.train(replace(data, points=moved), QUICK, perturbations=100, mirror=False)
    assert aam.held_out_error.mean() > 0.15  # which would ask for patches of over 0.6 object sizes
    assert aam.cascade.stages[1].extractor.sampler.sides.max() < 0.35


def test_a_skew_that_may_be_chance_does_not_hide_the_symmetry():
    mean = torch.tensor([[-0.5, -0.3], [0.5, -0.3], [0.05, 0.1], [-0.25, 0.5], [0.25, 0.5]])
    assert symmetric_order(mean) is None
    assert symmetric_order(mean, 0.03**2).tolist() == [1, 0, 2, 4, 3]


def test_a_cache_spares_the_decoding_and_changes_nothing(faces, tmp_path, monkeypatch):
    paths, decoded, to_pixels = [tmp_path / f"{row}.png" for row in range(4)], [], crops.quick_pixels
    for image, path in zip(faces.images, paths):
        Image.fromarray(image).save(path)
    monkeypatch.setattr(
        crops,
        "quick_pixels",
        lambda image, *rest: decoded.extend([image] * hasattr(image, "stem")) or to_pixels(image, *rest),
    )

    def train(count, cache, shift=0):
        decoded.clear()
        data = Dataset.from_arrays(paths[:count], faces.points[:count, KEPT] + shift)
        return torchaam.train(data, QUICK, perturbations=20, cache=cache, device="cpu").state_dict()

    cache = {}
    train(3, cache)
    cached = train(4, cache)
    assert decoded == paths[3:]
    torch.testing.assert_close(cached, train(4, None), atol=0, rtol=0)
    assert decoded == paths  # once each
    Image.fromarray(255 - faces.images[1]).save(paths[1])
    train(4, cache)
    assert decoded == [paths[1]]
    train(2, cache, shift=20)
    assert decoded == paths[:2] and len(cache) == 2
