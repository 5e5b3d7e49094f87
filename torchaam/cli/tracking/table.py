"""The table of a tracked video: reading it frame by frame, filling its gaps, and writing it again."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple, TextIO

import numpy as np
import torch
from torch import Tensor

from torchaam.cli.fitting import NOTHING
from torchaam.cli.results.predictions import likelihood_columns
from torchaam.data.formats.record import LIKELY
from torchaam.data.formats.table import text_cell, unescape
from torchaam.data.writing import FOLDER_COLUMN
from torchaam.data.writing.csv_text import column_cells
from torchaam.data.writing.decimals import decimal_rows
from torchaam.inference.tracker.gaps import bridged

TRACK, FILLED = "track", "filled"
_TEXTS = "image", "problem", FOLDER_COLUMN  # the columns that may need quotes
_AT_ONCE = 100_000  # landmarks in a batch of rows


class Row:
    """One line of predictions.csv. Its numbers are parsed when they are asked for."""

    def __init__(self, cells: list[str], table: "Table") -> None:
        self.cells, self._table = cells, table
        self.frame, self.time = int(self["frame"]), float(self["time"])
        self.ok, self.track = self["ok"] == "1", int(self[TRACK]) if self[TRACK] else None
        self.is_unread = self["problem"] not in ("", NOTHING)

    def __getitem__(self, title: str) -> str:
        return self.cells[self._table.columns[title]]

    @property
    def points(self) -> np.ndarray:  # (P, 2)
        return np.array(self.cells[self._table.coordinates], float).reshape(-1, 2)

    @property
    def likelihood(self) -> np.ndarray:  # (P,)
        return np.array([self.cells[column] for column in self._table.likelihoods], float)

    def line(self, *further: str) -> str:
        cells = [*self.cells, *further]
        for column in map(self._table.columns.__getitem__, _TEXTS):
            cells[column] = text_cell(unescape(cells[column]))
        return ",".join(cells) + "\n"

    def fill(self, points: np.ndarray) -> None:  # (P, 2)
        """Put the unlikely landmarks there. The likely ones were seen, and stay."""
        is_unlikely = self.likelihood < LIKELY
        if is_unlikely.any():
            points = np.where(is_unlikely[:, None], points, self.points)
            self.cells[self._table.coordinates] = decimal_rows(points.reshape(1, -1))[0].split(",")
            self.cells[self._table.columns[FILLED]] = "1"


class Batch(NamedTuple):
    """The numbers of N rows. They are NaN where a row has no fit."""

    frames: Tensor  # (N,)
    points: Tensor  # (N, P, 2)
    expected_error: Tensor  # (N, P)


class Table:
    """From `lines` that begin with the header. It can be read once."""

    def __init__(self, lines: Iterable[str], landmarks: int) -> None:
        self._reader = csv.reader(lines)
        self.header = next(self._reader)
        self.columns = {title: column for column, title in enumerate(self.header)}
        self.coordinates = slice(1, 1 + 2 * landmarks)
        self.likelihoods = likelihood_columns(self.header, landmarks)

    def rows(self) -> Iterator[Row]:
        return (Row(cells, self) for cells in self._reader)

    def batch(self, rows: list[Row]) -> Batch:
        count, first = len(self.likelihoods), self.columns["expected_error"] + 1

        def numbers(columns: slice) -> Tensor:
            cells = [cell or "nan" for row in rows for cell in row.cells[columns]]
            return torch.from_numpy(np.array(cells, float))

        points, errors = numbers(self.coordinates), numbers(slice(first, first + count))
        return Batch(
            torch.tensor([row.frame for row in rows]), points.view(-1, count, 2), errors.view(-1, count)
        )

    def frames(self) -> Iterator[tuple[Row, list[Row]]]:
        """For every frame its first row, which may be blank, and the rows that have points."""
        for _, (first, *others) in groupby(self.rows(), lambda row: row.frame):
            yield first, [] if first["problem"] else [first, *others]


def written(
    rows: Iterator[Row], table: Table, file: TextIO, further: Callable[[Batch], dict[str, Tensor]] | None
) -> Iterator[Row]:
    """The `rows` of `table`, as they go into `file`, each with its `further` (N,) columns."""
    header = [unescape(title) for title in table.header]
    while batch := list(islice(rows, max(1, _AT_ONCE // len(table.likelihoods)))):
        columns = further(table.batch(batch)) if further else {}
        if header:
            file.write(",".join(map(text_cell, [*header, *columns])) + "\n")
            header = []
        file.writelines(row.line(*cells) for row, *cells in zip(batch, *map(column_cells, columns.values())))
        yield from batch


def filled(rows: Iterable[Row], longest: int) -> Iterator[Row]:
    """The rows, with each track's gaps of at most `longest` frames between two ok ones filled."""
    waiting: deque[Row] = deque()
    runs: dict[int, list[Row]] = {}  # by track: its last ok row, and those since
    for row in rows:
        if row.track is not None and not row.is_unread:
            run = runs.pop(row.track, [])
            is_short = bool(run) and row.frame - run[0].frame <= longest + row.ok
            if row.ok and is_short and len(run) > 1:
                _fill(run[0], run[1:], row)
            if row.ok or is_short:
                runs[row.track] = [row] if row.ok else [*run, row]
        waiting.append(row)
        while waiting[0].frame < row.frame - longest - 1:
            yield waiting.popleft()
    yield from waiting


def _fill(before: Row, gap: list[Row], after: Row) -> None:
    frames = after.frame - before.frame
    shares = np.array([row.frame - before.frame for row in gap]) / frames
    points = bridged(before.points, after.points, shares, frames)
    for row, own in zip(gap, [] if points is None else points):
        row.fill(own)
