"""Poses as the tracker holds them: a few Python floats each.

The tracker sums single numbers in Python and shapes in NumPy, with points as complex numbers. On so few
values a tensor operation would cost as much as a stage of a fit.
"""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np

from torchaam.ops.similarity import as_complex, as_points

_THINNEST = 0.25  # the least half width of a body, in sizes: landmarks often lie along its middle


class Pose(NamedTuple):
    x: float
    y: float
    angle: float  # clockwise, in radians
    size: float

    @classmethod
    def of(cls, place: complex, axis: complex) -> "Pose":
        return cls(place.real, place.imag, cmath.phase(axis), abs(axis))

    @property
    def place(self) -> complex:
        return complex(self.x, self.y)

    @property
    def axis(self) -> complex:
        """The factor that turns and scales as the pose does."""
        return cmath.rect(self.size, self.angle)

    def at(self, place: complex) -> "Pose":
        return Pose(place.real, place.imag, self.angle, self.size)

    def distance(self, other: "Pose") -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def turn_from(self, other: "Pose") -> float:
        """In radians, the short way round."""
        return math.remainder(self.angle - other.angle, math.tau)


class Body:
    """The mean shape, about the middle of its outline: the landmarks' centroid may lie far to one end."""

    def __init__(self, mean: np.ndarray) -> None:  # (P, 2), centred
        shape = as_complex(mean)
        self._length = cmath.rect(1, cmath.phase(np.square(shape).sum()) / 2)  # the long axis
        level = as_points(shape / self._length)
        self._middle = complex(*(level.min(0) + level.max(0)) / 2) * self._length
        self._reach = np.maximum(np.ptp(level, axis=0) / 2, _THINNEST).tolist()
        self._shape = shape - self._middle
        # The pose of least squares is linear in the points: these (P, 2) weights give its place and its axis.
        to_axis = shape.conj() / np.vdot(shape, shape)
        self._to_pose = np.stack([1 / len(shape) + to_axis * self._middle, to_axis], 1)

    def pose(self, points: np.ndarray) -> Pose:  # (P, 2)
        return Pose.of(*(as_complex(points) @ self._to_pose).tolist())

    def of_windows(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:  # (W, 4) -> (W,), (W,)
        """The places and axes of poses in the form of `ops.similarity`."""
        axes = as_complex(windows[:, :2])
        return as_complex(windows[:, 2:]) + axes * self._middle, axes

    def placed(self, pose: Pose) -> np.ndarray:  # (P, 2)
        return as_points(self._shape * pose.axis + pose.place)

    def moved(self, points: np.ndarray, target: Pose) -> np.ndarray:  # (P, 2) -> (P, 2)
        """The same shape, carried to another pose."""
        numbers = as_complex(points)
        place, axis = (numbers @ self._to_pose).tolist()
        return as_points((numbers - place) * (target.axis / axis) + target.place)

    def radii(self, pose: Pose, places: complex | np.ndarray) -> Any:
        """How far `places` lie from the body's middle, where 1 is on the ellipse of its outline."""
        own = (places - pose.place) / (pose.axis * self._length)
        return ((own.real / self._reach[0]) ** 2 + (own.imag / self._reach[1]) ** 2) ** 0.5
