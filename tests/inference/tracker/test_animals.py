"""The tracker on generated animals, whose every point is known."""

import json
from copy import deepcopy

import numpy as np
import pytest
import torch

import torchaam
from torchaam import InputError, Tracker
from torchaam.data.synthetic.animals import LENGTH, animal_dataset, animal_video

SIDES = 320, 240
LEFT, RIGHT, UP, DOWN = np.pi, 0, -np.pi / 2, np.pi / 2


@pytest.fixture(scope="module")
def model(device):
    return torchaam.train(animal_dataset(30), device=device)


def walk(*stops):
    """(T, 3) poses, through stops of frame, x, y and heading."""
    frames, *values = np.transpose(stops)
    return np.stack([np.interp(np.arange(frames[-1] + 1), frames, each) for each in values], 1)


def film(*walks, coats=None):
    return list(animal_video(np.stack(walks, 1), SIDES, coats))


def box_of(points):
    return np.concatenate([points.min(-2), points.max(-2)], -1)


def follow(tracker, video, **first):
    """For each frame, the animal that each ok track lies on. Every ok row must lie on one."""
    found = []
    for number, (frame, truth) in enumerate(video):
        fit = tracker.update(frame, **({} if number else first))
        errors = np.linalg.norm(fit.points.cpu().numpy()[:, None] - truth, axis=3).mean(2)
        rows = [row for row, ok in enumerate(fit.ok.tolist()) if ok]
        assert all(np.nanmin(errors[row]) < 0.15 * LENGTH for row in rows), number
        found.append({int(fit.track[row]): int(np.nanargmin(errors[row])) for row in rows})
    return found


def pairs(found):
    return {pair for frame in found for pair in frame.items()}


def test_follows_a_full_turn_and_a_sudden_run(model):
    turn = 2 * np.pi
    video = film(walk((0, 60, 120, 0), (20, 60, 120, turn), (26, 250, 120, turn), (30, 250, 120, turn)))
    assert follow(Tracker(model), video) == [{0: 0}] * len(video)


def test_a_hidden_animal_is_expected_further_on_and_found_there(model):
    poses = walk((0, 50, 120, RIGHT), (24, 266, 120, RIGHT))
    truth = [points[0] for _, points in film(poses)]
    poses[10:18] = np.nan
    tracker = Tracker(model)
    fits = [tracker.update(frame) for frame, _ in film(poses)]
    assert [bool(fit.ok) for fit in fits] == [True] * 10 + [False] * 8 + [True] * 7
    misses = np.linalg.norm(fits[17].points[0].cpu().numpy() - truth[17], axis=1)
    assert misses.max() < 20 and (fits[17].expected_error > 10).all()  # it has walked 72 pixels
    assert fits[17].likelihood.max() == 0 and fits[20].likelihood.min() > 0.5


def test_a_lone_animal_is_taken_up_wherever_it_returns(model):
    out = walk((0, 240, 60, RIGHT), (14, 400, 60, RIGHT))
    found = follow(Tracker(model), film(np.r_[out, walk((0, 80, 300, UP), (20, 80, 100, UP))]))
    assert found[14] == {} and found[-5:] == [{0: 0}] * 5


@pytest.mark.parametrize("ending", ["leaves", "vanishes"])
def test_never_moves_to_its_twin(model, ending):
    chosen = walk((0, 220, 60, RIGHT), (30, 420, 60, RIGHT))
    if ending == "vanishes":
        chosen[2:] = np.nan
    video = film(chosen, walk((0, 60, 180, RIGHT), (15, 200, 150, RIGHT), (30, 250, 70, UP)))
    found = follow(Tracker(model), video, box=box_of(video[0][1][0]))
    assert pairs(found) == {(0, 0)} and found[-1] == {}


@pytest.mark.parametrize("instances", [1, 2, "all"])
@pytest.mark.parametrize("angle", [30, 90, 180])
def test_twins_keep_their_numbers_through_a_crossing(model, instances, angle):
    heading, steps = np.radians(angle), np.arange(-18, 19)[:, None]
    under = [160, 120, 0] + steps * [6, 0, 0]
    over = [160, 120, heading] + steps * [4.5 * np.cos(heading), 4.5 * np.sin(heading), 0]
    video, count = film(under, over), 1 if instances == 1 else 2
    found = follow(Tracker(model, instances=instances), video, points=video[0][1][:count])
    assert pairs(found) == set(found[-1].items()) == {(number, number) for number in range(count)}


@pytest.mark.parametrize("instances", [3, "all"])
def test_twins_that_are_away_together_return_where_they_left(model, instances):
    left = walk((0, 70, 60, LEFT), (14, -70, 60, LEFT), (15, -70, 70, RIGHT), (40, 100, 70, RIGHT))
    right = walk((0, 250, 180, RIGHT), (14, 390, 180, RIGHT), (15, 390, 180, LEFT), (40, 230, 180, LEFT))
    video = film(left, right, walk((0, 170, 70, UP), (40, 180, 110, UP)))
    found = follow(Tracker(model, instances=instances), video, points=video[0][1])
    assert len(found[15]) == 1 and len(found[0]) == 3 and found[-1] == found[0]


@pytest.mark.parametrize(("coats", "numbers"), [([0, 0], {2, 3}), ([1, 2], {0, 1})])
def test_far_from_where_they_left_only_their_looks_can_tell(model, coats, numbers):
    first = walk((0, 110, 120, LEFT), (20, -70, 120, LEFT), (21, 160, -70, DOWN), (45, 160, 60, DOWN))
    second = walk((0, 210, 120, RIGHT), (20, 390, 120, RIGHT), (21, 160, 310, UP), (45, 160, 180, UP))
    video = film(first, second, coats=coats)
    found = follow(Tracker(model, instances=2), video, points=video[0][1])
    assert set(found[-1]) == numbers and len(pairs(found)) == len(numbers | {0, 1})


def test_a_newcomer_gets_the_next_number_and_one_that_has_left_has_no_row(model):
    leaving = walk((0, 250, 60, RIGHT), (14, 400, 60, RIGHT), (40, 400, 60, RIGHT))
    video = film(leaving, walk((0, -200, 180, RIGHT), (40, 120, 180, RIGHT)))
    tracker = Tracker(model, instances="all")
    found = follow(tracker, video[:-1], points=video[0][1][0])
    assert pairs(found) == {(0, 0), (1, 1)}
    assert tracker.update(video[-1][0]).track.tolist() == [1]


def test_an_empty_picture_has_no_rows_until_an_animal_comes(model):
    tracker, video = (
        Tracker(model, instances="all"),
        film(walk((0, -200, 120, RIGHT), (8, -150, 120, RIGHT), (9, 100, 120, RIGHT))),
    )
    empty = tracker.update(video[0][0])
    assert len(empty) == 0 and empty.points.shape == (0, 7, 2) and empty.pose.shape == (0, 4)
    assert follow(tracker, video[1:])[-1] == {0: 0}


def test_a_still_empty_picture_is_not_searched_again(model, monkeypatch):
    poses = walk((0, 160, 120, UP), (9, 160, 120, UP))
    poses[3:] = np.nan
    tracker, video, scans = Tracker(model), film(poses), []
    follow(tracker, video + video[3:] * 20)
    monkeypatch.setattr(model.detector, "forward", lambda *arguments: scans.append(arguments))
    assert follow(tracker, video[3:] * 5) == [{}] * 35 and not scans


def test_an_animal_is_found_at_an_angle_that_training_never_showed(model):
    model = deepcopy(model)
    model.detector.angles = model.detector.angles[3:5]
    for heading in RIGHT, DOWN, LEFT, UP:
        assert follow(Tracker(model), film(np.array([[160, 120, heading]]))) == [{0: 0}]


def test_a_twin_that_comes_from_under_another_does_not_take_its_number(model):
    video = film(walk((0, 160, 290, UP), (30, 160, 80, UP)), walk((0, 195, 205, LEFT), (30, 125, 205, LEFT)))
    found = follow(Tracker(model, instances="all"), video, points=video[0][1][1])
    assert pairs(found) == set(found[-1].items()) == {(0, 1), (1, 0)}


def test_a_saved_state_goes_on_exactly(model):
    video = film(
        walk((0, 90, 120, RIGHT), (30, 380, 120, RIGHT)),
        walk((0, 160, 200, UP), (30, 160, 30, UP)),
        walk((0, -150, 50, RIGHT), (30, 90, 50, RIGHT)),
    )
    whole, state, first = Tracker(model, instances="all"), None, video[0][1][:2]
    for frame, _ in video:
        fresh = Tracker(model, instances="all")
        if state:
            fresh.load_state_dict(json.loads(state))
        expected, fit = (each.update(frame, None if state else first) for each in (whole, fresh))
        assert torch.equal(fit.points, expected.points) and torch.equal(fit.track, expected.track)
        state = json.dumps(fresh.state_dict(), allow_nan=False)


def test_mistakes_are_named(model):
    for instances in 0, 1.5, "some", True, None:
        with pytest.raises(InputError, match="instances="):
            Tracker(model, instances=instances)
    frame = np.zeros((99, 99), np.uint8)
    with pytest.raises(InputError, match="3 objects"):
        Tracker(model, instances=2).update(frame, box=[[0, 0, 50, 50]] * 3)
    with pytest.raises(InputError, match="whose pins"):
        Tracker(model, instances=2).update(frame, pinned=[0])
