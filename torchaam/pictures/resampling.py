"""Reading an image through a warp, in its own colours and depth and with no aliasing."""

import os
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from torchaam.data.images import to_pixels
from torchaam.data.paths import suffix_of
from torchaam.ops.threads import parallel, spans
from torchaam.pictures.picture import as_depth, with_channels
from torchaam.pictures.warps import Warp

OPAQUE = 255
_TILE = 256  # pixels a side, so that a tile's arrays stay in the cache
# Means of blocks are quick, but let some aliasing through. They stop this many times above the final
# resolution, and a Lanczos filter does the rest.
_FILTERED = 4
_LEAST_FILTERED = 1.1  # image pixels to a picture's pixel; below this, only the finest grain would alias
_TAPS = 2  # pixels that bicubic interpolation reads to either side
_LANCZOS_REACH = 3


class Source(NamedTuple):
    """A decoded image."""

    pixels: np.ndarray  # (H, W, C)
    shrink: int  # by which the decoder has shrunk it
    darkest: float
    brightest: float

    @classmethod
    def of(cls, pixels: np.ndarray, shrink: int = 1) -> "Source":
        """Beyond 8 bits, black and white are the image's own extremes: few fill their type's range."""
        low, high = (0, 255) if pixels.dtype == np.uint8 else (float(pixels.min()), float(pixels.max()))
        return cls(with_channels(pixels), shrink, low, high)


class Resampled(NamedTuple):
    pixels: np.ndarray  # (H, W, C); beyond the image, its edge is repeated
    cover: np.ndarray  # (H, W): how far the image covers each pixel, from 0 to `OPAQUE`
    darkest: float  # of the image
    brightest: float


def decoder_shrink(image: Any, step: float) -> int:
    """How far to shrink `image` while decoding it, for a picture whose pixels are `step` of its own apart."""
    is_jpeg = isinstance(image, str | os.PathLike) and suffix_of(image) in (".jpg", ".jpeg")
    return 2 ** max(0, int(step / _FILTERED).bit_length() - 1) if is_jpeg else 1  # only JPEG gets quicker


def decode(image: Any, shrink: int) -> Source:
    """The readers give float32 for all that has more than 8 bits, so 16 bits are told by the values."""
    source = Source.of(to_pixels(image, shrink, colour=True), shrink)
    if source.pixels.dtype == np.uint8 or "float" in str(getattr(image, "dtype", "")):
        return source
    limits = np.iinfo(np.uint16 if source.darkest >= 0 else np.int16)
    if limits.min <= source.darkest and source.brightest <= limits.max:
        whole = source.pixels.astype(limits.dtype)
        if np.array_equal(whole, source.pixels):
            return source._replace(pixels=whole)
    return source


def resample(source: Source, warp: Warp, step: float = 1) -> Resampled:
    """The picture's pixels lie about `step` of the image's apart."""
    warp = warp.followed_by(_scaling(np.full(2, 1 / source.shrink)))
    image, warp = _filtered(source.pixels, warp, step / source.shrink)
    pixels = np.empty((*warp.size, image.shape[2]), source.pixels.dtype)
    cover = np.full(warp.size, OPAQUE, np.uint8)

    def draw(tile: tuple[slice, slice]) -> None:
        x, y = warp.positions(*tile)
        extremes = np.array([[x.min(), y.min()], [x.max(), y.max()]])
        window, corner = _window(image, extremes, _TAPS)
        values = _bicubic(window, x - corner[0], y - corner[1])
        pixels[tile] = as_depth(values.clip(source.darkest, source.brightest, out=values), pixels.dtype)
        height, width = image.shape[:2]
        if extremes.min() < 0 or (extremes[1] > (width - 1, height - 1)).any():
            inset = np.minimum(np.minimum(x, width - 1 - x), np.minimum(y, height - 1 - y))
            cover[tile] = np.rint(OPAQUE * (inset + 1).clip(0, 1))

    list(parallel(draw, tiles(warp.size)))
    return Resampled(pixels, cover, source.darkest, source.brightest)


def tiles(size: tuple[int, int]) -> list[tuple[slice, slice]]:
    return list(product(spans(size[0], _TILE), spans(size[1], _TILE)))


def _filtered(image: np.ndarray, warp: Warp, step: float) -> tuple[np.ndarray, Warp]:  # (H, W, C)
    """The part of the image that is read, shrunk to the picture's resolution, and the warp into that."""
    if step < _LEAST_FILTERED:
        return image, warp
    window, corner = _window(image, warp.reach, (_TAPS + _LANCZOS_REACH) * step)
    sides = np.array(window.shape[1::-1])
    width, height = np.ceil(sides / step).astype(int).tolist()
    if window.dtype == np.uint8 and window.shape[2] == 3:
        planes = [window]
    else:  # Pillow has colour only in 8 bits
        planes = list(window.transpose(2, 0, 1))
    shrunk = []
    for plane in planes:
        whole = Image.fromarray(plane if plane.dtype == np.uint8 else plane.astype(np.float32))
        shrunk.append(np.asarray(whole.resize((width, height), Image.Resampling.LANCZOS, None, _FILTERED)))
    return np.dstack(shrunk), warp.followed_by(_scaling((width, height) / sides, corner))


def _scaling(factors: np.ndarray, corner: Any = (0, 0)) -> np.ndarray:  # (2,) -> (2, 3)
    """Into an image that is cut at `corner` and then enlarged. A pixel's centre is its coordinate."""
    return np.column_stack([np.diag(factors), (0.5 - np.array(corner)) * factors - 0.5])


def _window(image: np.ndarray, points: np.ndarray, padding: float) -> tuple[np.ndarray, list[int]]:  # (V, 2)
    """The view of `image` around `points`, or of its nearest edge; and that view's left and top."""
    last = np.array(image.shape[1::-1]) - 1
    left, top = np.floor(points.min(0) - padding).clip(0, last).astype(int).tolist()
    right, bottom = np.ceil(points.max(0) + padding).clip(0, last).astype(int).tolist()
    return image[top : bottom + 1, left : right + 1], [left, top]


def _bicubic(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:  # (H, W, C), (h, w), (h, w)
    """(h, w, C) float32. All else here is NumPy, since torch would start threads inside each of ours."""
    height, width = image.shape[:2]
    grid = np.stack([(x + 0.5) * (2 / width) - 1, (y + 0.5) * (2 / height) - 1], -1)
    planes = torch.from_numpy(image.astype(np.float32)).permute(2, 0, 1)
    values = F.grid_sample(planes[None], torch.from_numpy(grid)[None], "bicubic", "border", False)
    return values[0].permute(1, 2, 0).numpy()
