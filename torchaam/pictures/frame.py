"""The frame that a set of pictures share, and how each object lies against it."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.data.images import MAX_PIXELS
from torchaam.errors import InputError
from torchaam.evaluation.procrustes.superimposition import Specimens
from torchaam.ops.similarity import align, scale_of

_REFLECTION = torch.tensor([-1.0, 1.0], dtype=torch.float64)


class Frame(NamedTuple):
    size: tuple[int, int]  # height and width
    mean: Tensor  # (P, 2), in its pixels; NaN for a landmark that no object has


def mean_shape(points: Tensor, mirrored: Tensor) -> Tensor:  # (N, P, 2), NaN where missing; (N,) -> (P, 2)
    """The Procrustes mean, once the `mirrored` objects are reflected."""
    specimens, is_labelled = _specimens(points)
    specimens.reflect(mirrored)
    mean = torch.full_like(points[0], torch.nan)
    mean[is_labelled] = torch.view_as_real(specimens.mean())
    return mean


def are_mirrored(points: Tensor, mean: Tensor | None) -> Tensor:  # (N, P, 2), (P, 2) -> (N,)
    """Which objects are mirror images of the `mean`, or with none of most of the others."""
    if mean is None:
        return _specimens(points)[0].mirror_images()
    mirrored = are_mirrored(torch.cat([mean[None], with_gaps_of(points, mean)]), None)
    return mirrored[1:] ^ mirrored[0]


def poses_of(mean: Tensor, points: Tensor) -> Tensor:  # (P, 2), (N, P, 2) -> (N, 4)
    """From the mean onto each object, by the landmarks that both have."""
    is_known = ~with_gaps_of(points, mean).isnan()[..., 0]
    return align(mean.nan_to_num(), points.nan_to_num(), is_known.to(points.dtype))


def matrices_of(mean: Tensor, points: Tensor, mirrored: Tensor) -> np.ndarray:  # (P, 2), (N, P, 2), (N,)
    """(N, 2, 3): `poses_of` as matrices, which also reflect the objects that are `mirrored`."""
    cos, sin, x, y = poses_of(mean, _reflected(points, mirrored)).unbind(1)
    columns = torch.stack([cos, sin, -sin, cos, x, y], 1).view(-1, 3, 2)
    return _reflected(columns, mirrored).mT.numpy()


def frame_of(mean: Tensor, points: Tensor, mirrored: Tensor, size: Any, margin: float) -> Frame:
    """The box of `mean` (P, 2) and a margin. With no `size`, `points` (N, P, 2) set the scale."""
    known = mean[~mean.isnan().any(1)].numpy()
    centre, sides = (known.min(0) + known.max(0)) / 2, np.ptp(known, axis=0)
    sides = sides + 2 * margin * np.sqrt(np.square(sides).mean())
    if size is None:
        scale = float(scale_of(poses_of(mean, _reflected(points, mirrored))).median())
    else:
        scale = 1 / (sides / np.asarray(size)).max()
    pixels = np.asarray(size) if np.ndim(size) else np.rint(scale * sides).clip(2)
    width, height = map(int, pixels)
    if width * height > MAX_PIXELS:
        raise InputError(
            f"the pictures would be {width}x{height}, over {MAX_PIXELS:,} pixels; set size= lower"
        )
    return Frame((height, width), (mean - torch.from_numpy(centre)) * scale + torch.tensor((pixels - 1) / 2))


def with_gaps_of(points: Tensor, others: Tensor) -> Tensor:  # (..., P, 2) each
    """`points`, less the landmarks that `others` lack."""
    return torch.where(others.isnan(), torch.nan, points)


def _specimens(points: Tensor) -> tuple[Specimens, Tensor]:  # (N, P, 2)
    """Without the landmarks that no object has; and (P,) which ones are left."""
    is_labelled = ~points.isnan().all(0)[:, 0]
    return Specimens(torch.view_as_complex(points[:, is_labelled].contiguous())), is_labelled


def _reflected(points: Tensor, where: Tensor) -> Tensor:  # (N, M, 2), (N,)
    return torch.where(where[:, None, None], points * _REFLECTION, points)
