"""The tracker that users hold, and the steps of one frame."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.data.images import to_pixels
from torchaam.errors import InputError
from torchaam.inference import arguments
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.inference.tracker.association import Association
from torchaam.inference.tracker.identities import Roster
from torchaam.inference.tracker.lookout import Lookout, best_windows
from torchaam.inference.tracker.poses import Body, distance, wrapped
from torchaam.inference.tracker.reacquisition import nearby_starts, predicted_points
from torchaam.inference.tracker.smoothing import SMOOTHING, smoothed
from torchaam.inference.tracker.state import as_json, from_json
from torchaam.inference.tracker.tracks import Sighting, Track, View, sightings_of
from torchaam.ops.devices import upload

# Scans of the whole picture that a frame pays for: while an object is missing or expected, while others may
# come near the followed ones, and while none has ever been seen.
_SEEKING, _WATCHING, _IDLE = 1 / 6, 1 / 12, 1 / 150
_LONGEST_PAUSE = 16  # frames between searches, before any object has been found
_UPRIGHT = math.radians(35)  # an object that has been turned further may come back turned any way
_FULL_TURN = tuple(math.radians(degrees) for degrees in range(-135, 181, 45))


@dataclass(repr=False, eq=False, kw_only=True)
class TrackedFit(Fit):
    """The objects of one frame, in the order of their tracks."""

    track: Tensor  # (N,): each object's number, from 0, which it keeps from frame to frame


@dataclass
class _Memory:
    roster: Roster
    lookout: Lookout
    time: int = -1
    guess: np.ndarray | None = None  # (P, 2): the best fit so far, until one is ok
    pause: int = 0  # between searches until then,
    searched: int = -1  # and the time of the last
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
        is_count = (
            isinstance(instances, int | np.integer) and not isinstance(instances, bool) and instances > 0
        )
        if not is_count and instances != "all":
            raise InputError(f"instances={instances} must be all, or a whole number from 1")
        self.aam, self.smoothing, self.instances = aam, smoothing, instances
        self._limit = int(instances) if is_count else None
        self._body = Body(aam.shape.mean.cpu().numpy().astype(float))
        self.reset()

    def reset(self) -> None:
        """Forget the objects: the next frame is searched, and numbers start again from 0."""
        self._memory = _Memory(Roster(self._limit), Lookout.new())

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
        memory, colours = self._memory, to_pixels(frame, colour=True)
        pixels = to_pixels(colours, colour=self.aam.cascade.colour)
        view = View(memory.time + 1, pixels, colours, self._body)
        is_told = points is not None or box is not None
        if pinned is not None and points is None and (box is None or self._limit == 1):
            pinned = self._checked_pins(pinned)
        told = sightings_of(self.aam.fit([pixels], box, points, pinned=pinned), view) if is_told else []
        if self._limit and len(told) > self._limit:
            raise InputError(f"a tracker with instances={self.instances} was given {len(told)} objects")
        memory.time = view.time
        rows = self._step(view, told)
        if pinned is not None and not is_told:
            told = sightings_of(self.aam.fit([pixels], points=rows[0].points, pinned=pinned), view)
            rows = self._step(view, told)
        return self._as_fit(rows, frame)

    def _checked_pins(self, pinned: Any) -> np.ndarray:
        if self._limit != 1:
            raise InputError(
                "with several objects, pinned= needs points= or box=, which say whose pins they are"
            )
        known = self._memory.roster.numbered()
        last = known[0].points[None].astype(np.float32) if known else None
        return arguments.checked_pins(pinned, last, 1, len(self.aam.names))

    def _step(self, view: View, told: list[Sighting]) -> dict[int, Sighting]:
        """Take the tracks through one frame. Returns what is reported, by number."""
        roster = self._memory.roster
        sightings = [] if told or roster.numbered() else self._search(view)
        if not (told or roster.tracks or any(each.ok for each in sightings)):
            return dict(enumerate(sightings if self._limit == 1 else []))
        if self._limit == 1 and sightings:
            told, sightings = sightings, []
        given = {self._seat(number, sighting, view): sighting for number, sighting in enumerate(told)}
        matches, unknown = self._match(view, sightings, given)
        matches |= {self._begin(None, sighting, view): sighting for sighting in unknown}
        poses = {track: sighting.pose for track, sighting in matches.items()}
        for track, sighting in matches.items():
            if self.smoothing and sighting.ok and track.last_ok == view.time - 1 and track not in given:
                points = smoothed(track.points, sighting.points, self.smoothing * sighting.expected_error)
                matches[track] = sighting._replace(points=points)
            others = (pose for other, pose in poses.items() if other is not track)
            track.correct(view, matches[track], others)
            self._memory.has_turned |= sighting.ok and abs(wrapped(sighting.pose[2])) > _UPRIGHT
        for track in roster.tracks:
            if track not in matches and track.is_followed(view):
                track.ride(view, poses.values())
        roster.identify(view)
        return {
            number: matches.get(track) or self._unseen(track, view)
            for number, track in roster.numbered().items()
            if self._limit == 1 or track.is_followed(view)
        }

    def _match(
        self, view: View, sightings: list[Sighting], given: dict[Track, Sighting]
    ) -> tuple[dict[Track, Sighting], list[Sighting]]:
        """As `Association` has them, from fits at the predictions, then around them, and then anywhere."""
        roster, is_slow = self._memory.roster, self.aam.cascade.encoder is not None
        followed = [each for each in roster.tracks if each.is_followed(view) and each not in given]

        found = Association(followed, given, view, roster.between)
        found.add(sightings + self._fitted(view, [predicted_points(track, view) for track in found.tracks]))
        starts: list[np.ndarray] = []
        for track in found.tracks:
            sighting = found.matches.get(track)
            if not (track.is_tentative or (sighting and sighting.ok)):
                starts += list(nearby_starts(track, view, sighting is not None, is_slow))
        if starts:
            found.add(self._fitted(view, starts))
        if starts := self._far_starts(view, found.matches, found.unknown):
            found.add(self._fitted(view, starts))
        return found.matches, found.unknown

    def _fitted(self, view: View, starts: list[np.ndarray]) -> list[Sighting]:
        return sightings_of(self.aam.fit([view.pixels], points=np.stack(starts)), view) if starts else []

    def _far_starts(
        self, view: View, matches: dict[Track, Sighting], unknown: list[Sighting]
    ) -> list[np.ndarray]:
        memory, known = self._memory, self._memory.roster.numbered().values()
        missing = [each for each in known if each not in matches]
        if any(each.motion.time == view.time - 1 for each in missing) and self._limit == 1:
            memory.lookout.forget()  # it may have jumped to a place that has changed before
        is_seeking = missing or memory.roster.expects_more
        allowance = _SEEKING if is_seeking else _WATCHING if memory.roster.between is not None else _IDLE
        taken = [each.pose for each in [*matches.values(), *unknown]]
        sizes = sorted(each.motion.pose[3] for each in known) or [each[3] for each in taken]
        if not sizes:
            return []
        angles = _FULL_TURN if memory.has_turned else None
        starts: list[np.ndarray] = []
        for size, tiles in memory.lookout.scans(view, taken, sizes[len(sizes) // 2], allowance):
            if tiles:
                starts += list(view.body.placed(best_windows(self.aam, view, size, tiles, angles, taken)))
        return starts

    def _search(self, view: View) -> list[Sighting]:
        """The model's own search, for as long as no object is known whose size would narrow it."""
        memory, found = self._memory, []
        if memory.guess is not None:
            found = sightings_of(self.aam.fit([view.pixels], points=memory.guess), view)
        if view.time - memory.searched > memory.pause // 2 and memory.lookout.changes(view, []).any():
            memory.searched, memory.pause = view.time, min(memory.pause + 1, 2 * _LONGEST_PAUSE)
            found += sightings_of(self.aam.fit([view.pixels]), view)
            if self._limit != 1 and any(each.ok for each in found):
                found += sightings_of(self.aam.detect(view.pixels), view)
        best = max(found, key=lambda each: each.confidence)
        memory.guess = best.points
        if best.ok:
            memory.lookout.forget()
        return found if self._limit != 1 else [best]

    def _seat(self, number: int, sighting: Sighting, view: View) -> Track:
        """The track of this number, on the object that the user points out. No other track stays on that."""
        roster = self._memory.roster
        for track in list(roster.tracks):
            is_there = distance(track.motion.predicted(view.time), sighting.pose) < sighting.pose[3] / 2
            if track.number == number and is_there:
                return track
            if track.number == number or (is_there and track.number is None):
                roster.tracks.remove(track)
        return self._begin(number, sighting, view)

    def _begin(self, number: int | None, sighting: Sighting, view: View) -> Track:
        self._memory.roster.add(track := Track.begun(number, sighting, view))
        return track

    def _unseen(self, track: Track, view: View) -> Sighting:
        """Where the object is expected, with no confidence."""
        points, (*_, size) = predicted_points(track, view), track.motion.pose
        error = np.full(len(points), min(size * max(track.motion.spread(view.time), 0.25), max(view.sides)))
        steps = np.broadcast_to(points, (1 + len(self.aam.cascade.stages), *points.shape))
        return Sighting(points, 0.0, error, 0 * error, steps, track.motion.pose, None)

    def _as_fit(self, rows: dict[int, Sighting], frame: Any) -> TrackedFit:
        count, landmarks, device = len(rows), len(self.aam.names), self.aam.device
        shapes = (
            (landmarks, 2),
            (),
            (landmarks,),
            (landmarks,),
            (1 + len(self.aam.cascade.stages), landmarks, 2),
        )
        columns = [
            np.array([row[index] for row in rows.values()], np.float32).reshape(count, *shape)
            for index, shape in enumerate(shapes)
        ]
        columns[-1][:, -1] = columns[0]
        points, confidence, error, likelihood, steps, track = (
            upload(torch.from_numpy(each), device) for each in (*columns, np.array(list(rows), np.int64))
        )
        return TrackedFit(
            points, confidence, error, likelihood, steps, [frame] * count, self.aam, track=track
        )
