"""The tracker that users hold, and the steps of one frame."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchaam.data.images import to_pixels
from torchaam.errors import InputError
from torchaam.inference import arguments
from torchaam.inference.aam import AAM
from torchaam.inference.tracker.acquisition import Acquisition
from torchaam.inference.tracker.association import Association
from torchaam.inference.tracker.identities import Roster
from torchaam.inference.tracker.lookout import FULL_TURN, IDLE, SEEKING, WATCHING, Lookout, best_windows
from torchaam.inference.tracker.poses import Body, Pose
from torchaam.inference.tracker.reacquisition import nearby_poses
from torchaam.inference.tracker.result import TrackedFit, expected, tracked_fit
from torchaam.inference.tracker.sightings import CLEAR_FIT, Sighting, from_poses, from_shapes, sightings_of
from torchaam.inference.tracker.smoothing import SMOOTHING, smoothed
from torchaam.inference.tracker.state import as_json, from_json
from torchaam.inference.tracker.tracks import Track
from torchaam.inference.tracker.view import View

_PATIENCE = 25  # frames for which a doubtful first find is waited for
_UPRIGHT = math.radians(35)  # an object that has been turned further may come back turned any way


@dataclass
class _Memory:
    roster: Roster
    lookout: Lookout
    acquisition: Acquisition
    time: int = -1
    is_chosen: bool = False  # whether the user has pointed an object out
    has_turned: bool = False


class Tracker:
    """Follows objects from frame to frame, each under its own number.

    Args:
        smoothing: movements below about so many expected errors are damped as noise; 0 turns that off.
        instances: how many objects to follow, or "all".
    """

    def __init__(self, aam: AAM, smoothing: float = SMOOTHING, *, instances: int | str = 1) -> None:
        if not (isinstance(smoothing, int | float) and 0 <= smoothing < math.inf):
            raise InputError(f"smoothing={smoothing} must be a number from 0")
        instances = 1 if instances == "one" else instances  # the word that `predict` uses
        is_count = np.issubdtype(type(instances), np.integer) and int(instances) > 0
        if not is_count and instances != "all":
            raise InputError(f"instances={instances} must be all, or a whole number from 1")
        self.aam, self.smoothing, self.instances = aam, smoothing, instances
        self._limit = int(instances) if is_count else None
        self._body = Body(aam.shape.mean.cpu().numpy().astype(float))
        self.reset()

    def reset(self) -> None:
        """Forget the objects: the next frame is searched, and numbers start again from 0."""
        self._memory = _Memory(Roster(self._limit), Lookout.new(), Acquisition())

    def state_dict(self) -> dict[str, Any]:
        """What the tracker remembers of earlier frames, in values that JSON holds exactly."""
        return as_json(self._memory)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from where `state_dict` was called."""
        self._memory = from_json(_Memory, state)

    def skip(self) -> None:
        """Let a frame pass unseen, such as a damaged one. The objects are taken to move on meanwhile."""
        self._memory.time += 1

    def update(self, frame: Any, points: Any = None, box: Any = None, pinned: Any = None) -> TrackedFit:
        """The objects in the next frame. One that is hidden or lost is not `ok`.

        With `instances=1` there is always one row. Otherwise an object has none once it is gone.

        Args:
            frame: one image, of any kind that `AAM.fit` takes.
            points: (P, 2) to start from, in place of the last frame's; or (N, P, 2), for tracks 0 to N - 1.
            box: (4,) or (N, 4), likewise.
            pinned: landmarks to hold in this frame, as for `AAM.fit`. Indices or a mask without `points`
                hold them where they last were.
        """
        return tracked_fit(self.aam, self.advance(frame, points, box, pinned), frame)

    def advance(
        self, frame: Any, points: Any = None, box: Any = None, pinned: Any = None
    ) -> dict[int, Sighting]:
        """`update` without its tensors: each object's arrays, by its number."""
        colours = to_pixels(frame, colour=True)
        view = View(self._memory.time + 1, colours, self.aam.for_small_calls(), self._body)
        told = self._told(view, points, box, pinned)
        if self._limit and len(told) > self._limit:
            raise InputError(f"a tracker with instances={self.instances} was given {len(told)} objects")
        self._memory.time, self._memory.is_chosen = view.time, self._memory.is_chosen or bool(told)
        rows = self._step(view, told)
        if self._limit == 1 and self._was_mistaken():
            self.reset()
        return rows

    def _told(self, view: View, points: Any, box: Any, pinned: Any) -> list[Sighting]:
        """The fits from what the user gives."""
        has_start = points is not None or box is not None
        if pinned is None and not has_start:
            return []
        if self._limit != 1 and not has_start:
            raise InputError("with several objects, pinned= needs points= or box= to say whose pins they are")
        track = self._memory.roster.numbered().get(0) if self._limit == 1 else None
        if pinned is not None and points is None and track:
            last = track.points[None].astype(np.float32)
            pinned = arguments.checked_pins(pinned, last, 1, len(self.aam.names))
        if track and not has_start:
            points = track.predicted_points(view)
        return sightings_of(view.aam.fit([view.pixels], box, points, pinned=pinned), view)

    def _was_mistaken(self) -> bool:
        """Whether the one object that the search chose never fitted clearly, and has long been lost."""
        memory, track = self._memory, self._memory.roster.numbered().get(0)
        if memory.is_chosen or not track:
            return False
        return track.evidence < CLEAR_FIT and memory.time - track.last_ok > _PATIENCE

    def _step(self, view: View, told: list[Sighting]) -> dict[int, Sighting]:
        """Take the tracks through one frame. Returns what is reported, by number."""
        memory, roster, is_one = self._memory, self._memory.roster, self._limit == 1
        sightings = []
        if not (told or roster.numbered()):
            sightings = memory.acquisition.sightings(view, memory.lookout, is_one)
            if not any(each.ok for each in sightings):
                return {0: sightings[0]} if is_one else {}
            if is_one:
                told, sightings = sightings[:1], []
        given = {self._seat(number, sighting, view): sighting for number, sighting in enumerate(told)}
        matches, unknown = self._match(view, sightings, given)
        matches |= roster.admit(unknown, view, roster.is_seeking(matches))
        poses = {track: sighting.pose for track, sighting in matches.items()}
        for track, sighting in matches.items():
            if self.smoothing and sighting.ok and track.last_ok == view.time - 1 and track not in given:
                noise = self.smoothing * sighting.expected_error
                sighting.points = smoothed(track.points, sighting.points, noise)
            others = (pose for other, pose in poses.items() if other is not track)
            track.correct(view, sighting, others)
            memory.has_turned |= sighting.ok and abs(sighting.pose.angle) > _UPRIGHT
        for track in roster.tracks:
            if track not in matches and track.is_followed(view):
                track.ride(view, poses.values())
        roster.identify(view)
        return {
            number: matches.get(track) or expected(track, view)
            for number, track in roster.numbered().items()
            if is_one or track.is_followed(view)
        }

    def _match(
        self, view: View, sightings: list[Sighting], given: dict[Track, Sighting]
    ) -> tuple[dict[Track, Sighting], list[Sighting]]:
        """As `Association` has them, from fits at the predictions, then around them, and then anywhere."""
        roster = self._memory.roster
        followed = [each for each in roster.tracks if each.is_followed(view) and each not in given]
        found = Association(followed, given, view, roster)
        shapes = [each.predicted_points(view) for each in found.tracks]
        found.add(sightings + from_shapes(view, shapes))
        starts = []
        for track in filter(found.is_in_doubt, found.tracks):
            starts += nearby_poses(track, view, track in found.matches)
        if starts:  # all of them: the first ok fit may lie beside the object, and hold the track there
            found.add(from_poses(view, starts))
        known = [each.motion.pose for each in roster.numbered().values()]
        sizes = sorted(pose.size for pose in known or [each.pose for each in sightings])
        if starts := self._far_poses(view, found, sizes[len(sizes) // 2]):
            found.add(far := from_poses(view, starts))
            # An object that the model never fits well would otherwise not be found again.
            if not (roster.has_others or found.matches or (track := roster.numbered()[0]).is_real):
                found.retrieve(track, far)
        return found.matches, [each for each in found.unknown if each.is_convincing(sizes[0], sizes[-1])]

    def _far_poses(self, view: View, found: Association, size: float) -> list[Pose]:
        memory, roster = self._memory, self._memory.roster
        if any(each not in found.matches and each.motion.time == view.time - 1 for each in roster.tracks):
            memory.lookout.uncover()
        calm = IDLE if roster.between is None else WATCHING
        allowance = SEEKING if roster.is_seeking(found.matches) else calm
        taken = [each.pose for each in [*found.matches.values(), *found.unknown]]
        angles = FULL_TURN if memory.has_turned or len(self.aam.detector.angles) > 1 else None
        starts: list[Pose] = []
        for own, tiles in memory.lookout.scans(view, taken, size, allowance):
            if tiles:
                starts += best_windows(view, own, tiles, angles, taken)
        return starts

    def _seat(self, number: int, sighting: Sighting, view: View) -> Track:
        """The track of this number, on the object that the user points out. No other track stays on that."""
        roster = self._memory.roster
        for track in list(roster.tracks):
            is_there = sighting.pose.distance(track.motion.predicted(view.time)) < sighting.pose.size / 2
            if track.number == number and is_there:
                return track
            if track.number == number or (is_there and track.number is None):
                roster.tracks.remove(track)
        roster.add(track := Track.begun(number, sighting, view))
        return track
