"""How the landmarks of a fit follow those that a person has pinned."""

import torch
from torch import Tensor

from torchaam.model.shape import ShapeModel
from torchaam.ops.linear import solve_positive

_NEAR, _FAR = 0.15, 0.5  # object sizes over which errors are alike
_SHARES = 0.5, 0.3, 0.2  # of an error's variance: its own, that of its neighbourhood, and that of a region


def follow(
    shape: ShapeModel,
    points: Tensor,  # (N, P, 2)
    pinned: Tensor,  # (N, P, 2), NaN where free
    errors: Tensor,  # (N, P) expected of `points`, in any unit
) -> Tensor:
    """(N, P, 2): the points on their pins, and the others moved by their expected error given those."""
    held, squared = ~pinned[..., :1].isnan(), torch.cdist(shape.mean, shape.mean).square()
    own, near, far = _SHARES
    identity = torch.eye(len(squared), device=squared.device)
    alike = own * identity + near * (-squared / (2 * _NEAR**2)).exp() + far * (-squared / (2 * _FAR**2)).exp()
    errors = errors[..., None].clamp(min=1e-6)
    gaps = torch.where(held, pinned - points, 0) / errors
    weights = solve_positive(torch.where(held & held.mT, alike, identity), gaps)
    return torch.where(held, pinned, points + errors * (alike @ weights))
