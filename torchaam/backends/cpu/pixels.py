"""Turning arrays grey and shrinking them. By Pillow or NumPy that would take longer than a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from torchaam.backends.cpu.compiling import entry_point
from torchaam.backends.cpu.memory import ahead, data, f32, octets
from torchaam.data.images import channels_first, image_size, to_pixels
from torchaam.data.images.pixels import shrunk
from torchaam.ops.colour import BYTE_LUMA


def quick_pixels(image: Any, shrink: int = 1, colour: bool = False) -> ndarray:
    """What `to_pixels` gives."""
    if not isinstance(image, ndarray | Tensor):
        return to_pixels(image, shrink, colour)
    is_bytes = image.dtype == (torch.uint8 if isinstance(image, Tensor) else np.uint8)
    if is_bytes and image.ndim == 3 and not colour:
        image_size(image)  # which refuses what is no image
        array = image.numpy(force=True) if isinstance(image, Tensor) else image
        array = array.transpose(1, 2, 0) if channels_first(image) else array
        if array.shape[2] == 3:  # Pillow is quick with four
            image = _weighted(array, BYTE_LUMA, 0.5, np.uint8)
    pixels = to_pixels(image, 1, colour)
    if shrink == 1 or pixels.ndim > 2 or pixels.dtype != np.uint8 or min(pixels.shape) < 2 * shrink:
        return shrunk(pixels, shrink)
    out = np.empty((pixels.shape[0] // shrink, pixels.shape[1] // shrink), np.uint8)
    sums = np.empty((2, pixels.shape[1]), np.uint32)
    _average_blocks(pixels.ctypes.data, shrink.bit_length() - 1, sums, out)
    return out


def mixed(arrays: Sequence[ndarray], mix: Sequence[float] | None) -> Sequence[ndarray]:
    """With a `mix`, each (H, W, 3) array as the (H, W) sum of its red, green and blue with those weights."""
    if mix is None:
        return arrays

    def summed(rgb: ndarray) -> ndarray:
        return _weighted(rgb, mix, 0.0, f32) if rgb.dtype == np.uint8 else rgb @ np.array(mix, f32)

    return [summed(each) if each.ndim == 3 else each for each in arrays]


def _weighted(rgb: ndarray, weights: Sequence[float], offset: float, dtype: type) -> ndarray:
    """(H, W) from uint8 (H, W, 3) with any strides."""
    red, green, blue = weights
    if rgb.strides[2] < 0:  # OpenCV's blue, green and red, which the caller has reversed
        rgb, red, blue = rgb[..., ::-1], blue, red
    out: ndarray = np.empty(rgb.shape[:2], dtype)
    _sum_rows(rgb.ctypes.data, rgb.strides, np.array((red, green, blue, offset), f32), out)
    return out


@entry_point
def _sum_rows(address: int, strides: tuple[int, int, int], terms: ndarray, out: ndarray) -> None:
    (down, across, deeper), width = strides, out.shape[1]
    red, green, blue, offset = data(terms)[0], data(terms)[1], data(terms)[2], data(terms)[3]
    for y in range(out.shape[0]):
        row, sums = octets(address + y * down), ahead(data(out), y * width)
        if across == 3 and deeper == 1:  # a loop is vectorised only if its strides are known, or one
            for x in range(width):
                sums[x] = offset + red * row[3 * x] + green * row[3 * x + 1] + blue * row[3 * x + 2]
        else:
            greens, blues = ahead(row, deeper), ahead(row, 2 * deeper)
            for x in range(width):
                at = x * across
                sums[x] = offset + red * row[at] + green * greens[at] + blue * blues[at]


@entry_point
def _average_blocks(address: int, level: int, sums: ndarray, out: ndarray) -> None:
    """`out` is the image at `address`, halved `level` times. `sums` is two of that image's rows long."""
    stride, width, half = sums.shape[1], out.shape[1], np.uint32(1 << 2 * level >> 1)
    for y in range(out.shape[0]):
        own, spare, row = data(sums), ahead(data(sums), stride), octets(address + (y << level) * stride)
        for x in range(stride):
            own[x] = row[x] + row[stride + x]
        for below in range(2, 1 << level):
            for x in range(stride):
                own[x] += row[below * stride + x]
        for left in range(level - 1, 0, -1):  # in pairs, which is vectorised
            for x in range(width << left):
                spare[x] = own[2 * x] + own[2 * x + 1]
            own, spare = spare, own
        for x in range(width):
            data(out)[y * width + x] = np.uint32(own[2 * x] + own[2 * x + 1] + half) >> (2 * level & 31)
