"""Whether `ok`, the expected error and the likelihood can be trusted."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import torchaam
from torchaam.inference.finds import Tries, chosen
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.images import PackedImages
from torchaam.training.predictors.logistic import logistic

SOME = [0, 8, 16, 19, 24, 30, 36, 39, 42, 45, 48, 54]
CHIN = SOME.index(8)


def only(data, kept):
    return replace(data, points=data.points[:, kept], names=[data.names[each] for each in kept])


def painted(data, landmark, rows, reach=0.15):
    """The images, with a flat square over one landmark in these rows."""
    images = [image.copy() for image in data.images]
    for row in rows:
        centre, half = data.points[row, landmark], reach * box_sizes(tight_boxes(data.points))[row]
        (left, top), (right, bottom) = (centre - half).clamp(min=0).long(), (centre + half).long()
        images[row][top:bottom, left:right] = 128
    return images


def test_the_logistic_regression_finds_the_most_probable_weights():
    random = torch.Generator().manual_seed(0)
    inputs = torch.randn(200, 3, 2, generator=random).double()
    targets = inputs[..., 0] + torch.arange(3) > torch.randn(200, 3, generator=random)
    weights, prior = torch.rand(200, 1, generator=random).double(), torch.tensor([[0.5, -2.0], [1.0, 0.1]])
    slopes, own, bias = (torch.zeros(size, dtype=torch.double, requires_grad=True) for size in (2, 3, 1))
    descent = torch.optim.LBFGS([slopes, own, bias], max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        descent.zero_grad()
        logits = inputs @ slopes + own + bias
        fit = torch.nn.functional.binary_cross_entropy_with_logits(
            logits, targets.double(), weights, reduction="sum"
        )
        total = fit + torch.cat([(slopes - prior[0]) / prior[1], own / 0.45, bias / 30]).square().sum() / 2
        total.backward()
        return total

    descent.step(loss)
    expected = slopes.detach(), (own + bias).detach()
    torch.testing.assert_close(logistic(inputs, targets, weights, prior), expected, atol=1e-3, rtol=0)


def test_a_covered_landmark_is_unlikely_though_training_saw_no_such_cover(aam, test_faces):
    clear = aam.fit(test_faces.images, test_faces.boxes).likelihood
    covered = aam.fit(painted(test_faces, 8, range(len(test_faces))), test_faces.boxes).likelihood
    assert (clear > 0.5).float().mean() > 0.98
    assert covered[:, 8].median() < 0.5 and (covered[:, 36:48] > 0.5).float().mean() > 0.95


def test_a_landmark_beyond_the_edge_is_not_in_view(aam, test_faces):
    images = [image[: int(points[57, 1]) + 2] for image, points in zip(test_faces.images, test_faces.points)]
    fit = aam.fit(images, test_faces.boxes)
    assert fit.likelihood[:, 8].max() < 0.1 and fit.likelihood[:, 36:48].mean() > 0.8


@pytest.mark.parametrize("how", ["left out", "marked hidden"])
def test_hidden_landmarks_are_learnt_from_the_labels(faces, test_faces, device, how):
    """The cover is too small to spoil the fit, so only the labels say that it hides the chin."""
    data, test = only(faces, SOME), only(test_faces, SOME)
    hidden = torch.zeros(len(data), len(SOME), dtype=torch.bool)
    hidden[::2, CHIN] = True
    data = replace(data, pixels=painted(data, CHIN, range(0, len(data), 2), 0.06))
    if how == "left out":
        data = replace(data, points=data.points.masked_fill(hidden[..., None], torch.nan))
    else:
        data = replace(data, hidden=hidden)
    aam = torchaam.train(data, "fast", device=device, perturbations=12)
    fit = aam.fit(painted(test, CHIN, range(0, len(test), 2), 0.06), test.boxes)
    assert (fit.likelihood[::2, CHIN] < 0.5).float().mean() > 0.8
    assert (fit.likelihood[1::2, CHIN] > 0.5).float().mean() > 0.8
    assert fit.ok.float().mean() > 0.9


def test_a_landmark_that_is_not_seen_loses_its_vote(aam, test_faces):
    stage, truth = aam.cascade.stages[-1], test_faces.points.to(aam.device)
    starts = truth + 1.0
    lengths = []
    for images in (test_faces.images, painted(test_faces, 8, range(len(test_faces)), 0.3)):
        packed = PackedImages.of(images, aam.device)
        lengths.append(stage.votes(packed, starts, aam.shape.pose(starts)).norm(dim=2))
    clear, covered = lengths
    assert covered[:, 8].mean() < 0.1 * clear[:, 8].mean()
    assert covered[:, 36].mean() > 0.8 * clear[:, 36].mean()


def test_a_fit_that_is_not_ok_claims_no_small_error(aam, test_faces):
    random = np.random.default_rng(0)
    images = [
        random.integers(0, 256, (192, 192), np.uint8),
        *(image[::-1] for image in test_faces.images[:5]),
    ]
    usual = aam.fit(test_faces.images, test_faces.boxes).expected_error.mean()
    for fit in (aam.fit(images), aam.fit(images, test_faces.boxes[:6])):
        assert not fit.ok.any()
        assert fit.expected_error.min() > 4 * usual and fit.likelihood.mean() < 0.2


def with_rings(data):
    """Faces with dark rings around two landmarks on one side, which their mirror images have on the other."""
    images, sizes = [image.copy() for image in data.images], box_sizes(tight_boxes(data.points)).tolist()
    for image, points, size in zip(images, data.points.numpy(), sizes):
        ys, xs = np.indices(image.shape)
        for x, y in points[[19, 48]]:
            image[abs(np.hypot(xs - x, ys - y) / size - 0.07) < 0.02] = 0
    return only(replace(data, pixels=images), SOME)


@pytest.mark.parametrize("is_lopsided", [True, False])
def test_a_mirror_image_fails_only_if_it_is_another_thing(faces, test_faces, device, is_lopsided):
    data, test = (with_rings(each) if is_lopsided else only(each, SOME) for each in (faces, test_faces))
    aam = torchaam.train(data, "fast", device=device, mirror=False, perturbations=20)
    assert aam.fit(test.images).ok.float().mean() > 0.9
    passed = aam.fit([image[:, ::-1] for image in test.images]).ok.float().mean()
    assert passed < 0.1 if is_lopsided else passed > 0.9


def test_a_poor_model_does_not_lower_the_standard(faces, test_faces, device):
    """Labels that are a sixth of the face off teach a model whose fits are as far from new such labels."""
    data = only(faces, SOME)
    noise = torch.randn(data.points.shape, generator=torch.Generator().manual_seed(0))
    data = replace(
        data, points=data.points + 0.18 * box_sizes(tight_boxes(data.points))[:, None, None] * noise
    )
    aam = torchaam.train(data, "fast", device=device, perturbations=12)
    assert not aam.fit(test_faces.images).ok.any()


def test_a_search_prefers_and_trusts_the_place_that_many_windows_reach():
    places = torch.tensor([0.0, 200, 201, 202, 201, 200, 202, 400])
    points = (torch.tensor([[0.0, 0], [50, 0], [0, 50]]) + places[:, None, None])[None]
    logit = torch.tensor([[3.0, 1, 1.5, 1, 1, 1, 1, 0]])
    tries = Tries(points, logit, torch.full_like(logit, 2.0), 0 * logit, torch.full_like(logit, 50.0))
    find = chosen(tries, (3.0, 9.0))
    assert find.points.equal(points[:, 2]) and find.odds > 0
    alone = chosen(Tries(*(column[:, [0, 1, 7]] for column in tries)), (3.0, 9.0))
    assert alone.points.equal(points[:, 0]) and alone.odds < 0 and (alone.spread > find.spread).all()
