"""Where an object will be: a Kalman filter of its place and heading, at a steady speed."""

import math
from dataclasses import dataclass, field

import numpy as np

from torchaam.inference.tracker.poses import distance, wrapped

# Lengths are in object sizes and times in frames. The values are tuned on benchmarks/behaviour.py.
_LEVER = 0.5  # the length that a turn by one radian counts as
_FIRST_SPEED = 0.15  # the spread of a new object's speed
_AGILITY = 0.004, 0.015, 0.3  # the least, first and greatest spread of the change in speed per frame
_ADAPTING = 0.1  # how fast that spread follows the filter's recent errors
_PERSISTENCE = np.array([30.0, 30.0, 8.0])  # frames after which an unseen object's speeds have faded
_SIZE_SPREAD, _SIZE_GAIN = 0.08, 0.2  # of the log size
_TAILS = 4  # degrees of freedom of a Student's t: animals start and stop more suddenly than a Gaussian allows
# The error of a pose: from a fit that is ok, from one that is not, and from one that another object may pull.
SHARP, ROUGH, PULLED = 0.02, 0.05, 0.12
COVERED = 0.6  # and from the object under which this one is hidden


@dataclass
class Motion:
    time: int  # the frame of the last correction
    pose: np.ndarray  # (4,)
    speed: np.ndarray = field(default_factory=lambda: np.zeros(3))  # of x, y and the angle
    # The variance of a coordinate, its covariance with its speed, and the variance of that.
    covariance: np.ndarray = field(default_factory=lambda: np.array([SHARP**2, 0, _FIRST_SPEED**2]))
    agility: float = _AGILITY[1]

    def predicted(self, time: int) -> np.ndarray:  # (4,)
        pose = self.pose.copy()
        pose[:3] -= self.speed * _PERSISTENCE * np.expm1((self.time - time) / _PERSISTENCE)
        return pose

    def spread(self, time: int) -> float:
        """The standard deviation of the prediction, in object sizes."""
        return math.sqrt(self._covariance_at(time)[0])

    def log_density(self, time: int, pose: np.ndarray, doubt: float) -> tuple[float, float]:
        """At the prediction, and how much less it is at `pose`. `doubt` adds to the spread."""
        expected, variance = self.predicted(time), self._covariance_at(time)[0] + 4 * SHARP**2 + doubt**2
        shift = (distance(pose, expected) / expected[3]) ** 2
        turn = (_LEVER * wrapped(pose[2] - expected[2])) ** 2
        growth = (math.log(pose[3] / expected[3]) / _SIZE_SPREAD) ** 2
        misfit = 0.0
        for square, dimensions in (shift / variance, 2), (turn / variance, 1), (growth, 1):
            misfit += (_TAILS + dimensions) / 2 * math.log1p(square / _TAILS)
        return -1.5 * math.log(variance), misfit

    def correct(self, time: int, pose: np.ndarray, error: float) -> None:
        """Take in a measured `pose` whose `error` is from `SHARP` to `COVERED`."""
        expected, (place, both, speed) = self.predicted(time), self._covariance_at(time)
        miss, total = pose[:3] - expected[:3], place + error**2
        miss[2] = wrapped(miss[2])
        if error < PULLED:
            surprise = (math.hypot(*miss[:2] / expected[3], _LEVER * miss[2]) ** 2 / 3) / (place + SHARP**2)
            agility = self.agility * math.exp(_ADAPTING * (min(surprise, 6.0) - 0.5))
            self.agility = min(max(agility, _AGILITY[0]), _AGILITY[2])
        expected[:3] += place / total * miss
        expected[3] *= (pose[3] / expected[3]) ** (_SIZE_GAIN * SHARP / error)
        unseen = time - self.time - 1
        self.speed = self.speed * np.exp(-unseen / _PERSISTENCE) + both / total * miss
        self.covariance = np.array([place * error**2, both * error**2, speed * total - both**2]) / total
        self.time, self.pose = time, expected

    def _covariance_at(self, time: int) -> tuple[float, float, float]:
        (place, both, speed), lapse, noise = self.covariance.tolist(), time - self.time, self.agility**2
        return (
            place + 2 * lapse * both + lapse**2 * speed + noise * lapse**3 / 3,
            both + lapse * speed + noise * lapse**2 / 2,
            speed + noise * lapse,
        )
