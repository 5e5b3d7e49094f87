"""The result of fitting."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from torchaam.backends import backend_for
from torchaam.backends.runner import Runner
from torchaam.errors import InputError
from torchaam.inference.batches import load_batches
from torchaam.model.confidence import OK
from torchaam.model.trained import TrainedModel
from torchaam.ops.boxes import tight_boxes
from torchaam.ops.devices import upload
from torchaam.ops.precision import full_precision
from torchaam.ops.similarity import angle_of, scale_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEXTURES_AT_ONCE = 256


@dataclass(repr=False, eq=False)
class Fit:
    """N fitted objects, on the model's device."""

    points: Tensor  # (N, P, 2)
    confidence: Tensor  # (N,), 0 to 1
    expected_error: Tensor  # (N, P), pixels
    likelihood: Tensor  # (N, P), 0 to 1: the landmark is in view and well placed
    steps: Tensor  # (N, 1 + stages, P, 2): the start, then the points after each stage
    images: Sequence[Any]  # each object's image, as it was given
    model: TrainedModel  # for `pose`, `shape` and `texture`; a pickled fit holds those instead
    problems: dict[int, str] = field(default_factory=dict)  # rows whose image was unreadable; they are NaN

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"Fit({len(self)} objects of {self.points.shape[1]} points, {int(self.ok.sum())} ok)"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "model": None,
            "lines": self.lines,
            "pose": self.pose,
            "shape": self.shape,
            "texture": self.texture,
        }

    @property
    def ok(self) -> Tensor:  # (N,)
        return self.confidence >= OK

    @property
    def boxes(self) -> Tensor:  # (N, 4)
        return tight_boxes(self.points)

    @cached_property
    def lines(self) -> list[list[int]]:
        return self.model.lines

    @cached_property
    def pose(self) -> Tensor:
        """(N, 4): size in pixels, clockwise angle in radians, and the x and y of the centroid."""
        with full_precision(self.points.device):
            pose = self.model.shape.pose(self.points)
        return torch.stack([scale_of(pose), angle_of(pose), pose[:, 2], pose[:, 3]], 1)

    @cached_property
    def shape(self) -> Tensor:
        """(N, K) weights of the shape modes."""
        with full_precision(self.points.device):
            return self.model.shape.coefficients(self.points)

    @cached_property
    def texture(self) -> Tensor:
        """(N, K) weights of the texture modes. The images are read again for it."""
        model, points = self.model, self.points.cpu()
        weights = model.texture.variances.new_zeros(len(points), len(model.texture.modes))
        if not len(points):
            return weights
        runner, boxes = Runner(model.cascade, backend_for(model.device)), tight_boxes(points.nan_to_num())
        with full_precision(model.device):
            for batch in load_batches(runner, self.images, boxes.numpy(), _TEXTURES_AT_ONCE):
                local = batch.inward(upload(points[batch.rows], model.device))
                grey = model.frame(batch.images, local, model.shape.pose(local))
                weights[batch.rows] = model.texture.coefficients(grey[:, 0])
                weights[list(batch.problems)] = torch.nan
        return weights

    def plot(self, most: int = 24) -> "Figure":
        """The first `most` fits, drawn on their images."""
        from torchaam.viz.sheets import fit_sheet  # matplotlib is slow to import

        if most < 1:
            raise InputError(f"most={most} must be 1 or more")
        return fit_sheet(
            self.images[:most], self.points, self.confidence, self.ok, self.likelihood, self.lines
        )
