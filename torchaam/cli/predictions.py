"""The file predictions.csv."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from torchaam.data.writing import csv_header, csv_rows, titled
from torchaam.files import atomic
from torchaam.inference.fit import OK

PREDICTIONS = "predictions.csv"
_EACH = "expected_error_"  # stands for one column per landmark
SOME_FAILED = 3  # the exit status where rows tell of a problem


def quality_columns(confidence: Tensor, expected_error: Tensor) -> dict[str, Any]:  # (N,), (N, P)
    each = expected_error.cpu().numpy()
    return {
        "confidence": confidence,
        "ok": (confidence >= OK).int(),
        "expected_error": each.mean(1),
        _EACH: each,
    }


@contextmanager
def prediction_writer(folder: Path) -> Iterator[Callable[[Sequence[str], Tensor, dict[str, Any]], None]]:
    """Yield a function that appends N names, (N, P, 2) points and columns. The file appears at the end."""
    with (
        atomic(folder / PREDICTIONS) as partial,
        open(partial, "w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):

        def append(names: Sequence[str], points: Tensor, columns: dict[str, Any]) -> None:
            if not file.tell():
                file.write(csv_header(points.shape[1], titled(columns)))
            file.write(csv_rows(names, points, titled(columns)))

        yield append
