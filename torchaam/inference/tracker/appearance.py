"""What tells one object from another, and an object from the floor that it has left."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from torchaam.inference.tracker.poses import Pose
from torchaam.ops.similarity import as_complex

_SAMPLES = 96  # of a look
_TAPS = 0.02 * np.array([[-1 - 1j], [-1 + 1j], [1 - 1j], [1 + 1j]])  # around each, in sizes, against noise
_MEMORY = 500  # looks that the running means span: enough for an animal's many postures
_YOUNG = 15  # so many looks show about half of an object's variance
# A look has three cues: its pattern, its log brightness and its log size. The values are tuned.
_FREEDOM = np.array([10, 1, 1])  # how many independent numbers each is worth
_LEAST_CHANGE = np.array([0.2, 0.04, 0.03])  # that is allowed for in one object
_MOST_AGAINST = np.array([6.0, 2.0, 2.0])  # log odds: light, posture and distance do change unseen
_UNLIKE = 2.2  # times its own variation, by which the pattern of another object differs
_STRANGERS = np.array([0.9, 0.3, 0.3])  # how two objects differ, until some have been seen together
_TAILS = 8  # degrees of freedom of a Student's t
_ALIKE = 0.6  # the correlation from which two silhouettes show the same thing
_STEPS = np.linspace(-0.8, 0.8, 12)  # of a silhouette's grid, in object sizes
_GRID = (_STEPS + 1j * _STEPS[:, None]).ravel()


@dataclass
class Appearance:
    """The running mean of an object's looks, and how much they vary about it."""

    mean: np.ndarray  # (2 + S,)
    variance: np.ndarray  # (3,) by cue
    count: int = 1  # of looks; one at an object that the picture's edge cuts counts for none

    @classmethod
    def of(cls, pixels: np.ndarray, points: np.ndarray, size: float) -> "Appearance":
        """One look at the object, from the pixels between its (P, 2) `points`."""
        places = as_complex(_mixtures(len(points)) @ points) + size * _TAPS
        values = _read(pixels, places).sum(0, float) / len(_TAPS)
        values = values.repeat(3) if values.ndim == 1 else values.ravel()  # a video may mix grey and colour
        cues = [math.log(np.abs(values).sum() / len(values) + 1e-6), math.log(size)]
        return cls(np.concatenate([cues, _standardised(values)]).round(2), np.zeros(3))

    def add(self, other: "Appearance") -> None:
        share = other.count / max(self.count + other.count, 1)
        self.count = min(self.count + other.count, _MEMORY)
        self.variance = (1 - share) * (self.variance + share * self.gaps(other)) + share * other.variance
        self.mean = (self.mean + share * (other.mean - self.mean)).round(4)  # short in a saved state

    def gaps(self, other: "Appearance") -> np.ndarray:
        """(3,) squared differences, by cue."""
        gaps = self.mean - other.mean
        return np.array([_mean_product(gaps[2:], gaps[2:]), gaps[0] ** 2, gaps[1] ** 2])

    def log_odds(self, other: "Appearance", between: np.ndarray | None) -> float:
        """That `other` is this object and not another, given the (3,) `gaps` that lie `between` objects.

        Where objects differ no more than one does from itself, the odds are even.
        """
        if not (self.count and other.count):
            return 0.0
        own = self._variation(other)
        others = np.maximum(_STRANGERS**2 if between is None else between, own)
        gaps = _FREEDOM * self.gaps(other) / _TAILS
        misfit = np.log1p(gaps / own) - np.log1p(gaps / others)
        odds = (_FREEDOM * np.log(others / own) - (_TAILS + _FREEDOM) * misfit) / 2
        return float(np.maximum(odds, -_MOST_AGAINST).sum())

    def is_unlike(self, other: "Appearance") -> bool:
        """Whether they differ by far more than either has ever differed from itself."""
        return (
            bool(self.count and other.count) and self.gaps(other)[0] > _UNLIKE**2 * self._variation(other)[0]
        )

    def _variation(self, other: "Appearance") -> np.ndarray:
        seen = np.maximum(self.variance, other.variance) * (1 + _YOUNG / max(self.count, other.count))
        return np.maximum(seen, _LEAST_CHANGE**2)


def silhouette(pixels: np.ndarray, pose: Pose) -> np.ndarray:
    """A coarse picture of the object and its surroundings."""
    values = _read(pixels, pose.place + pose.axis * _GRID).reshape(len(_GRID), -1).sum(1, float)
    return _standardised(values).round(2)


def are_alike(first: np.ndarray, second: np.ndarray) -> bool:  # silhouettes
    return _mean_product(first, second) > _ALIKE


@cache
def _mixtures(landmarks: int) -> np.ndarray:
    """(S, P) weights that give places between three landmarks each, which move as the body bends."""
    random, weights = np.random.default_rng(0), np.zeros((_SAMPLES, landmarks))
    corners = random.integers(landmarks, size=(_SAMPLES, 3))
    np.add.at(weights, (np.arange(_SAMPLES)[:, None], corners), random.dirichlet([2, 2, 2], _SAMPLES))
    return 0.7 * weights + 0.3 / landmarks  # drawn inwards, off the outline


def _read(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:  # complex (...) -> (...) or (..., 3)
    """The nearest pixels."""
    rows, columns = np.rint(places.imag).astype(int), np.rint(places.real).astype(int)
    index = np.ravel_multi_index((rows, columns), pixels.shape[:2], mode="clip")
    return pixels.reshape(-1, *pixels.shape[2:])[index]


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.sum() / len(values)
    return centred / (math.sqrt(_mean_product(centred, centred)) + 1e-9)


def _mean_product(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second) / len(first)
