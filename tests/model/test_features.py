"""Features other than the presets': a user's own module, and grey patches."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import torchaam
from torchaam import AAM, InputError
from torchaam.data.images import to_pixels


def tinted(data):
    """The face shows only in colour: the grey of every pixel is the same."""
    tint = np.array([1, -0.299 / 0.587, 0], np.float32)
    return replace(data, pixels=[300 + image[..., None] * tint for image in data.images])


def network(seed):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AvgPool2d(2))


def errors(aam, data):
    return (
        (aam.fit(data.images, boxes=data.boxes).steps.cpu() - data.points[:, None]).norm(dim=-1).mean((0, 2))
    )


@pytest.fixture(scope="module")
def own(faces, device):
    stages = [
        {"sampler": "tiles", "samples": 6, "margin": 0.15, "feature": network(0)},
        {"sampler": "landmarks", "size": 0.3, "samples": 6, "feature": network(1)},
    ]
    return torchaam.train(tinted(faces), stages, device=device, perturbations=15, mirror=False)


def test_a_users_feature_sees_colour(own, test_faces):
    data = tinted(test_faces)
    found, blind = errors(own, data), errors(own, replace(data, pixels=list(map(to_pixels, data.images))))
    assert (found.diff() < 0).all() and found[-1] < blind[-1] / 1.5


def test_all_ways_to_fit_give_it_the_same_colour(own, test_faces, device):
    data = tinted(test_faces.subset(range(2)))
    expected, batch = own.fit(data.images, boxes=data.boxes).points, torch.tensor(np.stack(data.images))
    assert_close(
        own.cascade(batch.movedim(3, 1).to(device), data.boxes.to(device))[0], expected, atol=0.02, rtol=0
    )
    assert_close(own.fit(batch * 16, boxes=data.boxes).points, expected, atol=0.02, rtol=0)
    assert_close(
        torchaam.Tracker(own).update(batch[0], box=data.boxes[0]).points, expected[:1], atol=0.02, rtol=0
    )


def test_its_weights_are_saved_but_not_its_code(own, test_faces, tmp_path, device):
    path, data = tmp_path / "model.safetensors", tinted(test_faces.subset(range(2)))
    own.save(path)
    for features in network(5), [network(5), network(6)]:
        assert errors(AAM.load(path, device, features=features), data).equal(errors(own, data))
    with pytest.raises(InputError, match=r"model\.safetensors: .*a Sequential.*features="):
        AAM.load(path)
    with pytest.raises(InputError, match="does not match"):
        AAM.load(path, features=nn.Conv2d(3, 8, 3))


@pytest.mark.parametrize("feature", ["intensity", nn.AvgPool2d(2)], ids=["intensity", "module"])
def test_boosting_takes_any_feature(faces, test_faces, device, feature):
    predictor = {"name": "boost_lin", "rounds": 5}
    stage = {"sampler": "landmarks", "size": 0.3, "samples": 4, "feature": feature, "predictor": predictor}
    found = errors(torchaam.train(faces, [stage], device=device, perturbations=10), test_faces)
    assert found[1] < 0.85 * found[0]


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"sampler": "patches", "feature": nn.Conv2d(1, 4, 3)}, r"Conv2d must take patches \(M, 3, 13, 13\)"),
        ({"sampler": "tiles", "feature": nn.Conv2d(3, 64, 1)}, "too many"),
        ({"sampler": "warp", "feature": "hog"}, "square blocks"),
        ({"sampler": "tiles", "feature": "intensity", "cells": 2}, "cells has no meaning with this feature"),
        ({"feature": "sift"}, "feature=sift must be"),
    ],
)
def test_a_feature_that_cannot_work_is_named(faces, stage, message):
    with pytest.raises(InputError, match=message):
        torchaam.train(faces.subset(range(4)), [stage], perturbations=2)
