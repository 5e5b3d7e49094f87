"""Harder copies of some training images: partly covered, blurred or foreshortened, and without colour."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.data.images import to_pixels
from torchaam.ops.boxes import box_sizes, tight_boxes

_COVER = 0.25, 0.5  # the least and greatest side, in object sizes
_BLURRED = 20, 50  # pixels that an object's size is reduced to
_SQUEEZE = 0.7, 0.85  # about what a turn of 30° to 45° out of the image's plane does


def degraded(
    images: list[np.ndarray], points: Tensor, count: int, seed: int
) -> tuple[Tensor, list[np.ndarray], Tensor]:
    """`count` copies of `images`, whose points are (N, P, 2): their (count,) rows, pixels and points."""
    random, rows = np.random.default_rng(seed), torch.arange(count) * len(images) // max(count, 1)
    copies, shapes, sizes = [], points[rows], box_sizes(tight_boxes(points)).tolist()
    for number, row in enumerate(rows.tolist()):
        image = images[row] if number % 2 else to_pixels(images[row])
        height, width = image.shape[:2]
        if number % 3 == 0:
            centre, sides = (
                points[row, random.integers(points.shape[1])].numpy(),
                sizes[row] * random.uniform(*_COVER, 2),
            )
            copies.append(_covered(image, images[random.integers(len(images))], centre, sides))
        elif number % 3 == 1:
            factor = min(1.0, random.uniform(*_BLURRED) / sizes[row])
            copies.append(_resized(_resized(image, height * factor, width * factor), height, width))
        else:
            factor = random.uniform(*_SQUEEZE)
            copy = _resized(
                image, *((height, width * factor) if random.random() < 0.7 else (height * factor, width))
            )
            shapes[number] = (shapes[number] + 0.5) * torch.tensor(
                [copy.shape[1] / width, len(copy) / height]
            ) - 0.5
            copies.append(copy)
    return rows, copies, shapes


def _covered(image: np.ndarray, other: np.ndarray, centre: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """With a rectangle from the corner of `other`, which is seldom part of an object."""
    (left, top), (right, bottom) = np.maximum([centre - sides / 2, centre + sides / 2], 0).astype(int)
    copy = image.copy()
    window, other = copy[top:bottom, left:right], other if other.ndim == image.ndim else to_pixels(other)
    cover = other[: window.shape[0], : window.shape[1]]
    window[: cover.shape[0], : cover.shape[1]] = cover[..., None] if cover.ndim < window.ndim else cover
    return copy


def _resized(image: np.ndarray, height: float, width: float) -> np.ndarray:
    planes = torch.from_numpy(np.atleast_3d(image).astype(np.float32)).permute(2, 0, 1)[None]
    size = max(2, round(height)), max(2, round(width))
    resized = F.interpolate(planes, size, mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()
    resized = resized.reshape(*size, *image.shape[2:])
    return np.ascontiguousarray(resized.round() if image.dtype == np.uint8 else resized, image.dtype)
