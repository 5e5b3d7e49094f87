"""Who a newcomer is: an object that was lost, or a new one."""

import math
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from torchaam.inference.tracker.poses import distance
from torchaam.inference.tracker.tracks import CLEAR_FIT, Track, View

# Lengths are in object sizes and times in frames. The values are tuned on benchmarks/tracking.py.
_SURE = 0.9  # the probability from which a newcomer is taken for a lost object
_WAIT = 5  # ok frames for which a newcomer is looked at, before it is given up as doubtful
_SPREAD = 0.3, 2.0  # the least and greatest standard deviation of the place where a lost object returns
_ANYWHERE = 0.02  # the share of returns that are nowhere near that place
# The log odds of a new object: while some are expected, once all are there, and if more than all have come.
_NEW_OPEN, _NEW_CLOSED, _NEW_CROWDED = -3.5, -8.0, -1.5
_SETTLING = 30  # frames after the last new object, in which the odds of another halve
_STALE = 50  # after so long without an ok fit, a track that is still followed may be on the wrong thing
_REMEMBERED = 64  # lost objects
_COMPARED = 8  # objects, to learn how they differ


@dataclass
class Roster:
    """All tracks, in sight or lost, and their numbers."""

    limit: float  # how many objects get a number
    tracks: list[Track] = field(default_factory=list)
    next_number: int = 0
    grown: int = 0  # when an object last came that was surely new
    between: np.ndarray | None = None  # how objects differ: see `Appearance.log_odds`

    def add(self, track: Track) -> None:
        self.tracks.append(track)
        if track.number is not None:
            self.next_number = max(self.next_number, track.number + 1)

    def numbered(self) -> list[Track]:
        return sorted(
            (each for each in self.tracks if each.number is not None), key=lambda each: each.number or 0
        )

    def has_room(self, time: int) -> bool:
        """Whether a number is left. An object that was only glimpsed does not keep its place for long."""
        known = [each for each in self.numbered() if each.is_real or time - each.last_ok < _STALE]
        return (
            not self.next_number
            if self.limit == 1
            else sum(each.presence for each in known) < self.limit - 0.5
        )

    def identify(self, view: View) -> None:
        """Join this frame's newcomers to lost tracks, or give them numbers."""
        in_sight = [each for each in self.tracks if each.last_ok == view.time]
        firm = [each for each in in_sight if not each.is_tentative]
        if len(firm) > 1 and (self.between is None or view.time % _WAIT == 0):
            self._compare(firm)
        newcomers = [each for each in in_sight if each.number is None]
        lost = [each for each in self.tracks if each.last_ok < view.time]
        if newcomers:
            odds = np.array([[self._log_odds(new, old, view) for old in lost] for new in newcomers])
            for newcomer, chances in zip(newcomers, _marginals(np.exp(odds - self._new_log_odds(view.time)))):
                self._decide(newcomer, lost, chances, view.time)
        gone = [each for each in lost if not each.is_followed(view)]
        gone.sort(key=lambda each: (each.number is not None, each.last_ok), reverse=True)
        kept = [each for each in gone if each.presence > 0.05 and (each.is_real or each.number is not None)]
        dropped = set(gone).difference(kept[:_REMEMBERED]).union(each for each in lost if each.is_tentative)
        self.tracks = [each for each in self.tracks if each not in dropped]

    def _compare(self, in_sight: list[Track]) -> None:
        pairs = combinations(sorted(in_sight, key=lambda each: each.born)[:_COMPARED], 2)
        self.between = np.median([first.appearance.gaps(second.appearance) for first, second in pairs], 0)

    def _new_log_odds(self, time: int) -> float:
        if self.has_room(time):
            if self.limit < 2**31:
                return 0.0
            return max(-math.log1p((time - self.grown) / _SETTLING), _NEW_OPEN)
        start = min(each.born for each in self.tracks)
        has_come = any(
            each.number is None and each.is_real and each.born > start and each.is_other
            for each in self.tracks
        )
        return _NEW_CROWDED if has_come else _NEW_CLOSED

    def _log_odds(self, newcomer: Track, old: Track, view: View) -> float:
        """Of `newcomer` being `old`, against its being any object at all."""
        if newcomer.born <= old.last_ok or old.is_tentative:  # they were seen together
            return -math.inf
        if old.motion.time == view.time and view.time - old.last_ok < _STALE:
            return -math.inf  # it is still followed
        if old.appearance.is_unlike(newcomer.appearance):
            return -math.inf
        time, size = max(newcomer.born, old.motion.time), old.motion.pose[3]
        place = old.motion.predicted(time)[:2].clip(0, view.sides)  # what has left comes back over the edge
        entry = newcomer.entry if time == newcomer.born else newcomer.motion.pose
        variance = min(math.hypot(old.motion.spread(time), _SPREAD[0]), _SPREAD[1]) ** 2
        density = (1 + (distance(place, entry) / size) ** 2 / (4 * variance)) ** -3 / (math.tau * variance)
        near = _ANYWHERE + (1 - _ANYWHERE) * density * math.prod(view.sides) / size**2
        unproven = min(newcomer.evidence - CLEAR_FIT, 0)
        return (
            math.log(old.presence * near)
            + unproven
            + old.appearance.log_odds(newcomer.appearance, self.between)
        )

    def _decide(self, newcomer: Track, lost: list[Track], chances: np.ndarray, time: int) -> None:
        if chances.max(initial=0) >= _SURE:
            old = lost[chances.argmax()]
            if old in self.tracks:
                newcomer.take_over(old)
                self.tracks.remove(old)
            return
        numbered = sum(chance for old, chance in zip(lost, chances) if old.number is not None)
        is_ready = newcomer.evidence >= CLEAR_FIT or newcomer.born == self._start()
        is_ready &= numbered < 1 - _SURE or time - newcomer.born >= _WAIT
        if is_ready and (self.has_room(time) or (self.limit > 1 and numbered > 0.5)):
            newcomer.number, self.next_number = self.next_number, self.next_number + 1
            self.grown = time if numbered < 0.5 else self.grown
            for old, chance in zip(lost, chances.tolist()):
                old.presence = max(old.presence - chance, 1e-3)
        elif any(each.number is not None and each.last_ok >= newcomer.born for each in self.tracks):
            newcomer.is_other = True

    def _start(self) -> int:
        return min(each.born for each in self.tracks)


def _marginals(odds: np.ndarray) -> np.ndarray:
    """(A, B) probabilities that each row goes with each column, where no two rows share a column.

    `odds` are against a row's going with none. Belief propagation solves this nearly exactly.
    """
    free = np.ones_like(odds)  # the chance that the other rows leave a column to this one
    for _ in range(10 if len(odds) > 1 else 0):
        weights = odds * free
        claims = odds / (1 + weights.sum(1, keepdims=True) - weights)
        free = 1 / (1 + claims.sum(0) - claims)
    weights = odds * free
    return weights / (1 + weights.sum(1, keepdims=True))
