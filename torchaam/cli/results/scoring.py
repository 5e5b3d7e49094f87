"""Scoring fits of labelled objects, and the files that tell the result."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchaam.cli.console import say, say_figures
from torchaam.cli.results import save_text
from torchaam.cli.results.predictions import LIKELIHOOD, PREDICTIONS, csv_text, quality_columns
from torchaam.cli.settings import Settings, check_number
from torchaam.data.dataset import Dataset
from torchaam.data.formats.plain_csv import SCALE_COLUMN
from torchaam.data.paths import relative_names
from torchaam.data.scales import given_scales
from torchaam.data.writing import image_folder
from torchaam.evaluation.fits import Fits
from torchaam.evaluation.learning import LearningCurve
from torchaam.evaluation.metrics import boxed_figures, ok_figures, score
from torchaam.inference.aam import AAM
from torchaam.training.starts import chosen_start

FILES = (PREDICTIONS, "metrics.json", "report.html", "curve.png", "overlays.png")


def check_measure(settings: Settings, data: Dataset) -> None:
    """Refuse a wrong `normalise` or `threshold` before the work."""
    check_number("threshold", settings.threshold or 0, 1e-3, 1e4)
    first = data.subset([0])
    score(first.points, first, settings.normalise, settings.threshold)


def with_scale(settings: Settings, data: Dataset) -> Dataset:
    if settings.mm_per_pixel is None:
        return data
    known = np.full(len(data), np.nan) if data.scale is None else data.scale.numpy()
    return replace(
        data, scale=torch.from_numpy(given_scales(settings.mm_per_pixel, data.paths, known)).float()
    )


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
) -> None:
    """The arguments after `settings` are `write_report`'s."""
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
    if data.scale is not None:
        columns[SCALE_COLUMN] = data.scale
    write_report(folder, aam, data, fitted, scores, extra, start, boxed, learning)
    images = "" if data.pixels is not None else image_folder(data.paths, folder)
    text = csv_text(
        relative_names(data.paths), fitted.points, columns, images, {LIKELIHOOD: fitted.likelihood}
    )
    save_text(folder / PREDICTIONS, "".join(text))
    save_text(folder / "metrics.json", json.dumps(figures, indent=2) + "\n")
    say_figures(figures)
    if learning:
        say(learning.verdict())
