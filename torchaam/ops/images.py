"""Batches of images of any sizes, and sampling from them.

An image is a stack of planes: its grey, then its red, green and blue where colour is wanted and it has any.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from torchaam.ops.colour import LUMA
from torchaam.ops.devices import upload
from torchaam.ops.threads import share


class BlockGrid(NamedTuple):
    """Positions on a square grid in each block. A kernel can work them out as it goes."""

    blocks: Tensor  # (N, B, 3, 2): each block's centre, and the vectors along its width and height
    samples: int  # along a side

    def shrunk(self, samples: int) -> "BlockGrid":
        """The centres of `samples` × `samples` cells that fill each block."""
        axes = self.blocks[:, :, 1:] * ((samples - 1) / samples)
        return BlockGrid(torch.cat([self.blocks[:, :, :1], axes], 2), samples)

    def dense(self) -> Tensor:
        """(N, B, samples, samples, 2)."""
        steps = torch.arange(self.samples, device=self.blocks.device, dtype=self.blocks.dtype)
        steps = steps / (self.samples - 1) - 0.5
        centre, across, down = self.blocks[:, :, None, None].unbind(-2)
        return centre + down * steps[:, None, None] + across * steps[:, None]


Positions = Tensor | BlockGrid  # a tensor is (N, B, H, W, 2)


class Images(ABC):
    """N images, held as a back end likes them. Selecting rows copies no pixels."""

    @property
    @abstractmethod
    def has_colour(self) -> bool: ...

    @abstractmethod
    def select(self, rows: Tensor | slice) -> Self: ...

    @abstractmethod
    def viewed(self, views: Tensor) -> Self:
        """The same images, whose positions are multiplied by `views` (N, 2, 2) before they are read."""

    @abstractmethod
    def sample(self, positions: Tensor, plane: int = 0) -> Tensor:  # (N, M, 2) -> (N, M)
        """Bilinear samples. Any position, NaN included, is clamped into the image."""

    @abstractmethod
    def inset(self, positions: Tensor) -> Tensor:  # (N, M, 2) -> (N, M)
        """How many pixels inside the image's nearest edge each position lies; negative outside."""

    @property
    def plain(self) -> "Images":
        """The back end's own images, without anything that was attached to them."""
        return self

    def read(self, positions: Positions, colour: bool = False) -> Tensor:
        """(N, B, C, H, W) pixels. With `colour` C is 3, and a grey image has three equal channels."""
        dense = positions.dense() if isinstance(positions, BlockGrid) else positions
        planes = (1, 2, 3) if colour and self.has_colour else (0,)
        pixels = [self.sample(dense.flatten(1, 3), plane).reshape(dense.shape[:-1]) for plane in planes]
        stacked = torch.stack(pixels, 2) if len(pixels) > 1 else pixels[0][:, :, None]
        return stacked.expand(-1, -1, 3, -1, -1) if colour else stacked

    def describe(self, feature: Any, positions: Positions) -> Tensor:
        """(N, B, F): a `Feature` at `positions`. A back end may fuse its reading and its `forward`."""
        return feature(*feature.read(self, positions))


def inset_of(positions: Tensor, sizes: Tensor) -> Tensor:  # (N, M, 2), (N, 2) height and width -> (N, M)
    return torch.minimum(positions, sizes.flip(1)[:, None] - 1 - positions).amin(2)


@dataclass(frozen=True)
class PackedImages(Images):
    """All pixels in one tensor. This defines sampling, by tensor ops on any device."""

    pixels: Tensor  # flat
    table: Tensor  # (N, planes, 4): offset, height, width, row stride
    views: Tensor | None = None  # (N, 2, 2)

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray], device: torch.device) -> "PackedImages":
        """From (H, W) and (H, W, 3) arrays, with one upload for them all."""
        arrays, owners = distinct(arrays)
        planes, index = split_planes(arrays)
        sizes = np.array([plane.shape for plane in planes])
        areas = sizes.prod(1)
        dtype = torch.uint8 if all(plane.dtype == np.uint8 for plane in planes) else torch.float32
        pixels = torch.empty(int(areas.sum()), dtype=dtype, pin_memory=device.type == "cuda")
        flat, starts = pixels.numpy(), np.append(0, areas.cumsum())

        def copy(at: slice) -> None:
            np.concatenate(
                [each.ravel() for each in planes[at]], out=flat[starts[at.start] : starts[at.stop]]
            )

        share(copy, len(planes), least=64)  # one thread copies more slowly than the bus uploads
        table = np.column_stack([starts[:-1], sizes, sizes[:, 1]])[index][owners]
        return cls(pixels, torch.from_numpy(table)).to(device)

    @property
    def has_colour(self) -> bool:
        return self.table.shape[1] > 1

    def to(self, device: torch.device) -> "PackedImages":
        views = None if self.views is None else upload(self.views, device)
        return PackedImages(upload(self.pixels, device), upload(self.table, device), views)

    def select(self, rows: Tensor | slice) -> Self:
        return type(self)(self.pixels, self.table[rows], None if self.views is None else self.views[rows])

    def viewed(self, views: Tensor) -> Self:
        return replace(self, views=views)

    def inset(self, positions: Tensor) -> Tensor:
        return inset_of(positions if self.views is None else positions @ self.views.mT, self.table[:, 0, 1:3])

    def sample(self, positions: Tensor, plane: int = 0) -> Tensor:
        if self.views is not None:
            positions = positions @ self.views.mT
        offset, height, width, stride = self.table[:, plane, :, None].unbind(1)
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


def distinct(images: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """Each image once, though several objects hold it, and which of those each object has."""
    images = list(images)  # a batch makes a new view each time that it is indexed
    by_identity = {id(image): image for image in images}
    places = {identity: place for place, identity in enumerate(by_identity)}
    return list(by_identity.values()), [places[id(image)] for image in images]


def split_planes(arrays: Sequence[np.ndarray]) -> tuple[Sequence[np.ndarray], Any]:
    """The (H, W) planes of all arrays, and an index that takes a row per plane to (N, planes).

    Among colour images, a grey one's single plane serves as all four.
    """
    if all(array.ndim == 2 for array in arrays):
        return arrays, np.s_[:, None]
    planes: list[np.ndarray] = []
    index = []
    for array in arrays:
        index.append(len(planes) + np.arange(4) * (array.ndim == 3))
        if array.ndim == 2:
            planes.append(array)
        else:
            grey = array @ np.array(LUMA, np.float32)
            planes.append(grey.round().astype(np.uint8) if array.dtype == np.uint8 else grey)
            planes.extend(np.ascontiguousarray(array.transpose(2, 0, 1)))
    return planes, np.array(index)
