"""The points of curves, as further landmarks."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from torchaam.data.formats.record import Record

# Of a curve that was traced pixel by pixel. It follows an outline well, and leaves room for 40 such curves.
POINTS_PER_CURVE = 20


def append_curves(record: Record, curves: np.ndarray) -> None:
    """Add its `curves` (C, 2) to the record's points. Traced ones become evenly spaced, named and joined."""
    extras = record.extras
    if extras.traced:
        paths = np.split(curves, np.cumsum(extras.curve_lengths)[:-1])
        curves = np.concatenate([_evenly_spaced(path) for path in paths])
        extras = replace(extras, curve_lengths=(POINTS_PER_CURVE,) * len(paths))
        record.names = list(record.names or ())
        for curve in extras.traced:
            record.lines += tuple(pairwise(range(len(record.names), len(record.names) + POINTS_PER_CURVE)))
            record.names += [f"{curve}_{number}" for number in range(1, POINTS_PER_CURVE + 1)]
    record.points = np.concatenate([record.points, curves])
    record.extras = replace(extras, curves=None)


def _evenly_spaced(path: np.ndarray) -> np.ndarray:  # (K, 2) -> (POINTS_PER_CURVE, 2)
    path = path[np.isfinite(path).all(axis=1)]
    with np.errstate(over="ignore", invalid="ignore"):  # an absurd coordinate is reported later
        along = np.r_[0, np.hypot(*np.diff(path, axis=0).T).cumsum()]
        wanted = np.linspace(0, along[-1], POINTS_PER_CURVE)
    return np.stack([np.interp(wanted, along, axis) for axis in path.T], axis=1)
