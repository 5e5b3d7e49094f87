"""Shrinking a batch of images on its own device, each by its own power of two."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.ops.colour import to_grey
from torchaam.ops.images import PackedImages

DEEPEST = 5  # an image is shrunk by at most 2 ** 5
_MOST_PIXELS = 2**30  # in one operation: CUDA's padding and pooling index with 32 bits


def shrink_levels(sizes: Any, resolution: float) -> Any:  # a tensor, an array or one number -> the same
    """How often to halve the image of an object of each size, to bring it under twice `resolution`."""
    return sum(sizes >= resolution * 2.0**level for level in range(1, DEEPEST + 1))


def pack_pyramid(
    batch: Tensor,  # (N, H, W) or (N, C, H, W)
    levels: Tensor,  # (N,): each object's image is shrunk by 2 ** level; the table is made on their device
    deepest: int = DEEPEST,
    colour: bool = False,
    mix: list[float] | None = None,  # of red, green and blue, in the place of all planes
    owners: Tensor | None = None,  # (N,): each object's image, if the batch has not one for each
) -> PackedImages:
    """A pixel is the mean of a block, as when a file is decoded. (kornia's `pyrdown` blurs and shifts.)"""
    planes = _planes(batch, colour, mix)
    count, depth, height, width = planes.shape
    index = torch.arange(count * depth, device=levels.device).view(count, depth)
    layers, rows, start = _layers(planes, deepest), [], 0
    for level, layer in enumerate(layers):
        sizes = [
            torch.full_like(index, size) for size in (height // 2**level, width // 2**level, layer.shape[3])
        ]
        area = layer.shape[2] * layer.shape[3]
        rows.append(torch.stack([start + index * area, *(size.clamp(min=2) for size in sizes)], 2))
        start = start + count * depth * area
    pixels = torch.cat([layer.flatten() for layer in layers]) if deepest else planes.flatten()
    owners = torch.arange(count, device=levels.device) if owners is None else owners
    return PackedImages(pixels, torch.stack(rows)[levels, owners])


def shrunk_planes(batch: Tensor, level: int, colour: bool) -> Tensor:  # (N, H, W) or (N, C, H, W)
    """(N, 1, H', W') grey or, with `colour` and if the batch has any, (N, 3, H', W')."""
    height, width = (max(2, side >> level) for side in batch.shape[-2:])
    return _layers(_planes(batch, colour, None)[:, -3:], level)[-1][..., :height, :width]


def _planes(batch: Tensor, colour: bool, mix: list[float] | None) -> Tensor:
    """(N, 1, H, W) grey, or (N, 4, H, W) with red, green and blue after it."""
    is_colour = batch.ndim == 4 and batch.shape[1] > 1
    if mix is not None and is_colour:
        batch, is_colour = torch.stack([batch[:, k] * weight for k, weight in enumerate(mix)]).sum(0), False
    planes = to_grey(batch)[:, None]
    if colour and is_colour:
        planes = torch.cat([planes, batch[:, :3].to(planes.dtype)], 1)
    return planes


def _layers(planes: Tensor, deepest: int) -> list[Tensor]:  # (N, C, H, W) -> the same at each level
    if not deepest:
        return [planes]
    padding = 2 ** (deepest + 1)  # leaves every level at least 2×2
    if not torch.compiler.is_exporting():  # an exported graph takes any batch size, so it cannot split
        padded = planes.shape[1] * (planes.shape[2] + padding) * (planes.shape[3] + padding)
        if len(planes) > (at_once := max(1, _MOST_PIXELS // padded)):
            shrunk = [_layers(part, deepest)[1:] for part in planes.split(at_once)]
            return [planes, *map(torch.cat, zip(*shrunk))]
    layers, means = [planes], F.pad(planes.float(), (0, padding) * 2, mode="replicate")
    for _ in range(deepest):
        means = F.avg_pool2d(means, 2)
        layers.append(means if planes.is_floating_point() else (means + 0.5).floor().to(planes.dtype))
    return layers
