"""Scoring fits of labelled objects, and the files that tell the result."""

import json
from pathlib import Path
from typing import Any

from torchaam.cli.console import figure_text, say, say_figures
from torchaam.cli.results import save_text
from torchaam.cli.results.predictions import LIKELIHOOD, PREDICTIONS, csv_text, quality_columns
from torchaam.cli.settings import Settings, check_number
from torchaam.data.dataset import Dataset
from torchaam.data.paths import relative_names
from torchaam.data.scales import scale_columns
from torchaam.data.writing import image_folder
from torchaam.evaluation.fits import Fits
from torchaam.evaluation.learning import LearningCurve
from torchaam.evaluation.measurements import EXPECTED_ERROR, Agreement, Measurements
from torchaam.evaluation.metrics import boxed_figures, ok_figures, score
from torchaam.inference.aam import AAM
from torchaam.training.starts import chosen_start

FILES = (PREDICTIONS, "metrics.json", "report.html", "curve.png", "overlays.png")


def check_measure(settings: Settings, data: Dataset) -> None:
    """Refuse a wrong `normalise` or `threshold` before the work."""
    check_number("threshold", settings.threshold or 0, 1e-3, 1e4)
    first = data.subset([0])
    score(first.points, first, settings.normalise, settings.threshold)


def start_of(settings: Settings, data: Dataset) -> str:
    """Where the fits start. Boxes that the user names are used, even if they are the labels' own."""
    return chosen_start(
        data, "boxes" if settings.start == "auto" and settings.data["boxes"] else settings.start
    )


def write_scores(
    folder: Path,
    settings: Settings,
    aam: AAM,
    data: Dataset,
    fitted: Any,
    extra: dict[str, dict[str, Any]],
    start: str,
    boxed: Fits | None,
    learning: LearningCurve | None,
    measurements: Measurements | None,
) -> None:
    """The arguments from `aam` to `learning` are `write_report`'s."""
    from torchaam.evaluation.report import write_report  # matplotlib is slow to import

    scores = score(fitted.points, data, settings.normalise, settings.threshold)
    figures = scores.summary() | ok_figures(scores, fitted.confidence)
    if boxed is not None:
        figures |= boxed_figures(score(boxed.points, data, settings.normalise, settings.threshold))
    if learning:
        figures["learning_gain"] = {
            "value": learning.gain()[0],
            "unit": "% less error per doubling of labels",
        }
    figures |= extra
    columns = {"error": scores.mean_error, "error_px": scores.mean_error_px}
    if hasattr(fitted, "fold"):
        columns["fold"] = fitted.fold
    columns |= quality_columns(fitted.confidence, fitted.expected_error)
    columns |= scale_columns(data.pixel_size)
    last, of_measurements = {LIKELIHOOD: fitted.likelihood}, dict[str, Any]()
    agreement = measurements.agreement(aam, fitted, data) if measurements else {}
    for title, each in agreement.items():
        last |= {title: each.fitted, title + EXPECTED_ERROR: each.expected_error}
        last[f"{title}_label"] = each.labelled
        of_measurements |= {f"{title}_{name}": figure for name, figure in each.summary().items()}
    write_report(folder, aam, data, fitted, scores, extra, start, boxed, learning, agreement)
    images = "" if data.pixels is not None else image_folder(data.paths, folder)
    text = csv_text(relative_names(data.paths), fitted.points, columns, images, last)
    save_text(folder / PREDICTIONS, "".join(text))
    save_text(folder / "metrics.json", json.dumps(figures | of_measurements, indent=2) + "\n")
    say_figures(figures)
    if agreement:
        _say_agreement(agreement)
    if learning:
        say(learning.verdict())


def _say_agreement(agreement: dict[str, Agreement]) -> None:
    titles = {"bias": "bias", "mean_absolute_error": "error", "expected_error": "expected"}
    titles |= {"lower_limit": "limits from", "upper_limit": "to", "icc": "ICC"}
    width = max(map(len, agreement))
    say("Fits against labels:")
    say(" " * (2 + width) + "".join(f"{title:>12}" for title in titles.values()))
    for title, each in agreement.items():
        summary = each.summary()
        cells = [figure_text(summary[name]["value"], "#.4g").rjust(12) for name in titles]
        say(f"  {title:<{width}}{''.join(cells)}")
