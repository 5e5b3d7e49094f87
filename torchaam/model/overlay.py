"""Landmarks drawn into an image's own pixels, without matplotlib."""

import os
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from torchaam.data.images import image_size, to_pixels
from torchaam.data.images.writing import write_png
from torchaam.data.paths import suffix_of
from torchaam.errors import InputError
from torchaam.files import atomic
from torchaam.viz import style
from torchaam.viz.style import DOUBTFUL, GOOD, on_host

LONGEST_SIDE = 2048
_LEAST_DOT, _LEAST_RING, _LEAST_TEXT = 1.1, 2.8, 11  # pixels: radii and a height that can still be made out


def save_overlay(
    path: str | os.PathLike[str], image: Any, points: Any, ok: Any = None, **options: Any
) -> None:
    """Write what `overlay` gives, in the format of `path`'s suffix."""
    pixels = overlay(image, points, ok, **options)
    with atomic(path) as partial:
        if suffix_of(path) == ".png":
            write_png(partial, pixels)
        else:
            Image.fromarray(pixels).save(partial, quality=90)


def overlay(
    image: Any,
    points: Any,
    ok: Any = None,
    longest: int | None = LONGEST_SIDE,
    *,
    likelihood: Any = None,
    lines: Any = (),
    identities: Any = None,
) -> np.ndarray:
    """(H, W, 3) uint8: `image` with `points` (M, P, 2) in green, or in red where `ok` (M,) is false.

    Args:
        longest: the image is halved until no side is over this.
        likelihood: (M, P). Unlikely landmarks are drawn as rings, and without their lines.
        lines: pairs of landmarks to join, such as `aam.lines`.
        identities: (M,) whole numbers. Each is written beside its object, and colours it while it is `ok`.
    """
    shrink = 1 if longest is None else 2 ** ((max(image_size(image)) - 1) // longest).bit_length()
    pixels = to_pixels(image, shrink, colour=True)
    pixels = pixels if pixels.dtype == np.uint8 else style.stretched(pixels)
    pixels = (pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)).copy("C")  # `_stamp` views it flat
    shapes = (on_host(points) + 0.5) / shrink - 0.5
    shapes = shapes[None] if shapes.ndim == 2 else shapes
    shapes[~(np.abs(shapes) < 2 * max(pixels.shape)).all(2)] = np.nan
    count, landmarks = len(shapes), shapes.shape[1:2]
    are_ok, numbers = _given("ok", ok, (count,)), _given("identities", identities, (count,))
    are_rings = style.are_unlikely(_given("likelihood", likelihood, (count, *landmarks)))
    for shape, is_ok, number, is_ring in zip(shapes, are_ok, numbers.astype(int), are_rings):
        if np.isnan(shape).all():
            continue
        colour = DOUBTFUL if not is_ok else GOOD if identities is None else style.identity_colour(number)
        _draw_object(pixels, shape, is_ring, lines, colour)
        if identities is not None:
            _write(pixels, shape, f"{number}" if is_ok else f"{number}?", colour)
    return pixels


def _given(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """An optional argument in its `shape`; ones if it is None."""
    values = np.ones(shape) if values is None else on_host(values)
    if values.size != np.prod(shape):
        raise InputError(f"{name} must be {shape} for these points, not {values.shape}")
    return values.reshape(shape)


def _draw_object(pixels: np.ndarray, shape: np.ndarray, is_ring: np.ndarray, lines: Any, colour: str) -> None:
    """`shape` is (P, 2), with NaN for what is not drawn, and `is_ring` is (P,)."""
    is_drawn = ~np.isnan(shape[:, 0])
    extent = np.ptp(shape[is_drawn], axis=0).max()
    radius = max(_LEAST_DOT, style.dot_radius(extent, is_drawn.sum(), max(pixels.shape)))
    ends = style.segments(np.where(is_ring[:, None], np.nan, shape), lines)
    if len(ends):  # a line is a row of small discs, so close that they merge
        half_width = max(0.5, 0.3 * radius)
        counts = np.ceil(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1) / half_width).astype(int) + 1
        along = np.concatenate([np.linspace(0, 1, count) for count in counts])[:, None]
        starts, stops = ends.repeat(counts, 0).swapaxes(0, 1)
        _stamp(pixels, starts + along * (stops - starts), half_width, colour)
    dots, rings, ring = (
        shape[is_drawn & ~is_ring],
        shape[is_drawn & is_ring],
        max(_LEAST_RING, style.RING * radius),
    )
    _stamp(pixels, rings, 0.4 * ring, "black", around=ring)
    _stamp(pixels, rings, 0.2 * ring, colour, around=ring)
    _stamp(pixels, dots, 1.4 * radius, "black")
    _stamp(pixels, dots, radius, colour)


def _stamp(pixels: np.ndarray, centres: np.ndarray, radius: float, colour: str, around: float = 0) -> None:
    """Blend smooth discs in, at sub-pixel `centres` (P, 2). Pillow's own are jagged and on whole pixels.

    With `around`, they are rings: what lies within `radius` of a circle of that size.
    """
    if not len(centres):
        return
    steps = np.arange(-int(radius + around) - 1, int(radius + around) + 2)
    xs, ys = centres.round().astype(int).T[..., None] + steps  # (P, S) each: a square around every centre
    across, down = xs - centres[:, :1], ys - centres[:, 1:]
    across[(xs < 0) | (xs >= pixels.shape[1])] = down[(ys < 0) | (ys >= pixels.shape[0])] = np.inf
    cover = radius + 0.5 - np.abs(np.sqrt(across[:, None] ** 2 + down[..., None] ** 2) - around)
    inside = np.flatnonzero(cover > 0)
    cover = np.minimum(cover.take(inside), 1)
    order = cover.argsort()  # where discs overlap, the fullest cover is written last
    at = (ys[..., None] * pixels.shape[1] + xs[:, None]).take(inside[order])
    flat, cover = pixels.reshape(-1, 3), cover[order, None]
    flat[at] = (flat.take(at, 0) * (1 - cover) + cover * ImageColor.getrgb(colour)).round()


def _write(pixels: np.ndarray, shape: np.ndarray, text: str, colour: str) -> None:
    """Put `text` above the highest point of `shape` (P, 2), or as near to there as the picture allows."""
    size = max(_LEAST_TEXT, max(pixels.shape) // 40)
    extent = np.array([len(text) * size, round(1.4 * size)])
    corner = shape[np.nanargmin(shape[:, 1])] - extent * (0.5, 1.2)
    left, top = np.minimum(corner, pixels.shape[1::-1] - extent).clip(0).astype(int)
    window = pixels[top : top + extent[1], left : left + extent[0]]
    picture = Image.fromarray(window)
    options: dict[str, Any] = {"font_size": size, "stroke_width": max(1, size // 10), "stroke_fill": "black"}
    ImageDraw.Draw(picture).text(tuple(extent / 2), text, colour, anchor="mm", **options)
    window[:] = picture
