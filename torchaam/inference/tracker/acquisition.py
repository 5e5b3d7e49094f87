"""Finding the first object, by the model's own search: no size is known yet that would narrow it."""

from dataclasses import dataclass

import numpy as np

from torchaam.inference.scanning import SMALLEST
from torchaam.inference.tracker.lookout import FULL_TURN, Lookout, all_tiles, best_windows
from torchaam.inference.tracker.sightings import CLEAR_FIT, Sighting, from_poses, from_shapes, sightings_of
from torchaam.inference.tracker.view import View

# A search that finds nothing costs hundreds of fits, so the pause before the next grows, in frames.
_GROWTH, _LONGEST_PAUSE = 1.4, 48
_SIZES = 4  # that cover the range of a model's likely sizes, which is about two to one


@dataclass
class Acquisition:
    guess: np.ndarray | None = None  # (P, 2): the best fit so far, where one object is wanted
    size: float = 0.0  # that it had after the last search
    pause: float = 0.5
    searched: int = -1  # the time of the last search

    def sightings(self, view: View, lookout: Lookout, is_one: bool) -> list[Sighting]:
        """The most confident first. If `is_one` there is always one, which need not be ok."""
        found = [] if self.guess is None else from_shapes(view, [self._start(self.guess, view)])
        hopeful = [each.pose for each in found if each.log_odds > -CLEAR_FIT]
        is_due = view.time - self.searched >= self.pause
        if is_due and (lookout.changes(view, hopeful).any() or self.searched < 0):
            self.searched, self.pause = view.time, min(self.pause * _GROWTH, _LONGEST_PAUSE)
            found += _search(view, is_one)
            self.size = max(found, key=lambda each: each.confidence).pose.size if is_one else 0.0
        elif is_due:
            self.pause = max(self.pause / _GROWTH, 0.5)
        if any(each.ok for each in found):
            lookout.forget()
        found.sort(key=lambda each: -each.confidence)
        self.guess = found[0].points if is_one else None
        return found

    def _start(self, guess: np.ndarray, view: View) -> np.ndarray:
        """Fitted to an empty floor again and again, a guess would shrink, swell or wander off."""
        pose = view.body.pose(guess)
        return view.body.moved(guess, pose.at(view.inside(pose.place))._replace(size=max(self.size, 1.0)))


def _search(view: View, is_one: bool) -> list[Sighting]:
    aam = view.aam
    found = sightings_of(aam.fit([view.pixels]) if is_one else aam.detect(view.pixels), view)
    low, high = (aam.detector.sizes * max(view.sides)).tolist()
    # The search tries only the angles of training, and an animal that was seen at some takes all.
    if 1 < len(aam.detector.angles) < len(FULL_TURN) and not (is_one and found[0].ok):
        for size in np.geomspace(low, high, _SIZES).clip(SMALLEST).tolist():
            windows = best_windows(view, size, all_tiles(view, size), FULL_TURN, [])
            found += [each for each in from_poses(view, windows) if each.ok]
    return found if is_one else [each for each in found if each.is_convincing(low, high)]
