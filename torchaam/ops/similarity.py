"""Similarity transforms. A pose is (..., 4): scale × cos, scale × sin, x, y."""

import numpy as np
import torch
from torch import Tensor

from torchaam.ops.boxes import Array


def turn(
    vectors: Tensor,  # (..., M, 2)
    pose: Tensor,  # (..., 2) or (..., 4)
) -> Tensor:
    """Rotate and scale, without shifting."""
    x, y = vectors[..., 0], vectors[..., 1]
    cos, sin = pose[..., 0:1], pose[..., 1:2]
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


def unturn(vectors: Tensor, pose: Tensor) -> Tensor:  # as for `turn`
    squared_scale = pose[..., :2].square().sum(-1, keepdim=True)
    return turn(vectors, torch.stack([pose[..., 0], -pose[..., 1]], -1) / squared_scale)


def transform(
    points: Tensor,  # (..., M, 2)
    pose: Tensor,  # (..., 4)
) -> Tensor:
    return turn(points, pose) + pose[..., None, 2:]


def untransform(
    points: Tensor,  # (..., M, 2)
    pose: Tensor,  # (..., 4)
) -> Tensor:
    return unturn(points - pose[..., None, 2:], pose)


def align(
    source: Tensor,  # (..., M, 2)
    target: Tensor,  # (..., M, 2)
    weights: Tensor | None = None,  # (..., M)
) -> Tensor:
    """The pose that takes `source` closest to `target`, by least squares."""
    weights = torch.ones_like(source[..., 0]) if weights is None else weights
    weights = (weights / weights.sum(-1, keepdim=True))[..., None]
    source_centre = (weights * source).sum(-2, keepdim=True)
    source = source - source_centre
    x, y = (weights * source / (weights * source.square()).sum((-2, -1), keepdim=True)).unbind(-1)
    # The pose is linear in the target, so with one source for a whole batch this is one small product.
    zero, share = torch.zeros_like(x), weights[..., 0].expand_as(x)
    linear = torch.stack([x, -y, share, zero, y, x, zero, share], -1).unflatten(-1, (2, 4)).flatten(-3, -2)
    origin = target[..., :1, :]  # far from (0, 0), float32 would lose the rotation
    pose = ((target - origin).flatten(-2)[..., None, :] @ linear)[..., 0, :]
    return torch.cat([pose[..., :2], pose[..., 2:] + (origin - turn(source_centre, pose))[..., 0, :]], -1)


def rotation(radians: Tensor) -> Tensor:  # (...) -> (..., 2)
    return torch.stack([radians.cos(), radians.sin()], -1)


def scale_of(pose: Tensor) -> Tensor:  # (..., 4) -> (...)
    return pose[..., :2].square().sum(-1).sqrt()


def angle_of(pose: Tensor) -> Tensor:  # (..., 4) -> (...), in radians
    return torch.atan2(pose[..., 1], pose[..., 0])


def enlarge(points: Array, factors: Array | float) -> Array:  # (..., 2), and what broadcasts with it
    """Where points lie once their image is enlarged, given that a pixel's centre is its coordinate."""
    return (points + 0.5) * factors - 0.5


def as_complex(points: np.ndarray) -> np.ndarray:  # (..., 2) -> (...)
    """On the host, points as x + iy: turning and scaling is then one product."""
    return np.ascontiguousarray(points, float).view(complex)[..., 0]


def as_points(numbers: np.ndarray) -> np.ndarray:  # (...) -> (..., 2)
    return np.ascontiguousarray(numbers)[..., None].view(float)
