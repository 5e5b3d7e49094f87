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
COLUMNS = ["numbers", "names"]  # what the columns of landmarks may be titled by
_ERRORS = "expected_error_"
SOME_FAILED = 3  # the exit status where rows tell of a problem


class WrittenRow(NamedTuple):
    points: np.ndarray  # (P, 2), NaN where there is no fit
    confidence: float
    ok: bool
    likelihood: np.ndarray  # (P,)


def quality_columns(confidence: Tensor, expected_error: Tensor) -> dict[str, Any]:  # (N,), (N, P)
    each = expected_error.cpu().numpy()
    return {
        "confidence": confidence,
        "ok": (confidence >= OK).int(),
        "expected_error": each.mean(1),
        _ERRORS: each,  # a column per landmark
    }


def csv_text(
    names: Sequence[str],
    points: Tensor,
    columns: dict[str, Any],
    folder: str,
    last: dict[str, Any],
    landmarks: Sequence[str] = (),
) -> tuple[str, str]:
    """The header, and the rows of N objects with their images' `names` and (N, P, 2) `points`.

    All objects of an image come in one call. `folder` is where the images are. The columns of `last`
    end the row, so that programs which count the others find them in their places. With the names of
    the `landmarks`, their columns are titled nose_x and likelihood_nose, in place of x0 and likelihood_0.
    """
    cells = titled(
        columns | {OBJECT_COLUMN: object_numbers(names), FOLDER_COLUMN: [folder] * len(names)} | last
    )
    return _header(points.shape[1], tuple(cells), tuple(landmarks)), csv_rows(names, points, cells)


@lru_cache(maxsize=1)  # it is asked for with every batch
def _header(count: int, titles: tuple[Any, ...], landmarks: tuple[str, ...]) -> str:
    def by_name(title: Any) -> Any:
        stem = title[0].removesuffix("0") if isinstance(title, tuple) else None
        return (
            tuple(stem + name for name in landmarks) if landmarks and stem in (_ERRORS, LIKELIHOOD) else title
        )

    return csv_header(landmarks or count, map(by_name, titles))


def likelihood_columns(header: Sequence[str], landmarks: int) -> list[int]:
    """However the landmarks are titled. Their coordinates are always the columns after the first."""
    first = next(at for at in range(1 + 2 * landmarks, len(header)) if header[at].startswith(LIKELIHOOD))
    return list(range(first, first + landmarks))


def read_rows(lines: Iterable[str], landmarks: int) -> Iterator[WrittenRow]:
    """The rows that `predict` wrote, from `lines` that begin with the header."""
    rows = csv.reader(lines)
    header = next(rows)
    confidence, ok = header.index("confidence"), header.index("ok")
    likelihoods = likelihood_columns(header, landmarks)
    for row in rows:
        points = np.array([float(cell or "nan") for cell in row[1 : 1 + 2 * landmarks]]).reshape(-1, 2)
        likelihood = np.array([float(row[at] or 0) for at in likelihoods])
        yield WrittenRow(points, float(row[confidence] or 0), row[ok] == "1", likelihood)
