"""A scene whose colour is known at every place, photographed under planted transforms."""

import numpy as np

from torchaam import Dataset

SHAPE = np.array([[-30, -20], [5, -26], [32, -12], [24, 22], [-8, 17], [-27, 9], [2, -3.0]])


def scene(points):
    """(..., 3) from 0.1 to 0.9. It is smooth, and half a pixel off shows."""
    return 0.5 + 0.4 * np.sin(points @ np.array([[0.21, -0.07, 0.13], [0.05, 0.19, -0.17]]) + (0, 1, 2))


def places(height, width):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).astype(float)


def turning(scale=1.0, degrees=0.0, mirror=False):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return scale * np.array([[cos, sin], [-sin, cos]]) * (-1 if mirror else 1, 1)


def photograph(linear, shift=(0.3, -0.4), side=None, top=255):
    """An image of the scene, in which its point p lies at p @ linear + centre + shift; and its landmarks."""
    side = side or round(150 * np.abs(linear).sum(0).max())
    offset = side / 2 + np.array(shift)
    pixels = top * scene((places(side, side + 7) - offset) @ np.linalg.inv(linear))
    dtype = {255: np.uint8, 1: np.float32}.get(top, np.uint16)
    return (pixels if top == 1 else pixels.round()).astype(dtype), SHAPE @ linear + offset


def dataset(*photographs):
    images, points = zip(*photographs)
    return Dataset.from_arrays(list(images), np.stack(points))


def expected(picture, top=255):
    """The scene as it should look, given where the picture says that its landmarks are."""
    points = picture.points.numpy().astype(float)
    known = ~np.isnan(points[:, 0])
    back = np.linalg.lstsq(np.c_[points, np.ones(len(points))][known], SHAPE[known])[0]
    return top * scene(places(*picture.pixels.shape[:2]) @ back[:2] + back[2])


def dotted(points, side=160):
    """A blob on each landmark."""
    distances = np.linalg.norm(places(side, side)[:, :, None] - points, axis=3)
    return (255 * np.exp(-(np.nan_to_num(distances, nan=99).min(2) ** 2) / 8)).round().astype(np.uint8)


def bent(seed, amount=4):
    points = SHAPE + 80 + np.random.default_rng(seed).uniform(-amount, amount, SHAPE.shape)
    return dotted(points), points


def brightness_at(picture):
    """At each of its landmarks. On a blob it is over 220, and a pixel and a half away it is under 200."""
    from scipy.ndimage import map_coordinates

    points = picture.points.numpy()
    return map_coordinates(picture.pixels.astype(float), points[~np.isnan(points[:, 0]), ::-1].T, order=3)
