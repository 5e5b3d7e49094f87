"""Landmarks drawn into an image's own pixels, without matplotlib."""

import os
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from torchaam.data.images import image_size, to_pixels
from torchaam.files import atomic
from torchaam.viz.style import DOUBTFUL, GOOD, dot_radius, on_host, stretched

LONGEST_SIDE = 2048


def save_overlay(path: str | os.PathLike[str], image: Any, points: Any, ok: Any = None) -> None:
    """Write what `overlay` gives, in the format of `path`'s suffix."""
    picture = Image.fromarray(overlay(image, points, ok))
    with atomic(path) as partial:
        picture.save(partial, quality=90, compress_level=1)


def overlay(image: Any, points: Any, ok: Any = None, longest: int | None = LONGEST_SIDE) -> np.ndarray:
    """(H, W, 3) uint8: `image` with `points` (M, P, 2) in green, or in red where `ok` (M,) is false.

    The image is halved until no side is over `longest`.
    """
    shrink = 1 if longest is None else 2 ** ((max(image_size(image)) - 1) // longest).bit_length()
    pixels = to_pixels(image, shrink, colour=True)
    pixels = pixels if pixels.dtype == np.uint8 else stretched(pixels)
    pixels = pixels.copy() if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, 2)
    shapes = (on_host(points) + 0.5) / shrink - 0.5
    shapes = shapes[None] if shapes.ndim == 2 else shapes
    for shape, good in zip(shapes, np.ones(len(shapes)) if ok is None else on_host(ok).ravel(), strict=True):
        shape = shape[(np.abs(shape) < 2 * max(pixels.shape)).all(1)]  # drops NaN too
        if len(shape):
            radius = max(1.1, dot_radius(np.ptp(shape, axis=0).max(), len(shape), max(pixels.shape)))
            _stamp(pixels, shape, radius * 1.4, "black")
            _stamp(pixels, shape, radius, GOOD if good else DOUBTFUL)
    return pixels


def _stamp(pixels: np.ndarray, centres: np.ndarray, radius: float, colour: str) -> None:
    """Blend smooth discs in, at sub-pixel `centres` (P, 2). Pillow's own are jagged and on whole pixels."""
    steps = np.arange(-int(radius) - 1, int(radius) + 2)
    places = centres.round().astype(int)[:, None] + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    cover = (radius + 0.5 - np.linalg.norm(places - centres[:, None], axis=2)).clip(0, 1)
    inside = (cover > 0) & ((places >= 0) & (places < pixels.shape[1::-1])).all(2)
    order = cover[inside].argsort()  # where discs overlap, the fullest cover is written last
    (x, y), cover = places[inside][order].T, cover[inside][order, None]
    pixels[y, x] = (pixels[y, x] * (1 - cover) + cover * ImageColor.getrgb(colour)).round()
