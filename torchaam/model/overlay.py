"""Landmarks drawn into an image's own pixels, without matplotlib."""

import os
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageColor

from torchaam.data.images import image_size, to_pixels
from torchaam.files import atomic

GOOD, DOUBTFUL, LABEL = "#2ee6a8", "#ff5a47", "#ffd23f"  # a fit that is ok, one that is not, and a label
LONGEST_SIDE = 2048


def save_overlay(path: str | os.PathLike[str], image: Any, points: Any, ok: Any = None) -> None:
    """Write what `overlay` gives, in the format of `path`'s suffix."""
    picture = Image.fromarray(overlay(image, points, ok))
    with atomic(path) as partial:
        picture.save(partial, quality=90, compress_level=1)


def overlay(image: Any, points: Any, ok: Any = None, longest: int | None = LONGEST_SIDE) -> np.ndarray:
    """(H, W, 3) uint8: `image` with `points` (M, P, 2) in green, or in red where `ok` (M,) is false.

    The image is halved until no side is over `longest`. An (H, W, 3) uint8 array, such as a video frame,
    keeps its colour. Anything else is shown in grey, as the model sees it.
    """
    shrink = 1 if longest is None else 2 ** ((max(image_size(image)) - 1) // longest).bit_length()
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        pixels = np.array(Image.fromarray(image).reduce(shrink))
    else:
        grey = to_pixels(image, shrink)
        pixels = np.repeat((grey if grey.dtype == np.uint8 else stretched(grey))[..., None], 3, 2)
    shapes = (on_host(points) + 0.5) / shrink - 0.5
    shapes = shapes[None] if shapes.ndim == 2 else shapes
    for shape, good in zip(shapes, np.ones(len(shapes)) if ok is None else on_host(ok).ravel(), strict=True):
        shape = shape[(np.abs(shape) < 2 * max(pixels.shape)).all(1)]  # drops NaN too
        if len(shape):
            radius = max(1.1, dot_radius(np.ptp(shape, axis=0).max(), len(shape), max(pixels.shape)))
            _stamp(pixels, shape, radius * 1.4, "black")
            _stamp(pixels, shape, radius, GOOD if good else DOUBTFUL)
    return pixels


def dot_radius(extent: float, landmarks: int, side: float) -> float:
    """For dots that show, yet seldom touch, on an object of `extent` in a picture of `side`."""
    return min(0.12 * extent / max(landmarks, 40) ** 0.5, side / 130)


def stretched(grey: np.ndarray) -> np.ndarray:
    """uint8, whatever the range of `grey` (H, W) was. A few hot pixels do not darken the rest."""
    step = max(1, min(grey.shape) // 200)
    low, high = np.percentile(grey[::step, ::step].astype(float), [0.2, 99.8]).tolist()
    low, high = (low, high) if high > low else (float(grey.min()), float(grey.max()))
    return ((grey.clip(low, high) - low) * (255 / (high - low or 1))).round().astype(np.uint8)


def on_host(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu().double() if isinstance(values, torch.Tensor) else values, float)


def _stamp(pixels: np.ndarray, centres: np.ndarray, radius: float, colour: str) -> None:
    """Blend smooth discs in, at sub-pixel `centres` (P, 2). Pillow's own are jagged and on whole pixels."""
    steps = np.arange(-int(radius) - 1, int(radius) + 2)
    places = centres.round().astype(int)[:, None] + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    cover = (radius + 0.5 - np.linalg.norm(places - centres[:, None], axis=2)).clip(0, 1)
    inside = (cover > 0) & ((places >= 0) & (places < pixels.shape[1::-1])).all(2)
    order = cover[inside].argsort()  # where discs overlap, the fullest cover is written last
    (x, y), cover = places[inside][order].T, cover[inside][order, None]
    pixels[y, x] = (pixels[y, x] * (1 - cover) + cover * ImageColor.getrgb(colour)).round()
