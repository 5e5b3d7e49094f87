"""Gradient-direction channels of small square blocks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

DIRECTIONS = 8
TINY = 1e-20  # keeps a blank image at zero


@dataclass(frozen=True)
class Grid:
    """A block is sampled at `samples` × `samples` points and pooled into `cells` × `cells` cells.

    Each block is divided by its gradient energy plus `floor` times the mean energy of the object's
    blocks. So neither the gain nor the offset of the intensities matters, and flat blocks stay quiet.
    """

    samples: int
    cells: int
    floor: float = 0.5

    @property
    def features(self) -> int:
        return self.cells * self.cells * DIRECTIONS

    @cached_property
    def pooling(self) -> np.ndarray:
        """(cells, samples - 1) tent weights. Unlike flat cells, they tell where in a cell an edge lies."""
        gradients = self.samples - 1
        position = (np.arange(gradients) + 0.5) / gradients * self.cells - 0.5
        return np.maximum(0, 1 - abs(position - np.arange(self.cells)[:, None])).astype(np.float32)


def block_positions(
    blocks: Tensor,  # (N, B, 3, 2): each block's centre, and the vectors along its width and height
    samples: int,
) -> Tensor:
    """(N, B, samples, samples, 2)."""
    steps = torch.arange(samples, device=blocks.device, dtype=blocks.dtype) / (samples - 1) - 0.5
    centre, across, down = blocks[:, :, None, None].unbind(-2)
    return centre + down * steps[:, None, None] + across * steps[:, None]


def directions(pixels: Tensor) -> Tensor:  # (..., H, W) -> (..., H - 1, W - 1, 8)
    """Split each Roberts-cross gradient between the two nearest of eight directions."""
    u = pixels[..., 1:, 1:] - pixels[..., :-1, :-1]
    v = pixels[..., :-1, 1:] - pixels[..., 1:, :-1]
    channels = []
    for along, across in ((u, v), (v, -u), (-u, -v), (-v, u)):
        channels += [along - across.abs(), torch.minimum(along, across) * 2**0.5]
    return torch.stack(channels, -1).clamp(min=0)


def describe(
    pixels: Tensor,  # (N, B, samples, samples)
    pooling: Tensor,  # (cells, samples - 1)
    floor: float,
) -> Tensor:
    """(N, B, cells × cells × 8) pooled, normalised channels."""
    rows = pooling @ directions(pixels).flatten(-2)
    pooled = (pooling @ rows.unflatten(-1, (-1, DIRECTIONS))).flatten(2)
    energy = pooled.sum(-1, keepdim=True)
    return (pooled * (pooled.shape[-1] / (energy + floor * energy.mean(1, keepdim=True) + TINY))).sqrt()
