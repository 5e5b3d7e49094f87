"""What the tracker knows: this frame, the fits in it, and the objects of earlier frames."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat, starmap
from typing import NamedTuple

import numpy as np

from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.inference.tracker.appearance import Appearance, silhouette
from torchaam.inference.tracker.motion import COVERED, PULLED, ROUGH, SHARP, Motion
from torchaam.inference.tracker.poses import Body, distance
from torchaam.model.confidence import OK

# Lengths are in object sizes. The values are tuned on benchmarks/behaviour.py.
CLEAR_FIT = 4.0  # the most log odds that one frame adds to a track's evidence, or takes from it
_REAL = 3 * CLEAR_FIT  # the evidence from which a track is no mere glimpse of something like the object
_VAGUE = 0.6  # the spread of a prediction, beyond which it no longer tells the object from its neighbours
_GLANCE = 3  # frames between looks at an object, once it has been seen a few times
_ODD_SIZE = 0.4  # the log of a size's ratio to those expected, from which only a clear fit counts
_UNDER = 0.6  # from another, within which an unseen object is taken to be hidden by it
_CLEAR = 1.2  # from all others, at which an object's pixels are its own


class View(NamedTuple):
    """One frame."""

    time: int  # its number
    pixels: np.ndarray  # as the model reads them
    colours: np.ndarray  # in colour if it has any, which may tell objects apart
    body: Body

    @property
    def sides(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def inset(self, place: np.ndarray) -> float:
        """How far inside the picture's nearest edge it lies."""
        return min(place[0], place[1], self.sides[0] - place[0], self.sides[1] - place[1])


@dataclass(eq=False)
class Sighting:
    """One row of a `Fit`, on the CPU."""

    points: np.ndarray  # (P, 2)
    confidence: float
    expected_error: np.ndarray  # (P,)
    likelihood: np.ndarray  # (P,)
    steps: np.ndarray  # (1 + stages, P, 2)
    pose: np.ndarray  # (4,)
    view: View

    @cached_property
    def appearance(self) -> Appearance:
        look = Appearance.of(self.view.colours, self.points, self.pose[3])
        look.count = int(self.view.inset(self.pose) > self.pose[3] / 2)
        return look

    @property
    def ok(self) -> bool:
        return self.confidence >= OK

    @property
    def log_odds(self) -> float:
        return math.log((self.confidence + 1e-9) / (1 + 1e-9 - self.confidence))

    def is_convincing(self, smallest: float, largest: float) -> bool:
        """As a new object, where these sizes are expected. At other sizes, specks and shadows often pass."""
        excess = math.log(max(smallest / self.pose[3], self.pose[3] / largest, 1))
        return self.log_odds >= CLEAR_FIT * min(excess / _ODD_SIZE, 1) ** 2


def fitted(aam: AAM, view: View, starts: list[np.ndarray]) -> list[Sighting]:  # (P, 2) each
    return sightings_of(aam.fit([view.pixels], points=np.stack(starts)), view) if starts else []


def sightings_of(fit: Fit, view: View) -> list[Sighting]:
    columns = fit.points, fit.confidence, fit.expected_error, fit.likelihood, fit.steps
    points, confidence, *others = (column.cpu().numpy().astype(float) for column in columns)
    rows = zip(points, confidence.tolist(), *others, view.body.poses(points), repeat(view))
    return list(starmap(Sighting, rows))


@dataclass(eq=False)
class Track:
    """An object that has been seen. Times are numbers of frames."""

    number: int | None  # None while it is not reported: a bystander, or a newcomer that is not yet known
    born: int
    entry: np.ndarray  # (4,): its pose then
    motion: Motion
    points: np.ndarray  # (P, 2) at `motion.time`, as they were reported
    appearance: Appearance
    silhouette: np.ndarray
    last_ok: int
    last_alone: int = -1  # when it last had a fit, ok or not, that no other object could have pulled
    evidence: float = 0.0  # the sum of its fits' log odds, until it is real
    presence: float = 1.0  # the chance that it has not since come back under another number

    @classmethod
    def begun(cls, number: int | None, sighting: Sighting, view: View) -> "Track":
        time, points, pose = view.time, sighting.points, sighting.pose
        looks = sighting.appearance, silhouette(view.colours, pose)
        return cls(number, time, pose, Motion(time, pose), points, *looks, time)

    @property
    def is_real(self) -> bool:
        return self.evidence >= _REAL

    @property
    def is_tentative(self) -> bool:
        return self.number is None and not self.is_real

    def is_followed(self, view: View) -> bool:
        """Whether its motion still says where in the picture it is."""
        if view.time - self.motion.time <= 1:
            return True
        pose = self.motion.predicted(view.time)
        return view.inset(pose) > -pose[3] / 4 and self.motion.spread(view.time) < _VAGUE

    def correct(self, view: View, sighting: Sighting, others: Iterable[np.ndarray]) -> None:
        """Take in its sighting in this frame, where other objects have the poses `others`."""
        pose, self.points = sighting.pose, sighting.points
        is_clear = all(distance(pose, other) > _CLEAR * pose[3] for other in others)
        if is_clear:
            self.last_alone = view.time
        if view.time > self.motion.time:
            self.motion.correct(view.time, pose, SHARP if sighting.ok else ROUGH if is_clear else PULLED)
        if not self.is_real:
            self.evidence = max(self.evidence + min(max(sighting.log_odds, -CLEAR_FIT), CLEAR_FIT), 0.0)
        if sighting.ok:
            self.last_ok, self.presence = view.time, 1.0
        if is_clear and (view.time % _GLANCE == 0 or view.time - self.born < _GLANCE**2):
            if sighting.ok and view.time > self.born:
                self.appearance.add(sighting.appearance)
            if sighting.ok or not self.evidence:
                self.silhouette = silhouette(view.colours, pose)

    def ride(self, view: View, others: Iterable[np.ndarray]) -> None:
        """With no sighting: if it has long been under one of the poses `others`, it goes where that goes."""
        if self.motion.spread(view.time) > _VAGUE / 2:
            pose = self.motion.predicted(view.time)
            cover = min(others, key=lambda other: distance(pose, other), default=None)
            if cover is not None and distance(pose, cover) < _UNDER * pose[3]:
                self.motion.correct(view.time, np.r_[cover[:2], pose[2:]], COVERED)

    def take_over(self, old: "Track") -> None:
        """Go on as the lost track that this one has turned out to be."""
        old.appearance.add(self.appearance)
        self.number, self.born, self.entry, self.appearance = old.number, old.born, old.entry, old.appearance
        self.evidence += old.evidence
