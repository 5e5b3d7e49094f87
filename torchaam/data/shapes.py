"""What makes a labelled shape usable."""

import numpy as np
import torch

from torchaam.ops.boxes import box_sizes, overlaps, tight_boxes

MIN_LANDMARKS = 3
MAX_LANDMARKS = 1000  # training factorises a few matrices of landmarks by landmarks
LARGEST = 1e9  # far beyond any real coordinate or scale, and far below where float32 overflows
# A box that a detector gives shares over half of its area, or of the object's, with the object.
_LEAST_OVERLAP = 0.25
_LEAST_BOX_SIZE = 0.1  # in object sizes; a face's box, for the landmarks of a whole body, is still above it


def count_problem(count: int) -> str | None:
    if MIN_LANDMARKS <= count <= MAX_LANDMARKS:
        return None
    return f"{count} landmarks; the limits are {MIN_LANDMARKS} and {MAX_LANDMARKS:,}"


def overshoot(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N, P): how far `points` (N, P, 2) lie outside images of `sizes` (N, 2), in image sides."""
    x, y = (np.abs((points[..., axis] + 0.5) / sizes[:, None, 1 - axis] - 0.5) for axis in (0, 1))
    return np.maximum(x, y) - 0.5


def shape_problems(points: np.ndarray, sizes: np.ndarray) -> dict[int, str]:
    """What is wrong, by row, with `points` (N, P, 2) in images of `sizes` (N, 2), height and width."""
    missing_x, missing_y = np.isnan(points[..., 0]), np.isnan(points[..., 1])
    labelled, outside = (~missing_x).sum(axis=1), overshoot(points, sizes)
    boxes = tight_boxes(torch.from_numpy(points)).numpy()
    with np.errstate(invalid="ignore", over="ignore"):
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
    return ~((np.abs(boxes) < LARGEST).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))


def box_fit(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(...,): the intersection over union of `boxes` (..., 4) with the objects `points` (..., P, 2).

    It is 0 for a box that misses its object. The leading axes broadcast.
    """
    given = torch.from_numpy(boxes).double()
    # Landmarks in a line enclose nothing, so their box takes in the whole of its edge pixels.
    own = tight_boxes(torch.from_numpy(points)).double() + torch.tensor([-0.5, -0.5, 0.5, 0.5])
    pair = given[..., None, :], own[..., None, :]
    is_near = overlaps(*pair, of_smaller=True)[..., 0, 0] >= _LEAST_OVERLAP
    is_large = box_sizes(given) >= _LEAST_BOX_SIZE * box_sizes(own)
    return overlaps(*pair)[..., 0, 0].where(is_near & is_large, 0).numpy()


def missed(box: np.ndarray) -> str:
    """The message for a `box` (4,) that misses its object."""
    sides = ", ".join(f"{side:g}" for side in box)
    return f"the box {sides} misses the object's landmarks; a box is left, top, right, bottom, in pixels"
