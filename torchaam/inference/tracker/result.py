"""What the tracker reports of a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.inference.tracker.sightings import Sighting
from torchaam.inference.tracker.tracks import Track
from torchaam.inference.tracker.view import View
from torchaam.model.confidence import WORST_ERROR
from torchaam.ops.devices import upload


@dataclass(repr=False, eq=False, kw_only=True)
class TrackedFit(Fit):
    """The objects of one frame, in the order of their tracks."""

    track: Tensor  # (N,): each object's number, from 0, which it keeps from frame to frame


def tracked_fit(aam: AAM, rows: dict[int, Sighting], frame: Any) -> TrackedFit:
    count, landmarks, device = len(rows), len(aam.names), aam.device
    steps = np.empty((count, 1 + len(aam.cascade.stages), landmarks, 2), np.float32)
    error, likelihood = np.empty((2, count, landmarks), np.float32)
    for at, row in enumerate(rows.values()):
        steps[at], steps[at, -1] = row.steps, row.points
        error[at], likelihood[at] = row.expected_error, row.likelihood
    confidence = np.array([row.confidence for row in rows.values()], np.float32)

    def tensor(array: np.ndarray) -> Tensor:
        return upload(torch.from_numpy(array), device)

    return TrackedFit(
        points=tensor(steps[:, -1].copy()),
        confidence=tensor(confidence),
        expected_error=tensor(error),
        likelihood=tensor(likelihood),
        steps=tensor(steps),
        track=tensor(np.array(list(rows), np.int64)),
        images=[frame] * count,
        model=aam,
    )


def expected(track: Track, view: View) -> Sighting:
    """The row of an object that is not seen: where it should be, with no confidence."""
    points, pose = track.predicted_points(view), track.motion.pose
    error = min(pose.size * max(track.motion.spread(view.time), WORST_ERROR), max(view.sides))
    return Sighting(points, 0.0, np.full(len(points), error), np.zeros(len(points)), points[None], pose, view)
