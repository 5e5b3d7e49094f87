"""Pinned landmarks, and how the others follow them."""

import numpy as np
import pytest
import torch

import torchaam
from torchaam import InputError
from torchaam.model.pins import ErrorCovariance, error_covariance, follow, prior_covariance


def only(points, landmarks):
    """`points` with all but these landmarks free."""
    pinned = torch.full_like(points, torch.nan)
    pinned[:, landmarks] = points[:, landmarks]
    return pinned


def distances(found, truth):
    return (found.cpu() - truth).norm(dim=2)


@pytest.fixture(scope="module")
def fit(aam, test_faces):
    return aam.fit(test_faces.images, test_faces.boxes)


def test_following_is_gaussian_conditioning():
    generator = torch.Generator().manual_seed(0)
    points, gaps = torch.rand(2, 3, 10, 2, generator=generator)
    parts = ErrorCovariance(
        torch.randn(10, 4, generator=generator), torch.rand(10, generator=generator), torch.zeros(10, 2)
    )
    covariance = parts.among()
    held, free = [1, 4, 7], [0, 2, 3, 5, 6, 8, 9]
    found = follow(parts, points, only(points + gaps, held), torch.full((3, 10), 2.0))
    system = covariance[held][:, held] + torch.eye(3)  # with ten landmarks, and gaps no larger than expected
    expected = points[:, free] + covariance[free][:, held] @ torch.linalg.inv(system) @ gaps[:, held]
    torch.testing.assert_close(found[:, free], expected)


def test_landmarks_that_err_together_follow_each_other():
    generator = torch.Generator().manual_seed(0)
    mean = torch.tensor([[0.0, 0], [0.3, 0], [-0.3, 0]])
    errors = torch.randn(200, 3, 2, generator=generator)
    errors[:, 1] = errors[:, 0]
    covariance = error_covariance(mean, errors, 50).among()
    assert covariance[0, 1] > 20 * covariance[0, 2] > 0


@pytest.mark.parametrize(("count", "tolerance"), [(68, 1e-5), (400, 3e-3)])  # 2 % of the variance
def test_the_covariance_keeps_its_values_in_a_few_modes(count, tolerance):
    mean = torch.rand(count, 2, generator=torch.Generator().manual_seed(0))
    covariance = error_covariance(mean)
    assert covariance.factor.shape == (count, min(count, 128))
    torch.testing.assert_close(covariance.among(), prior_covariance(mean), atol=tolerance, rtol=0)


def test_a_drag_moves_near_landmarks_most_and_in_any_unit(aam, fit):
    points, errors = fit.points.cpu(), fit.expected_error.cpu()
    pinned = only(points + torch.tensor([0, 3.0]), [8])
    for expected in (errors, None):
        moved = aam.follow(points, pinned, expected).cpu()
        assert moved[:, 8].equal(pinned[:, 8])
        change = (moved - points).mean(0)
        assert 3 > change[7, 1] > 0.5 > change[36].norm()
        larger = aam.follow(8 * points, 8 * pinned, None if expected is None else 8 * expected).cpu()
        torch.testing.assert_close(larger, 8 * moved, atol=0.01, rtol=0)
    assert aam.follow(points, only(points, [])).cpu().equal(points)


def test_the_others_also_follow_a_pin_that_is_moved_again(aam, test_faces, fit):
    pinned = aam.fit(test_faces.images, points=fit.points, pinned=[8])
    assert not pinned.expected_error[:, 8].any()
    moved = aam.follow(pinned.points, only(pinned.points.cpu() + 0.5, [8]), pinned.expected_error)
    assert 0.1 < (moved - pinned.points)[:, 7].mean() < 0.5


@pytest.mark.parametrize("start", ["points", "boxes"])
def test_pinning_the_two_worst_helps_the_others(faces, test_faces, start):
    aam = torchaam.train(faces.subset(range(10)), "fast", perturbations=60, device="cpu")
    points, truth = aam.fit(test_faces.images, test_faces.boxes).points, test_faces.points
    before = distances(points, truth)
    held = torch.zeros_like(before, dtype=torch.bool).scatter(1, before.topk(2).indices, True)
    starts = {"points": torch.where(held[..., None], truth, points), "boxes": test_faces.boxes}
    pinned = truth.masked_fill(~held[..., None], torch.nan)
    after = distances(aam.fit(test_faces.images, pinned=pinned, **{start: starts[start]}).points, truth)
    assert not after[held].any()
    assert after[~held].mean() < 0.97 * before[~held].mean()


def test_a_fit_that_failed_as_a_whole_starts_again_from_its_pins(aam, test_faces):
    images, truth = test_faces.images[:6], test_faces.points[:6]
    lost = aam.fit(images, [[0, 0, 30, 30]] * 6).points.cpu()
    assert distances(lost, truth).mean(1).min() > 20
    pinned = only(truth, [36, 45])
    for start in ({"boxes": [[0, 0, 30, 30]] * 6}, {"points": aam.follow(lost, pinned)}):
        assert distances(aam.fit(images, pinned=pinned, **start).points, truth).mean(1).max() < 1.5


def test_rough_points_are_fitted_though_one_is_pinned(aam, hybrid, test_faces):
    images, truth = test_faces.images[:6], test_faces.points[:6]
    for model in (aam, hybrid):
        plain = distances(model.fit(images, points=truth + 5).points, truth).mean()
        pinned = model.fit(images, points=truth + 5, pinned=only(truth, [30]))
        assert distances(pinned.points, truth).mean() < 1.2 * plain


def test_objects_of_one_call_do_not_affect_each_other(aam, test_faces, fit):
    """One has no pins, one cannot be read, one has only its pins, and one is pinned all over."""
    images, points = [*test_faces.images[:5]], fit.points[:5].cpu().clone()
    pinned = only(test_faces.points[:5], [8, 36])
    images[1], pinned[0], points[3], pinned[4] = "missing.png", torch.nan, pinned[3], points[4]
    together = aam.fit(images, points=points, pinned=pinned, skip_unreadable=True)
    assert list(together.problems) == [1] and together.points[1].isnan().all()
    for row in (0, 2, 3, 4):
        alone = aam.fit(images[row], points=points[row], pinned=pinned[row] if row else None)
        torch.testing.assert_close(together.points[row], alone.points[0], atol=0.05, rtol=0)
    assert together.points[4].cpu().equal(points[4])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": np.where(np.eye(68, 2)[::-1], np.nan, np.eye(68, 2))}, "must all be known"),
        ({"pinned": [8]}, r"shape \(N, 68, 2\)"),
        ({"pinned": np.zeros((2, 68, 2))}, "2 rows for 1 objects"),
        ({"expected_error": np.full(68, np.nan)}, "finite"),
        ({"expected_error": np.ones((2, 68))}, "1 rows"),
    ],
)
def test_a_wrong_drag_is_named(aam, change, message):
    with pytest.raises(InputError, match=message):
        aam.follow(**{"points": np.eye(68, 2), "pinned": np.eye(68, 2)} | change)
