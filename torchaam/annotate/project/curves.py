"""Evenly spaced points along a curve."""

import numpy as np

from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.project.shape import DOUBTFUL, MARK, XY, Shape
from torchaam.errors import InputError

_STEPS = 64  # pieces per span in which the length is measured
_EVEN = 0.02  # of a gap. A curve whose points would slide less stays as it is, so that it does not wear away.


def spaced(path: np.ndarray, count: int) -> np.ndarray:  # (K, 2) -> (count, 2)
    """Points at equal distances along a smooth line through `path`, from its first point to its last."""
    from scipy.interpolate import CubicHermiteSpline  # slow to import

    path = path[np.r_[True, _lengths(path) > 0]]
    if len(path) < 2:
        raise InputError("a curve needs two points that lie apart")
    # A centripetal Catmull-Rom spline makes no loops, and moving a point changes it only nearby.
    knots = np.r_[0, np.sqrt(_lengths(path)).cumsum()]
    slopes = np.gradient(path, knots, axis=0, edge_order=2 if len(path) > 2 else 1)
    dense = CubicHermiteSpline(knots, path, slopes)(np.linspace(0, knots[-1], _STEPS * len(path)))
    along = np.r_[0, _lengths(dense).cumsum()]
    wanted = np.linspace(0, along[-1], count)
    return np.stack([np.interp(wanted, along, dense[:, axis]) for axis in (0, 1)], 1)


def evened(shape: Shape, scheme: Scheme, moved: int | None = None) -> Shape:
    """Slide the points along their curves. A person's slide only on the curve whose landmark they `moved`."""
    for _, ids in scheme.curves:
        rows = shape.rows(ids)
        points = rows[:, XY]
        is_free = moved in ids or (rows[1:-1, MARK] <= DOUBTFUL).all()
        if is_free and not np.isnan(points).any() and _lengths(points).any():
            even = spaced(points, len(ids))
            if np.abs(even - points).max() > _EVEN * _lengths(points).mean():
                rows[1:-1, XY] = even[1:-1]
                shape = shape.with_rows(ids[1:-1], rows[1:-1])
    return shape


def _lengths(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(points, axis=0), axis=1)
