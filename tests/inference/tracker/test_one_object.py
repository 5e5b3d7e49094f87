import json
from copy import deepcopy

import numpy as np
import pytest
import torch

from torchaam import InputError, Tracker
from torchaam.inference.tracker.smoothing import smoothed


@pytest.fixture
def film(test_faces):
    """Noisy frames with the first test face at each given left and top, and its points in them."""

    def make(places):
        frames = np.random.default_rng(0).normal(0, 1.5, (len(places), 300, 420)) + 120
        for frame, (left, top) in zip(frames, places):
            frame[top : top + 192, left : left + 192] += test_faces.pixels[0] - 120.0
        return list(frames.clip(0, 255).astype(np.uint8)), test_faces.points[0] + torch.tensor(places)[
            :, None
        ]

    return make


def track(tracker, frames):
    fits = [tracker.update(frame) for frame in frames]
    assert all(fit.ok for fit in fits)
    return torch.cat([fit.points for fit in fits]).cpu()


def error(points, truth):
    return (points.cpu() - truth).norm(dim=-1).mean()


def test_follows_motion_about_as_well_as_true_boxes(aam, film):
    frames, truth = film([(7 * step, 3 * step) for step in range(25)])
    boxed = aam.fit(frames, torch.cat([truth.amin(1), truth.amax(1)], 1)).points
    assert error(track(Tracker(aam), frames), truth) < 1.25 * error(boxed, truth)


def test_smoothing_steadies_a_still_object(aam, film):
    frames, truth = film([(50, 50)] * 30)
    raw, steady = track(Tracker(aam, smoothing=0), frames), track(Tracker(aam), frames)
    assert error(steady[1:], steady[:-1]) < 0.7 * error(raw[1:], raw[:-1])
    assert error(steady[-5:], truth[-5:]) < error(raw[:5], truth[:5]) + 0.1  # no drift, in pixels
    assert torch.equal(aam.fit(frames[1], points=raw[0]).points[0].cpu(), raw[1])


@pytest.mark.parametrize("speed", [0.01, 0.2, 1, 10])
def test_lag_is_under_half_the_noise(speed, test_faces):
    points = last = test_faces.points[0].numpy()
    for _ in range(50):
        points = points + speed
        last = smoothed(last, points, np.ones(68))
        assert np.hypot(*(last - points).T).max() < 0.5


def test_notices_loss_and_finds_the_object_elsewhere(aam, film):
    (here, there), truth = film([(0, 0), (220, 100)])
    tracker, blank = Tracker(aam), np.full_like(here, 120)
    fits = [tracker.update(frame) for frame in (blank, here, blank, blank, there, here)]
    assert [bool(fit.ok) for fit in fits] == [False, True, False, False, True, True]
    assert error(fits[4].points, truth[1]) < 2 and error(fits[5].points, truth[0]) < 2


def test_stays_on_the_chosen_object_until_reset(aam, test_faces):
    frame, truths = np.hstack(test_faces.pixels[:2]), test_faces.points[:2].clone()
    truths[1, :, 0] += 192
    tracker = Tracker(aam)
    for truth in truths:
        for start in {"points": truth}, {"box": torch.cat([truth.amin(0), truth.amax(0)])}:
            tracker.update(frame, **start)
            tracker.update(np.zeros_like(frame))
            assert error(tracker.update(frame).points, truth) < 2
            tracker.reset()
            assert torch.equal(tracker.update(frame).points, aam.fit(frame).points)


def test_does_not_take_another_face_for_the_one_that_it_lost(aam, test_faces):
    blank = np.full((192, 192), 120, np.uint8)
    tracker, own, other = Tracker(aam), *test_faces.pixels[:2]
    frames = [own] * 4 + [blank] * 2 + [other] * 4 + [blank] + [own] * 2
    assert [bool(tracker.update(frame).ok) for frame in frames] == [frame is own for frame in frames]


def test_a_guess_stays_in_an_empty_picture(aam):
    tracker, frame = Tracker(aam), np.tile(np.arange(64, dtype=np.uint8), (48, 1))
    fits = [tracker.update(frame) for _ in range(100)]
    assert not any(fit.ok for fit in fits)
    assert 0.5 < fits[-1].pose[0, 0] / fits[0].pose[0, 0] < 2 and fits[-1].pose[0, 2:].abs().max() < 128


def test_is_found_at_once_though_the_whole_picture_kept_changing(aam, film):
    (here, there), truth = film([(0, 0), (220, 100)])
    tracker = Tracker(aam)
    tracker.update(here)
    for frame in np.random.default_rng(0).integers(0, 256, (8, *here.shape), np.uint8):
        assert not tracker.update(frame).ok
    assert error(tracker.update(there).points, truth[1]) < 2


def test_an_object_that_never_fits_well_is_still_followed_and_found_again(aam, film):
    (here, there), truth = film([(0, 0), (220, 100)])
    doubting = deepcopy(aam)
    doubting.cascade.confidence.logit_weights[-1] -= 20
    tracker = Tracker(doubting)
    tracker.update(here, points=truth[0])
    fits = [tracker.update(frame) for frame in (here, np.full_like(here, 120), there, there, there)]
    assert not any(fit.ok for fit in fits)
    assert error(fits[0].points, truth[0]) < 2 and error(fits[-1].points, truth[1]) < 2


def test_pins_are_exact(aam, film):
    frames, truth = film([(50, 50)] * 3)
    tracker, pins = Tracker(aam), torch.full((68, 2), torch.nan)
    pins[8] = truth[0, 8] + 0.3
    tracker.update(frames[0])
    assert torch.equal(tracker.update(frames[1], pinned=pins).points[0, 8].cpu(), pins[8])
    assert torch.equal(tracker.update(frames[2], pinned=[8]).points[0, 8].cpu(), pins[8])


def test_mistakes_are_named(aam, test_faces):
    for smoothing in -1, float("nan"), "yes":
        with pytest.raises(InputError, match="smoothing"):
            Tracker(aam, smoothing)
    with pytest.raises(InputError, match="2 objects"):
        Tracker(aam).update(test_faces.pixels[0], box=test_faces.boxes[:2])
    with pytest.raises(InputError, match="pinned"):
        Tracker(aam).update(test_faces.pixels[0], pinned=[3])


def test_the_last_step_is_the_smoothed_points(aam, film):
    tracker = Tracker(aam)
    fit = [tracker.update(frame) for frame in film([(50, 50)] * 2)[0]][-1]
    assert fit.steps[:, -1].equal(fit.points)


def test_a_tracker_goes_on_from_its_saved_state(aam, film):
    frames, first, second = film([(50 + step, 50) for step in range(4)])[0], Tracker(aam), Tracker(aam)
    track(first, frames[:2])
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert track(second, frames[2:]).equal(track(first, frames[2:]))
