"""The results of `predict` or `track`, as suggestions to review."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchaam.annotate.project.images import ImageList
from torchaam.annotate.project.shape import DOUBTFUL, SUGGESTED, Shape
from torchaam.data.formats import plain_csv
from torchaam.data.formats.csv_columns import is_header
from torchaam.data.formats.record import LIKELY
from torchaam.data.formats.table import Table, column, read_table
from torchaam.data.matching import match_names
from torchaam.errors import InputError

PREDICTIONS = "predictions.csv"


class Found(NamedTuple):
    """An object that a model has fitted."""

    shape: Shape
    confidence: float
    likelihood: dict[int, float]  # by landmark id


class Prediction(NamedTuple):
    image: str  # its path from the current folder, or a frame's number
    table: np.ndarray  # (P, 4), as a `Shape` has it
    likelihood: np.ndarray  # (P,)
    confidence: float
    ok: bool
    spacing: tuple[float, float] | None = None  # millimetres per pixel, across and down

    def found(self, ids: tuple[int, ...]) -> Found:
        return Found(Shape(ids, self.table), self.confidence, dict(zip(ids, self.likelihood.tolist())))


def predictions_file(path: Path) -> Path | None:
    """The table of predictions that `path` stands for, if it is a run's folder or one of its results."""
    if path.is_dir() and (path / PREDICTIONS).is_file():
        return path / PREDICTIONS
    if path.suffix.lower() == ".csv":
        with suppress(InputError):
            return path if column(_table(path).header, "confidence") is not None else None
    is_result = path.name == "pts" or path.name.startswith("predictions.")
    return path.with_name(PREDICTIONS) if is_result and path.with_name(PREDICTIONS).is_file() else None


def read_predictions(path: Path) -> list[Prediction]:
    file = predictions_file(path)
    if file is None:
        raise InputError(f"{path}: neither the folder of a run of predict or track, nor its {PREDICTIONS}")
    table, records, found = _table(file), plain_csv.read(file), []
    names = (records[0].names if records else None) or []  # numbers, unless the run had columns=names
    count = len(names)
    errors, likelihoods = (
        [f"{title}_{name}" for name in names] for title in ("expected_error", "likelihood")
    )
    places = [column(table.header, title) for title in ("confidence", *errors, *likelihoods)]
    for record, (where, cells) in zip(records, table.rows):
        if record.problem:
            raise InputError(record.problem)
        numbers = table.numbers(["" if place is None else cells[place] for place in places], where)
        confidence, (error, likelihood) = float(np.nan_to_num(numbers[0])), numbers[1:].reshape(2, count)
        marks = np.where((likelihood < LIKELY) | (not record.ok), DOUBTFUL, SUGGESTED)
        image = record.image if record.image.isdecimal() else os.path.join(file.parent, record.image)
        record.points[np.isnan(record.points).any(1)] = np.nan
        rows = np.column_stack([record.points, marks, error])
        spacing = (record.scale, record.scale) if record.scale > 0 else record.spacing
        likelihood = np.nan_to_num(likelihood, nan=confidence)
        found.append(Prediction(image, rows, likelihood, confidence, record.ok, spacing))
    if not found:
        raise InputError(f"{file}: holds no predictions")
    return found


def by_image(predictions: Sequence[Prediction], images: ImageList) -> dict[str, list[Prediction]]:
    """By the name of their image, the least confident first. Those of other images are left out."""
    matches = match_names([each.image for each in predictions], images.paths.values())
    found = defaultdict(list)
    for each in sorted(predictions, key=lambda each: each.confidence):
        if len(matches[each.image]) == 1:
            found[images.names[matches[each.image][0]]].append(each)
    return dict(found)


def _table(path: Path) -> Table:
    return read_table(path, is_header, "image,x0,y0,...,confidence")
