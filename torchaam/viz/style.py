"""The colours, dot sizes and tones that all pictures share."""

from typing import Any

import numpy as np
import torch

from torchaam.data.formats.record import LIKELY

GOOD, DOUBTFUL, LABEL = "#2ee6a8", "#ff5a47", "#ffd23f"  # a fit that is ok, one that is not, and a label
RING = 1.6  # a ring's radius, in dots' radii
INK, MUTED = "#1c2430", "#5d6878"
# Okabe and Ito's palette, whose colours the colour-blind tell apart, less its black.
_IDENTITIES = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00")


def identity_colour(identity: int) -> str:
    return _IDENTITIES[identity % len(_IDENTITIES)]


def are_unlikely(likelihood: Any) -> np.ndarray:
    """Which landmarks are drawn as rings, and without their lines. Shape tells them apart, not colour."""
    return on_host(likelihood) < LIKELY


def segments(points: np.ndarray, lines: Any) -> np.ndarray:
    """(L, 2, 2): the ends of those `lines`, pairs of indices into `points` (P, 2), that have no NaN end."""
    ends = points[np.asarray(lines, int).reshape(-1, 2)]
    return ends[np.isfinite(ends).all((1, 2))]


def dot_radius(extent: float, landmarks: int, side: float) -> float:
    """For dots that show, yet seldom touch, on an object of `extent` in a picture of `side`."""
    return min(0.12 * extent / max(landmarks, 40) ** 0.5, side / 130)


def tone_range(pixels: np.ndarray) -> tuple[float, float]:  # (H, W) or (H, W, 3)
    """The values to show as black and as white. A few hot pixels do not darken the rest."""
    step = max(1, min(pixels.shape[:2]) // 200)
    low, high = np.percentile(pixels[::step, ::step].astype(float), [0.2, 99.8]).tolist()
    return (low, high) if high > low else (float(pixels.min()), float(pixels.max()))


def stretched(pixels: np.ndarray, tones: tuple[float, float] | None = None) -> np.ndarray:
    """uint8, from (H, W) or (H, W, 3) `pixels` in any range, by their `tone_range` or the one given."""
    low, high = tones or tone_range(pixels)
    return ((pixels.clip(low, high) - low) * (255 / (high - low or 1))).round().astype(np.uint8)


def on_host(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu().double() if isinstance(values, torch.Tensor) else values, float)


def plain(text: str, most: int) -> str:
    """`text` on one line of at most `most` characters. In matplotlib, draw it with parse_math=False."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    return text if len(text) <= most else "…" + text[1 - most :]
