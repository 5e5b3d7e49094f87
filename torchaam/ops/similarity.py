"""Similarity transforms. A pose is (..., 4): scale × cos, scale × sin, x, y."""

import torch
from torch import Tensor


def turn(
    vectors: Tensor,  # (..., M, 2)
    pose: Tensor,  # (..., 2) or (..., 4)
) -> Tensor:
    """Rotate and scale, without shifting."""
    x, y = vectors[..., 0], vectors[..., 1]
    cos, sin = pose[..., 0:1], pose[..., 1:2]
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


def transform(
    points: Tensor,  # (..., M, 2)
    pose: Tensor,  # (..., 4)
) -> Tensor:
    return turn(points, pose) + pose[..., None, 2:]


def untransform(
    points: Tensor,  # (..., M, 2)
    pose: Tensor,  # (..., 4)
) -> Tensor:
    squared_scale = pose[..., :2].square().sum(-1, keepdim=True)
    inverse = torch.stack([pose[..., 0], -pose[..., 1]], -1) / squared_scale
    return turn(points - pose[..., None, 2:], inverse)


def align(
    source: Tensor,  # (..., M, 2)
    target: Tensor,  # (..., M, 2)
    weights: Tensor | None = None,  # (..., M)
) -> Tensor:
    """The pose that takes `source` closest to `target`, by least squares."""
    weights = torch.ones_like(target[..., :1]) if weights is None else weights[..., None]
    weights = weights / weights.sum(-2, keepdim=True)
    source_centre = (weights * source).sum(-2, keepdim=True)
    target_centre = (weights * target).sum(-2, keepdim=True)
    source, target = source - source_centre, weights * (target - target_centre)
    dot = (source * target).sum((-2, -1))
    cross = (source[..., 0] * target[..., 1] - source[..., 1] * target[..., 0]).sum(-1)
    rotation = torch.stack([dot, cross], -1) / (weights * source.square()).sum((-2, -1))[..., None]
    return torch.cat([rotation, (target_centre - turn(source_centre, rotation))[..., 0, :]], -1)


def rotation(radians: Tensor) -> Tensor:  # (...) -> (..., 2)
    return torch.stack([radians.cos(), radians.sin()], -1)


def scale_of(pose: Tensor) -> Tensor:  # (..., 4) -> (...)
    return pose[..., :2].square().sum(-1).sqrt()


def angle_of(pose: Tensor) -> Tensor:  # (..., 4) -> (...), in radians
    return torch.atan2(pose[..., 1], pose[..., 0])
