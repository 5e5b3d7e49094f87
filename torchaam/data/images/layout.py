"""What the axes of an array or tensor mean. NumPy has channels last, and torch has them first."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from torchaam.data.images.opening import pages_of
from torchaam.errors import InputError

_CHANNELS = (1, 3, 4)  # grey, RGB and RGBA


def is_array(image: Any) -> bool:
    """Whether `image` is a NumPy array or a tensor, told without importing torch."""
    return isinstance(image, np.ndarray) or hasattr(image, "detach")


def channels_first(image: Any) -> bool:
    """Whether one array or tensor is (C, H, W). Where either end could be C, its library's rule decides."""
    shape = tuple(image.shape)
    if len(shape) == 2:
        return False
    if len(shape) != 3 or (shape[0] not in _CHANNELS and shape[2] not in _CHANNELS):
        raise InputError(f"an image is (H, W), (H, W, C) or (C, H, W) with C of 1, 3 or 4, not {shape}")
    if shape[0] == 1 or shape[2] == 1:  # no image is one pixel high or wide
        return shape[0] == 1
    return shape[2] not in _CHANNELS if isinstance(image, np.ndarray) else shape[0] in _CHANNELS


def crop(image: Any, left: int, top: int, right: int, bottom: int) -> Any:
    """A view of one array or tensor, so that only this part has to be converted."""
    if channels_first(image):
        return image[:, top:bottom, left:right]
    return image[top:bottom, left:right]


def thinned(image: Any, side: int) -> Any:
    """`side` × `side` evenly spread pixels of one array or tensor."""
    first = int(channels_first(image))
    rows, columns = (
        (2 * np.arange(side) + 1) * length // (2 * side) for length in image.shape[first : first + 2]
    )
    return image[:, rows[:, None], columns] if first else image[rows[:, None], columns]


def as_image_list(images: Any, count: int | None = None, exact: bool = False) -> Sequence[Any]:
    """One image or many, as a sequence of images. A batch on a GPU is returned as it is.

    A file of several pages is a batch, as an array of them would be.
    `count` is the number of boxes or objects, if known. They may all lie in one image, unless `exact`.
    """
    if isinstance(images, list | tuple):
        return images
    if is_array(images):
        return _split(images, count, exact)
    if isinstance(images, str | os.PathLike):
        pages = pages_of(images)
        return pages if len(pages) > 1 and count in (None, len(pages)) else [images]
    if isinstance(images, Image.Image):
        return [images]
    if not isinstance(images, Iterable):
        raise InputError(f"images must be arrays, tensors, PIL images or paths, not {type(images).__name__}")
    return list(images)


def _split(images: Any, count: int | None, exact: bool) -> Sequence[Any]:
    is_numpy = isinstance(images, np.ndarray)
    if is_numpy and images.ndim == 1 and images.dtype.kind in "OU":  # paths, or images of several sizes
        return images.tolist()
    if images.ndim > 4:
        raise InputError(f"a batch of images has 3 or 4 axes, not the shape {tuple(images.shape)}")
    if images.ndim <= 2 or (images.ndim == 3 and not _is_batch(images, count, exact)):
        return [images]
    if is_numpy or not images.is_cpu or images.is_floating_point():
        return images
    if images.ndim == 4 and images.shape[1] in _CHANNELS:
        images = images.movedim(1, 3)
    return images.numpy()  # its rows are quicker to take, and the CPU kernel reads them in place


def _is_batch(images: Any, count: int | None, exact: bool) -> bool:
    """Whether three axes are (N, H, W)."""
    length = len(images)
    if images.shape[2] in _CHANNELS:
        return False
    if length not in (3, 4):
        return True
    if exact and count in (1, length):
        return count == length
    if isinstance(images, np.ndarray):
        if count in (None, length):
            return True
        kind, as_greys = "an array", f"give {length} boxes or shapes, or image_index="
    else:
        if count != length:
            return False
        kind, as_greys = "a tensor", "pass images[:, None]"
    raise InputError(
        f"{kind} of shape {tuple(images.shape)} for {count} object{'s' * (count != 1)} could be one colour "
        f"image or {length} grey ones. For one colour image, pass [image]; for grey ones, {as_greys}"
    )
