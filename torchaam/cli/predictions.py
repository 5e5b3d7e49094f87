"""The file predictions.csv."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from torchaam.data.writing import csv_header, csv_rows
from torchaam.files import atomic

PREDICTIONS = "predictions.csv"
SOME_FAILED = 3  # the exit status where rows tell of a problem


def quality_columns(confidence: Tensor, expected_error: Tensor) -> dict[str, Any]:  # (N,), (N, P)
    each = expected_error.cpu().double().round(decimals=3).T
    return {
        "confidence": confidence,
        "ok": (confidence >= 0.5).int(),
        "expected_error": expected_error.mean(1),
    } | {f"expected_error_{landmark}": column for landmark, column in enumerate(each)}


@contextmanager
def prediction_writer(folder: Path) -> Iterator[Callable[[Sequence[str], Tensor, dict[str, Any]], None]]:
    """Yield a function that appends N names, (N, P, 2) points and columns. The file appears at the end."""
    with (
        atomic(folder / PREDICTIONS) as partial,
        open(partial, "w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):

        def append(names: Sequence[str], points: Tensor, columns: dict[str, Any]) -> None:
            if not file.tell():
                file.write(csv_header(points.shape[1], list(columns)))
            file.write(csv_rows(names, points, columns))

        yield append
