"""The plot of a tracked video: the paths on its first frame, and the likelihoods over time.

It is drawn with Pillow: importing and laying out a matplotlib figure takes as long as tracking 500 frames.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont

from torchaam.viz.style import INK, MUTED, identity_colour, plain, stretched

# Lengths are in pixels of the plot.
_WIDTH, _MAP_HEIGHT = 1100, 570
_ROW, _LOWEST, _TALLEST = 17, 90, 700  # for a row of likelihoods, and for all
_MARGIN, _TICK, _DOT = 50, 4, 5
_NAMED = 40  # rows at most that get a label each
_BACKGROUND = 1200  # pixels at most along its longer side
_FINE = 2  # paths are drawn so many times too large and then shrunk, which smooths them
_SHADES = matplotlib.colormaps["viridis"].with_extremes(bad="#eceff3")
_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")  # Pillow's own has few letters

Ticks = list[tuple[float, str]]  # each with its share of the way along the axis


class Trace(NamedTuple):
    """The S rows of one track."""

    at: np.ndarray  # (S,) indices into the times
    ok: np.ndarray  # (S,)
    centres: np.ndarray  # (S, 2)
    likelihood: np.ndarray  # (S, P)


def track_plot(
    background: np.ndarray,  # (H, W)
    times: np.ndarray,  # (T,) seconds
    traces: Mapping[int, Trace],
    names: Sequence[str],
) -> Image.Image:
    """Likelihoods have a row for each landmark of each track, or for each track where those are too many."""
    is_detailed = len(traces) == 1 or len(traces) * len(names) <= _NAMED
    labels = [f"track {track}" for track in traces]
    if is_detailed:
        labels = [f"{track}: {name}" if len(traces) > 1 else name for track in traces for name in names]
    paths, height = _paths(background, traces), min(max(_ROW * len(labels), _LOWEST), _TALLEST)
    page = _Page(paths.height + height + 3 * _MARGIN)
    ticks = (_ticks(-0.5, side - 0.5, integer=True) for side in background.shape[::-1])
    title = "Paths where the fit is ok, each from its dot (pixels)"
    page.panel(paths, (_WIDTH - paths.width) // 2, 2 * _MARGIN // 3, title, *ticks)

    step = max(1, -(-len(labels) // _NAMED))
    rows = [((row + 0.5) / len(labels), plain(labels[row], 30)) for row in range(0, len(labels), step)]
    left = _MARGIN // 2 + round(max((page.font.getlength(label) for _, label in rows), default=0))
    top, width = paths.height + 2 * _MARGIN, _WIDTH - left - 3 * _MARGIN // 2
    times = np.maximum.accumulate(times)  # a file may hold two recordings, whose times start again
    edges = np.append(times, times[-1] + (np.diff(times[-2:]).sum() or 1.0))
    shades = _shaded(_likelihoods(edges, traces, len(names) if is_detailed else 1, width), width, height)
    for row in range(1, len(traces) if is_detailed else 0):
        between = row * height // len(traces)
        shades.paste("white", (0, between - 1, width, between + 1))
    what = "Likelihood of each landmark" if is_detailed else "Mean likelihood of the landmarks"
    title = f"{what}; grey where the object is not in the picture"
    page.panel(shades, left, top, title, _ticks(edges[0], edges[-1]), rows)
    page.write((left + width / 2, top + height + 2 * _MARGIN / 3), "Time (s)", "mm")
    scale = _shaded(np.linspace(1, 0, height)[:, None], 12, height)
    page.panel(scale, _WIDTH - _MARGIN // 2, top, "", [], [(0, "1"), (0.5, "0.5"), (1, "0")])
    return page.image


class _Page:
    def __init__(self, height: int) -> None:
        self.image = Image.new("RGB", (_WIDTH, height), "white")
        self.font, self._pen = ImageFont.truetype(_FONT, 11), ImageDraw.Draw(self.image)

    def write(self, place: tuple[float, float], text: str, anchor: str) -> None:
        self._pen.text(place, text, MUTED, self.font, anchor)

    def panel(self, picture: Image.Image, left: int, top: int, title: str, xs: Ticks, ys: Ticks) -> None:
        self.image.paste(picture, (left, top))
        self._pen.text((left + picture.width / 2, top - 6), title, INK, ImageFont.truetype(_FONT, 14), "md")
        for share, label in xs:
            x, y = left + share * picture.width, top + picture.height
            self._pen.line((x, y, x, y + _TICK), MUTED)
            self.write((x, y + 2 * _TICK), label, "ma")
        for share, label in ys:
            level = top + share * (picture.height - 1)
            self._pen.line((left - _TICK, level, left - 1, level), MUTED)
            self.write((left - 2 * _TICK, level), label, "rm")


def _ticks(low: float, high: float, integer: bool = False) -> Ticks:
    """At round numbers."""
    values = MaxNLocator(9, steps=[1, 2, 5, 10], integer=integer).tick_values(low, high)
    return [((value - low) / (high - low), f"{value:g}") for value in values if low <= value <= high]


def _paths(background: np.ndarray, traces: Mapping[int, Trace]) -> Image.Image:
    sides, step = np.array(background.shape[::-1]), -(-max(background.shape) // _BACKGROUND)
    size = _FINE * np.ceil(sides * min((_WIDTH - 2 * _MARGIN, _MAP_HEIGHT) / sides)).astype(int)
    pale = Image.fromarray(stretched(background[::step, ::step])).point(lambda grey: 140 + 0.45 * grey)
    picture = pale.resize(size.tolist(), Image.Resampling.BILINEAR).convert("RGB")
    pen, starts = ImageDraw.Draw(picture), {}
    for track, trace in traces.items():
        at, centres = trace.at[trace.ok], (trace.centres[trace.ok] + 0.5) * size / sides
        if len(at):
            starts[track] = centres[0].tolist()
            for seen in np.split(centres, np.flatnonzero(np.diff(at) > 1) + 1):
                pen.line(seen.ravel().tolist(), identity_colour(track), 3)
    font = ImageFont.truetype(_FONT, 14 * _FINE)
    for track, (x, y) in starts.items():
        pen.circle((x, y), _DOT * _FINE, identity_colour(track), INK, _FINE)
        if 1 < len(traces) <= _NAMED:
            pen.text((x + _DOT * _FINE, y - _DOT * _FINE), str(track), INK, font, "ld")
    return picture.reduce(_FINE)


def _likelihoods(edges: np.ndarray, traces: Mapping[int, Trace], each: int, width: int) -> np.ndarray:
    """(rows, `width`) means, from the (T + 1,) times between which the frames lie. NaN is for no row.

    Each track has `each` rows: one per landmark, or one for their mean.
    """
    firsts = edges.searchsorted(np.linspace(edges[0], edges[-1], width, endpoint=False), "right") - 1
    means = np.full((max(1, len(traces)), each, width), np.nan)
    for own, trace in zip(means, traces.values()):
        values, is_there = np.zeros((len(edges) - 1, each)), np.zeros(len(edges) - 1)
        values[trace.at] = trace.likelihood if each > 1 else trace.likelihood.mean(1, keepdims=True)
        is_there[trace.at] = 1
        counts = np.add.reduceat(is_there, firsts)  # a column has its first frame, even if it shares that
        np.divide(np.add.reduceat(values, firsts).T, counts, own, where=counts > 0)
    return means.reshape(-1, width)


def _shaded(values: np.ndarray, width: int, height: int) -> Image.Image:  # (rows, columns), 0 to 1 or NaN
    return Image.fromarray(_SHADES(values, bytes=True)[..., :3]).resize((width, height), Image.Resampling.BOX)
