"""Scoring fits of labelled objects, and the files that tell the result."""

import json
from pathlib import Path
from typing import Any

from torchaam.cli.console import say_figures
from torchaam.cli.predictions import PREDICTIONS, quality_columns
from torchaam.cli.results import save_text
from torchaam.cli.settings import Settings, check_number
from torchaam.data.dataset import Dataset
from torchaam.data.writing import write_dataset
from torchaam.evaluation.metrics import score
from torchaam.inference.aam import AAM

FILES = ("metrics.json", PREDICTIONS, "report.html", "curve.png", "overlays.png")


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
    predicted = Dataset(data.paths, fitted.points, [*map(str, range(len(data.names)))], scale=data.scale)
    write_report(folder, aam, data, fitted, scores, extra)
    write_dataset(predicted, folder / PREDICTIONS, "csv", columns)
    save_text(folder / "metrics.json", json.dumps(figures, indent=2) + "\n")
    say_figures(figures)
