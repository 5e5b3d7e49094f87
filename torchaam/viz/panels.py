"""Small pictures with landmarks on them, for a figure or a page to lay out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from torchaam.data.images import image_size, to_pixels
from torchaam.errors import InputError
from torchaam.ops.boxes import tight_boxes
from torchaam.viz.style import dot_radius, on_host, segments, stretched


class Layer(NamedTuple):
    """One object of a panel, as it is drawn."""

    colour: str
    lines: np.ndarray  # (L, 2, 2)
    dots: np.ndarray  # (P, 2); NaN is not drawn
    rings: np.ndarray  # (R, 2)


@dataclass
class Panel:
    pixels: np.ndarray  # (H, W) or (H, W, 3) uint8
    marks: dict[str, np.ndarray] = field(default_factory=dict)  # by colour, (P, 2) in `pixels`; NaN is hidden
    title: str = ""
    note: str = ""
    dots: float = 1.0  # their size, against the usual
    lines: Sequence[Sequence[int]] = ()  # pairs of landmarks
    hollow: dict[str, np.ndarray] = field(default_factory=dict)  # by colour, (P,): which marks are rings

    @property
    def radius(self) -> float:
        side = max(self.pixels.shape[:2])
        return self.dots * dot_radius(0.55 * side, max(map(len, self.marks.values()), default=1), side)

    @property
    def layers(self) -> Iterator[Layer]:
        for colour, points in self.marks.items():
            is_ring = self.hollow.get(colour, np.zeros(len(points), bool))
            dots = np.where(is_ring[:, None], np.nan, points)
            rings = points[is_ring & np.isfinite(points).all(1)]
            yield Layer(colour, segments(dots, self.lines), dots, rings)

    @property
    def links(self) -> np.ndarray:
        """(L, 2, 2): where there are two sets of marks, the lines that join each landmark's pair."""
        if len(self.marks) != 2:
            return np.zeros((0, 2, 2))
        pairs = np.stack(list(self.marks.values()), 1)
        return pairs[np.isfinite(pairs).all((1, 2))]


def usual_aspect(points: Any) -> float:  # (N, P, 2)
    """Width over height, for panels that suit these objects."""
    boxes = on_host(tight_boxes(torch.as_tensor(points[:200])))
    boxes = boxes[np.isfinite(boxes).all(1)]
    sides = boxes[:, 2:] - boxes[:, :2] + 1
    return float(np.median(sides[:, 0] / sides[:, 1]).clip(0.9, 1.7)) if len(sides) else 1.0


def closeup(
    image: Any, marks: dict[str, Any], title: str, note: str, aspect: float, width: int = 400, **style: Any
) -> Panel:
    """The part of `image` around `marks`. An unreadable image gives a blank panel that says so.

    `style` holds the panel's `lines` and `hollow`.
    """
    size = np.array([width, round(width / aspect)])
    marks = {colour: on_host(points) for colour, points in marks.items()}
    try:
        bounds = np.array(image_size(image)[::-1])
        corner, step = _window(np.concatenate(list(marks.values())), bounds, size)
        shrink = 2 ** max(0, int(step).bit_length() - 1)
        pixels = to_pixels(image, shrink, colour=True)
    except InputError:
        return Panel(np.full(size[::-1], 40, np.uint8), {}, title, "the image cannot be read")
    low, high = corner / shrink, (corner + size * step) / shrink
    left, top = np.clip(low, 0, np.array(pixels.shape[1::-1]) - 1).astype(int)
    right, bottom = np.maximum(np.ceil(high), (left + 1, top + 1)).astype(int)
    extent = (*(low - (left, top)), *(high - (left, top)))
    view = Image.fromarray(stretched(pixels[top:bottom, left:right])).transform(
        (size[0], size[1]), Image.Transform.EXTENT, extent, Image.Resampling.BICUBIC, fillcolor="#282828"
    )
    # Points far off are drawn nearer, still outside the panel.
    local = {c: ((points + 0.5 - corner) / step - 0.5).clip(-1e5, 1e5) for c, points in marks.items()}
    return Panel(np.asarray(view), local, title, note, dots=max(1, 540 / width), **style)


def _window(points: np.ndarray, bounds: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, float]:
    """The (2,) corner of a view of `size` that holds `points` (M, 2), and image pixels per pixel of it."""
    points = points[np.isfinite(points).all(1)]
    points = (
        (points + 0.5).clip(-0.2 * bounds, 1.2 * bounds) if len(points) else np.stack([0 * bounds, bounds])
    )
    low, high = points.min(0), points.max(0)
    needed = max(float(((high - low) / size).max()), 8 / size.max())
    step = max(1.08 * needed, min(1.4 * needed, float((bounds / size).min())))
    span = size * step
    corner = (low + high - span) / 2
    within = np.where(span < bounds, corner.clip(0, bounds - span), (bounds - span) / 2)
    return within.clip(high - 0.98 * span, low - 0.02 * span), step
