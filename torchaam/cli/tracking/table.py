"""The table of a tracked video: reading it frame by frame, and filling its gaps."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from torchaam.cli.fitting import NOTHING
from torchaam.cli.results.predictions import likelihood_columns
from torchaam.data.formats.record import LIKELY
from torchaam.data.writing.decimals import decimal_rows
from torchaam.inference.tracker.gaps import bridged

TRACK, FILLED = "track", "filled"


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

    def fill(self, points: np.ndarray) -> None:  # (P, 2)
        """Put the unlikely landmarks there. The likely ones were seen, and stay."""
        is_unlikely = self.likelihood < LIKELY
        if is_unlikely.any():
            points = np.where(is_unlikely[:, None], points, self.points)
            self.cells[self._table.coordinates] = decimal_rows(points.reshape(1, -1))[0].split(",")
            self.cells[self._table.columns[FILLED]] = "1"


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

    def frames(self) -> Iterator[tuple[Row, list[Row]]]:
        """For every frame its first row, which may be blank, and the rows that have points."""
        for _, (first, *others) in groupby(self.rows(), lambda row: row.frame):
            yield first, [] if first["problem"] else [first, *others]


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
