"""The search spends more only where it is in doubt, and knows how dark its object is."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from torchaam.backends import pack
from torchaam.inference import scanning, search
from torchaam.model.detector import scene_samples, tones
from torchaam.ops.similarity import align, rotation, turn
from torchaam.training.config import model_config
from torchaam.training.samples.initialiser import learn_initialiser
from torchaam.training.shapes import learn_shape


@pytest.fixture
def windows(monkeypatch):
    """How many windows each round has fitted, over all its images."""
    counts, fit_windows = [], scanning.fit_windows

    def counted(runner, images, poses):
        counts.append(poses.shape[0] * poses.shape[1])
        return fit_windows(runner, images, poses)

    monkeypatch.setattr(scanning, "fit_windows", counted)
    return counts


def test_a_clear_object_takes_few_fits_and_an_empty_image_all_rounds(aam, test_faces, windows):
    found, boxed = aam.fit(test_faces.images), aam.fit(test_faces.images, test_faces.boxes)
    assert (found.points - boxed.points).norm(dim=2).mean(1).max() < 1.5
    assert windows[0] == len(test_faces) and sum(windows) < 9 * len(test_faces)
    windows.clear()
    assert not aam.fit(np.zeros_like(test_faces.images[0])).ok
    assert windows == [1, 3, 8, 32]


def test_tones_are_in_the_images_own_deviations(device):
    image = np.full((160, 160), 200, np.float32)
    image[:80, :80] = 40  # a quarter of it, so its mean is 160
    square = torch.tensor([[20.0, 20], [60, 20], [60, 60], [20, 60]], device=device)
    points, sides = torch.stack([square, square + 80])[None], torch.full((1, 2), 160.0, device=device)
    expected = torch.tensor([[-120, 0.05], [40, 0.05]]) / torch.tensor([160 * 3**0.5 / 4, 1])
    for copied in (image, 16 * image + 100):
        images = pack([copied], device)
        found = tones(images, points, scene_samples(images, sides))[0].cpu()
        torch.testing.assert_close(
            torch.stack([found[:, 0], found[:, 1].exp()], 1), expected, atol=0.01, rtol=0
        )


def test_training_measures_tones_on_crops_as_the_search_does_on_whole_images(aam, faces, device):
    images, sides = pack(faces.images, device), scanning.sides_of(faces.images).to(device)
    seen = tones(images, faces.points[:, None].to(device), scene_samples(images, sides))[:, 0]
    torch.testing.assert_close(aam.detector.tone_prior[0], seen.mean(0), atol=0.05, rtol=0)


@pytest.mark.parametrize(("grey", "is_doubted"), [(0, False), (60, False), (190, True), (255, True)])
def test_only_a_paler_object_than_usual_counts_against_a_dark_one(aam, device, grey, is_doubted):
    detector, image = copy.deepcopy(aam.detector), np.full((160, 160), 200, np.uint8)
    image[:20], image[70:110, 70:110] = 60, grey
    points = torch.tensor([[[[80.0, 80], [100, 80], [100, 100], [80, 100]]]], device=device)
    detector.tone_prior = torch.tensor([[-2.0, -3.0], [0.3, 0.3]], device=device)
    surprise = detector.tone_surprise(pack([image], device), points, torch.full((1, 2), 160.0, device=device))
    assert surprise.item() == 3 * is_doubted


def test_a_faint_copy_of_the_object_is_trusted_less(aam, test_faces):
    blind = copy.deepcopy(aam)
    blind.detector.tone_prior = None
    faint, losses = [], []
    for image in test_faces.images[:6]:
        each = np.pad(128 + (image.astype(np.float32) - 128) / 30, 48, "edge")
        each[:12], each[-12:] = 0, 255  # the scene has its contrast, away from the object
        faint.append(each)
    for images in (faint, test_faces.images[:6]):
        # The odds themselves, as a clear face's confidence rounds to 1.
        knowing, unknowing = (
            search._best(aam._current_runner(), each.detector, images).odds for each in (aam, blind)
        )
        losses.append((unknowing - knowing).median())
    assert losses[0] > 1.5 and losses[1] < 0.1


@pytest.mark.parametrize(("degrees", "starts"), [(20, 1), (50, 3), (80, 8)])
def test_objects_seen_over_half_a_turn_are_sought_at_every_angle(faces, degrees, starts):
    upright = faces.points[:1].expand(21, -1, -1)
    points = turn(upright, rotation(torch.linspace(-degrees, degrees, 21).deg2rad()))
    assert (
        len(learn_initialiser(learn_shape(points), points, None, model_config("standard")).angles) == starts
    )


@pytest.mark.parametrize("at_once", [2**14, 101])
def test_a_scan_scores_each_window_as_if_it_stood_alone(aam, test_faces, monkeypatch, at_once):
    monkeypatch.setattr("torchaam.model.detector._BLOCKS_AT_ONCE", at_once)
    detector, images = aam.detector, pack(test_faces.images[:2], aam.device)
    lattice = detector.lattice((1, 0.625), 0.5, 0.7, angles=(0.0, 0.8))
    scales, corners = torch.tensor([[150.0, 190.0], [3, -5], [0, 9]], device=aam.device).split([1, 2])
    scores, poses = detector(images, lattice, scales[0], corners)
    owners = torch.arange(2, device=aam.device).repeat_interleave(scores.shape[1])
    alone = detector.scores(images.select(owners), poses.flatten(0, 1))
    assert scores.shape[1] > 200 and scores.std() > 0.05
    assert_close(scores.flatten(), alone, atol=2e-3, rtol=0)


def test_a_shapes_pose_is_the_least_squares_one(aam, test_faces):
    points = (test_faces.points[:6] + 5000).to(aam.device).view(2, 3, -1, 2)
    assert_close(aam.shape.pose(points), align(aam.shape.mean, points), atol=2e-3, rtol=0)


def test_a_searchs_results_are_ordinary_tensors(aam, test_faces):
    fit = aam.fit([test_faces.images[0], np.zeros((90, 120), np.uint8)])
    columns = fit.points, fit.confidence, fit.expected_error, fit.likelihood, fit.steps
    assert not any(column.is_inference() for column in columns)
