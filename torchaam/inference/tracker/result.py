"""What the tracker reports of a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.inference.tracker.reacquisition import predicted_points
from torchaam.inference.tracker.tracks import Sighting, Track, View
from torchaam.model.confidence import WORST_ERROR
from torchaam.ops.devices import upload


@dataclass(repr=False, eq=False, kw_only=True)
class TrackedFit(Fit):
    """The objects of one frame, in the order of their tracks."""

    track: Tensor  # (N,): each object's number, from 0, which it keeps from frame to frame


def tracked_fit(aam: AAM, rows: dict[int, Sighting], frame: Any) -> TrackedFit:
    count, landmarks = len(rows), len(aam.names)
    steps = np.empty((count, 1 + len(aam.cascade.stages), landmarks, 2), np.float32)
    error, likelihood = np.empty((2, count, landmarks), np.float32)
    for at, row in enumerate(rows.values()):
        steps[at], steps[at, -1], error[at], likelihood[at] = (
            row.steps,
            row.points,
            row.expected_error,
            row.likelihood,
        )
    confidence = np.array([row.confidence for row in rows.values()], np.float32)
    arrays = steps[:, -1].copy(), confidence, error, likelihood, steps, np.array(list(rows), np.int64)
    titles = "points", "confidence", "expected_error", "likelihood", "steps", "track"
    columns: Any = {title: upload(torch.from_numpy(each), aam.device) for title, each in zip(titles, arrays)}
    return TrackedFit(**columns, images=[frame] * count, model=aam)


def expected(track: Track, view: View) -> Sighting:
    """The row of an object that is not seen: where it should be, with no confidence."""
    points, pose = predicted_points(track, view), track.motion.pose
    error = min(pose[3] * max(track.motion.spread(view.time), WORST_ERROR), max(view.sides))
    return Sighting(points, 0.0, np.full(len(points), error), np.zeros(len(points)), points[None], pose, view)
