"""Histograms of oriented gradients (HOG; Dalal and Triggs, CVPR 2005) of small square blocks."""

import numpy as np
import torch
from torch import Tensor

DIRECTIONS = 8
TINY = 1e-20  # added to a divisor, so that a blank image gives zeros
LEAST_SHARE = 1e-3  # of a block that counts as in view, to divide by
# A cell whose centre lies on the image's edge counts as this much in view. It is over a half since the
# repeated edge pixels still continue what crosses the edge (tuned).
ON_EDGE = 0.75


def tent_weights(samples: int, cells: int) -> np.ndarray:
    """(cells, samples - 1): each gradient's share in each cell, along one side of a block.

    Unlike flat cells, overlapping tents tell where in a cell an edge lies.
    """
    gradients = samples - 1
    position = (np.arange(gradients) + 0.5) / gradients * cells - 0.5
    return np.maximum(0, 1 - abs(position - np.arange(cells)[:, None])).astype(np.float32)


def directions(pixels: Tensor) -> Tensor:  # (..., H, W) -> (..., H - 1, W - 1, 8)
    """Split each Roberts-cross gradient between the two nearest of eight directions."""
    u = pixels[..., 1:, 1:] - pixels[..., :-1, :-1]
    v = pixels[..., :-1, 1:] - pixels[..., 1:, :-1]
    channels = []
    for along, across in ((u, v), (v, -u), (-u, -v), (-v, u)):
        channels += [along - across.abs(), torch.minimum(along, across) * 2**0.5]
    return torch.stack(channels, -1).clamp(min=0)


def histograms(
    pixels: Tensor,  # (N, B, samples, samples)
    pooling: Tensor,  # (cells, samples - 1)
    floor: float,
    in_view: Tensor | None = None,  # (N, B, cells × cells): the share of each cell that lies in the image
) -> Tensor:
    """(N, B, cells × cells × 8) square roots of the pooled gradients.

    Each block is divided by its gradient energy plus `floor` times the mean energy of the object's
    blocks. So neither the gain nor the offset of the intensities matters, and flat blocks stay near zero.
    Only what is in view counts towards an energy.
    """
    rows = pooling @ directions(pixels).flatten(-2)
    pooled = (pooling @ rows.unflatten(-1, (-1, DIRECTIONS))).flatten(2)
    size = pooled.shape[-1]
    if in_view is None:
        energy = pooled.sum(-1, keepdim=True)
        return (pooled * (size / (energy + floor * energy.mean(1, keepdim=True) + TINY))).sqrt()
    energy = (pooled.unflatten(2, (-1, DIRECTIONS)).sum(3) * in_view).sum(2, keepdim=True)
    share = in_view.mean(2, keepdim=True).clamp(min=LEAST_SHARE)
    mean = energy.sum(1, keepdim=True) / share.sum(1, keepdim=True)
    return (pooled * (size / (energy / share + floor * mean + TINY))).clamp(max=size).sqrt()
