"""Bridging the frames in which an object was lost, from the frames on both sides."""

import numpy as np

from torchaam.ops.similarity import as_complex, as_points

_FASTEST = 1.0  # its own lengths a frame; an object that is further away has jumped, as at a cut


def bridged(before: np.ndarray, after: np.ndarray, shares: np.ndarray, frames: int) -> np.ndarray | None:
    """(S, P, 2) points at these `shares` (S,) of the way between two shapes (P, 2), `frames` apart.

    The shape turns and grows evenly as it moves: straight lines would shrink an animal that turns round.
    It is None where the object cannot have walked there.
    """
    first, last = as_complex(before), as_complex(after)
    start, way = first.mean(), last.mean() - first.mean()
    first, last, shares = first - start, last - last.mean(), shares[:, None]
    turn = np.vdot(first, last) / np.vdot(first, first)
    if not turn or abs(way) > _FASTEST * frames * 2 * np.abs(first).max():
        return None
    turn = turn / abs(turn)
    return as_points(start + shares * way + turn**shares * (first + shares * (last / turn - first)))
