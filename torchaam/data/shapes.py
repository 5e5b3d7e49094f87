"""What makes a labelled shape usable."""

import numpy as np

MIN_LANDMARKS = 3
MAX_LANDMARKS = 1000  # a patch stage weighs every landmark against every other


def count_problem(count: int) -> str | None:
    if MIN_LANDMARKS <= count <= MAX_LANDMARKS:
        return None
    return f"{count} landmarks; the limits are {MIN_LANDMARKS} and {MAX_LANDMARKS:,}"


def tight_boxes(points: np.ndarray) -> np.ndarray:
    """(..., 4) around the labelled ones of `points` (..., P, 2)."""
    return np.concatenate([np.fmin.reduce(points, axis=-2), np.fmax.reduce(points, axis=-2)], axis=-1)


def overshoot(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N, P): how far `points` (N, P, 2) lie outside images of `sizes` (N, 2), in image sides."""
    x, y = (np.abs((points[..., axis] + 0.5) / sizes[:, None, 1 - axis] - 0.5) for axis in (0, 1))
    return np.maximum(x, y) - 0.5


def shape_problems(points: np.ndarray, sizes: np.ndarray) -> dict[int, str]:
    """What is wrong, by row, with `points` (N, P, 2) in images of `sizes` (N, 2), height and width."""
    missing_x, missing_y = np.isnan(points[..., 0]), np.isnan(points[..., 1])
    labelled, outside, boxes = (~missing_x).sum(axis=1), overshoot(points, sizes), tight_boxes(points)
    with np.errstate(invalid="ignore"):
        extent = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    checks = {
        "the shape is collapsed: all its points lie within one pixel": extent <= 1,
        "the labels lie far outside the image ({1}x{0})": (outside > 1).any(axis=1)
        | (2 * (outside > 0.1).sum(axis=1) > labelled),
        f"fewer than {MIN_LANDMARKS} points are labelled": labelled < MIN_LANDMARKS,
        "a point has only one of x and y": (missing_x != missing_y).any(axis=1),
    }
    found = {
        int(row): text.format(*sizes[row]) for text, bad in checks.items() for row in np.flatnonzero(bad)
    }
    return dict(sorted(found.items()))


def bad_boxes(boxes: np.ndarray) -> np.ndarray:
    """(N,): which of `boxes` (N, 4) enclose nothing."""
    return ~(np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))
