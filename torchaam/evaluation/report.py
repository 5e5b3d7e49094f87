"""The page that shows how well a model fits a labelled set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.paths import PathLike, relative_names
from torchaam.evaluation import plots
from torchaam.evaluation.basis import basis_panels, has_basis
from torchaam.evaluation.fits import STARTS
from torchaam.evaluation.learning import LearningCurve
from torchaam.evaluation.measurements import Agreement
from torchaam.evaluation.metrics import (
    HEADLINES,
    RADII,
    Scores,
    cumulative_curve,
    landmark_error,
    ok_figures,
    score,
)
from torchaam.evaluation.pages import render, write_files
from torchaam.inference.aam import AAM
from torchaam.model.confidence import OK
from torchaam.model.features import Intensity
from torchaam.model.modes import DEVIATIONS, mode_panels
from torchaam.viz.panels import Panel, closeup, usual_aspect
from torchaam.viz.sheets import panel_sheet
from torchaam.viz.style import DOUBTFUL, GOOD, LABEL, are_unlikely

_SHOWN = 4  # fits in each of the best, the median and the worst; and stages whose R is drawn
_PLOTTED = 30  # measurements that get a plot, each of which takes a tenth of a second
_STAGE_POINTS = 600_000  # the errors per stage are of a sample, where a set has more points than this
_IN_MILLIMETRES = "mean_error_mm", "rms_error_mm", "within_2_mm"  # the headlines of a set that has a scale
_TITLES = {
    "auc": "Area under the curve",
    "rms_error": "RMS error",
    "rms_error_px": "RMS error",
    "rms_error_mm": "RMS error",
    "mean_error_px": "Mean error",
    "mean_error_mm": "Mean error",
    "me17": "me17",
}


class Fitted(Protocol):
    """A `Fit`, `Fits` or a `CrossValidation`."""

    @property
    def points(self) -> Tensor: ...
    @property
    def steps(self) -> Tensor: ...
    @property
    def confidence(self) -> Tensor: ...
    @property
    def expected_error(self) -> Tensor: ...
    @property
    def likelihood(self) -> Tensor: ...


def write_report(
    folder: PathLike,
    aam: AAM,
    data: Dataset,
    fitted: Fitted,
    scores: Scores,
    extra: Mapping[str, Mapping[str, Any]] | None = None,
    start: str | None = None,
    boxed: Fitted | None = None,
    learning: LearningCurve | None = None,
    agreement: Mapping[str, Agreement] | None = None,
) -> list[Path]:
    """Write report.html, curve.png and overlays.png.

    A `CrossValidation` brings `start`, `boxed` and `learning`.

    Args:
        extra: further figures, as `Scores.summary` gives them.
        start: where the fits started, one of `STARTS`.
        boxed: the fits from boxes, to be shown beside those of a search.
        agreement: from `Measurements.agreement`.
    """
    start, boxed = getattr(fitted, "start", start), getattr(fitted, "boxed", boxed)
    learning = getattr(fitted, "learning", learning)
    boxed_scores = None if boxed is None else score(boxed.points, data, scores.normalise, scores.threshold)
    confidence = fitted.confidence.cpu()
    ok, expected = confidence >= OK, _expected_error(fitted, scores)
    # A search has all but finished its fit before the stages that it records.
    stages = _stage_errors(data, fitted if boxed is None else boxed, scores)
    lines = data.lines or aam.lines
    examples = _examples(data, fitted, scores, lines)
    compared = expected.isfinite() & scores.mean_error_px.isfinite()
    charts = {
        "curve": plots.error_curve(scores, stages[0], boxed_scores),
        "stages": plots.stage_errors(stages, scores.unit),
        "landmarks": plots.landmark_map(scores.landmark_error, aam.shape.mean.cpu(), lines, scores.unit),
        "confidence": plots.confidence_plot(confidence, scores.mean_error, scores.unit, scores.threshold),
        "expected": plots.expected_plot(expected, scores.mean_error_px, ok),
    }
    learning_rows = _learning_rows(learning, scores) if learning else []
    if learning:
        charts["learning"] = plots.learning_curve(learning_rows, scores.unit)
    pictures = {name: chart.png() for name, chart in charts.items()}
    figures = {
        name: {"title": _TITLES.get(name, name.replace("_", " ").capitalize()), **figure}
        for name, figure in {**scores.summary(), **(extra or {})}.items()
    }
    failed, measured = scores.mean_error > scores.threshold, list((agreement or {}).values())
    linear = [
        (number, isinstance(stage.extractor.feature, Intensity), stage)
        for number, stage in enumerate(aam.cascade.stages, 1)
        if has_basis(stage)
    ]
    page = render(
        "report.html",
        aam=aam,
        data=data,
        scores=scores,
        folds=int(fitted.fold.max()) + 1 if hasattr(fitted, "fold") else 0,
        start=STARTS.get(start or ""),
        headlines={name: figures.pop(name) for name in HEADLINES},
        millimetres=[figures[name] for name in _IN_MILLIMETRES if name in figures],
        radius=RADII[0],
        boxed=boxed_scores and boxed_scores.summary(),
        trust=ok_figures(scores, confidence),
        learning=learning,
        learning_rows=learning_rows,
        figures=figures.values(),
        charts=pictures,
        sampled=stages.shape[1],
        landmarks=_landmark_rows(data, scores),
        examples=examples,
        measurements=[(each.name, each.unit_text, each.summary()) for each in measured],
        agreement_plots=[(each.name, plots.bland_altman(each, ok).png()) for each in measured[:_PLOTTED]],
        not_ok=int((~ok).sum()),
        failed=int(failed.sum()),
        caught=int((failed & ~ok).sum()),
        expected_px=expected[compared].mean().item(),
        true_px=scores.mean_error_px[compared].mean().item(),
        modes=mode_panels(aam),
        is_wide=usual_aspect(data.points) > 1.5,
        deviations=DEVIATIONS,
        bases=[
            (number, is_warp, basis_panels(stage, aam.lines)) for number, is_warp, stage in linear[:_SHOWN]
        ],
    )
    overlays = panel_sheet(list(examples.values()), 3.2).png()
    return write_files(
        folder, {"report.html": page, "curve.png": pictures["curve"], "overlays.png": overlays}
    )


def _expected_error(fitted: Fitted, scores: Scores) -> Tensor:
    """(N,) pixels, of the landmarks that the true error is of."""
    return fitted.expected_error.cpu().where(~scores.distances.isnan(), torch.nan).nanmean(1)


def _stage_errors(data: Dataset, fitted: Fitted, scores: Scores) -> Tensor:  # (1 + stages, at most N)
    count = min(len(data), _STAGE_POINTS // len(data.names))
    rows = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:count]
    sample, steps = data.subset(rows.tolist()), fitted.steps[rows].unbind(1)
    return torch.stack([score(points, sample, scores.normalise).mean_error for points in steps])


def _learning_rows(learning: LearningCurve, scores: Scores) -> list[tuple[int, dict[str, dict[str, Any]]]]:
    each = [score(points, learning.data, scores.normalise, scores.threshold) for points in learning.points]
    return [(count, own.summary()) for count, own in zip(learning.counts, each)]


def _landmark_rows(data: Dataset, scores: Scores) -> list[tuple[Any, ...]]:
    """Worst first: index, name, error (normalised, px and mm), per cent within 2 mm, and a bar of 0 to 1."""
    errors = scores.landmark_error
    bars = (errors / errors.nan_to_num().max()).nan_to_num().tolist()
    lengths = scores.landmark_error_px.tolist(), landmark_error(scores.distances_mm).tolist()
    within = [100 * cumulative_curve(own, torch.tensor(RADII[:1])).item() for own in scores.distances_mm.T]
    rows = zip(range(len(errors)), data.names, errors.tolist(), *lengths, within, bars)
    return sorted(rows, key=lambda row: -row[-1])


def _examples(
    data: Dataset, fitted: Fitted, scores: Scores, lines: list[list[int]]
) -> dict[str, list[Panel]]:
    errors = scores.mean_error
    order = errors.argsort(stable=True)[: int((~errors.isnan()).sum())].tolist()  # NaN sorts last
    count = min(_SHOWN, max(1, len(order) // 3))
    middle = (len(order) - count + 1) // 2
    groups = {"Best": order[:count], "Median": order[middle : middle + count], "Worst": order[::-1][:count]}
    names, aspect = relative_names(data.paths), usual_aspect(data.points)

    def panel(group: str, row: int) -> Panel:
        confidence = fitted.confidence[row].item()
        colour = GOOD if confidence >= OK else DOUBTFUL
        marks = {LABEL: data.points[row], colour: fitted.points[row]}
        hollow = {colour: are_unlikely(fitted.likelihood[row])}
        if data.hidden is not None:
            hollow[LABEL] = data.hidden[row].cpu().numpy()
        error = (
            f"{errors[row]:.2f} %, {scores.mean_error_px[row]:.1f} px" if errors[row].isfinite() else "no fit"
        )
        return closeup(
            data.images[row],
            marks,
            names[row],
            f"{group}: {error}, confidence {confidence:.2f}",
            aspect,
            lines=lines,
            hollow=hollow,
        )

    return {group: [panel(group, row) for row in rows] for group, rows in groups.items()}
