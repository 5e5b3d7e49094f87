"""The rows of predictions.csv, for every command that writes it."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from torchaam.data.formats.plain_csv import OBJECT_COLUMN
from torchaam.data.writing import FOLDER_COLUMN, csv_header, csv_rows, object_numbers, titled
from torchaam.model.confidence import OK

PREDICTIONS = "predictions.csv"
RECORD = "predictions"  # the kind of record of the runs that write that file
LIKELIHOOD = "likelihood_"  # the title of the (N, P) column that gives likelihood_0, likelihood_1, ...
SOME_FAILED = 3  # the exit status where rows tell of a problem


class WrittenRow(NamedTuple):
    points: np.ndarray  # (P, 2), NaN where there is no fit
    confidence: float
    ok: bool
    problem: str
    likelihood: np.ndarray  # (P,)


def quality_columns(confidence: Tensor, expected_error: Tensor) -> dict[str, Any]:  # (N,), (N, P)
    each = expected_error.cpu().numpy()
    return {
        "confidence": confidence,
        "ok": (confidence >= OK).int(),
        "expected_error": each.mean(1),
        "expected_error_": each,  # a column per landmark
    }


def csv_text(
    names: Sequence[str], points: Tensor, columns: dict[str, Any], folder: str, last: dict[str, Any]
) -> tuple[str, str]:
    """The header, and the rows of N objects with their images' `names` and (N, P, 2) `points`.

    All objects of an image come in one call. `folder` is where the images are. The columns of `last`
    end the row, so that programs which count the others find them in their places.
    """
    cells = titled(
        columns | {OBJECT_COLUMN: object_numbers(names), FOLDER_COLUMN: [folder] * len(names)} | last
    )
    return _header(points.shape[1], tuple(cells)), csv_rows(names, points, cells)


@lru_cache(maxsize=1)
def _header(landmarks: int, titles: tuple[Any, ...]) -> str:
    return csv_header(landmarks, list(titles))  # `track` asks for it with every frame


def read_rows(lines: Iterable[str], landmarks: int) -> Iterator[WrittenRow]:
    """The rows that `predict` or `track` wrote, from `lines` that begin with the header."""
    titles = [f"{axis}{landmark}" for landmark in range(landmarks) for axis in "xy"]
    likelihood_titles = [f"{LIKELIHOOD}{landmark}" for landmark in range(landmarks)]
    for row in csv.DictReader(lines):
        points = np.array([float(row[title] or "nan") for title in titles]).reshape(-1, 2)
        likelihood = np.array([float(row[title] or 0) for title in likelihood_titles])
        yield WrittenRow(points, float(row["confidence"] or 0), row["ok"] == "1", row["problem"], likelihood)
