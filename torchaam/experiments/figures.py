"""The five figures and their numbers. Each curve comes with the seeds along its first axis."""

from collections.abc import Callable
from typing import Any

import torch
from matplotlib.axes import Axes
from torch import Tensor

from torchaam.evaluation.basis import POSE_NAMES
from torchaam.evaluation.metrics import cumulative_curve
from torchaam.experiments import runs
from torchaam.experiments.protocol import UNIT
from torchaam.experiments.runs import Curves
from torchaam.viz.sheets import Sheet
from torchaam.viz.style import MUTED

_LONGEST = 20  # error on a cumulative curve's axis


def numbers(curves: Curves, config: dict[str, Any]) -> dict[str, Any]:
    """For each curve, the mean over seeds and each seed's own. Of a distribution, its mean is taken."""
    is_sweep = "shrinkages" in config or "displacements" in config
    found: dict[str, Any] = {}
    for (measure, name), values in curves.items():
        if measure != "basis":
            means = values if is_sweep else values.mean(1)
            entry = {"mean": _plain(means.mean(0)), "by_seed": _plain(means)}
            found.setdefault(measure, {})[name] = entry | (
                {} if is_sweep else {"median": _plain(values.median())}
            )
    return {"unit": UNIT, "config": config, "results": found}


def _plain(values: Tensor) -> Any:
    """Boosting diverges at too great a shrinkage, and JSON has no NaN."""
    if values.ndim:
        return [_plain(value) for value in values]
    return round(values.item(), 4) if values.isfinite() else None


def _of(curves: Curves, measure: str) -> dict[str, Tensor]:
    return {name: values for (kind, name), values in curves.items() if kind == measure}


def _style(name: str) -> dict[str, Any]:
    return {"color": MUTED, "ls": "--"} if name == "start" else {}


def _finish(axes: Axes, **labels: Any) -> None:
    axes.set(**labels)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)


def _sweep(axes: Axes, x: Any, values: Tensor, label: str) -> None:  # (seeds, points)
    x = torch.as_tensor(x).numpy()
    (line,) = axes.plot(x, values.mean(0).numpy(), marker="o", ms=4, label=label, **_style(label))
    axes.fill_between(
        x, values.amin(0).numpy(), values.amax(0).numpy(), color=line.get_color(), alpha=0.15, lw=0
    )


def _distributions(axes: Axes, errors: dict[str, Tensor], title: str) -> None:
    limits = torch.linspace(0, _LONGEST, 200)
    for name, values in errors.items():
        curve = 100 * cumulative_curve(values.flatten(), limits)
        axes.plot(limits, curve, label=f"{name} (mean {values.mean():.1f})", **_style(name))
    _finish(
        axes, xlabel=UNIT, ylabel="Fits within this error, %", title=title, xlim=(0, _LONGEST), ylim=(0, 101)
    )


def shrinkage_figure(curves: Curves, config: dict[str, Any]) -> Sheet:
    figure = Sheet((7, 4.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, values in _of(curves, "error").items():
        _sweep(axes, config["shrinkages"], values, f"{name}, {curves['seconds', name].mean():.2f} s")
    _finish(
        axes,
        xlabel="Shrinkage λ",
        ylabel=UNIT,
        xscale="log",
        title="Rounds × pool, and the time of the rounds",
    )
    axes.set_xticks(config["shrinkages"], map(str, config["shrinkages"]))
    axes.minorticks_off()
    lowest = min(values.nan_to_num(torch.inf).min().item() for values in _of(curves, "error").values())
    axes.set_ylim(0.9 * lowest, 2.5 * lowest)  # a diverging run leaves the chart
    return figure


def basis_figure(curves: Curves, config: dict[str, Any]) -> Sheet:
    figure, bases = Sheet((11, 4.4), dpi=110, layout="constrained"), _of(curves, "basis")
    left, right = figure.subfigures(1, 2, squeeze=False)[0]
    _distributions(left.subplots(), _of(curves, "error"), "Linear predictors")
    for row, (name, images) in zip(right.subplots(len(bases), 4, squeeze=False), bases.items()):
        for axes, image, pose in zip(row, images[0], POSE_NAMES):
            reach = image.abs().quantile(0.99).item()
            axes.imshow(image.numpy(), cmap="RdBu_r", vmin=-reach, vmax=reach)
            axes.set_title(f"{name}: {pose}", size=8)
            axes.set_axis_off()
    return figure


def displacement_figure(curves: Curves, config: dict[str, Any]) -> Sheet:
    figure = Sheet((7, 4.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, values in _of(curves, "error").items():
        _sweep(axes, curves["error", "start"].mean(0), values, name)
    _finish(
        axes, xlabel=f"At the start: {UNIT}", ylabel=f"At the end: {UNIT}", title="Error against displacement"
    )
    return figure


def models_figure(curves: Curves, config: dict[str, Any]) -> Sheet:
    titles = list(dict.fromkeys(title for title, _ in curves))
    figure = Sheet((11, 2 * len(titles)), dpi=110, layout="constrained")
    for axes, title in zip(figure.subplots(len(titles) // 2, 2, squeeze=False).flat, titles):
        _distributions(axes, _of(curves, title), title[0].upper() + title[1:])
    return figure


EXPERIMENTS: dict[str, tuple[Callable[..., Curves], Callable[[Curves, dict[str, Any]], Sheet]]] = {
    "figure1": (runs.pooling, shrinkage_figure),
    "figure2": (runs.linear_predictors, basis_figure),
    "figure3": (runs.displacement, displacement_figure),
    "figure4": (runs.same_set, models_figure),
    "figure5": (runs.across_sets, models_figure),
}
