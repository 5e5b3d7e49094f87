"""Where a lost object is likely to come back."""

import math

import numpy as np

from torchaam.inference.tracker.poses import Pose
from torchaam.inference.tracker.tracks import Track
from torchaam.inference.tracker.view import View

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
    motion, size = old.motion, old.motion.pose.size
    time = max(newcomer.born, motion.time)
    pose = newcomer.entry if time == newcomer.born else newcomer.motion.pose
    way_in, way_out = _door(pose, -newcomer.motion.velocity, view), _door(motion.pose, motion.velocity, view)
    # Comings over the edge are spread along a line, and the others over an area.
    if way_in is not None and way_out is not None:
        entry, vanished, dimensions, room = way_in, way_out, 1, 2 * sum(view.sides) / size
    else:
        heading = 1 + _HEADING * math.cos(pose.angle - motion.pose.angle)
        entry, vanished = pose.place, motion.pose.place
        dimensions, room = 2, heading * math.prod(view.sides) / size**2

    def density(place: complex, spread: float) -> float:
        miss = abs(place - entry) / (size * spread)
        return room * _PEAKS[dimensions] / spread**dimensions * (1 + miss**2 / 4) ** (-2 - dimensions / 2)

    walked = abs(motion.velocity) * (time - motion.time) / size
    spread = min(math.hypot(_SAME_PLACE, motion.spread(time), _ROAMING * walked), _WIDEST)
    ahead = view.inside(motion.predicted(time).place)
    return np.array([density(vanished, _SAME_PLACE), density(ahead, spread), 1.0])


def _door(pose: Pose, velocity: complex, view: View) -> complex | None:
    """Where the object would cross the picture's edge at this velocity, if that is near."""
    place = view.inside(pose.place)
    axes = (place.real, velocity.real, view.width), (place.imag, velocity.imag, view.height)
    lapses = [((side if speed > 0 else 0) - at) / speed for at, speed, side in axes if speed]
    if lapses and abs(way := min(lapses) * velocity) < _DOORSTEP * pose.size:
        return place + way
    return place if view.inset(place) < pose.size else None
