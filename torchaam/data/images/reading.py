"""Image files and arrays as upright pixels."""

import math
import os
from typing import Any

import numpy as np
from PIL import Image

from torchaam.data.images.header import MAX_PIXELS, Header, ImageFile, checked_size
from torchaam.data.images.layout import channels_first, is_array
from torchaam.data.images.opening import blamed, open_file, open_page
from torchaam.data.images.pillow import PillowImage
from torchaam.data.images.pixels import finished
from torchaam.data.images.tiff import TiffFile
from torchaam.data.paths import PathLike
from torchaam.errors import InputError

_UINT8 = np.dtype(np.uint8)


def read_image(path: PathLike, shrink: int = 1, colour: bool = False) -> np.ndarray:
    """The upright grey image, (H // shrink, W // shrink): uint8 from 8-bit files, else float32.

    `shrink` is a power of two. A pixel is the mean of a block, counted from the upright top left.
    With `colour`, a colour file gives RGB in a last axis of 3, and a grey one stays grey.
    """
    _check_shrink(shrink)
    with open_page(path) as (file, page):
        return file.pixels(page, shrink, colour)


def read_header(path: PathLike) -> Header:
    with open_page(path) as (file, page):
        return file.header(page)


def page_interval(file: PathLike) -> float | None:
    """Seconds from one page of a stack or animation to the next, if the file says."""
    with blamed(file), open_file(os.fspath(file)) as opened:
        interval = opened.interval
        return interval if interval and 0 < interval < math.inf else None


def to_pixels(image: Any, shrink: int = 1, colour: bool = False) -> np.ndarray:
    """What `read_image` gives, for a path, a PIL image, an array or a tensor.

    Arrays are (H, W), (H, W, C) or (C, H, W), with C of 1, 3 (RGB) or 4 (RGBA).
    """
    if type(image) is np.ndarray and shrink == 1 and image.dtype is _UINT8 and image.ndim == 2:
        height, width = image.shape
        if height > 1 and width > 1 and height * width <= MAX_PIXELS:
            return np.ascontiguousarray(image)
    if isinstance(image, str | os.PathLike):
        return read_image(image, shrink, colour)
    _check_shrink(shrink)
    if isinstance(image, Image.Image):
        with blamed(getattr(image, "filename", "") or "PIL image"):
            return _as_file(image).pixels(0, shrink, colour)
    image_size(image)
    is_planar = channels_first(image)
    if not isinstance(image, np.ndarray):
        image = image.detach().cpu()
        image = (image.float() if image.is_floating_point() else image).numpy()  # NumPy has no bfloat16
    array = np.asarray(image)
    return finished(array.transpose(1, 2, 0) if is_planar else array, 1, shrink, colour)


def image_size(image: Any) -> tuple[int, int]:
    """The upright height and width of anything that `to_pixels` takes. Files are not decoded."""
    if is_array(image):
        shape = tuple(image.shape)
        return checked_size(*(shape[1:] if channels_first(image) else shape[:2]))
    if isinstance(image, str | os.PathLike):
        return read_header(image).upright
    if isinstance(image, Image.Image):
        with blamed(getattr(image, "filename", "") or "PIL image"):
            return _as_file(image).header(0).upright
    raise InputError(f"an image is a path, PIL image, array or tensor, not {type(image).__name__}")


def _as_file(image: Any) -> ImageFile:
    """A PIL image's current frame. A TIFF that is not yet loaded is read as its file would be."""
    if image.format == "TIFF" and image.tile:
        return TiffFile(image.fp, image.tag_v2.offset)
    return PillowImage(image)


def _check_shrink(shrink: int) -> None:
    if shrink < 1 or shrink & (shrink - 1):
        raise InputError(f"shrink must be a power of two, not {shrink}")
