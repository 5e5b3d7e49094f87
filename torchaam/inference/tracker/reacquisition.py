"""Where a track's fits start: at its prediction and, while it is in doubt, around that."""

import math

import numpy as np

from torchaam.inference.tracker.poses import moved
from torchaam.inference.tracker.tracks import Track, View

# The values are tuned on benchmarks/behaviour.py.
_TRIES = 6  # further starts in a frame, and twice as many in the first doubtful one
_EVERY = 3  # frames between them, for a track that has a fit, though a poor one
_NEAREST = 0.3  # object sizes from the prediction that they reach at least: less than this, a fit corrects
_TURNS = np.radians([0, 35, 0, -35, 0, 180, 0, 80, 0, -80, 0])
_GOLDEN = math.pi * (3 - 5**0.5)  # steps of this angle spread evenly, however many are taken


def predicted_points(track: Track, view: View) -> np.ndarray:  # (P, 2)
    return moved(track.points, view.body.poses(track.points), track.motion.predicted(view.time))


def nearby_starts(track: Track, view: View, has_fit: bool, is_slow: bool) -> np.ndarray:
    """(S, P, 2) starts for a track with no ok fit in this frame. Each frame tries others."""
    lapse = view.time - track.last_ok - 1
    if has_fit and lapse % _EVERY:
        return np.zeros((0, *track.points.shape))
    count = 1 if is_slow else _TRIES * (1 if lapse else 2)
    index = np.arange(count) + count * lapse
    poses = np.tile(track.motion.predicted(view.time), (count, 1))
    reach = max(_NEAREST, 1.5 * track.motion.spread(view.time)) * poses[0, 3]
    turns = _TURNS[index % len(_TURNS)]
    radii = reach * np.where(turns, 0.3, 1 + index % 3 / 3)
    poses[:, :3] += np.stack([radii * np.cos(index * _GOLDEN), radii * np.sin(index * _GOLDEN), turns], 1)
    if not has_fit and view.time - track.motion.time > 1:
        poses[0] = track.motion.pose  # it may have stopped where it vanished
    return view.body.placed(poses)
