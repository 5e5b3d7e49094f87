"""Images that the kernel reads where they lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.cpu import kernel
from torchaam.backends.cpu.corners import BGR_BYTES, GREY_BYTES, GREY_FLOATS, RGB_BYTES
from torchaam.backends.cpu.features import hog_room
from torchaam.backends.cpu.memory import working_memory
from torchaam.backends.cpu.packing import pack_hog
from torchaam.backends.cpu.simd import LANES
from torchaam.ops.images import BlockGrid, Images, Positions, inset_of, split_planes
from torchaam.ops.threads import share

UNTURNED = np.eye(2, dtype=np.float32)[None]  # the view of one image as it is


def entry_of(plane: np.ndarray) -> tuple[int, ...]:
    """The row in `HostImages.table` of an (H, W) plane, or of an (H, W, 3) array that is read as its grey."""
    if plane.ndim == 2:
        return plane.ctypes.data, *plane.shape, GREY_FLOATS if plane.itemsize == 4 else GREY_BYTES
    if plane.strides[2] < 0:
        return plane.ctypes.data - 2, *plane.shape[:2], BGR_BYTES
    return plane.ctypes.data, *plane.shape[:2], RGB_BYTES


@dataclass(frozen=True)
class HostImages(Images):
    planes: Sequence[np.ndarray]  # held so that the addresses stay valid
    table: np.ndarray  # (N, planes, 4): address, height, width, kind
    views: np.ndarray  # (N, 2, 2)

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray], as_grey: bool = False) -> "HostImages":
        planes, index = (arrays, np.s_[:, None]) if as_grey else split_planes(arrays)
        table = np.array(list(map(entry_of, planes)), np.int64)
        return cls(planes, np.ascontiguousarray(table[index]), UNTURNED.repeat(len(arrays), 0))

    @property
    def has_colour(self) -> bool:
        return self.table.shape[1] > 1

    def select(self, rows: Tensor | slice) -> "HostImages":
        index = rows if isinstance(rows, slice) else rows.numpy()
        return HostImages(self.planes, *map(np.ascontiguousarray, (self.table[index], self.views[index])))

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

        def work(rows: slice) -> None:
            scratch = working_memory(3, where.shape[1] + LANES)
            kernel.sample(table[rows], self.views[rows], where[rows], scratch, values[rows])

        share(work, len(table))
        return out

    def describe(self, feature: Any, positions: Positions) -> Tensor:
        if (
            not isinstance(positions, BlockGrid)
            or (hog := pack_hog(feature, positions.blocks.shape[1], positions.samples)) is None
        ):
            return super().describe(feature, positions)
        blocks = self.per_image(positions.blocks)
        out = torch.empty(*blocks.shape[:2], feature.size, dtype=torch.float32)
        values, room = out.numpy(), hog_room(blocks.shape[1], positions.samples, feature.cells)

        def work(rows: slice) -> None:
            scratch = working_memory(1, room)
            kernel.describe(self.table[rows], self.views[rows], blocks[rows], hog, scratch, values[rows])

        share(work, len(blocks), least=max(1, 256 // blocks.shape[1]))
        return out
