"""Which fit of this frame continues which track."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from torchaam.inference.tracker.appearance import are_alike, silhouette
from torchaam.inference.tracker.identities import Roster
from torchaam.inference.tracker.motion import Motion
from torchaam.inference.tracker.poses import Body, Pose
from torchaam.inference.tracker.sightings import CLEAR_FIT, Sighting
from torchaam.inference.tracker.tracks import Track
from torchaam.inference.tracker.view import View
from torchaam.ops.similarity import as_complex

# Lengths are in object sizes, and scores in log odds. The values are tuned on benchmarks/behaviour.py.
_SAME = 0.1  # the distance under which two landmarks, or on average two fits, are one
_REACH, _SPREADS = 0.6, 3.0  # a track's fit lies within this of its prediction, plus so many spreads
_DOUBT, _MOST_DOUBT = 0.02, 0.3  # how much each frame without an ok fit widens the prediction, and all do
_COMPANY = 2.5  # a track with another so near takes no fit that is turned from its prediction
_SHARPEST = math.radians(80)  # by more than this
_SUDDEN = 8.0  # the misfit to its motion beyond which a track takes no fit, unless it is the only object
_MISSED = -4.0  # the score of taking no fit
_LOOKS = 4.0  # the most that appearance counts either way: a covered object looks like nobody
_HOPEFUL = -2.0  # a fit that is not ok is followed from these log odds, or if its silhouette is the track's
_APART = 1.3  # radii from every known body, at which a new object is no second reading of it
_SHARED = 0.4  # two fits that agree on this share of the landmarks read the same object
_PARALLEL = 0.5  # the sine of an angle under which two fits may lie along one body


class Association:
    """The tracks of one frame, and its fits so far."""

    def __init__(
        self,
        tracks: Sequence[Track],
        given: dict[Track, Sighting],  # what the user says
        view: View,
        roster: Roster,
    ) -> None:
        self._expected = {each: each.motion.predicted(view.time) for each in tracks}
        firm = [pose for each, pose in self._expected.items() if not each.is_tentative]
        # A glimpse that runs into a known object was probably part of it, and must not take it over.
        self.tracks = [
            each for each in tracks if not each.is_tentative or _is_apart(each.motion.pose, firm, view.body)
        ]
        self.given, self.view, self.roster = given, view, roster
        self.matches = dict(given)  # each track's sighting, if it has one
        self.unknown: list[Sighting] = []  # the ok sightings of objects that have no track
        self._gates = {
            each: each.motion.pose.size * (_REACH + _SPREADS * each.motion.spread(view.time))
            for each in self.tracks
        }
        self._gains: dict[Sighting, dict[Track, float]] = {}  # over taking none, where a track has any

    def add(self, sightings: Iterable[Sighting]) -> None:
        """Take these into account too, and match everything again."""
        for sighting in sorted(sightings, key=lambda each: -each.confidence):
            pose = sighting.pose
            near = [each for each, gate in self._gates.items() if pose.distance(self._expected[each]) < gate]
            if self.view.inset(pose.place) < 0 or not (sighting.ok or near):
                continue
            better = (each for each in self._gains if each.confidence >= sighting.confidence)
            if any(_is_same(sighting, other) for other in (*self.given.values(), *better)):
                continue
            scores = {each: self._score(each, sighting, len(near) > 1) for each in near}
            gains = {each: score - _MISSED for each, score in scores.items() if score > _MISSED}
            if sighting.ok or (gains and self._is_there(sighting, near)):
                self._gains = {each: own for each, own in self._gains.items() if not _is_same(sighting, each)}
                self._gains[sighting] = gains
        self._match()

    def is_in_doubt(self, track: Track) -> bool:
        """Whether it is worth more fits: it is known, and has none that is ok."""
        return not (track.is_tentative or (track in self.matches and self.matches[track].ok))

    def retrieve(self, track: Track, sightings: Iterable[Sighting]) -> None:
        """Start a lost track anew at the best of these poor fits, if that shows the same picture."""
        best = max(sightings, key=lambda each: each.confidence)
        if not best.ok and are_alike(track.silhouette, silhouette(self.view.colours, best.pose)):
            self.matches[track], track.motion = best, Motion(self.view.time, best.pose)

    def _is_there(self, sighting: Sighting, near: list[Track]) -> bool:
        """A rearing or grooming animal fits badly. So does the floor, on which no track may come to rest."""
        if sighting.log_odds > _HOPEFUL:
            return True
        seen = silhouette(self.view.colours, sighting.pose)
        return any(are_alike(track.silhouette, seen) for track in near)

    def _match(self) -> None:
        ranked, body = sorted(self._gains, key=lambda each: -each.confidence), self.view.body
        gains = {each: self._gains[each] for each in ranked if self._gains[each]}
        while True:
            self.matches, self.unknown = dict(self.given), []
            for sighting, track in sorted(_best_pairs(gains), key=lambda pair: pair[1].is_tentative):
                if any(_is_on(sighting, other, body) for other in self.matches.values()):
                    del gains[sighting]  # and again, since its track may have a claim to the other reading
                    break
                self.matches[track] = sighting
            else:
                break
        taken = {each: each.pose for each in self.matches.values()}
        for sighting in ranked:
            if sighting.ok and sighting not in taken and _is_apart(sighting.pose, taken.values(), body):
                taken[sighting] = sighting.pose
                self.unknown.append(sighting)

    def _has_company(self, track: Track) -> bool:
        own = self._expected[track]
        others = (self._expected[each] for each in self.tracks if each is not track)
        return any(own.distance(other) < _COMPANY * own.size for other in others)

    def _score(self, track: Track, sighting: Sighting, is_contested: bool) -> float:
        time = self.view.time
        # Alone, a track that had head and tail confused may turn round. In company that is another object.
        if abs(sighting.pose.turn_from(self._expected[track])) > _SHARPEST and self._has_company(track):
            return -math.inf
        doubt = min(_DOUBT * (time - 1 - track.last_ok), _MOST_DOUBT)
        peak, misfit = track.motion.log_density(time, sighting.pose, doubt)
        if misfit > _SUDDEN and self.roster.has_others:  # likelier one of them, which has come unnoticed
            return -math.inf
        score = peak - misfit + min(max(sighting.log_odds, -CLEAR_FIT), CLEAR_FIT - 1)
        if not sighting.ok:
            return score
        if time - track.motion.time > 1 and track.appearance.is_unlike(sighting.appearance):
            return -math.inf  # another object, where this one vanished
        if self.roster.between is None or not is_contested:
            return score
        looks = track.appearance.log_odds(sighting.appearance, self.roster.between)
        return score + min(max(looks, -_LOOKS), _LOOKS) / 2


def _gaps(first: Sighting, second: Sighting) -> np.ndarray:
    """(P,) distances between their landmarks."""
    return np.abs(as_complex(first.points - second.points))


def _is_same(first: Sighting, second: Sighting) -> bool:
    limit = _SAME * first.pose.size
    return first.pose.distance(second.pose) < limit and _gaps(first, second).mean() < limit


def _is_apart(pose: Pose, others: Iterable[Pose], body: Body) -> bool:
    near = (other for other in others if other.distance(pose) < 2 * max(other.size, pose.size))
    return all(min(body.radii(other, pose.place), body.radii(pose, other.place)) > _APART for other in near)


def _is_on(sighting: Sighting, better: Sighting, body: Body) -> bool:
    """Whether it is only another reading of the same object: shifted, or with its head at the tail."""
    if sighting.pose.distance(better.pose) > better.pose.size:
        return False
    if (_gaps(sighting, better) < _SAME * better.pose.size).mean() >= _SHARED:
        return True
    is_parallel = abs(math.sin(sighting.pose.angle - better.pose.angle)) < _PARALLEL
    return is_parallel and body.radii(better.pose, sighting.pose.place) < (0.5 if sighting.ok else 0.8)


def _best_pairs(gains: dict[Sighting, dict[Track, float]]) -> list[tuple[Sighting, Track]]:
    """The pairs whose `gains` have the greatest sum, each side used at most once, in the same order."""
    pairs = [(sighting, max(own, key=own.__getitem__)) for sighting, own in gains.items()]
    if len({track for _, track in pairs}) == len(pairs):
        return pairs
    tracks = list(dict.fromkeys(track for own in gains.values() for track in own))
    if len(tracks) == 1:
        return [max(pairs, key=lambda pair: gains[pair[0]][pair[1]])]
    from scipy.optimize import linear_sum_assignment  # slow to import, and one object never needs it

    table = [[own.get(track, 0.0) for track in tracks] for own in gains.values()]
    chosen = zip(*linear_sum_assignment(table, maximize=True))
    return [(pairs[row][0], tracks[column]) for row, column in chosen if table[row][column]]
