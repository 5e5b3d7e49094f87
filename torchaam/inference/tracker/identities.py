"""Who a newcomer is: an object that was lost, or a new one. In doubt it is not taken for a lost one."""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from torchaam.inference.tracker.returns import return_densities
from torchaam.inference.tracker.sightings import CLEAR_FIT, Sighting
from torchaam.inference.tracker.tracks import Track
from torchaam.inference.tracker.view import View

# Lengths are in object sizes and times in frames. The values are tuned on benchmarks/behaviour.py.
_SURE = 0.9  # the probability from which a newcomer is taken for a lost object
_WAIT = 8  # for which a doubtful newcomer is looked at, before it gets a number of its own
_HABITS = 0.5, 0.4, 0.1  # how often each kind of return is expected at first, as a number of returns
# How many objects that were never seen may be about, where their number is not given:
_UNSEEN_FIRST, _UNSEEN_LEAST = 0.5, 0.03  # just after a new one has come, and long after,
_SETTLING = 30  # with this time from the first value to half of it.
_UNSEEN_NONE = 3e-4  # And where all of a given number have been seen.
_STALE = 50  # after so long without an ok fit, a track that is still followed may be on the wrong thing
_FORGOTTEN = 0.02  # the presence under which a lost track is dropped
_REMEMBERED = 64  # lost tracks at most
_WATCHED = 6  # bystanders, each of which costs as much as a reported object
_COMPARED = 8  # objects at most, to learn how they differ


@dataclass
class Roster:
    """All tracks, in sight or lost, and their numbers."""

    limit: int | None  # how many objects are wanted
    tracks: list[Track] = field(default_factory=list)
    numbers: int = 0  # that have been given out
    unseen: float = 0.0  # of the `limit`, how many objects are still to be seen
    start: int | None = None  # the time of the first track
    grown: int | None = None  # when an object last came that was not expected and not a lost one
    habits: np.ndarray = field(default_factory=lambda: np.array(_HABITS))  # returns so far, by their kind
    between: np.ndarray | None = None  # how objects differ: see `Appearance.log_odds`

    def add(self, track: Track) -> None:
        self.tracks.append(track)
        if self.start is None:
            self.start, self.unseen = track.born, self.limit or 0
            self.grown = None if self.limit else track.born
        if track.number is not None and track.number >= self.numbers:
            self.numbers, self.unseen = track.number + 1, max(self.unseen - 1, 0)

    def numbered(self) -> dict[int, Track]:
        return dict(sorted((each.number, each) for each in self.tracks if each.number is not None))

    def is_seeking(self, matches: Container[Track]) -> bool:
        """Whether an object is wanted that is not among those found."""
        return self.expects_more or any(each not in matches for each in self.numbered().values())

    @property
    def has_others(self) -> bool:
        """Whether there is, or may be, more than one object."""
        return self.limit != 1 or self.between is not None

    @property
    def expects_more(self) -> bool:
        return self.limit is None or self.unseen > 1 - _SURE

    def admit(self, sightings: list[Sighting], view: View, is_seeking: bool) -> dict[Track, Sighting]:
        """Begin tracks for unknown objects. Of a crowd only a few are watched, until one is sought."""
        watched = sum(each.number is None and each.motion.time >= view.time - 1 for each in self.tracks)
        room = len(sightings) if is_seeking else max(_WATCHED - watched, 0)
        if room < len(sightings):
            self.grown = view.time
        begun = {Track.begun(None, each, view): each for each in sightings[:room]}
        for track in begun:
            self.add(track)
        return begun

    def identify(self, view: View) -> None:
        """Join this frame's newcomers to lost tracks or give them numbers, and forget what is not needed."""
        in_sight = [each for each in self.tracks if each.last_ok == view.time]
        firm = [each for each in in_sight if not each.is_tentative]
        if len(firm) > 1 and (self.between is None or view.time % _WAIT == 0):
            pairs = combinations(firm[:_COMPARED], 2)
            self.between = np.median([one.appearance.gaps(other.appearance) for one, other in pairs], 0)
        lost = [each for each in self.tracks if each.last_ok < view.time and not each.is_tentative]
        if newcomers := [each for each in in_sight if each.number is None]:
            odds = np.array([[self._odds(new, old, view) for old in lost] for new in newcomers])
            for newcomer, chances in zip(newcomers, _marginals(odds / self._strangers(view.time))):
                self._decide(newcomer, lost, chances, view)
        self._balance(view)
        self._forget(view)

    def _strangers(self, time: int) -> float:
        """How many objects may be about that have never been seen."""
        if self.grown is None:
            return max(self.unseen, _UNSEEN_NONE)
        return max(_UNSEEN_FIRST / (1 + (time - self.grown) / _SETTLING), _UNSEEN_LEAST)

    def _odds(self, newcomer: Track, old: Track, view: View) -> float:
        """How much likelier `newcomer`'s place and looks are for `old` than for a stranger."""
        is_still_followed = old.last_alone == view.time and view.time - old.last_ok < _STALE
        were_together = newcomer.born <= old.last_ok
        if is_still_followed or were_together or old.appearance.is_unlike(newcomer.appearance):
            return 0.0
        looks = old.appearance.log_odds(newcomer.appearance, self.between)
        if self.between is None and self.limit != 1:  # for all that is known, the others look the same
            looks = min(looks, 0)
        unproven = min(newcomer.evidence - CLEAR_FIT, 0)
        return old.presence * float(self._places(newcomer, old, view).sum()) * math.exp(looks + unproven)

    def _places(self, newcomer: Track, old: Track, view: View) -> np.ndarray:
        return return_densities(newcomer, old, view) * self.habits / self.habits.sum()

    def _decide(self, newcomer: Track, lost: list[Track], chances: np.ndarray, view: View) -> None:
        is_young = view.time - newcomer.born < _WAIT
        if is_young and self.between is not None and chances.any() and not newcomer.appearance.count:
            return  # its looks will soon be in view
        if chances.max(initial=0) >= _SURE:
            old = lost[chances.argmax()]
            may_show = is_young and self.has_others and old.is_followed(view)  # itself, beside the newcomer
            if old in self.tracks and not may_show:
                self._learn(newcomer, old, 1.0, view)
                newcomer.take_over(old)
                self.tracks.remove(old)
            return
        is_first, new = newcomer.born == self.start, 1 - float(chances.sum())
        if (newcomer.evidence < CLEAR_FIT and not is_first) or (new < _SURE and is_young):
            return
        if self._finds_room(newcomer, new):
            newcomer.number, self.numbers = self.numbers, self.numbers + 1
            self.unseen -= new * min(self.unseen, 1)
            for old, chance in zip(lost, chances.tolist()):
                self._learn(newcomer, old, chance, view)
                old.presence *= 1 - chance
        is_surplus = newcomer.number is None and newcomer.is_real and not is_first
        is_surplus &= any(each.last_ok >= newcomer.born for each in self.numbered().values())
        if new > _SURE and (is_surplus or self.limit is None):
            self.grown = max(self.grown or 0, newcomer.born)

    def _finds_room(self, newcomer: Track, new: float) -> bool:
        """Whether it gets a number, given the chance that it is `new`. A lost track may have to yield."""
        if self.limit is None or self.limit == 1:  # the one chosen object is never traded for another
            return self.limit is None
        tracks = self.numbered().values()
        absent = [each for each in tracks if each.last_ok < newcomer.born]
        if len(tracks) - len(absent) >= self.limit:
            return False
        if new > 0.5 and not self.expects_more:
            if not (newcomer.is_real and absent):
                return False
            min(absent, key=lambda each: each.last_ok).number = None
        return True

    def _learn(self, newcomer: Track, old: Track, chance: float, view: View) -> None:
        """Whether these objects come back where they left, as from a nest, or roam while out of sight."""
        if chance:
            places = self._places(newcomer, old, view)
            self.habits = self.habits + chance * places / places.sum()

    def _balance(self, view: View) -> None:
        """With a limit, the lost and the unseen objects are together as many as are not in sight."""
        if self.limit is None:
            return
        tracks = self.numbered().values()
        doubtful = [each for each in tracks if each.presence < 1]
        room = self.limit - len(tracks) + len(doubtful)
        claimed = self.unseen + sum(each.presence for each in doubtful)
        if claimed > max(room, 0):
            share = max(room, 0) / claimed
            self.unseen *= share
            for each in doubtful:
                each.presence *= share

    def _forget(self, view: View) -> None:
        lost = [each for each in self.tracks if each.last_ok < view.time]
        dropped = {each for each in lost if each.presence < _FORGOTTEN}
        dropped.update(
            each for each in lost if each.is_tentative and (each.motion.time < view.time or not each.evidence)
        )
        if len(lost) > _REMEMBERED:
            lost.sort(key=lambda each: (each.number is not None, each.last_ok))
            dropped.update(lost[:-_REMEMBERED])
        self.tracks = [each for each in self.tracks if each not in dropped]


def _marginals(odds: np.ndarray) -> np.ndarray:
    """(A, B) probabilities that each row goes with each column, where no two rows share a column.

    `odds` are against a row's going with none. Belief propagation solves this nearly exactly.
    """
    free = np.ones_like(odds)  # the chance that the other rows leave a column to this one
    for _ in range(10 if len(odds) > 1 else 0):
        weights = odds * free
        claims = odds / (1 + (weights.sum(1, keepdims=True) - weights))
        free = 1 / (1 + (claims.sum(0) - claims))
    weights = odds * free
    return weights / (1 + weights.sum(1, keepdims=True))
