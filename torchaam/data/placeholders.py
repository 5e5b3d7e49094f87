"""Telling 0,0 written for a missing point from a real point in the image's corner."""

import numpy as np

_REFERENCES = 32  # objects whose shapes say where a landmark is expected
_NEAR = 0.2  # of an object's radius: a real landmark lies this near to where most references put it


def find_placeholders(points: np.ndarray, doubtful: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (N, P) masks of those `points` (N, P, 2) that are `doubtful` (N, P).

    The first has those that lie where the other objects' shapes say that the landmark is not. The second has
    those of which the others say nothing. One that lies where it is expected is in neither.
    """
    against, unknown = np.zeros_like(doubtful), doubtful.copy()
    if not doubtful.any():
        return against, unknown
    with np.errstate(all="ignore"):
        shapes = points[..., 0] + 1j * points[..., 1].astype(float)
        known = np.isfinite(shapes) & ~doubtful
        references = np.argsort(-known.sum(axis=1), kind="stable")[:_REFERENCES]
        others = np.where(known[references], shapes[references], np.nan)
        for row in np.flatnonzero(doubtful.any(axis=1) & (known.sum(axis=1) > 1)):
            expected, radius = _expected(np.where(known[row], shapes[row], np.nan), others)
            misses = np.abs(expected - shapes[row]) / radius
            votes = np.isfinite(misses).sum(axis=0)
            unknown[row] &= votes == 0
            against[row] = doubtful[row] & (2 * (misses < _NEAR).sum(axis=0) < votes)
    return against, unknown


def _expected(shape: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, float]:
    """`others` (R, P) moved, turned and scaled onto `shape` (P,), and its radius. Points are x + iy."""
    shared = np.isfinite(shape) & np.isfinite(others)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.where(shared, values, 0).sum(axis=1, keepdims=True) / shared.sum(axis=1, keepdims=True)

    centre, centred = mean(shape), others - mean(others)
    similarity = mean(centred.conj() * (shape - centre)) / mean(np.abs(centred) ** 2)
    return centre + similarity * centred, float(shape[np.isfinite(shape)].std())
