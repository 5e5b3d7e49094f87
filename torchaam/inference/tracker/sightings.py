"""Fits in one frame, as the tracker holds them."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat, starmap

import numpy as np
import torch
from torch import Tensor

from torchaam.inference.aam import AAM
from torchaam.inference.batches import load_batches
from torchaam.inference.fit import Fit
from torchaam.inference.tracker.appearance import Appearance
from torchaam.inference.tracker.poses import Pose
from torchaam.inference.tracker.view import View
from torchaam.model.cascade import joined
from torchaam.model.confidence import OK
from torchaam.ops.boxes import box_sizes
from torchaam.ops.devices import upload
from torchaam.ops.precision import full_precision
from torchaam.ops.pyramid import DEEPEST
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


def sightings_of(fit: Fit, view: View, factor: int = 1) -> list[Sighting]:
    """From a fit of the frame, or of the frame shrunk by `factor`."""
    return _sightings(view, factor, fit.steps, fit.confidence, fit.expected_error, fit.likelihood)


def from_shapes(aam: AAM, view: View, shapes: list[np.ndarray]) -> list[Sighting]:  # (P, 2) each
    """Fits that start from the objects' own shapes, as `AAM.fit` makes them from points."""
    if not shapes:
        return []
    factor, starts = _shrunk_starts(aam, view, np.array(shapes))
    return sightings_of(aam.fit([view.shrunk(factor)], points=starts), view, factor)


def from_poses(aam: AAM, view: View, poses: list[Pose]) -> list[Sighting]:
    """Fits that start from the mean shape. They take half as long, since there is no shape to polish."""
    if not poses:
        return []
    factor, starts = _shrunk_starts(aam, view, view.body.placed(poses))
    runner, images, results = aam._current_runner(), [view.shrunk(factor)] * len(poses), []
    with full_precision(runner.device):
        for batch in load_batches(runner, images, _boxes(starts), runner.batch_size(runner.jitters)):
            own = batch.inward(upload(torch.from_numpy(starts[batch.rows]), runner.device))
            if runner.is_deep:  # it takes only the crop from its start, so jitters add nothing
                results.append(batch.outward(runner.run(batch.images, own)))
            else:
                results.append(batch.outward(aam.cascade.from_starts(batch.images, own[:, None], runner.run)))
    steps, logit, error, likelihood = joined(results)
    return _sightings(view, factor, steps, logit.sigmoid(), error, likelihood)


def _shrunk_starts(aam: AAM, view: View, starts: np.ndarray) -> tuple[int, np.ndarray]:  # (N, P, 2)
    """The factor by which all these fits would shrink the frame, and their starts in that smaller frame."""
    # Colour is slow to shrink, so it is left to the fits, which cut their objects out first.
    times = box_sizes(_boxes(starts)).min() // aam.cascade.resolution if view.pixels.ndim == 2 else 0
    factor = 2 ** min(max(int(times).bit_length() - 1, 0), DEEPEST)
    return factor, (enlarge(starts, 1 / factor) if factor > 1 else starts).astype(np.float32)


def _boxes(points: np.ndarray) -> np.ndarray:  # (N, P, 2) -> (N, 4)
    return np.concatenate([points.min(1), points.max(1)], 1)


def _sightings(view: View, factor: int, *columns: Tensor) -> list[Sighting]:
    steps, confidence, error, likelihood = (column.numpy(force=True) for column in columns)
    if factor > 1:
        steps, error = enlarge(steps, factor), error * factor
    points = steps[:, -1].astype(float)
    rows = zip(points, confidence.tolist(), error, likelihood, steps, view.body.poses(points), repeat(view))
    return list(starmap(Sighting, rows))
