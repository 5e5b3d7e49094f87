"""Keeping the points of a project's curves evenly spaced."""

import numpy as np

from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.project.shape import DOUBTFUL, MARK, XY, Shape
from torchaam.data.spacing import gaps, spaced

_EVEN = 0.02  # of a gap. A curve whose points would slide less stays as it is, so that it does not wear away.


def evened(shape: Shape, scheme: Scheme, moved: int | None = None) -> Shape:
    """Slide the points along their curves. A person's slide only on the curve whose landmark they `moved`."""
    for _, ids in scheme.curves:
        rows = shape.rows(ids)
        points = rows[:, XY]
        is_free = moved in ids or (rows[1:-1, MARK] <= DOUBTFUL).all()
        if is_free and not np.isnan(points).any() and gaps(points).any():
            even = spaced(points, len(ids))
            if np.abs(even - points).max() > _EVEN * gaps(points).mean():
                rows[1:-1, XY] = even[1:-1]
                shape = shape.with_rows(ids[1:-1], rows[1:-1])
    return shape
