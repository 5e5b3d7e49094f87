"""What users pass to `fit`, checked once and brought into one form."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.data.arrays import as_numbers
from torchaam.data.images import as_image_list
from torchaam.errors import InputError
from torchaam.ops.boxes import box_sizes, tight_boxes

FARTHEST = 1e7  # pixels; float32 has no fractions beyond
_USUAL_ERROR = 0.02  # object sizes; about that of a model from ten images


class Request(NamedTuple):
    """N objects to fit: from `boxes`, from `points`, or with neither from where they are found."""

    images: Sequence[Any]  # one per object
    boxes: np.ndarray | None = None  # (N, 4)
    points: Tensor | None = None  # (N, P, 2), on the CPU
    pinned: Tensor | None = None  # (N, P, 2), on the CPU; NaN where free

    def select(self, rows: list[int]) -> "Request":
        """`rows` are ascending."""
        if len(rows) == len(self.images):
            return self
        images = self.images
        columns: list[Any] = [None if column is None else column[rows] for column in self[1:]]
        chosen = images[rows] if isinstance(images, Tensor) else [images[row] for row in rows]
        return Request(chosen, *columns)


def checked_request(
    landmarks: int, images: Any, boxes: Any, points: Any, image_index: Any, pinned: Any
) -> Request:
    if boxes is not None and points is not None:
        raise InputError("give boxes or points to start from, not both")
    boxes = None if boxes is None else _checked_boxes(boxes)
    points = None if points is None else _checked_points(points, landmarks)
    starts = boxes if points is None else points
    count = None if starts is None else len(starts)
    if image_index is None:
        images = _per_object(as_image_list(images, count), count)
    else:
        index = np.asarray(image_index.cpu() if isinstance(image_index, Tensor) else image_index)
        _check_index(index, count)
        is_batch = index.any() and getattr(images, "ndim", 0) == 3  # an index above 0 needs several images
        images = _indexed(as_image_list(images, len(images) if is_batch else None, exact=True), index)
    if pinned is not None:
        pinned = torch.from_numpy(checked_pins(pinned, points, len(images), landmarks))
    return Request(images, boxes, None if points is None else torch.from_numpy(points), pinned)


def checked_drag(landmarks: int, points: Any, pinned: Any, errors: Any) -> list[Tensor]:
    """The (N, P, 2) points and pins of `AAM.follow`, and its (N, P) expected errors."""
    points = _checked_points(points, landmarks)
    if np.isnan(points).any():
        raise InputError("points must all be known; fit(image, points=...) finds those that are NaN")
    pinned = checked_pins(_rows_of("pinned", pinned, (landmarks, 2)), None, len(points), landmarks)
    if errors is None:
        sizes = box_sizes(tight_boxes(torch.from_numpy(points))).numpy()
        errors = np.repeat(_USUAL_ERROR * sizes[:, None], landmarks, 1)
    errors = _rows_of("expected_error", errors, (landmarks,))
    if len(errors) != len(points) or not (np.isfinite(errors) & (errors >= 0)).all():
        raise InputError(f"expected_error must be {len(points)} rows of finite numbers from 0")
    return [torch.from_numpy(each) for each in (points, pinned, errors)]


def checked_pins(pinned: Any, points: np.ndarray | None, count: int, landmarks: int) -> np.ndarray:
    """(N, P, 2), NaN where free, from such an array, or from a mask or indices into `points`."""
    given = np.asarray(pinned.detach().cpu() if isinstance(pinned, Tensor) else pinned)
    if given.dtype != bool and given.ndim >= 2:
        places = _rows_of("pinned", given, (landmarks, 2))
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


def _rows_of(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as float32 (N, *shape). A single one may come without its first axis."""
    array = as_numbers(name, values)
    if array.shape == shape or array.shape == (0,):
        return array.reshape(-1, *shape)
    if array.shape[1:] != shape:
        raise InputError(f"{name} must have shape (N, {', '.join(map(str, shape))}), not {array.shape}")
    return array


def _checked_boxes(values: Any) -> np.ndarray:
    boxes = _rows_of("boxes", values, (4,))
    good = (boxes[:, 2:] > boxes[:, :2]) & (np.maximum(boxes[:, 2:], -boxes[:, :2]) < FARTHEST)
    if not good.all():
        row = int(good.all(1).argmin())
        raise InputError(
            f"box {row} is {boxes[row].tolist()}; a box is left, top, right, bottom, and not empty"
        )
    return boxes


def _checked_points(values: Any, landmarks: int) -> np.ndarray:
    points = _rows_of("points", values, (landmarks, 2))
    points[np.isnan(points).any(-1)] = np.nan
    extent = np.fmax.reduce(points, 1) - np.fmin.reduce(points, 1)
    good = (extent.max(1) > 0) & ~(np.abs(points) >= FARTHEST).any((1, 2))
    if not good.all():
        raise InputError(f"points {int(good.argmin())} give no start: at least two must be finite and apart")
    return points


def _per_object(images: Sequence[Any], count: int | None) -> Sequence[Any]:
    if count is None or len(images) == count:
        return images
    if len(images) == 1 and count > 1:
        return [images[0]] * count
    raise InputError(f"{len(images)} images for {count} objects; image_index= lets objects share one")


def _check_index(index: np.ndarray, count: int | None) -> None:
    is_whole = index.ndim == 1 and (not len(index) or (index.dtype.kind in "iu" and index.min() >= 0))
    if not is_whole or count not in (None, len(index)):
        raise InputError("image_index must be whole numbers from 0, one per object")


def _indexed(images: Sequence[Any], index: np.ndarray) -> Sequence[Any]:
    if len(index) and index.max() >= len(images):
        raise InputError(f"image_index goes up to {index.max()}, but there are {len(images)} images")
    distinct = list(images)  # objects of one image must hold the very same item, to decode it once
    return [distinct[row] for row in index.tolist()]
