"""What users pass to `fit`, checked and brought into one form."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from torchaam.errors import InputError

_FARTHEST = 1e7  # pixels; float32 has no fractions beyond


def image_list(images: Any, count: int | None) -> Sequence[Any]:
    """`count`, the number of images if it is known, tells three grey images from one in colour."""
    if isinstance(images, list | tuple):
        return images
    if isinstance(images, np.ndarray | Tensor):
        if images.ndim == 3:
            is_colour = images.shape[2] in (1, 3, 4) or (images.shape[0] in (3, 4) and count != len(images))
        else:
            is_colour = False
        if images.ndim <= 2 or is_colour:
            return [images]
        is_host = isinstance(images, Tensor) and images.is_cpu and not images.is_floating_point()
        return images.numpy() if is_host else images  # type: ignore[union-attr, return-value]
    if isinstance(images, str | os.PathLike | Image.Image):
        return [images]
    if not isinstance(images, Iterable):
        raise InputError(f"images must be arrays, tensors, PIL images or paths, not {type(images).__name__}")
    return list(images)


def numbers(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as float32 (N, *shape). A single one may come without its first axis."""
    try:
        if isinstance(values, Tensor):
            values = values.detach().cpu().float().numpy()
        array = np.array(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error})") from None
    if array.shape == shape or array.shape == (0,):
        return array.reshape(-1, *shape)
    if array.shape[1:] != shape:
        raise InputError(f"{name} must have shape (N, {', '.join(map(str, shape))}), not {array.shape}")
    return array


def checked_boxes(values: Any) -> np.ndarray:
    boxes = numbers("boxes", values, (4,))
    good = (boxes[:, 2:] > boxes[:, :2]) & (np.maximum(boxes[:, 2:], -boxes[:, :2]) < _FARTHEST)
    if not good.all():
        row = int(good.all(1).argmin())
        raise InputError(
            f"box {row} is {boxes[row].tolist()}; a box is left, top, right, bottom, and not empty"
        )
    return boxes


def checked_points(values: Any, landmarks: int) -> np.ndarray:
    points = numbers("points", values, (landmarks, 2))
    points[np.isnan(points).any(-1)] = np.nan
    extent = np.fmax.reduce(points, 1) - np.fmin.reduce(points, 1)
    good = (extent.max(1) > 0) & ~(np.abs(points) >= _FARTHEST).any((1, 2))
    if not good.all():
        raise InputError(f"points {int(good.argmin())} give no start: at least two must be finite and apart")
    return points


def checked_pins(pinned: Any, points: np.ndarray | None, count: int, landmarks: int) -> np.ndarray:
    """(N, P, 2), NaN where free, from such an array, or from a mask or indices into `points`."""
    given = np.asarray(pinned.detach().cpu() if isinstance(pinned, Tensor) else pinned)
    if given.dtype != bool and given.ndim >= 2:
        places = numbers("pinned", given, (landmarks, 2))
        places[~np.isfinite(places).all(-1)] = np.nan
    elif points is None:
        raise InputError("pinned= names landmarks, so points= must give their places")
    else:
        try:
            mask = given if given.dtype == bool else np.eye(landmarks, dtype=bool)[given.astype(int)].any(0)
            places = np.where(np.broadcast_to(mask, points.shape[:2])[..., None], points, np.float32("nan"))
        except (IndexError, ValueError):
            raise InputError(
                f"pinned must be indices below {landmarks}, or a mask (N, {landmarks})"
            ) from None
    if len(places) != count:
        raise InputError(f"pinned has {len(places)} rows for {count} objects")
    return places


def per_object(images: Sequence[Any], image_index: Any, count: int) -> Sequence[Any]:
    if image_index is None:
        if len(images) == 1 and count > 1:
            return [images[0]] * count
        if len(images) != count:
            raise InputError(f"{len(images)} images for {count} objects; image_index= lets objects share one")
        return images
    index = np.asarray(image_index)
    if index.shape != (count,) or (count and (index.dtype.kind not in "iu" or index.min() < 0)):
        raise InputError(f"image_index must be {count} whole numbers from 0, one per object")
    if count and index.max() >= len(images):
        raise InputError(f"image_index goes up to {index.max()}, but there are {len(images)} images")
    distinct = list(images)  # objects of one image must hold the very same item, to decode it once
    return [distinct[row] for row in index.tolist()]
