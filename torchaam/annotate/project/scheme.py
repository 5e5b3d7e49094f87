"""The landmarks of a project, and the lines and curves that join them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

from torchaam.data.formats.curves import moved_curves
from torchaam.data.shapes import MAX_LANDMARKS
from torchaam.errors import InputError


class Curve(NamedTuple):
    name: str
    landmarks: tuple[int, ...]  # ids, from end to end; those between the ends are spaced evenly


@dataclass(frozen=True, eq=False)
class Scheme:
    """Points belong to a landmark's id, which is never used again.

    So renaming, moving or removing a landmark changes no stored point, and can be undone.
    """

    landmarks: dict[int, str] = field(default_factory=dict)  # names by id, in their order
    lines: tuple[tuple[int, int], ...] = ()  # pairs of ids
    curves: tuple[Curve, ...] = ()
    next_id: int = 0
    scale: float | None = None  # millimetres per pixel, for images with no scale of their own
    revision: int = 0

    def __post_init__(self) -> None:
        if len(self.landmarks) > MAX_LANDMARKS:
            raise InputError(f"{len(self.landmarks)} landmarks; the limit is {MAX_LANDMARKS:,}")
        for name, count in Counter(self.names).items():
            if count > 1 or not name.strip():
                raise InputError(f"each landmark needs a name of its own, which {name!r} is not")
        joined = {each for ids in (*self.lines, *(curve.landmarks for curve in self.curves)) for each in ids}
        if not joined <= self.landmarks.keys() or max(self.ids, default=-1) >= self.next_id:
            raise InputError("a line or a curve joins a landmark that is not there")

    @cached_property
    def ids(self) -> tuple[int, ...]:
        return tuple(self.landmarks)

    @property
    def names(self) -> list[str]:
        return list(self.landmarks.values())

    def line_indices(self, ids: Sequence[int]) -> list[list[int]]:
        """The lines and the steps of the curves, as pairs of places in `ids`."""
        place = {each: index for index, each in enumerate(ids)}
        steps = [pair for _, along in self.curves for pair in itertools.pairwise(along)]
        pairs = dict.fromkeys([*self.lines, *steps])
        return [[place[first], place[second]] for first, second in pairs if {first, second} <= place.keys()]

    def curve_indices(self, ids: Sequence[int]) -> list[list[int]]:
        """The curves, as places in `ids`."""
        place = {each: index for index, each in enumerate(ids)}
        return [list(curve) for curve in moved_curves((along for _, along in self.curves), place)]

    def with_landmarks(
        self,
        names: Sequence[str],
        lines: Iterable[Sequence[int]] = (),
        curves: Iterable[tuple[str, Sequence[int]]] = (),
    ) -> "Scheme":
        """With just these landmarks, which keep their namesakes' ids. Lines and curves index `names`."""
        known, next_id = {name: each for each, name in self.landmarks.items()}, self.next_id
        landmarks: dict[int, str] = {}
        for number, name in enumerate(names, 1):
            if name in landmarks.values() or not name.strip():  # other tools allow both
                name = f"{name} ({number})".strip()
            if name not in known:
                known[name], next_id = next_id, next_id + 1
            landmarks[known[name]] = name
        ids = list(landmarks)
        own_curves = tuple(Curve(name, tuple(ids[place] for place in along)) for name, along in curves)
        steps = {pair for _, along in own_curves for pair in itertools.pairwise(along)}
        pairs = [(ids[first], ids[second]) for first, second in lines]
        own_lines = tuple(pair for pair in pairs if pair not in steps)
        return Scheme(landmarks, own_lines, own_curves, next_id, self.scale, self.revision)

    def to_json(self) -> dict[str, Any]:
        return {
            "landmarks": [{"id": each, "name": name} for each, name in self.landmarks.items()],
            "lines": [list(line) for line in self.lines],
            "curves": [{"name": name, "landmarks": list(along)} for name, along in self.curves],
            "next_id": self.next_id,
            "scale": self.scale,
            "revision": self.revision,
        }

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(
            {int(each["id"]): str(each["name"]) for each in value["landmarks"]},
            tuple((int(first), int(second)) for first, second in value["lines"]),
            tuple(Curve(str(each["name"]), tuple(map(int, each["landmarks"]))) for each in value["curves"]),
            int(value["next_id"]),
            checked_scale(value["scale"]),
            int(value["revision"]),
        )


def checked_scale(value: Any) -> float | None:
    # From a picometre to a kilometre a pixel.
    if value is not None and not 1e-9 <= value <= 1e6:
        raise InputError(f"{value} is not a scale in millimetres per pixel")
    return None if value is None else float(value)
