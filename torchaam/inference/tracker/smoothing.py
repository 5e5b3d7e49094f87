"""Damping the jitter of tracked points."""

import numpy as np

from torchaam.ops.similarity import as_complex, as_points

SMOOTHING = 0.5
_LEAST_GAIN = 0.1  # so that a still object's points settle on the mean of their fits


def smoothed(
    last: np.ndarray,  # (P, 2)
    points: np.ndarray,  # (P, 2)
    noise: np.ndarray,  # (P,): the length of a step that is as likely noise as movement
) -> np.ndarray:
    """Follow long steps at once and short ones slowly, so that the lag is always under half of `noise`.

    The pose goes first: all landmarks vouch for it, and their own jitter is still damped while it moves.
    """
    old, new, count = as_complex(last), as_complex(points), len(points)
    centred = old - old.sum() / count
    carrying = centred * (np.vdot(centred, new) / np.vdot(centred, centred)) + (new.sum() / count - old)
    old = old + carrying * _gain(np.abs(carrying).sum() / noise.sum())
    step = new - old
    return as_points(old + step * _gain(np.abs(step) / noise))


def _gain(steps: np.ndarray) -> np.ndarray:  # in units of noise
    return 1 - (1 - _LEAST_GAIN) * np.exp(-steps * steps)
