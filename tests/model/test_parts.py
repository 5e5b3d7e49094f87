"""The shape model, the warp, the texture model and single stages."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay
from torch.testing import assert_close

from tests import reference
from torchaam.backends import pack
from torchaam.model.features import FeatureExtractor, Intensity
from torchaam.model.texture import TextureModel
from torchaam.ops.similarity import transform
from torchaam.training.extractors import build_warp
from torchaam.training.shapes import completed, learn_shape


def planted_shapes(count=60):
    """One base shape with two modes, in random poses."""
    generator = torch.Generator().manual_seed(0)
    base, modes = torch.randn(12, 2, generator=generator), 0.05 * torch.randn(2, 24, generator=generator)
    shapes = base + (torch.randn(count, 2, generator=generator) @ modes).view(count, 12, 2)
    return transform(
        shapes, torch.randn(count, 4, generator=generator) * 10 + torch.tensor([60, 0, 200, 200])
    )


def test_the_shape_model_finds_planted_modes_and_rebuilds_its_shapes(device):
    points = planted_shapes().to(device)
    shape = learn_shape(points)
    assert shape.variances[:2].sum() > 0.998 * shape.variances.sum()
    basis = torch.cat([shape.pose_basis(), shape.modes[:2]])
    assert_close(basis @ basis.T, torch.eye(6, device=device), atol=1e-3, rtol=0)
    assert_close(
        transform(shape.instance(shape.coefficients(points)), shape.pose(points)), points, atol=0.02, rtol=0
    )


def test_missing_points_are_filled_close_to_where_they_were(device):
    points = planted_shapes().to(device)
    gaps = (torch.rand(60, 12, generator=torch.Generator().manual_seed(1)) < 0.2).to(device)
    filled = completed(points.masked_fill(gaps[..., None], torch.nan))
    assert filled[~gaps].equal(points[~gaps])
    assert (filled - points)[gaps].norm(dim=1).mean() < 1  # the modes move a point by about 5 px


@pytest.mark.parametrize("margin", [0.0, 0.15])
def test_the_warp_is_the_piecewise_affine_one(device, margin):
    points = planted_shapes().to(device)
    shape = learn_shape(points)
    warp, pose = build_warp(shape, 300, margin), shape.pose(points[:1])
    assert 270 < warp.pixels < 330
    source = torch.cat([shape.mean, warp.anchors]).double().cpu().numpy()
    target = torch.cat([points[0], transform(warp.anchors, pose[0])]).double().cpu().numpy()
    pixels = warp(shape.mean[None], shape.pose(shape.mean[None])).view(-1, 2).double().cpu().numpy()
    # At rest, the frame is a square grid in the order of the mask.
    grid = warp.mask.nonzero().flip(1).cpu().numpy()
    np.testing.assert_allclose(
        (pixels - pixels[0]) / np.ptp(pixels[:, 0]) * np.ptp(grid[:, 0]), grid - grid[0], atol=1e-3
    )
    image = np.random.default_rng(0).integers(0, 256, (400, 400), np.uint8)
    expected = reference.warp(image, pixels, source, target, Delaunay(source).simplices)
    found = FeatureExtractor(warp, Intensity(), None)(pack([image], device), points[:1], pose)[0, 0]
    np.testing.assert_allclose(found.cpu(), (expected - expected.mean()) / expected.std(), atol=2e-3)


def test_the_residual_is_what_the_texture_model_cannot_make(aam, device):
    texture = aam.texture
    weights = torch.linspace(-3, 3, len(texture.modes), device=device)
    other = texture.residual(
        torch.randn(len(texture.mean), generator=torch.Generator().manual_seed(0)).to(device)
    )
    assert_close(texture.coefficients(texture.instance(weights) + other), weights, atol=1e-3, rtol=0)
    assert_close(texture.residual(texture.instance(weights) + other), other, atol=1e-3, rtol=0)


def test_a_synthesised_image_gives_back_its_parameters(aam):
    weights = 1.5 * aam.shape.variances[:2].sqrt(), -1.5 * aam.texture.variances[:2].sqrt()
    image, points = aam.synthesise(*weights, size=150)
    assert image[0, 0].isnan()
    assert_close(aam.shape.coefficients(points)[:2], weights[0], atol=1e-4, rtol=0)
    found = aam.fit(image, points=points, pinned=range(len(points))).texture[0, :2]
    assert_close(found, weights[1], atol=0, rtol=0.25)


def test_collapsing_the_residual_into_r_changes_nothing(aam, test_faces, device):
    stage, generator = aam.cascade.stages[1], torch.Generator().manual_seed(0)
    size = stage.predictor.R.shape[1]
    modes = torch.linalg.qr(torch.randn(size, 5, generator=generator))[0].T
    texture = TextureModel(torch.rand(size, generator=generator), modes, torch.ones(5)).to(device)
    stage = replace(stage, extractor=replace(stage.extractor, texture=texture))
    arguments = pack(test_faces.images, device), test_faces.points.to(device) + 3
    assert stage.collapsed().extractor.texture is None
    assert_close(stage.collapsed()(*arguments), stage(*arguments), atol=1e-3, rtol=0)
