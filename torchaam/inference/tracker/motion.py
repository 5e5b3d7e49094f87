"""Where an object will be: a Kalman filter of its place and heading, at a steady speed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torchaam.inference.tracker.poses import Pose

# Lengths are in object sizes and times in frames. The values are tuned on benchmarks/behaviour.py.
_LEVER = 0.5  # the length that a turn by one radian counts as
_FIRST_SPEED = 0.15  # the spread of a new object's speed
_AGILITY = 0.004, 0.015, 0.3  # the least, first and greatest spread of the change in speed per frame
_ADAPTING = 0.1  # how fast that spread follows the filter's recent errors
_PERSISTENCE, _TURN_PERSISTENCE = 30.0, 8.0  # frames after which an unseen object's speeds have faded
_SIZE_SPREAD, _SIZE_GAIN = 0.08, 0.2  # of the log size
_TAILS = 4  # degrees of freedom of a Student's t: animals start and stop more suddenly than a Gaussian allows
# The error of a pose: from a fit that is ok, from one that is not, and from one that another object may pull.
SHARP, ROUGH, PULLED = 0.02, 0.05, 0.12
COVERED = 0.6  # and from the object under which this one is hidden


class Speed(NamedTuple):
    """Pixels and radians a frame."""

    x: float = 0.0
    y: float = 0.0
    angle: float = 0.0


class Covariance(NamedTuple):
    """Of one coordinate and its speed. All three coordinates have the same."""

    place: float = SHARP**2
    both: float = 0.0
    speed: float = _FIRST_SPEED**2


@dataclass
class Motion:
    time: int  # the frame of the last correction
    pose: Pose
    speed: Speed = Speed()
    covariance: Covariance = Covariance()
    agility: float = _AGILITY[1]

    @property
    def velocity(self) -> complex:
        return complex(self.speed.x, self.speed.y)

    def predicted(self, time: int) -> Pose:
        (x, y, angle, size), speed = self.pose, self.speed
        going, turning = _faded(time - self.time, _PERSISTENCE), _faded(time - self.time, _TURN_PERSISTENCE)
        return Pose(x + speed.x * going, y + speed.y * going, angle + speed.angle * turning, size)

    def spread(self, time: int) -> float:
        """The standard deviation of the prediction, in object sizes."""
        return math.sqrt(self._covariance_at(time).place)

    def log_density(self, time: int, pose: Pose, doubt: float) -> tuple[float, float]:
        """At the prediction, and how much less it is at `pose`. `doubt` adds to the spread."""
        expected, variance = self.predicted(time), self._covariance_at(time).place + 4 * SHARP**2 + doubt**2
        shift = (pose.distance(expected) / expected.size) ** 2
        turn = (_LEVER * pose.turn_from(expected)) ** 2
        growth = (math.log(pose.size / expected.size) / _SIZE_SPREAD) ** 2
        misfit = 0.0
        for square, dimensions in (shift / variance, 2), (turn / variance, 1), (growth, 1):
            misfit += (_TAILS + dimensions) / 2 * math.log1p(square / _TAILS)
        return -1.5 * math.log(variance), misfit

    def correct(self, time: int, pose: Pose, error: float) -> None:
        """Take in a measured `pose` whose `error` is from `SHARP` to `COVERED`."""
        expected, (place, both, speed) = self.predicted(time), self._covariance_at(time)
        shift, turn, total = pose.place - expected.place, pose.turn_from(expected), place + error**2
        if error < PULLED:
            surprise = math.hypot(abs(shift) / expected.size, _LEVER * turn) ** 2 / 3 / (place + SHARP**2)
            agility = self.agility * math.exp(_ADAPTING * (min(surprise, 6.0) - 0.5))
            self.agility = min(max(agility, _AGILITY[0]), _AGILITY[2])
        unseen = time - self.time - 1
        velocity = self.velocity * math.exp(-unseen / _PERSISTENCE) + both / total * shift
        spin = self.speed.angle * math.exp(-unseen / _TURN_PERSISTENCE) + both / total * turn
        middle, angle = expected.place + place / total * shift, expected.angle + place / total * turn
        size = expected.size * (pose.size / expected.size) ** (_SIZE_GAIN * SHARP / error)
        self.time, self.pose = time, Pose(middle.real, middle.imag, angle, size)
        self.speed = Speed(velocity.real, velocity.imag, spin)
        kept = error**2 / total
        self.covariance = Covariance(place * kept, both * kept, speed - both**2 / total)

    def _covariance_at(self, time: int) -> Covariance:
        (place, both, speed), lapse, noise = self.covariance, time - self.time, self.agility**2
        return Covariance(
            place + 2 * lapse * both + lapse**2 * speed + noise * lapse**3 / 3,
            both + lapse * speed + noise * lapse**2 / 2,
            speed + noise * lapse,
        )


def _faded(frames: int, persistence: float) -> float:
    """The way that is gone in so many frames, from a speed of 1 that fades."""
    return -persistence * math.expm1(-frames / persistence)
