"""Where a track's fits start while it is in doubt: around its prediction."""

import cmath
import math

from torchaam.inference.tracker.poses import Pose
from torchaam.inference.tracker.tracks import Track
from torchaam.inference.tracker.view import View

# The values are tuned on benchmarks/behaviour.py.
_TRIES = 6  # further starts in a frame, and twice as many in the first doubtful one
_EVERY = 3  # frames between them, for a track that has a fit, though a poor one
# Those only try to better that fit, so a model that samples so many pixels in a stage gets few of them.
_COSTLY, _FEW = 10_000, 4
_NEAREST = 0.3  # object sizes from the prediction that they reach at least: less than this, a fit corrects
_TURNS = [math.radians(degrees) for degrees in (0, 35, 0, -35, 0, 180, 0, 80, 0, -80, 0)]
_GOLDEN = math.pi * (3 - 5**0.5)  # steps of this angle spread evenly, however many are taken


def nearby_poses(track: Track, view: View, has_fit: bool) -> list[Pose]:
    """The starts for a track with no ok fit in this frame. Each frame tries others."""
    time, lapse, motion = view.time, view.time - track.last_ok - 1, track.motion
    if has_fit and lapse % _EVERY:
        return []
    count, expected = _TRIES * (1 if lapse else 2), motion.predicted(time)
    if view.runner.is_deep:
        count = 1
    elif has_fit and view.aam.cascade.pixels > _COSTLY:
        count = _FEW
    reach, poses = max(_NEAREST, 1.5 * motion.spread(time)) * expected.size, []
    for index in range(count * lapse, count * (lapse + 1)):
        turn = _TURNS[index % len(_TURNS)]
        shift = cmath.rect(reach * (0.3 if turn else 1 + index % 3 / 3), index * _GOLDEN)
        poses.append(expected.at(expected.place + shift)._replace(angle=expected.angle + turn))
    if not has_fit and time - motion.time > 1:
        poses[0] = motion.pose  # it may have stopped where it vanished
    return poses
