"""Decoded arrays in the one form that the library uses: (H, W) or RGB (H, W, 3), uint8 or float32."""

import numpy as np
from PIL import Image

from torchaam.data.images.orientation import turn_pixels
from torchaam.errors import InputError
from torchaam.ops.colour import LUMA

_LUMA = np.array(LUMA, np.float32)
_BAND = 2**18  # pixels: 1 MB in Pillow's layout


def finished(stored: np.ndarray, orientation: int, shrink: int, colour: bool) -> np.ndarray:
    """What `read_image` gives, from the array that a decoder gave."""
    return shrunk(turn_pixels(_plain(stored, colour), orientation), shrink)


def inverted(pixels: np.ndarray, bits: int) -> np.ndarray:
    """For files in which larger values are darker. Whole numbers keep the range that `bits` gives."""
    if pixels.dtype.kind == "u":
        return (2**bits - 1) - pixels
    return -pixels if pixels.dtype.kind == "f" else ~pixels


def _plain(array: np.ndarray, colour: bool) -> np.ndarray:
    """From real numbers (H, W) or (H, W, C), with C from 1 to 4. Alpha is dropped."""
    if array.dtype.kind not in "buif":
        raise InputError(f"an image holds real numbers, not {array.dtype}")
    if array.dtype == bool:
        array = array * np.uint8(255)
    if array.ndim == 3 and array.shape[2] < 3:
        array = array[..., 0]
    if array.ndim == 3 and colour:
        array = array[..., :3]
    to_luma = array.ndim == 3 and not colour
    if array.dtype == np.uint8:
        return _luma_of_bytes(array) if to_luma else array
    with np.errstate(over="ignore", invalid="ignore"):
        pixels = array.astype(np.float32, copy=False)
        if to_luma:
            pixels = pixels[..., 0] * _LUMA[0] + pixels[..., 1] * _LUMA[1] + pixels[..., 2] * _LUMA[2]
    if array.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
        known = pixels[finite] if finite.any() else np.zeros(1, np.float32)
        pixels = np.nan_to_num(pixels, nan=known.mean(dtype=float), posinf=known.max(), neginf=known.min())
    return pixels


def _luma_of_bytes(rgb: np.ndarray) -> np.ndarray:
    """In bands, so that Pillow's copy stays in the cache: that halves the time for a large image."""
    grey, rows = np.empty(rgb.shape[:2], np.uint8), max(1, _BAND // rgb.shape[1])
    for top in range(0, len(rgb), rows):
        grey[top : top + rows] = np.asarray(Image.fromarray(rgb[top : top + rows]).convert("L"))
    return grey


def shrunk(pixels: np.ndarray, shrink: int) -> np.ndarray:
    """The means of whole `shrink` x `shrink` blocks, C-contiguous and at least 2 x 2."""
    if shrink == 1:
        return np.require(pixels, requirements=["C", "W"])
    if pixels.ndim == 3 and pixels.dtype != np.uint8:  # Pillow has no mode for float colour
        return np.stack([shrunk(pixels[..., channel], shrink) for channel in range(3)], axis=2)
    height, width = pixels.shape[:2]
    if min(height, width) < 2 * shrink:
        padding = (0, max(0, 2 * shrink - height)), (0, max(0, 2 * shrink - width)), (0, 0)
        return shrunk(np.pad(pixels, padding[: pixels.ndim], mode="edge"), shrink)
    if shrink == 2 and pixels.ndim == 2 and pixels.dtype == np.uint8:  # as Pillow does it, in half the time
        rows = np.add(pixels[: height - 1 : 2], pixels[1::2], dtype=np.uint16)
        return ((rows[:, : width - 1 : 2] + rows[:, 1::2] + 2) >> 2).astype(np.uint8, order="C")
    whole_blocks = (0, 0, width - width % shrink, height - height % shrink)
    return np.array(Image.fromarray(pixels).reduce(shrink, whole_blocks))
