"""One object in an image: its points, and who put each there."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from torchaam.errors import InputError

# The model's points are suggested or doubtful. A person's are placed, or hidden with or without a position.
MARKS = ("suggested", "doubtful", "placed", "hidden")
SUGGESTED, DOUBTFUL, PLACED, HIDDEN = range(4)
XY, MARK, ERROR = slice(0, 2), 2, 3  # the columns of a table; the error is the expected one, in pixels
_NO_POINT = np.array([[np.nan, np.nan, SUGGESTED, np.nan]])
_BEYOND = 0.08  # of an image's sides. Further out, `load_dataset` takes labels to be another image's.
_FARTHEST = 1e6  # pixels; no image is that wide


@dataclass(frozen=True, eq=False)
class Shape:
    ids: tuple[int, ...] = ()  # of the landmarks that the table has a row for
    table: np.ndarray = field(default_factory=lambda: _NO_POINT[:0])  # (P, 4)
    accepted: bool = False

    @classmethod
    def of_labels(cls, ids: Sequence[int], points: Any, hidden: Any = False) -> Self:
        """An accepted object of (P, 2) `points`. Those that are NaN, or `hidden` (P,), are marked so."""
        table = _NO_POINT.repeat(len(ids), 0)
        table[:, XY] = np.asarray(points, float).round(4)
        table[:, MARK] = np.where(np.isnan(table[:, 0]) | np.asarray(hidden), HIDDEN, PLACED)
        return cls(tuple(ids), table, True)

    def rows(self, ids: Sequence[int]) -> np.ndarray:
        """A copy of the table with a row for each of `ids`."""
        if ids == self.ids:
            return self.table.copy()
        place = {each: index for index, each in enumerate(self.ids)}
        return np.concatenate([self.table, _NO_POINT])[[place.get(each, -1) for each in ids]]

    def with_rows(self, ids: Sequence[int], rows: np.ndarray) -> Self:
        changed = set(ids)
        others = tuple(each for each in self.ids if each not in changed)
        return replace(self, ids=(*ids, *others), table=np.concatenate([rows, self.rows(others)]))

    def labels(self, ids: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The (P, 2) points that a person stands for, NaN for the others; and (P,) which are hidden."""
        rows = self.rows(ids)
        rows[rows[:, MARK] < PLACED, XY] = np.nan
        return rows[:, XY], (rows[:, MARK] == HIDDEN) & ~np.isnan(rows[:, 0])

    def within_reach(self, size: tuple[int, int]) -> Self:
        """With the suggestions outside an image of this height and width as doubtful, and drawn in to it."""
        table, last = self.table.copy(), np.array(size[::-1]) - 1.0
        outside = (table[:, MARK] < PLACED) & ((table[:, XY] < -0.5) | (table[:, XY] > last + 0.5)).any(1)
        table[outside, XY] = table[outside, XY].clip(-_BEYOND * last, (1 + _BEYOND) * last).round(2)
        table[outside, MARK] = DOUBTFUL
        return replace(self, table=table)

    def is_finished(self, ids: Sequence[int]) -> bool:
        return self.accepted and bool((self.rows(ids)[:, MARK] >= PLACED).all())

    def to_json(self) -> dict[str, Any]:
        points = {}
        for each, row in zip(self.ids, self.table.tolist()):
            x, y, _, error = (value if value == value else None for value in row)
            if x is not None or row[MARK] == HIDDEN:
                points[str(each)] = {"x": x, "y": y, "mark": MARKS[int(row[MARK])], "error": error}
        return {"accepted": self.accepted, "points": points}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        points = value["points"]
        rows = [(p["x"], p["y"], MARKS.index(p["mark"]), p.get("error")) for p in points.values()]
        table = np.array(rows, float).reshape(-1, 4).round(4)
        if (np.abs(table) > _FARTHEST).any() or (np.isnan(table[:, 0]) != np.isnan(table[:, 1])).any():
            raise InputError("a point needs an x and a y, in pixels")
        return cls(tuple(map(int, points)), table, bool(value["accepted"]))
