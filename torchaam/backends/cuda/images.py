"""Images that Triton's kernels read."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchaam.backends.base import is_plain_hog
from torchaam.backends.cuda import trials
from torchaam.ops.images import BlockGrid, PackedImages, Positions

_MOST_CELLS = 8  # along a side, as in training's settings: the kernel gives each cell of a block a thread


@dataclass(frozen=True)
class CudaImages(PackedImages):
    """Wherever a kernel does not apply, or has failed its trial, the tensor ops run."""

    def sample(self, positions: Tensor, plane: int = 0) -> Tensor:
        if self._takes(positions) and (kernels := trials.passed(trials.sampling, *self._kind)):
            return kernels.sample(self, positions, plane)
        return super().sample(positions, plane)

    def describe(self, feature: Any, positions: Positions) -> Tensor:
        if (
            isinstance(positions, BlockGrid)
            and self._takes(positions.blocks)
            and is_plain_hog(feature, positions.blocks.shape[1], positions.samples)
            and feature.cells <= _MOST_CELLS
        ):
            variant = positions.samples, feature.cells, feature.usual is not None
            if kernels := trials.passed(trials.hog, *self._kind, *variant):
                return kernels.describe(self, feature, positions)
        return super().describe(feature, positions)

    @property
    def _kind(self) -> tuple[torch.device, torch.dtype, bool]:
        """What of the images a kernel is compiled for."""
        return self.table.device, self.pixels.dtype, self.views is not None

    def _takes(self, places: Tensor) -> bool:  # (N, ..., 2)
        """A kernel checks no bounds, so tensor ops are left to report a wrong shape."""
        rows, views = len(self.table), self.views
        if views is not None and (views.shape, views.dtype) != ((rows, 2, 2), torch.float32):
            return False
        return (len(places), places.shape[-1], places.dtype) == (rows, 2, torch.float32)
