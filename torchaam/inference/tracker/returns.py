"""Where a lost object is likely to come back."""

import math

import numpy as np

from torchaam.inference.tracker.poses import distance
from torchaam.inference.tracker.tracks import Track, View

# Lengths are in object sizes. The values are tuned on benchmarks/behaviour.py.
_SAME_PLACE, _WIDEST = 0.2, 6.0  # standard deviations of the place of a return
_ROAMING = 0.5  # that deviation, as a share of the way that the object can have walked meanwhile
_DOORSTEP = 2.0  # the way from the edge to where an object is first or last seen, at most
_HEADING = 0.8  # how much likelier than chance an object that was covered still points the same way
_PEAKS = {1: 3 / 8, 2: 1 / math.tau}  # of Student's t with 4 degrees of freedom, by its dimensions


def return_densities(newcomer: Track, old: Track, view: View) -> np.ndarray:
    """(3,) densities of `old`'s returning where `newcomer` came, over that of a stranger's coming there.

    They are for three kinds of return: where it vanished, around where its motion has carried it, anywhere.
    """
    motion, size = old.motion, old.motion.pose[3]
    time = max(newcomer.born, motion.time)
    entry, vanished = newcomer.entry if time == newcomer.born else newcomer.motion.pose, motion.pose
    way_in, way_out = _door(entry, -newcomer.motion.speed, view), _door(vanished, motion.speed, view)
    # Comings over the edge are spread along a line, and the others over an area.
    if way_in is not None and way_out is not None:
        entry, vanished, dimensions, room = way_in, way_out, 1, 2 * sum(view.sides) / size
    else:
        heading = 1 + _HEADING * math.cos(entry[2] - vanished[2])
        dimensions, room = 2, heading * math.prod(view.sides) / size**2

    def density(place: np.ndarray, spread: float) -> float:
        miss = distance(place, entry) / (size * spread)
        return room * _PEAKS[dimensions] / spread**dimensions * (1 + miss**2 / 4) ** (-2 - dimensions / 2)

    walked = math.hypot(*motion.speed[:2]) * (time - motion.time) / size
    spread = min(math.hypot(_SAME_PLACE, motion.spread(time), _ROAMING * walked), _WIDEST)
    ahead = motion.predicted(time)[:2].clip(0, view.sides)
    return np.array([density(vanished, _SAME_PLACE), density(ahead, spread), 1.0])


def _door(pose: np.ndarray, speed: np.ndarray, view: View) -> np.ndarray | None:
    """(2,): where the object would cross the picture's edge at this speed, if that is near."""
    place, way = pose[:2].clip(0, view.sides), speed[:2]
    if way.any():
        lapses = (np.where(way > 0, view.sides, 0) - place)[way != 0] / way[way != 0]
        if distance(door := place + lapses.min() * way, place) < _DOORSTEP * pose[3]:
            return door
    return place if view.inset(place) < pose[3] else None
