"""Scoring fits of labelled objects, and the files that tell the result."""

import json
from pathlib import Path
from typing import Any

from torchaam.cli.console import say_figures
from torchaam.cli.results import save_text
from torchaam.cli.results.predictions import LIKELIHOOD, PREDICTIONS, csv_text, quality_columns
from torchaam.cli.settings import Settings, check_number
from torchaam.data.dataset import Dataset
from torchaam.data.formats.plain_csv import SCALE_COLUMN
from torchaam.data.paths import relative_names
from torchaam.data.writing import image_folder
from torchaam.evaluation.metrics import score
from torchaam.inference.aam import AAM

FILES = (PREDICTIONS, "metrics.json", "report.html", "curve.png", "overlays.png")


def check_measure(settings: Settings, data: Dataset) -> None:
    """Refuse a wrong `normalise` or `threshold` before the work."""
    check_number("threshold", settings.threshold or 0, 1e-3, 1e4)
    first = data.subset([0])
    score(first.points, first, settings.normalise, settings.threshold)


def write_scores(
    folder: Path, settings: Settings, aam: AAM, data: Dataset, fitted: Any, extra: dict[str, dict[str, Any]]
) -> None:
    """`fitted` is a `Fit` or a `CrossValidation`; `extra` holds further figures."""
    from torchaam.evaluation.report import write_report  # matplotlib is slow to import

    scores = score(fitted.points, data, settings.normalise, settings.threshold)
    figures = scores.summary() | extra
    columns = {"error": scores.mean_error, "error_px": scores.mean_error_px}
    if hasattr(fitted, "fold"):
        columns["fold"] = fitted.fold
    columns |= quality_columns(fitted.confidence, fitted.expected_error)
    if data.scale is not None:
        columns[SCALE_COLUMN] = data.scale
    write_report(folder, aam, data, fitted, scores, extra)
    images = "" if data.pixels is not None else image_folder(data.paths, folder)
    text = csv_text(
        relative_names(data.paths), fitted.points, columns, images, {LIKELIHOOD: fitted.likelihood}
    )
    save_text(folder / PREDICTIONS, "".join(text))
    save_text(folder / "metrics.json", json.dumps(figures, indent=2) + "\n")
    say_figures(figures)
