"""The charts of an analysis."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from torchaam.evaluation.plots import BLUE, GREY, RED, chart
from torchaam.evaluation.procrustes.result import Procrustes
from torchaam.viz.sheets import Sheet
from torchaam.viz.style import INK, MUTED, identity_colour, plain, segments

# The palette's colours in an order that is clear on white, which its yellow is not.
COLOURS = [identity_colour(index) for index in (5, 1, 2, 3, 0, 6)]
_MARKERS = "o^s"
MOST_GROUPS = len(COLOURS) * len(_MARKERS)  # the largest groups get a mark of their own
_NUMBERED = 9  # outliers that get their rank
_RADIUS = 2.448  # standard deviations that hold 95 % of a normal distribution in two dimensions
_LEAST_FOR_ELLIPSE = 5
_MOST_DOTS = 20_000


def largest_groups(result: Procrustes, most: int) -> dict[str, Tensor]:
    """Their rows, in natural order of their names."""
    groups = result.rows_by_group()
    kept = set(sorted(groups, key=lambda group: -len(groups[group]))[:most])
    return {group: rows for group, rows in groups.items() if group in kept}


def components_plot(result: Procrustes, across: int, up: int) -> Sheet:
    """Two components, counted from 0, on one scale, so that distances are those between the shapes."""
    figure, axes = chart(_title(result, across), _title(result, up))
    scores = torch.nn.functional.pad(result.scores[:, :4], (0, 2))[:, [across, up]].numpy()
    groups = _scatter(axes, result, scores)
    for colour, rows in groups if len(groups) <= len(COLOURS) else ():  # more would share their colours
        if len(rows) >= _LEAST_FOR_ELLIPSE:
            variances, directions = np.linalg.eigh(np.cov(scores[rows].T))
            width, height = 2 * _RADIUS * np.sqrt(variances.clip(0))
            angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
            centre = scores[rows].mean(0)
            axes.add_patch(
                Ellipse(centre, width, height, angle=angle, color=colour, fill=False, lw=1, zorder=3)
            )
    axes.set_aspect("equal", "datalim")
    return figure


def size_plot(result: Procrustes) -> Sheet:
    """In millimetres if every specimen has a scale."""
    sizes, unit = result.centroid_size_mm, "mm"
    if sizes is None or sizes[result.used].isnan().any():
        sizes, unit = result.centroid_size, "px"
    figure, axes = chart(f"Centroid size ({unit})", _title(result, 0))
    _scatter(axes, result, torch.stack([sizes, result.scores[:, 0]], 1).numpy())
    return figure


def scree_plot(result: Procrustes) -> Sheet:
    figure, axes = chart("Principal component", "Variance (%)")
    shares = 100 * result.shares[:15].numpy()
    numbers = np.arange(1, len(shares) + 1)
    axes.bar(numbers, shares, color=BLUE, label="its own")
    axes.plot(numbers, shares.cumsum(), "o-", color=GREY, ms=4, label="with those before it")
    axes.set(ylim=(0, 103))
    axes.xaxis.set_major_locator(MaxNLocator(15, integer=True, min_n_ticks=1))
    axes.legend(frameon=False, fontsize=9, loc="lower left", bbox_to_anchor=(0, 0.97), ncols=2)
    return figure


def superimposed_plot(result: Procrustes) -> Sheet:
    figure = Sheet((5.4, 3.7), dpi=150)
    axes, mean = figure.add_axes((0.02, 0.02, 0.96, 0.96)), result.mean.numpy()
    rows = result.used.nonzero()[:, 0]
    dots = result.coordinates[rows[:: 1 + len(rows) * len(mean) // _MOST_DOTS]].flatten(0, 1).numpy()
    axes.plot(*dots.T, "o", ms=2, mew=0, alpha=0.7 if len(dots) < 2000 else 0.3, color=GREY)
    axes.plot(*segments(mean, result.data.lines).T, color=BLUE, lw=0.8)
    axes.plot(*mean.T, "o", ms=min(4.5, 30 / len(mean) ** 0.5), mew=0, color=BLUE)
    for index in range(len(mean) if len(mean) <= 30 else 0):
        axes.annotate(str(index), mean[index], (4, 4), textcoords="offset points", size=8, color=INK)
    axes.set_aspect("equal", "datalim")
    axes.invert_yaxis()
    axes.set_axis_off()
    return figure


def _title(result: Procrustes, index: int) -> str:
    share = result.shares[index : index + 1].sum()  # three landmarks, or two specimens, have few components
    return f"PC{index + 1} ({100 * share:.1f} %)"


def _scatter(axes: Axes, result: Procrustes, places: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Draw each specimen at its row of `places` (N, 2). Returns the colour and rows of each marked group."""
    rest, count = result.used.numpy(), int(result.used.sum())
    style: dict[str, Any] = {"ms": 5 if count < 200 else 3.5 if count < 3000 else 1.8, "mew": 0, "ls": ""}
    style["alpha"] = 0.85 if count < 200 else 0.5
    marked, handles = [], {}
    for number, (group, rows) in enumerate(largest_groups(result, MOST_GROUPS).items()):
        marker, colour = _MARKERS[number // len(COLOURS)], COLOURS[number % len(COLOURS)]
        (handles[group],) = axes.plot(*places[rows.numpy()].T, marker=marker, color=colour, **style)
        marked.append((colour, rows.numpy()))
        rest[rows] = False
    if rest.any():
        (handles["(others)"],) = axes.plot(
            *places[rest].T, "o", color=GREY if marked else BLUE, zorder=1.9, **style
        )
    for rank, row in enumerate(result.ranked_outliers()[:_NUMBERED], 1):
        if not result.left_out[row]:
            axes.plot(*places[row], "o", ms=8, mfc="none", mec=RED, mew=0.9)
            axes.annotate(str(rank), places[row], (5, 4), textcoords="offset points", size=8, color=RED)
    if marked:
        _legend(axes, handles, style["ms"])
    return marked


def _legend(axes: Axes, handles: dict[str, Line2D], dot: float) -> None:
    """Beside the chart, which narrows to make room."""
    labels = [plain(group, 20) for group in handles]
    box, room = axes.get_position(), 0.05 + 0.0115 * max(map(len, labels))
    axes.set_position((box.x0, box.y0, box.width - room, box.height))
    place: dict[str, Any] = {
        "loc": "upper left",
        "bbox_to_anchor": (1, 1.04),
        "handletextpad": 0,
        "borderaxespad": 0.2,
    }
    legend = axes.legend(handles.values(), labels, frameon=False, fontsize=8, markerscale=5 / dot, **place)
    for text in legend.get_texts():
        text.set(parse_math=False, color=MUTED)
