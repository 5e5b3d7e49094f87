"""Panels laid out as matplotlib figures."""

import io
import os
import warnings
from collections.abc import Sequence
from typing import Any

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor

from torchaam.viz.panels import Panel, closeup, usual_aspect
from torchaam.viz.style import DOUBTFUL, GOOD, INK, MUTED, RING, are_unlikely, plain

_GAP, _CAPTION = 0.1, 0.42  # inches


class Sheet(Figure):
    """A figure that a notebook shows, though pyplot was never started."""

    def png(self) -> bytes:
        buffer = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # names' scripts
            self.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
        return buffer.getvalue()

    _repr_png_ = png


def fit_sheet(
    images: Sequence[Any],
    points: Tensor,  # (N, P, 2)
    confidence: Tensor,  # (N,)
    ok: Tensor,  # (N,)
    likelihood: Tensor,  # (N, P)
    lines: Sequence[Sequence[int]],
) -> Sheet:
    """Each fit on its image: green where `ok`, else red, with rings for unlikely landmarks."""
    aspect, panels = usual_aspect(points), []
    for row, (image, is_ok) in enumerate(zip(images, ok.tolist())):
        title = os.path.basename(image) if isinstance(image, str | os.PathLike) else f"object {row}"
        note = f"confidence {confidence[row]:.2f}" + ("" if is_ok else ", not ok")
        colour = GOOD if is_ok else DOUBTFUL
        hollow = {colour: are_unlikely(likelihood[row])}
        panels.append(closeup(image, {colour: points[row]}, title, note, aspect, lines=lines, hollow=hollow))
    columns = 6 if aspect < 1.3 else 4
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    return panel_sheet(rows, min(4.5, 12 / min(columns, len(panels) or 1)))


def panel_sheet(rows: Sequence[Sequence[Panel]], width: float) -> Sheet:
    """Rows of captioned panels, each `width` inches wide."""
    rows = [row for row in rows if row]
    if not rows:
        figure = Sheet((3, 0.6))
        figure.text(0.5, 0.5, "No objects", ha="center", va="center", color=MUTED)
        return figure
    height = width * max(panel.pixels.shape[0] / panel.pixels.shape[1] for row in rows for panel in row)
    across, down = max(map(len, rows)) * (width + _GAP) + _GAP, len(rows) * (height + _CAPTION) + _GAP
    figure = Sheet((across, down), dpi=110, facecolor="white")
    for number, row in enumerate(rows):
        for column, panel in enumerate(row):
            left, bottom = _GAP + column * (width + _GAP), down - _GAP - height - number * (height + _CAPTION)
            axes = figure.add_axes((left / across, bottom / down, width / across, height / down))
            axes.imshow(panel.pixels, cmap="gray", vmin=0, vmax=255, interpolation="bilinear")
            axes.set_axis_off()
            axes.autoscale(False)
            axes.add_collection(LineCollection(list(panel.links), colors="white", linewidths=0.6, zorder=1))
            diameter = 2.3 * panel.radius * 72 * width / panel.pixels.shape[1]
            for colour, lines, dots, rings in panel.layers:
                if len(lines):
                    axes.add_collection(LineCollection(list(lines), colors=colour, lw=diameter / 4, zorder=1))
                axes.plot(*dots.T, "o", ms=diameter, mfc=colour, mec="black", mew=diameter / 9)
                for edge, thickness in (("black", 0.5), (colour, 0.28)) if len(rings) else ():
                    axes.plot(
                        *rings.T, "o", ms=RING * diameter, mfc="none", mec=edge, mew=diameter * thickness
                    )
            for text, drop, colour in ((panel.title, 0.16, INK), (panel.note, 0.3, MUTED)):
                place = left / across, (bottom - drop) / down
                figure.text(*place, plain(text, int(width * 16)), size=8, color=colour, parse_math=False)
    return figure
