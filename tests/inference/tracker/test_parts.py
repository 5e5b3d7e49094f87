import copy
from itertools import product

import numpy as np
import pytest
import torch

from torchaam.inference.tracker.gaps import bridged
from torchaam.inference.tracker.identities import _marginals
from torchaam.inference.tracker.motion import SHARP, Motion
from torchaam.inference.tracker.poses import Body, Pose
from torchaam.inference.tracker.sightings import from_shapes
from torchaam.inference.tracker.view import View
from torchaam.ops.similarity import align, angle_of, scale_of, transform


@pytest.mark.parametrize("seed", range(3))
def test_poses_agree_with_the_models(seed):
    mean, points = np.random.default_rng(seed).normal(size=(2, 9, 2))
    mean -= mean.mean(0)
    body, expected = Body(mean), align(torch.tensor(mean), torch.tensor(points))
    pose = body.pose(points)
    assert pose[2:] == pytest.approx([angle_of(expected).item(), scale_of(expected).item()])
    assert body.placed(pose) == pytest.approx(transform(torch.tensor(mean), expected).numpy())
    assert np.ravel(body.of_windows(expected[None].numpy())) == pytest.approx([pose.place, pose.axis])
    target = Pose(3, -4, 2, 7)
    assert body.pose(body.moved(points, target)) == pytest.approx(target)


def test_motion_is_predicted_across_the_half_turn():
    def pose(time):
        return Pose(5.0 * time, 100 - 2 * time, np.angle(np.exp(1j * (2 + 0.1 * time))), 50)

    motion = Motion(0, pose(0))
    for time in range(1, 20):
        motion.correct(time, pose(time), SHARP)
    assert motion.predicted(21).distance(pose(21)) < 1.5
    assert abs(motion.predicted(21).turn_from(pose(21))) < 0.1
    assert motion.spread(20) < motion.spread(30)
    assert motion.log_density(20, pose(20), 0)[1] < 0.5 and motion.log_density(20, pose(17), 0)[1] > 3


@pytest.mark.parametrize("seed", range(5))
def test_marginals_are_near_those_of_all_assignments(seed):
    odds = np.exp(np.random.default_rng(seed).normal(0, 1.5, (3, 3)))
    sums, total = np.zeros((3, 4)), 0
    for choice in product(range(4), repeat=3):  # 3 is none
        if all(choice.count(column) < 2 for column in range(3)):
            weight = np.prod(np.c_[odds, np.ones(3)][range(3), choice])
            sums[range(3), choice] += weight
            total += weight
    assert _marginals(odds) == pytest.approx(sums[:, :3] / total, abs=0.1)


def test_a_gap_is_bridged_by_turning_and_not_across_a_jump():
    shape = np.array([[10.0, 0], [-5, 3], [-5, -3]])
    turned = shape @ [[0, 1], [-1, 0]] + [20, 0]
    halfway = bridged(shape, turned, np.array([0, 0.5, 1]), 2)
    assert halfway == pytest.approx(np.stack([shape, shape @ [[1, 1], [-1, 1]] / 2**0.5 + [10, 0], turned]))
    assert bridged(shape, shape + 200, np.array([0.5]), 2) is None


@pytest.mark.parametrize("zoom", [1, 3])
def test_the_trackers_own_fits_are_those_of_the_model(aam, test_faces, zoom):
    """Covered faces fit poorly, so that polishing wins for some. Zoomed ones are shrunk first."""
    body, polished = Body(aam.shape.mean.cpu().numpy().astype(float)), []
    for row in range(12):
        image, points = test_faces.pixels[row].copy(), test_faces.points[row].numpy()
        image[: int(points[27 + row // 2, 1]) * (row % 2)] = 128
        image, points = image.repeat(zoom, 0).repeat(zoom, 1), zoom * points
        (found,), fit = from_shapes(View(0, image, aam, body), [points]), aam.fit(image, points=points)
        for name in "steps", "confidence", "expected_error", "likelihood":
            assert getattr(found, name) == pytest.approx(getattr(fit, name)[0].cpu().numpy(), abs=0.01)
        polished.append(bool((found.steps[0] == found.steps[1]).all()))
    assert any(polished) and not all(polished)


@pytest.mark.parametrize("mix", [None, [0.7, 0.6, -0.3]])
@pytest.mark.parametrize(("zoom", "left"), [(1, 333), (3, 0), (1, -110), (1, 3000)])
def test_fits_in_a_window_of_a_colour_frame_are_those_of_the_model(aam, test_faces, mix, zoom, left):
    """The face lies inside the frame, in its corner, partly outside and far outside."""
    aam, body = copy.deepcopy(aam), Body(aam.shape.mean.cpu().numpy().astype(float))
    aam.cascade.mix, face = mix, test_faces.pixels[0].repeat(zoom, 0).repeat(zoom, 1)
    grey = np.pad(face[:, max(-left, 0) :], ((0, 1500), (max(left, 0), 1500)))[:1501, :1503]
    frame, points = np.dstack([grey, grey // 2, 255 - grey]), zoom * test_faces.points[0].numpy() + [left, 0]
    view = View(0, frame, aam, body)
    (found,), fit = from_shapes(view, [points]), aam.fit(frame, points=points)
    assert "pixels" not in vars(view)  # the whole frame was never converted
    assert found.confidence == pytest.approx(fit.confidence.item(), abs=0.01)
    if left < 1500:
        assert found.steps == pytest.approx(fit.steps[0].cpu().numpy(), abs=0.02)
