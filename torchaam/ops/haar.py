"""Haar-like features.

Every feature is the product of a vertical and a horizontal profile, each a box (+), an edge (+ -) or
a line (+ - +). That gives the features of two, three and four rectangles, and plain boxes. A profile is
(3,): kind, start and width of one lobe. A feature is (7,): channel, vertical and horizontal profile.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.ops.linear import sparse_product

BOX, EDGE, LINE = range(3)


def profiles(length: int) -> Tensor:
    """(A, 3) profiles along an axis. Widths grow geometrically and starts step with them."""
    found, width = [], max(1, round(length / 28))
    while width <= length:
        step = math.ceil(width * 0.75)
        for kind in (BOX, EDGE, LINE):
            slack = length - (kind + 1) * width
            if slack >= 0:
                found += [(kind, start, width) for start in range(slack % step // 2, slack + 1, step)]
        width = math.ceil(width * 1.5)
    return torch.tensor(found)


def allowed(
    vertical: Tensor,  # (A, 3)
    horizontal: Tensor,  # (B, 3)
) -> Tensor:
    """(A, B): the pairs that make at most four rectangles."""
    return vertical[:, None, 0] + horizontal[:, 0] <= 2


def _corners(profile: Tensor) -> tuple[Tensor, Tensor]:  # (..., 3) -> (..., 4), (..., 4)
    """Where a profile reads the running sum, and with which weights: binomial differences."""
    kind, start, width = profile[..., None].unbind(-2)
    index = torch.arange(4, device=profile.device)
    binomial = torch.where((index == 0) | (index == kind + 1), 1, kind + 1) * (index <= kind + 1)
    return start + torch.minimum(index, kind + 1) * width, binomial * (2 * (index % 2) - 1)


def dense(profile: Tensor, length: int) -> Tensor:  # (..., 3) -> (..., length)
    places, weights = _corners(profile)
    pixel = torch.arange(length, device=profile.device)[:, None]
    return ((pixel < places[..., None, :]) * weights[..., None, :]).sum(-1).float()


def integral_image(images: Tensor) -> Tensor:  # (..., H, W) -> (..., H + 1, W + 1)
    return F.pad(images, (1, 0, 1, 0)).cumsum(-1).cumsum(-2)


def lookups(features: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:  # (L, 7), (H, W)
    """(L, 16) places in the flat integral image, and their (L, 16) weights."""
    height, width = size[0] + 1, size[1] + 1
    (rows, row_weights), (columns, column_weights) = _corners(features[:, 1:4]), _corners(features[:, 4:])
    corners = ((features[:, :1] * height + rows)[:, :, None] * width + columns[:, None]).flatten(1)
    weights = (row_weights[:, :, None] * column_weights[:, None]).flatten(1).float()
    return corners, weights


def responses(images: Tensor, corners: Tensor, weights: Tensor) -> Tensor:  # (N, C, H, W), `lookups`
    """(N, L) responses, from the integral image."""
    return sparse_product(integral_image(images).flatten(1), corners, weights)


def to_canvas(
    vectors: Tensor,  # (..., F)
    canvas: Tensor,  # (C, H, W): which entry each pixel shows; F where it shows none
) -> Tensor:
    """(..., C, H, W)."""
    return F.pad(vectors, (0, 1))[..., canvas]
