"""Which fit of this frame continues which track."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from torchaam.inference.tracker.appearance import silhouette
from torchaam.inference.tracker.identities import Roster
from torchaam.inference.tracker.motion import Motion
from torchaam.inference.tracker.poses import Body, as_complex, distance, wrapped
from torchaam.inference.tracker.tracks import CLEAR_FIT, Sighting, Track, View

# Lengths are in object sizes, and scores in log odds. The values are tuned on benchmarks/behaviour.py.
_SAME = 0.1  # the distance under which two landmarks, or on average two fits, are one
_REACH, _SPREADS = 0.6, 3.0  # a track's fit lies within this of its prediction, plus so many spreads
_DOUBT, _MOST_DOUBT = 0.02, 0.3  # how much each frame without an ok fit widens the prediction, and all do
_COMPANY = 2.5  # a track with another so near takes no fit that is turned from its prediction
_SHARPEST = math.radians(80)  # by more than this
_SUDDEN = 8.0  # the misfit to its motion beyond which a track takes no fit, unless it is the only object
_MISSED = -4.0  # the score of taking no fit
_LOOKS = 4.0  # the most that appearance counts either way: a covered object looks like nobody
_HOPEFUL = -2.0  # a fit that is not ok is followed from these log odds,
_ALIKE = 0.6  # or if its silhouette correlates so well with the track's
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
        firm = {each: each.motion.predicted(view.time) for each in tracks if not each.is_tentative}
        # A glimpse that runs into a known object was probably part of it, and must not take it over.
        self.tracks = [
            each for each in tracks if each in firm or _is_apart(each.motion.pose, firm.values(), view.body)
        ]
        self.given, self.view, self.roster = given, view, roster
        self.matches = dict(given)  # each track's sighting, if it has one
        self.unknown: list[Sighting] = []  # the ok sightings of objects that have no track
        self._places = np.array([as_complex(each.motion.predicted(view.time)) for each in self.tracks])
        sizes = np.array([each.motion.pose[3] for each in self.tracks])
        spreads = np.array([each.motion.spread(view.time) for each in self.tracks])
        self._gates = sizes * (_REACH + _SPREADS * spreads)
        self._has_company = (np.abs(self._places - self._places[:, None]) < _COMPANY * sizes).sum(0) > 1
        self._scored: list[tuple[Sighting, np.ndarray]] = []  # with its (tracks,) gains over taking none

    def add(self, sightings: Iterable[Sighting]) -> None:
        """Take these into account too, and match everything again."""
        for sighting in sorted(sightings, key=lambda each: -each.confidence):
            near = np.flatnonzero(np.abs(self._places - as_complex(sighting.pose)) < self._gates)
            if self.view.inset(sighting.pose) < 0 or not (sighting.ok or len(near)):
                continue
            better = (each for each, _ in self._scored if each.confidence >= sighting.confidence)
            if any(_is_same(sighting, other) for other in (*self.given.values(), *better)):
                continue
            gains = np.zeros(len(self.tracks))
            for row in near.tolist():
                gains[row] = max(self._score(row, sighting, len(near) > 1) - _MISSED, 0)
            if sighting.ok or (gains.any() and self._is_there(sighting, near)):
                self._scored = [each for each in self._scored if not _is_same(sighting, each[0])]
                self._scored.append((sighting, gains))
        self._match()

    def retrieve(self, track: Track, sightings: Iterable[Sighting]) -> None:
        """Start a lost track anew at the best of these poor fits, if that shows the same picture."""
        best = max(sightings, key=lambda each: each.confidence)
        if not best.ok and (track.silhouette * silhouette(self.view.colours, best.pose)).mean() > _ALIKE:
            self.matches[track], track.motion = best, Motion(self.view.time, best.pose)

    def _is_there(self, sighting: Sighting, near: np.ndarray) -> bool:
        """A rearing or grooming animal fits badly. So does the floor, on which no track may come to rest."""
        if sighting.log_odds > _HOPEFUL:
            return True
        seen = silhouette(self.view.colours, sighting.pose)
        return any((self.tracks[row].silhouette * seen).mean() > _ALIKE for row in near)

    def _match(self) -> None:
        self._scored.sort(key=lambda each: -each[0].confidence)
        body, gains = self.view.body, np.array([gains for _, gains in self._scored])
        while True:
            pairs = sorted(_best_pairs(gains), key=lambda pair: (self.tracks[pair[1]].is_tentative, pair[0]))
            self.matches, self.unknown = dict(self.given), []
            for row, column in pairs:
                sighting = self._scored[row][0]
                if any(_is_on(sighting, other, body) for other in self.matches.values()):
                    gains[row] = 0  # and again, since its track may have a better claim to the other reading
                    break
                self.matches[self.tracks[column]] = sighting
            else:
                break
        taken = {each: each.pose for each in self.matches.values()}
        for sighting, _ in self._scored:
            if sighting.ok and sighting not in taken and _is_apart(sighting.pose, taken.values(), body):
                taken[sighting] = sighting.pose
                self.unknown.append(sighting)

    def _score(self, row: int, sighting: Sighting, is_contested: bool) -> float:
        track, time = self.tracks[row], self.view.time
        # Alone, a track that had head and tail confused may turn round. In company that is another object.
        turn = wrapped(sighting.pose[2] - track.motion.predicted(time)[2])
        if self._has_company[row] and abs(turn) > _SHARPEST:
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


def _is_same(first: Sighting, second: Sighting) -> bool:
    limit = _SAME * first.pose[3]
    return (
        distance(first.pose, second.pose) < limit
        and np.hypot(*(first.points - second.points).T).mean() < limit
    )


def _is_apart(pose: np.ndarray, others: Iterable[np.ndarray], body: Body) -> bool:
    near = (other for other in others if distance(other, pose) < 2 * max(other[3], pose[3]))
    return all(body.radii(other, pose) > _APART and body.radii(pose, other) > _APART for other in near)


def _best_pairs(gains: np.ndarray) -> list[tuple[int, int]]:
    """Rows and columns, each used at most once, whose positive `gains` have the greatest sum."""
    if not gains.size:
        return []
    rows = np.flatnonzero(gains.max(1) > 0)
    columns = gains[rows].argmax(1)
    if len(set(columns.tolist())) < len(rows):
        from scipy.optimize import linear_sum_assignment  # slow to import

        rows, columns = linear_sum_assignment(gains.clip(0), maximize=True)
    return [(row, column) for row, column in zip(rows.tolist(), columns.tolist()) if gains[row, column] > 0]


def _is_on(sighting: Sighting, better: Sighting, body: Body) -> bool:
    """Whether it is only another reading of the same object: shifted, or with its head at the tail."""
    if distance(sighting.pose, better.pose) > better.pose[3]:
        return False
    if (np.hypot(*(sighting.points - better.points).T) < _SAME * better.pose[3]).mean() >= _SHARED:
        return True
    is_parallel = abs(math.sin(sighting.pose[2] - better.pose[2])) < _PARALLEL
    return is_parallel and float(body.radii(better.pose, sighting.pose)) < (0.5 if sighting.ok else 0.8)
