"""Objects from what was drawn in a general labelling tool: labelled points and boxes, perhaps in groups."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from torchaam.data.formats.record import Record
from torchaam.data.paths import natural_key


class Point(NamedTuple):
    label: str
    x: float
    y: float
    hidden: bool = False


@dataclass
class Drawing:
    """What one image holds. The group None is of all that the user did not group."""

    points: dict[Hashable, list[Point]] = field(default_factory=dict)
    corners: dict[Hashable, list[np.ndarray]] = field(default_factory=dict)  # (K, 2) for each box
    others: set[str] = field(default_factory=set)  # the kinds of shape that are not read

    def add_points(self, group: Hashable, points: Iterable[Point]) -> None:
        self.points.setdefault(group, []).extend(points)

    def add_box(self, group: Hashable, corners: np.ndarray) -> None:
        self.corners.setdefault(group, []).append(corners)

    def records(self, blank: Record, to_group: str, order: Sequence[str] = ()) -> list[Record]:
        """A copy of `blank` for each group. Names follow `order`, then their natural order.

        `to_group` says how the tool's user tells objects apart.
        """
        notes = (f"its {kind} shapes are not landmarks; left out" for kind in sorted(self.others))
        blank = replace(blank, notes=(*blank.notes, *notes))
        records = []
        for number, (group, points) in enumerate(self.points.items(), 1):
            source = f"{blank.source}, object {number}" if len(self.points) > 1 else blank.source
            record = replace(blank, source=source, number=number)
            records.append(record)
            counts = Counter(point.label for point in points)
            if len(counts) == 1 < len(points):
                record.notes += ("its points share one label, so they are numbered in the order drawn",)
            elif len(counts) < len(points):
                record.problem = f"{source}: has {counts.most_common(1)[0][0]!r} more than once; {to_group}"
            else:
                points = [points[at] for at in _in_order(tuple(counts), tuple(order))]
                record.names, record.by_name = [point.label for point in points], True
            record.points = np.array([(point.x, point.y) for point in points], float).reshape(-1, 2)
            record.hidden = np.array([point.hidden for point in points], bool)
            if len(boxes := self.corners.get(group, [])) == 1:
                record.box = np.r_[boxes[0].min(axis=0), boxes[0].max(axis=0)]
        return records or [blank]


@lru_cache(maxsize=16)  # most objects have the same labels
def _in_order(labels: tuple[str, ...], order: tuple[str, ...]) -> list[int]:
    places = {name: place for place, name in enumerate(order)}
    keys = [(places.get(label, len(places)), natural_key(label)) for label in labels]
    return sorted(range(len(labels)), key=keys.__getitem__)
