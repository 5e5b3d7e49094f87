"""What the tracker remembers of one object."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from torchaam.inference.tracker.appearance import Appearance, silhouette
from torchaam.inference.tracker.motion import COVERED, PULLED, ROUGH, SHARP, Motion
from torchaam.inference.tracker.poses import Pose
from torchaam.inference.tracker.sightings import CLEAR_FIT, Sighting
from torchaam.inference.tracker.view import View

# Lengths are in object sizes. The values are tuned on benchmarks/behaviour.py.
_REAL = 3 * CLEAR_FIT  # the evidence from which a track is no mere glimpse of something like the object
_VAGUE = 0.6  # the spread of a prediction, beyond which it no longer tells the object from its neighbours
_GLANCE = 3  # frames between looks at an object, once it has been seen a few times
_UNDER = 0.6  # from another, within which an unseen object is taken to be hidden by it
_CLEAR = 1.2  # from all others, at which an object's pixels are its own


@dataclass(eq=False)
class Track:
    """An object that has been seen. Times are numbers of frames."""

    number: int | None  # None while it is not reported: a bystander, or a newcomer that is not yet known
    born: int
    entry: Pose  # its pose then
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
        return view.inset(pose.place) > -pose.size / 4 and self.motion.spread(view.time) < _VAGUE

    def predicted_points(self, view: View) -> np.ndarray:  # (P, 2)
        return view.body.moved(self.points, self.motion.predicted(view.time))

    def correct(self, view: View, sighting: Sighting, others: Iterable[Pose]) -> None:
        """Take in its sighting in this frame, where other objects have the poses `others`."""
        pose, self.points = sighting.pose, sighting.points
        is_clear = all(pose.distance(other) > _CLEAR * pose.size for other in others)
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

    def ride(self, view: View, others: Iterable[Pose]) -> None:
        """With no sighting: if it has long been under one of the poses `others`, it goes where that goes."""
        if self.motion.spread(view.time) > _VAGUE / 2:
            pose = self.motion.predicted(view.time)
            cover = min(others, key=pose.distance, default=None)
            if cover is not None and pose.distance(cover) < _UNDER * pose.size:
                self.motion.correct(view.time, pose.at(cover.place), COVERED)

    def take_over(self, old: "Track") -> None:
        """Go on as the lost track that this one has turned out to be."""
        old.appearance.add(self.appearance)
        self.number, self.born, self.entry, self.appearance = old.number, old.born, old.entry, old.appearance
        self.evidence += old.evidence
