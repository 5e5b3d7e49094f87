"""Batches of grey images of any sizes, and sampling from them.

`PackedImages` defines sampling by tensor ops, on any device. `HostImages` reads NumPy arrays where they
lie, through the fused kernel. Selecting rows copies no pixels, so many starts can share one image.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.backends.cpu import kernel
from torchaam.ops import hog as channels
from torchaam.ops.hog import Grid
from torchaam.ops.threads import share

_IDENTITY = np.eye(2, dtype=np.float32)[None]


@dataclass(frozen=True)
class PackedImages:
    pixels: Tensor  # flat
    table: Tensor  # (N, 4): offset, height, width, row stride
    views: Tensor | None = None  # (N, 2, 2), applied to positions before they are read

    def __len__(self) -> int:
        return self.table.shape[0]

    def select(self, rows: Tensor | slice) -> "PackedImages":
        return PackedImages(self.pixels, self.table[rows], None if self.views is None else self.views[rows])

    def viewed(self, views: Tensor) -> "PackedImages":
        return replace(self, views=views)

    def sample(self, positions: Tensor) -> Tensor:  # (N, M, 2) -> (N, M)
        """Bilinear samples. Any position, NaN included, is clamped into the image."""
        if self.views is not None:
            positions = positions @ self.views.mT
        offset, height, width, stride = self.table[:, :, None].unbind(1)
        x, y = torch.where(positions > 0, positions, 0).unbind(-1)
        x, y = torch.minimum(x, (width - 1).float()), torch.minimum(y, (height - 1).float())
        left, top = torch.minimum(x.long(), width - 2), torch.minimum(y.long(), height - 2)
        index = offset + top * stride + left
        a, b, c, d = (
            self.pixels[at].float() for at in (index, index + 1, index + stride, index + stride + 1)
        )
        x, y = x - left, y - top
        upper, lower = a + (b - a) * x, c + (d - c) * x
        return upper + (lower - upper) * y

    def describe(
        self,
        blocks: Tensor,  # (N, B, 3, 2)
        grid: Grid,
        pooling: Tensor,  # the grid's, on this device
    ) -> Tensor:
        """(N, B, F)."""
        positions = channels.block_positions(blocks, grid.samples)
        pixels = self.sample(positions.flatten(1, 3)).reshape(positions.shape[:-1])
        return channels.describe(pixels, pooling, grid.floor)


@dataclass(frozen=True)
class HostImages:
    arrays: Sequence[np.ndarray]  # held so that the addresses stay valid
    table: np.ndarray  # (N, 4): address, height, width, whether float32
    views: np.ndarray  # (N, 2, 2)

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray]) -> "HostImages":
        """`arrays` are C-contiguous (H, W), at least 2×2, and uint8 or float32."""
        table = np.array(
            [(array.ctypes.data, *array.shape, array.itemsize == 4) for array in arrays], np.int64
        )
        return cls(arrays, table, _IDENTITY.repeat(len(arrays), 0))

    def __len__(self) -> int:
        return len(self.table)

    def select(self, rows: Tensor | slice) -> "HostImages":
        index = rows if isinstance(rows, slice) else rows.numpy()
        return HostImages(self.arrays, self.table[index], self.views[index])

    def viewed(self, views: Tensor) -> "HostImages":
        return replace(self, views=self.per_image(views))

    def per_image(self, values: Tensor) -> np.ndarray:
        """`values` (N, ...) as the kernel takes them. It checks no bounds, so this does."""
        if len(values) != len(self):
            raise ValueError(f"expected {len(self)} rows, one per image, and got {len(values)}")
        return np.ascontiguousarray(values.detach().numpy(), np.float32)

    def sample(self, positions: Tensor) -> Tensor:
        where, out = self.per_image(positions), torch.empty(positions.shape[:2], dtype=torch.float32)
        values = out.numpy()
        share(
            lambda rows: kernel.sample(self.table[rows], self.views[rows], where[rows], values[rows]),
            len(self),
        )
        return out

    def describe(self, blocks: Tensor, grid: Grid, pooling: Tensor) -> Tensor:
        where, out = (
            self.per_image(blocks),
            torch.empty(*blocks.shape[:2], grid.features, dtype=torch.float32),
        )
        values, settings = out.numpy(), (grid.pooling, float(grid.floor))

        def work(rows: slice) -> None:
            kernel.describe(self.table[rows], self.views[rows], where[rows], *settings, values[rows])

        share(work, len(self), least=max(1, 256 // blocks.shape[1]))
        return out


Images = PackedImages | HostImages


def kernel_is_on() -> bool:
    return os.environ.get("TORCHAAM_KERNEL") != "0"


def pack(arrays: Sequence[np.ndarray], device: torch.device) -> Images:
    """Make grey arrays ready for sampling on `device`, with one upload for them all."""
    if device.type == "cpu" and kernel_is_on():
        return HostImages.of(arrays)
    sizes = np.array([array.shape for array in arrays])
    areas = sizes.prod(1)
    dtype = torch.uint8 if all(array.dtype == np.uint8 for array in arrays) else torch.float32
    pixels = torch.empty(int(areas.sum()), dtype=dtype, pin_memory=device.type == "cuda")
    np.concatenate([array.ravel() for array in arrays], out=pixels.numpy())
    table = torch.from_numpy(np.column_stack([areas.cumsum() - areas, sizes, sizes[:, 1]]))
    return PackedImages(pixels.to(device, non_blocking=True), upload(table, device))


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to `device` without waiting for the work that is queued there."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def pack_pyramid(
    batch: Tensor,  # (N, H, W)
    levels: Tensor,  # (N,): each image is shrunk by 2 ** level
    deepest: int,
) -> PackedImages:
    """Shrink the images of one batch, each by its own factor, without leaving its device."""
    count, height, width = batch.shape
    layers, rows, start = [], [], 0
    index = torch.arange(count, device=batch.device)
    if deepest:  # the padding leaves every level at least 2×2
        means = F.pad(batch[:, None].float(), (0, 2 ** (deepest + 1)) * 2, mode="replicate")
    for level in range(deepest + 1):
        factor, layer = 2**level, batch
        if level:
            means = F.avg_pool2d(means, 2)
            layer = means[:, 0] if batch.is_floating_point() else (means[:, 0] + 0.5).floor().to(batch.dtype)
        sizes = [torch.full_like(index, size) for size in (height // factor, width // factor, layer.shape[2])]
        area = layer.shape[1] * layer.shape[2]
        rows.append(torch.stack([start + index * area, *(size.clamp(min=2) for size in sizes)], 1))
        layers.append(layer.flatten())
        start = start + count * area
    return PackedImages(torch.cat(layers) if deepest else layers[0], torch.stack(rows)[levels, index])
