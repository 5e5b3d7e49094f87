from pathlib import Path

import numpy as np
import pytest
import torch

from torchaam.data.synthetic import demo
from torchaam.data.synthetic.demo import demo_dataset
from torchaam.data.synthetic.shape import NAMES, random_shape
from torchaam.errors import InputError


@pytest.fixture(scope="module")
def train():
    return demo_dataset()


def test_default_sets(train):
    test = demo_dataset("test")
    assert (train.points.shape, train.points.dtype, test.boxes.shape) == (
        (200, 68, 2),
        torch.float32,
        (50, 4),
    )
    assert (train.paths[0], test.paths[-1]) == (Path("train_0000.png"), Path("test_0049.png"))
    assert {(image.shape, image.dtype.name) for image in train.images} == {((192, 192), "uint8")}
    assert len(set(train.names)) == 68
    assert len({image.tobytes() for image in train.images + test.images}) == 250
    assert torch.cdist(train.points.flatten(1), test.points.flatten(1)).min() > 1


def test_an_image_depends_on_the_seed_but_not_the_count(train):
    again = demo_dataset(count=2)
    assert np.array_equal(again.pixels, train.pixels[:2])
    assert torch.equal(again.points, train.points[:2]) and torch.equal(again.boxes, train.boxes[:2])
    assert not torch.equal(demo_dataset(count=2, seed=1).points, again.points)


def test_faces_vary_inside_the_image_and_boxes_are_jittered(train):
    low, high = train.points.amin(1), train.points.amax(1)
    size = high - low
    assert low.min() > 0 and high.max() < 191
    assert 70 < size[:, 0].min() < 80 and 110 < size[:, 0].max() < 125
    shift = (train.boxes[:, :2] + train.boxes[:, 2:] - low - high) / 2 / size
    growth = (train.boxes[:, 2:] - train.boxes[:, :2]) / size
    assert (shift.std().item(), growth.std().item()) == pytest.approx((0.05, 0.07), abs=0.01)


def test_shapes_are_symmetric_and_never_fold():
    rng = np.random.default_rng(0)
    shapes = np.stack([random_shape(rng)[:68] for _ in range(2000)])
    other = {"left": "right", "right": "left"}
    mirror = [NAMES.index("_".join(other.get(word, word) for word in name.split("_"))) for name in NAMES]
    assert [mirror[index] for index in (0, 17, 30, 36, 41, 48, 67)] == [16, 26, 30, 45, 46, 54, 65]
    mirrored = shapes[:, mirror] * [-1, 1]
    np.testing.assert_allclose(mirrored.mean(0), shapes.mean(0), atol=0.015)
    np.testing.assert_allclose(mirrored.std(0), shapes.std(0), atol=0.005)
    for curve in (range(17, 27), [36, 37, 38, 39, 42, 43, 44, 45], range(48, 55), range(60, 65)):
        assert (np.diff(shapes[:, curve, 0]) > 0).all()


@pytest.mark.parametrize("landmark", [0, 8, 45])
def test_landmarks_are_exact_to_a_fraction_of_a_pixel(monkeypatch, landmark):
    def paint_spot(canvas, points, rng):
        canvas.paint(1, canvas.blobs((points[landmark], 0.05, 0.05, 0.9)))

    monkeypatch.setattr(demo, "paint_portrait", paint_spot)
    data = demo_dataset(count=5)
    for image, points in zip(data.pixels, data.points):
        weights = (image - 30.0).clip(0)
        centroid = (np.indices(image.shape)[::-1] * weights).sum((1, 2)) / weights.sum()
        np.testing.assert_allclose(centroid, points[landmark].numpy(), atol=0.1)


def test_features_are_painted_at_their_landmarks(train):
    def grey(*landmarks):
        positions = train.points[:, landmarks].mean(1).round().long().tolist()
        return np.array([image[y, x] for image, (x, y) in zip(train.pixels, positions)], float)

    for dark in (grey(19), grey(24), grey(37, 38, 40, 41), grey(43, 44, 46, 47), grey(48), grey(54)):
        assert np.mean(dark < 0.8 * grey(28)) > 0.9


@pytest.mark.parametrize(("name", "value"), [("split", "valid"), ("count", 0), ("seed", -1)])
def test_mistakes_are_named(name, value):
    with pytest.raises(InputError, match=f"{name}.*{value}"):
        demo_dataset(**{name: value})
