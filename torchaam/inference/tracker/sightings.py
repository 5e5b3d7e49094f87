"""Fits in one frame, as the tracker holds them."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from torchaam.inference.fit import Fit
from torchaam.inference.starts import one_from_points
from torchaam.inference.tracker.appearance import Appearance
from torchaam.inference.tracker.poses import Pose
from torchaam.inference.tracker.view import View
from torchaam.model.confidence import OK, confidence_of
from torchaam.ops.boxes import size_of
from torchaam.ops.pyramid import shrink_levels
from torchaam.ops.similarity import enlarge

# The values are tuned on benchmarks/behaviour.py.
CLEAR_FIT = 4.0  # the most log odds that one frame adds to a track's evidence, or takes from it
_ODD_SIZE = 0.4  # the log of a size's ratio to those expected, from which only a clear fit counts


@dataclass(eq=False)
class Sighting:
    """One row of a `Fit`, on the CPU."""

    points: np.ndarray  # (P, 2)
    confidence: float
    expected_error: np.ndarray  # (P,)
    likelihood: np.ndarray  # (P,)
    steps: np.ndarray  # (1 + stages, P, 2)
    pose: Pose
    view: View

    @classmethod
    def of(
        cls, view: View, steps: np.ndarray, confidence: float, error: np.ndarray, likelihood: np.ndarray
    ) -> "Sighting":
        points = steps[-1].astype(float)
        return cls(points, float(confidence), error, likelihood, steps, view.body.pose(points), view)

    @cached_property
    def appearance(self) -> Appearance:
        look = Appearance.of(self.view.colours, self.points, self.pose.size)
        look.count = int(self.view.inset(self.pose.place) > self.pose.size / 2)
        return look

    @property
    def ok(self) -> bool:
        return self.confidence >= OK

    @property
    def log_odds(self) -> float:
        return math.log((self.confidence + 1e-9) / (1 + 1e-9 - self.confidence))

    def is_convincing(self, smallest: float, largest: float) -> bool:
        """As a new object, where these sizes are expected. At other sizes, specks and shadows often pass."""
        excess = math.log(max(smallest / self.pose.size, self.pose.size / largest, 1))
        return self.log_odds >= CLEAR_FIT * min(excess / _ODD_SIZE, 1) ** 2


def sightings_of(fit: Fit, view: View) -> list[Sighting]:
    columns = fit.steps, fit.confidence, fit.expected_error, fit.likelihood
    return [Sighting.of(view, *row) for row in zip(*(column.numpy(force=True) for column in columns))]


def from_shapes(view: View, shapes: list[np.ndarray]) -> list[Sighting]:  # (P, 2) each
    """Fits that start from the objects' own shapes, as `AAM.fit` makes them from points."""
    return _fitted(view, shapes, partial(one_from_points, view.runner))


def from_poses(view: View, poses: list[Pose]) -> list[Sighting]:
    """Fits that start from the mean shape, so that there is nothing to polish."""
    return _fitted(view, [view.body.placed(pose) for pose in poses], view.runner.single)


def _fitted(view: View, starts: list[np.ndarray], single: Any) -> list[Sighting]:
    """One by one through `single` where the back end has that: `AAM.fit` would take twice as long."""
    runner, sightings = view.runner, []
    if not starts:
        return []
    if runner.single is None or runner.jitters > 1:
        return sightings_of(view.aam.fit([view.pixels], points=np.array(starts)), view)
    sizes = [size_of(*(max(each) - min(each) for each in start.T.tolist())) for start in starts]
    window = view.window(starts, max(sizes))
    for start, size in zip(starts, sizes):
        factor = 2 ** shrink_levels(size, runner.cascade.resolution)
        own = start - window[:2] if window else start
        own = enlarge(own, 1 / factor) if factor > 1 else own
        steps, logit, error, likelihood = single(view.shrunk(factor, window), own.astype(np.float32))
        if factor > 1:
            steps, error = enlarge(steps, factor), error * factor
        if window:
            steps += window[:2]
        sightings.append(Sighting.of(view, steps[0], confidence_of(logit[0]), error[0], likelihood[0]))
    return sightings
