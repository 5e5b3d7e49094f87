"""The plot of a tracked video: the paths on its first frame, and the likelihoods over time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from torchaam.viz.sheets import Sheet, plain
from torchaam.viz.style import INK, MUTED, identity_colour, stretched

_WIDTH, _MAP_HEIGHT = 11.0, 5.5  # inches
_ROW, _TALLEST = 0.17, 7.0  # inches for a row of likelihoods, and for all
_NAMED = 40  # rows at most that get a label each
_COLUMNS = 900  # of likelihoods, about one to a pixel
_BACKGROUND = 1200  # pixels at most along its longer side
_SHADES = colormaps["viridis"].with_extremes(bad="#eceff3")


class Trace(NamedTuple):
    """The S rows of one track."""

    at: np.ndarray  # (S,) indices into the times
    ok: np.ndarray  # (S,)
    centres: np.ndarray  # (S, 2)
    likelihood: np.ndarray  # (S, P)


def track_sheet(
    background: np.ndarray,  # (H, W)
    times: np.ndarray,  # (T,) seconds
    traces: Mapping[int, Trace],
    names: Sequence[str],
) -> Sheet:
    """Likelihoods have a row for each landmark of each track, or for each track where those are too many."""
    is_detailed = len(traces) == 1 or len(traces) * len(names) <= _NAMED
    rows = max(1, len(traces) * (len(names) if is_detailed else 1))
    heights = [_MAP_HEIGHT, min(max(_ROW * rows, 0.9), _TALLEST)]
    figure = Sheet(figsize=(_WIDTH, sum(heights) + 1.4), dpi=100, layout="constrained")
    above, below = figure.subplots(2, height_ratios=heights)
    _draw_paths(above, background, traces)
    _draw_likelihoods(below, times, traces, names if is_detailed else None)
    for axes in above, below:
        axes.tick_params(colors=MUTED, labelsize=8)
        axes.spines[:].set_visible(False)
    return figure


def _draw_paths(axes: Axes, background: np.ndarray, traces: Mapping[int, Trace]) -> None:
    height, width = background.shape
    step = -(-max(height, width) // _BACKGROUND)
    pixels = stretched(background[::step, ::step])
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=255, alpha=0.45, extent=extent)
    for track, trace in traces.items():
        at, centres, colour = trace.at[trace.ok], trace.centres[trace.ok], identity_colour(track)
        if not len(at):
            continue
        # A path is drawn only where it was seen.
        axes.plot(*np.insert(centres, np.flatnonzero(np.diff(at) > 1) + 1, np.nan, 0).T, color=colour, lw=1.2)
        axes.plot(*centres[0], "o", color=colour, mec=INK, ms=7, zorder=3)
        if 1 < len(traces) <= _NAMED:
            axes.annotate(str(track), tuple(centres[0]), (6, 5), textcoords="offset points", color=INK)
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.set_title("Paths where the fit is ok, each from its dot (pixels)", color=INK, fontsize=10)


def _draw_likelihoods(
    axes: Axes, times: np.ndarray, traces: Mapping[int, Trace], names: Sequence[str] | None
) -> None:
    """Without `names`, each track's row is the mean over its landmarks."""
    columns, each = min(len(times), _COLUMNS), len(names) if names else 1
    sums, counts = np.zeros((2, max(1, len(traces)), columns, each))
    for row, trace in enumerate(traces.values()):
        places = trace.at * columns // len(times)
        np.add.at(sums[row], places, trace.likelihood if names else trace.likelihood.mean(1, keepdims=True))
        np.add.at(counts[row], places, 1)
    means = (sums / np.where(counts, counts, np.nan)).swapaxes(1, 2).reshape(-1, columns)
    end = times[-1] + (np.diff(times[-2:]).sum() or 1.0)
    edges = np.append(times[-(-np.arange(columns) * len(times) // columns)], end)
    mesh = axes.pcolormesh(edges, np.arange(len(means) + 1), means, cmap=_SHADES, vmin=0, vmax=1)
    labels = [
        f"{track}: {name}" if name and len(traces) > 1 else name or f"track {track}"
        for track in traces
        for name in names or [""]
    ]
    step = max(1, -(-len(labels) // _NAMED))
    axes.set_yticks(
        np.arange(0, len(labels), step) + 0.5,
        [plain(label, 30) for label in labels[::step]],
        parse_math=False,
    )
    if names:
        axes.hlines(each * np.arange(1, len(traces)), edges[0], end, color="white", lw=2)
    axes.invert_yaxis()
    axes.set_xlabel("Time (s)", color=MUTED, fontsize=9)
    what = "Likelihood of each landmark" if names else "Mean likelihood of the landmarks"
    axes.set_title(f"{what}; grey where the object is not in the picture", color=INK, fontsize=10)
    bar = axes.figure.colorbar(mesh, ax=axes, fraction=0.015, pad=0.01, ticks=[0, 0.5, 1])
    bar.ax.tick_params(colors=MUTED, labelsize=8)
