"""Poses as the tracker holds them: arrays of x, y, angle and size.

The tracker's own sums are in NumPy, since each tensor operation on so few numbers would cost more than a fit.
"""

import math

import numpy as np

_THINNEST = 0.25  # the least half width of a body, in sizes: landmarks often lie along its middle


def as_complex(points: np.ndarray) -> np.ndarray:  # (..., 2) -> (...)
    """Of the first two values, which for a pose are its place."""
    return np.ascontiguousarray(points[..., :2], float).view(complex)[..., 0]


def as_points(numbers: np.ndarray) -> np.ndarray:  # (...) -> (..., 2)
    return np.ascontiguousarray(numbers)[..., None].view(float)


def wrapped(angle: float) -> float:
    """The same turn, the short way round."""
    return math.remainder(angle, math.tau)


def distance(first: np.ndarray, second: np.ndarray) -> float:  # (2,) or longer
    return math.hypot(first[0] - second[0], first[1] - second[1])


def axis_of(poses: np.ndarray) -> np.ndarray:  # (..., 4) -> (..., 1)
    """The complex number that turns and scales as the pose does."""
    return poses[..., 3:] * np.exp(1j * poses[..., 2:3])


def moved(points: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(..., P, 2): `points` (P, 2) carried from the pose `source` (4,) to `target` (..., 4)."""
    own = (as_complex(points) - as_complex(source)) / axis_of(source)
    return as_points(own * axis_of(target) + as_complex(target)[..., None])


class Body:
    """The mean shape, about the middle of its outline: the landmarks' centroid may lie far to one end."""

    def __init__(self, mean: np.ndarray) -> None:  # (P, 2), centred
        self._mean = as_complex(mean)
        self._length = np.exp(0.5j * np.angle(np.square(self._mean).sum()))  # the long axis
        level = as_points(self._mean / self._length)
        self._middle = as_complex(level.min(0) + level.max(0)) / 2 * self._length
        self._reach = np.maximum(np.ptp(level, axis=0) / 2, _THINNEST)

    def poses(self, points: np.ndarray) -> np.ndarray:  # (..., P, 2) -> (..., 4)
        numbers = as_complex(points)
        axis = (numbers * self._mean.conj()).sum(-1) / np.square(np.abs(self._mean)).sum()
        middle = numbers.mean(-1) + axis * self._middle
        return np.stack([middle.real, middle.imag, np.angle(axis), np.abs(axis)], -1)

    def of_windows(self, windows: np.ndarray) -> np.ndarray:  # (W, 4) -> (W, 4)
        """From poses in the form of `ops.similarity`."""
        return self.poses(
            as_points(self._mean * as_complex(windows)[:, None] + as_complex(windows[:, 2:])[:, None])
        )

    def placed(self, poses: np.ndarray) -> np.ndarray:  # (..., 4) -> (..., P, 2)
        return as_points((self._mean - self._middle) * axis_of(poses) + as_complex(poses)[..., None])

    def radii(self, pose: np.ndarray, places: np.ndarray) -> np.ndarray:  # (4,), (..., 2 or more) -> (...)
        """How far `places` lie from the body's middle, where 1 is on the ellipse of its outline."""
        own = (as_complex(places) - as_complex(pose)) / (axis_of(pose)[0] * self._length)
        return np.hypot(own.real / self._reach[0], own.imag / self._reach[1])
