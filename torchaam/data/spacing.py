"""Evenly spaced points along a path."""

import numpy as np

from torchaam.errors import InputError

_STEPS = 64  # pieces per span in which the length of a smooth line is measured


def gaps(points: np.ndarray) -> np.ndarray:  # (K, 2) -> (K - 1,)
    return np.hypot(*np.diff(points, axis=0).T)


def spaced_straight(path: np.ndarray, count: int) -> np.ndarray:  # (K, 2) -> (count, 2)
    """Points at equal distances along the straight pieces of `path`, from its first point to its last."""
    along = np.r_[0, gaps(path).cumsum()]
    wanted = np.linspace(0, along[-1], count)
    return np.stack([np.interp(wanted, along, axis) for axis in path.T], axis=1)


def spaced(path: np.ndarray, count: int) -> np.ndarray:  # (K, 2) -> (count, 2)
    """Points at equal distances along a smooth line through `path`, from its first point to its last."""
    from scipy.interpolate import CubicHermiteSpline  # slow to import

    path = path[np.r_[True, gaps(path) > 0]]
    if len(path) < 2:
        raise InputError("a curve needs two points that lie apart")
    # A centripetal Catmull-Rom spline makes no loops, and moving a point changes it only nearby.
    knots = np.r_[0, np.sqrt(gaps(path)).cumsum()]
    slopes = np.gradient(path, knots, axis=0, edge_order=2 if len(path) > 2 else 1)
    dense = CubicHermiteSpline(knots, path, slopes)(np.linspace(0, knots[-1], _STEPS * len(path)))
    return spaced_straight(dense, count)
