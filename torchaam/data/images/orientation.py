"""EXIF orientation, applied alike to pixels and to points."""

import struct
from typing import Any

import numpy as np
from PIL import ExifTags, Image

# From stored to upright: flip x, flip y, then swap the axes.
TURNS = {
    1: (False, False, False),
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}
_METADATA = frozenset({"exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"})


def orientation_in(info: dict[Any, Any]) -> int:
    """The orientation in a Pillow image's `info`: that of EXIF, else that of XMP, else 1."""
    if _METADATA.isdisjoint(info):
        return 1
    blank = Image.Image()  # getexif() on the image itself would decode a PNG
    blank.info = info
    try:
        orientation = blank.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):  # viewers show such a file as stored
        return 1
    return int(orientation) if orientation in TURNS else 1


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if TURNS[orientation][2] else size


def turn_pixels(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """An upright view of stored `pixels` (H, W) or (H, W, C)."""
    flip_x, flip_y, swap = TURNS[orientation]
    pixels = pixels[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
    return pixels.swapaxes(0, 1) if swap else pixels


def turn_points(points: np.ndarray, size: tuple[int, int], orientation: int) -> np.ndarray:
    """Where `points` (P, 2), in a stored image of `size` (height, width), lie in the upright one."""
    flip_x, flip_y, swap = TURNS[orientation]
    points = np.where([flip_x, flip_y], np.array(size[::-1]) - 1 - points, points)
    return points[:, ::-1] if swap else points


def turn_box(box: np.ndarray, size: tuple[int, int], orientation: int) -> np.ndarray:
    """The same for a `box` (4,)."""
    return np.sort(turn_points(box.reshape(2, 2), size, orientation), axis=0).ravel()


def inverse(orientation: int) -> int:
    """The orientation that leads from the upright image back to the stored one."""
    return {6: 8, 8: 6}.get(orientation, orientation)
