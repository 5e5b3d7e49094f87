"""Images that the kernel reads where they lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.base import is_plain_hog
from torchaam.backends.cpu import kernel
from torchaam.ops.images import BlockGrid, Images, Positions, inset_of, split_planes
from torchaam.ops.threads import share

_IDENTITY = np.eye(2, dtype=np.float32)[None]


@dataclass(frozen=True)
class HostImages(Images):
    planes: Sequence[np.ndarray]  # held so that the addresses stay valid
    table: np.ndarray  # (N, planes, 4): address, height, width, whether float32
    views: np.ndarray  # (N, 2, 2)

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray]) -> "HostImages":
        planes, index = split_planes(arrays)
        table = np.array([(each.ctypes.data, *each.shape, each.itemsize == 4) for each in planes], np.int64)
        return cls(planes, table[index], _IDENTITY.repeat(len(arrays), 0))

    @property
    def has_colour(self) -> bool:
        return self.table.shape[1] > 1

    def select(self, rows: Tensor | slice) -> "HostImages":
        index = rows if isinstance(rows, slice) else rows.numpy()
        return HostImages(self.planes, self.table[index], self.views[index])

    def viewed(self, views: Tensor) -> "HostImages":
        return replace(self, views=self.per_image(views))

    def per_image(self, values: Tensor) -> np.ndarray:
        """`values` (N, ...) as the kernel takes them. It checks no bounds, so this does."""
        if values.shape[0] != len(self.table):
            raise ValueError(f"expected {len(self.table)} rows, one per image, and got {len(values)}")
        return np.ascontiguousarray(values.detach().numpy(), np.float32)

    def inset(self, positions: Tensor) -> Tensor:
        return inset_of(positions @ torch.from_numpy(self.views).mT, torch.from_numpy(self.table[:, 0, 1:3]))

    def sample(self, positions: Tensor, plane: int = 0) -> Tensor:
        where, out = self.per_image(positions), torch.empty(positions.shape[:2], dtype=torch.float32)
        table, values = np.ascontiguousarray(self.table[:, plane]), out.numpy()
        share(lambda at: kernel.sample(table[at], self.views[at], where[at], values[at]), len(table))
        return out

    def describe(self, feature: Any, positions: Positions) -> Tensor:
        if not (
            isinstance(positions, BlockGrid)
            and is_plain_hog(feature, positions.blocks.shape[1], positions.samples)
        ):
            return super().describe(feature, positions)
        blocks = self.per_image(positions.blocks)
        out = torch.empty(*blocks.shape[:2], feature.size, dtype=torch.float32)
        usual = np.zeros((0, 0), np.float32) if feature.usual is None else feature.usual.numpy(force=True)
        values, settings = out.numpy(), (feature.pooling.numpy(), float(feature.floor), usual)

        def work(rows: slice) -> None:
            kernel.describe(self.table[rows], self.views[rows], blocks[rows], *settings, values[rows])

        share(work, len(blocks), least=max(1, 256 // blocks.shape[1]))
        return out
