"""Boxes, (..., 4): left, top, right, bottom."""

from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

Array = TypeVar("Array", Tensor, np.ndarray)


def tight_boxes(points: Tensor) -> Tensor:  # (..., P, 2) -> (..., 4)
    """The box of the points that are not NaN."""
    return torch.cat([points.nan_to_num(torch.inf).amin(-2), points.nan_to_num(-torch.inf).amax(-2)], -1)


def box_centres(boxes: Array) -> Array:  # (..., 4) -> (..., 2)
    return (boxes[..., :2] + boxes[..., 2:]) * 0.5


def box_sizes(boxes: Array) -> Array:  # (..., 4) -> (...)
    return size_of(boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1])


def size_of(width: Any, height: Any) -> Any:  # numbers, arrays or tensors
    """The side of the square with the same diagonal: what "size" means throughout."""
    return ((width * width + height * height) * 0.5) ** 0.5


def box_aspects(boxes: Array) -> Array:  # (..., 4) -> (..., 2)
    """Width and height over the size. A side under a third counts as that: it is mostly noise."""
    return ((boxes[..., 2:] - boxes[..., :2]) / box_sizes(boxes)[..., None]).clip(1 / 3)


def overlaps(
    first: Tensor,  # (..., A, 4)
    second: Tensor,  # (..., B, 4)
    *,
    of_smaller: bool = False,
) -> Tensor:
    """(..., A, B) intersection over union, or over the smaller box."""
    first, second = first[..., :, None, :], second[..., None, :, :]
    sides = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])
    shared = sides.clamp(min=0).prod(-1)
    areas = [(box[..., 2:] - box[..., :2]).prod(-1) for box in (first, second)]
    return shared / (torch.minimum(*areas) if of_smaller else areas[0] + areas[1] - shared)


def jittered_boxes(
    boxes: Tensor,  # (N, 4)
    seed: int,
    shift: float = 0.05,
    scale: float = 0.07,
) -> Tensor:
    """The boxes as a detector might give them. `shift` and `scale` are standard deviations, in sizes."""
    noise = torch.randn(len(boxes), 3, generator=torch.Generator().manual_seed(int(seed))).to(boxes)
    least = 0.05 * box_sizes(boxes)[:, None]  # landmarks in a line enclose nothing
    sides = torch.maximum(boxes[:, 2:] - boxes[:, :2], least)
    centres, sides = box_centres(boxes) + shift * sides * noise[:, :2], sides * (scale * noise[:, 2:]).exp()
    return torch.cat([centres - sides / 2, centres + sides / 2], 1)
