"""The report's charts. Each leaves out what is NaN or infinite, except where it says otherwise."""

from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from torchaam.evaluation.measurements import Agreement
from torchaam.evaluation.metrics import Scores, cumulative_curve
from torchaam.model.confidence import OK
from torchaam.viz.sheets import Sheet
from torchaam.viz.style import INK, MUTED, plain, segments

BLUE, GREY, RED, ORANGE = "#2563c9", "#9aa4b2", "#d9412f", "#e69f00"
_NAMED = 70  # landmarks, at most, on an axis
_LONGEST_LABEL = 70


def error_curve(scores: Scores, start: Tensor | None = None, boxed: Scores | None = None) -> Sheet:
    """The cumulative error, beside that of (N,) errors at the start and that of the fits from boxes.

    A missing prediction never counts.
    """
    figure, axes = chart(f"Mean error ({scores.unit})", "Objects with at most this error (%)")
    worst = scores.mean_error.nan_to_num().max().item()
    end = min(scores.threshold, 2.5 * worst) or scores.threshold  # else small errors hug the axis
    limits = torch.linspace(0, end, 600)
    curves = [
        (scores.mean_error, BLUE, "with no box" if boxed else "fitted"),
        (boxed.mean_error if boxed else None, ORANGE, "from a box"),
        (start, GREY, "at the start, in the box" if boxed else "at the start"),
    ]
    for errors, colour, name in curves:
        if errors is not None and (errors is scores.mean_error or (errors <= end).any()):
            axes.plot(limits, 100 * cumulative_curve(errors, limits), color=colour, lw=2, label=name)
    axes.set(xlim=(0, end), ylim=(0, 101))
    axes.legend(frameon=False, fontsize=9, loc="best")
    return figure


def stage_errors(errors: Tensor, unit: str) -> Sheet:  # (1 + stages, N)
    figure, axes = chart("After stage", f"Error ({unit})")
    finite, stages = errors.where(errors.isfinite(), torch.nan), range(len(errors))
    low, median, high = finite.nanquantile(finite.new_tensor([0.1, 0.5, 0.9]), dim=1)
    axes.fill_between(stages, low, high, color=BLUE, alpha=0.13, lw=0, label="middle 80 % of objects")
    axes.plot(stages, median, "o-", color=BLUE, lw=2, ms=5, label="median")
    for stage, value in enumerate(median.tolist() if len(errors) <= 12 else []):
        axes.annotate(f"{value:.2f}", (stage, value), (4, 7), textcoords="offset points", size=8, color=INK)
    axes.set_xticks(stages, ["start", *map(str, stages[1:])])
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize=9, loc="upper right")
    return figure


def learning_curve(rows: list[tuple[int, dict[str, dict[str, Any]]]], unit: str) -> Sheet:
    """Each row is a number of training objects, with the `Scores.summary` of the model that had them."""
    figure, axes = chart("Objects trained on", f"Error ({unit})")
    counts = [count for count, _ in rows]
    for name, colour in (("mean", GREY), ("median", BLUE)):
        errors = [summary[f"{name}_error"]["value"] for _, summary in rows]
        axes.plot(counts, errors, "o-", color=colour, lw=2, ms=5, label=name)
    axes.set_xscale("log")
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.legend(frameon=False, fontsize=9, loc="lower left")
    return figure


def landmark_map(errors: Tensor, mean: Tensor, lines: Any, unit: str) -> Sheet:  # (P,), (P, 2)
    """Each landmark's error as a colour, on the mean shape."""
    figure = Sheet((5.4, 3.7), dpi=150)
    axes, (x, y) = figure.add_axes((0.02, 0.03, 0.78, 0.94)), mean.T.numpy()
    axes.plot(*segments(mean.numpy(), lines).T, color=GREY, lw=0.8, zorder=0)
    area = min(110, 4000 / len(mean))
    axes.scatter(x, y, area, "none", edgecolors=GREY, linewidths=0.5)  # so that unscored ones show too
    dots = axes.scatter(x, y, area, errors.numpy(), cmap="YlOrRd", edgecolors=INK, linewidths=0.3)
    for index in range(len(mean) if len(mean) <= _NAMED else 0):
        offset = 0, 0.5 * area**0.5 + 1.5
        label = axes.annotate(str(index), (x[index], y[index]), offset, textcoords="offset points")
        label.set(size=8 if len(mean) <= 30 else 5.5, color=MUTED, ha="center")
    axes.margins(0.07)
    axes.set_aspect("equal", "datalim")
    axes.invert_yaxis()
    axes.set_axis_off()
    bar = figure.colorbar(dots, figure.add_axes((0.83, 0.1, 0.025, 0.8)))
    bar.set_label(plain(f"Mean error ({unit})", _LONGEST_LABEL), size=8, color=INK, parse_math=False)
    bar.ax.tick_params(labelsize=8, colors=MUTED)
    return figure


def confidence_plot(confidence: Tensor, errors: Tensor, unit: str, threshold: float) -> Sheet:  # (N,), (N,)
    figure, axes = chart(f"Confidence (ok from {OK})", f"True error ({unit})")
    _scatter(axes, confidence, errors, confidence >= OK)
    axes.axvline(OK, color=GREY, lw=1, ls="--")
    axes.axhline(threshold, color=GREY, lw=1, ls="--")
    axes.set(xlim=(-0.03, 1.03), ylim=(0, None))
    return figure


def expected_plot(expected: Tensor, errors: Tensor, ok: Tensor) -> Sheet:  # (N,) each; pixels
    figure, axes = chart("Expected error (px)", "True error (px)")
    _scatter(axes, expected, errors, ok)
    top = 1.05 * max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.plot([0, top], [0, top], color=GREY, lw=1, ls="--", zorder=1)
    axes.set(xlim=(0, top), ylim=(0, top))
    return figure


def bland_altman(agreement: Agreement, ok: Tensor) -> Sheet:  # (N,)
    """Each object's difference against its mean, with the bias and the limits of agreement."""
    unit, summary = agreement.unit_text, agreement.summary()
    figure, axes = chart(f"Mean of fit and label ({unit})", f"Fit − label ({unit})", (4.2, 3.0))
    axes.set_position((0.17, 0.16, 0.8, 0.75))
    _scatter(axes, agreement.means, agreement.differences, ok)
    axes.axhline(0, color=GREY, lw=1, zorder=1)
    for name, style in (("bias", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
        if summary[name]["value"] is not None:
            axes.axhline(summary[name]["value"], color=INK, lw=1, ls=style)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.margins(y=0.1)
    return figure


def _scatter(axes: Axes, x: Tensor, y: Tensor, ok: Tensor) -> None:
    for rows, colour, name in ((ok, BLUE, "ok"), (~ok, RED, "not ok")):
        if rows.any():
            size, alpha = (5, 0.7) if rows.sum() < 200 else (3.5, 0.45)
            axes.plot(x[rows], y[rows], "o", ms=size, mew=0, alpha=alpha, color=colour, label=name)
    if not ok.all():  # else its one dot would pass for an outlier
        axes.legend(frameon=False, fontsize=9, loc="lower left", bbox_to_anchor=(0, 0.97), ncols=2)


def chart(x_label: str, y_label: str, inches: tuple[float, float] = (5.4, 3.7)) -> tuple[Sheet, Axes]:
    figure = Sheet(inches, dpi=150)
    axes = figure.add_axes((0.115, 0.135, 0.855, 0.79))
    axes.set_xlabel(plain(x_label, _LONGEST_LABEL), size=9, color=INK, parse_math=False)
    axes.set_ylabel(plain(y_label, _LONGEST_LABEL), size=9, color=INK, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=8.5, colors=MUTED, length=0)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(color="#e8ebf0", lw=0.8)
    axes.set_axisbelow(True)
    return figure, axes
