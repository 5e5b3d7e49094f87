"""The result of fitting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from torchaam.model.shape import ShapeModel
from torchaam.ops.boxes import tight_boxes
from torchaam.ops.precision import full_precision
from torchaam.ops.similarity import angle_of, scale_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OK = 0.5  # the confidence from which a fit is ok


@dataclass(repr=False, eq=False)
class Fit:
    """N fitted objects, on the model's device."""

    points: Tensor  # (N, P, 2)
    confidence: Tensor  # (N,), 0 to 1
    expected_error: Tensor  # (N, P), pixels
    steps: Tensor  # (N, 1 + stages, P, 2): the start, then the points after each stage
    images: Sequence[Any]  # each object's image, as it was given
    shape_model: ShapeModel
    read_texture: Callable[[Sequence[Any], Tensor], Tensor]
    problems: dict[int, str] = field(default_factory=dict)  # rows whose image was unreadable; they are NaN

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"Fit({len(self)} objects of {self.points.shape[1]} points, {int(self.ok.sum())} ok)"

    @property
    def ok(self) -> Tensor:  # (N,)
        return self.confidence >= OK

    @property
    def boxes(self) -> Tensor:  # (N, 4)
        return tight_boxes(self.points)

    @cached_property
    def pose(self) -> Tensor:
        """(N, 4): size in pixels, clockwise angle in radians, and the x and y of the centroid."""
        pose = self.shape_model.pose(self.points)
        return torch.stack([scale_of(pose), angle_of(pose), pose[:, 2], pose[:, 3]], 1)

    @cached_property
    def shape(self) -> Tensor:
        """(N, K) weights of the shape modes."""
        with full_precision(self.points.device):
            return self.shape_model.coefficients(self.points)

    @cached_property
    def texture(self) -> Tensor:
        """(N, K) weights of the texture modes. The images are read again for it."""
        return self.read_texture(self.images, self.points)

    def plot(self, most: int = 24) -> "Figure":
        """The first fits, drawn on their images."""
        from torchaam.viz.sheets import fit_sheet  # matplotlib is slow to import

        return fit_sheet(self, most)
