"""Reading what to measure, from a YAML file or from a mapping like it."""

import difflib
import os
import re
import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from torchaam.data.findings import Findings
from torchaam.data.formats.text import parse_yaml, read_text
from torchaam.data.paths import PathLike, some
from torchaam.errors import InputError
from torchaam.evaluation.measurements.geometry import COMBINATIONS, FORMS, RATIO, Form

_LANDMARKS, _AWAY = "landmarks", "away_from"
# A full cephalometric analysis has some 150 measurements, in 10 kB. Parsing takes a second per 200 kB.
_MOST_BYTES, _MOST_MEASUREMENTS = 200_000, 1000
_MOST_LISTED = 50_000  # names in all lists together, which YAML's aliases could multiply


class Direct(NamedTuple):
    """A measurement of points. Each point is the mean of some landmarks, which is usually just one."""

    kind: str
    way: int  # which of that kind's `FORMS`
    points: list[tuple[int, ...]]
    away_from: tuple[int, ...] | None = None

    @property
    def form(self) -> Form:
        return FORMS[self.kind][self.way]

    @property
    def unit(self) -> str:
        return self.form.unit

    @property
    def is_circular(self) -> bool:
        return self.form.is_circular


class Combined(NamedTuple):
    """A measurement of others: earlier ones by name, and distances that are written in place."""

    kind: str
    parts: list[str | Direct]
    unit: str
    is_circular: bool


Definition = Direct | Combined


def read_definitions(
    source: PathLike | Mapping[str, Any], names: Sequence[str]
) -> tuple[dict[str, Definition], list[int]]:
    """By name, and which of the landmarks with these `names` they use. One error tells all that is wrong."""
    where, entries = ("measurements", source) if isinstance(source, Mapping) else (source, _read(source))
    if not isinstance(entries, Mapping) or not set(entries) - {_LANDMARKS}:
        raise InputError(f"{where}: defines nothing; write lines such as  width: {{distance: [a, b]}}")
    if len(entries) > _MOST_MEASUREMENTS:
        raise InputError(f"{where}: has {len(entries):,} measurements; the limit is {_MOST_MEASUREMENTS:,}")
    reader = _Reader(names, str(where))
    reader.add_points(entries.get(_LANDMARKS) or {})
    for name, entry in entries.items():
        if name != _LANDMARKS:
            reader.add_measurement(str(name), entry)
    reader.findings.conclude()
    return reader.definitions, sorted(reader.used)


def _read(source: object) -> Any:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"measurements must be a YAML file or a mapping, not {reprlib.repr(source)}")
    file = Path(source).expanduser()
    if file.is_file() and file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file}: is over {_MOST_BYTES:,} bytes, the limit for a file of measurements")
    return parse_yaml(file, read_text(file), unique_keys=True)


class _Reader:
    def __init__(self, names: Sequence[str], where: str) -> None:
        self.where, self.findings = where, Findings()
        self.points: dict[str, tuple[int, ...]] = {name: (index,) for index, name in enumerate(names)}
        # Where names are numbers, which may start from 1, a number means only the landmark of that name.
        counted = range(0 if any(name.isdecimal() for name in names) else len(names))
        self.numbers = {str(index): (index,) for index in counted}
        self.definitions: dict[str, Definition] = {}
        self.wrong: set[str] = set()
        self.used: set[int] = set()
        self.listed = 0

    def add_points(self, entries: Any) -> None:
        if not isinstance(entries, Mapping):
            raise InputError(f"{self.where}: {_LANDMARKS} must give names, as {{sella: 0, middle: [a, b]}}")
        for name, entry in entries.items():
            with self._blamed(f"{_LANDMARKS}: {name}"):
                parts = [self._point(each) for each in self._listed(entry if _is_list(entry) else [entry])]
                if any(len(part) > 1 for part in parts):
                    raise InputError("must list landmarks, and no middle of others")
                point = tuple(part[0] for part in parts)
                if self.points.get(str(name), point) != point:
                    raise InputError("another landmark has that name already")
                self.points[str(name)] = point
        self.findings.conclude()  # or each use of a wrong name would be reported too

    def add_measurement(self, name: str, entry: Any) -> None:
        with self._blamed(name):
            if not name.strip() or not name.isprintable():
                raise InputError("a name must be one line of text")
            self.definitions[name] = self._definition(entry)

    @contextmanager
    def _blamed(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if self.listed > _MOST_LISTED:
                raise InputError(f"{self.where}: {error}") from None
            self.wrong.add(name)
            self.findings.problems.append(
                f"{self.where}: {name if name.isprintable() else repr(name)}: {error}"
            )

    def _definition(self, entry: Any) -> Definition:
        kinds = [*FORMS, *COMBINATIONS]
        if not isinstance(entry, Mapping):
            raise InputError(f"must give its kind, as {{distance: [a, b]}}; the kinds are {', '.join(kinds)}")
        given = {re.sub("[ -]", "_", str(key).lower()): value for key, value in entry.items()}
        for key in given:
            if key not in (*kinds, _AWAY):
                raise InputError(f"{key!r} is no kind of measurement; {_hint(key, kinds, len(kinds))}")
        away_from = given.pop(_AWAY, None)
        if len(given) != 1:
            raise InputError(f"must have one kind, not {len(given)}")
        ((kind, items),) = given.items()
        definition = self._direct(kind, items) if kind in FORMS else self._combined(kind, items)
        if away_from is None:
            return definition
        if not (isinstance(definition, Direct) and definition.form.has_side):
            raise InputError(f"{_AWAY} goes with signed_angle and signed_distance")
        if (point := self._point(away_from)) in definition.points[-2:]:
            raise InputError(f"{_AWAY} must lie beside the last line, and {away_from!r} lies on it")
        return definition._replace(away_from=point)

    def _direct(self, kind: str, items: Any) -> Direct:
        groups = [self._listed(item) if _is_list(item) else [item] for item in self._listed(items)]
        pattern = "".join({1: "p", 2: "L"}.get(len(group), "?") for group in groups)
        ways = [way for way, form in enumerate(FORMS[kind]) if re.fullmatch(form.pattern, pattern)]
        if not ways:
            examples = " or ".join(form.example for form in FORMS[kind])
            raise InputError(f"{kind} takes {examples}, not {reprlib.repr(items)}")
        points = [[self._point(name) for name in group] for group in groups]
        flat = [point for group in points for point in group]
        lines = points if "L" in pattern else [flat[at : at + 2] for at in range(len(flat) - 1)]
        if any(len(set(line)) < len(line) for line in lines):
            raise InputError(f"{reprlib.repr(items)} joins a landmark to itself")
        return Direct(kind, ways[0], flat)

    def _combined(self, kind: str, items: Any) -> Combined:
        parts = [
            self._direct("distance", item) if _is_list(item) else self._earlier(item)
            for item in self._listed(items)
        ]
        if len(parts) < 2 or (len(parts) > 2 and kind != "sum"):
            raise InputError(f"{kind} takes two measurements, or distances as [[a, b], [c, d]]")
        each = [self.definitions[part] if isinstance(part, str) else part for part in parts]
        if len(units := {part.unit for part in each}) > 1:
            raise InputError(f"{kind} takes measurements in one unit, not {' and '.join(sorted(units))}")
        if kind == "ratio":
            return Combined(kind, parts, RATIO, False)
        return Combined(kind, parts, units.pop(), any(part.is_circular for part in each))

    def _listed(self, value: Any) -> Sequence[Any]:
        if not _is_list(value) or not value:
            raise InputError(f"expected a list in square brackets, not {reprlib.repr(value)}")
        self.listed += len(value)
        if self.listed > _MOST_LISTED:
            raise InputError(f"lists over {_MOST_LISTED:,} names, which is the limit")
        return value

    def _earlier(self, item: Any) -> str:
        if (name := _as_name(item)) in self.wrong:
            raise InputError(f"needs {name!r}, which is wrong")
        if name not in self.definitions:
            raise InputError(f"no measurement {name!r} is defined above it")
        return name

    def _point(self, item: Any) -> tuple[int, ...]:
        name = _as_name(item)
        if not (point := self.points.get(name) or self.numbers.get(name)):
            raise InputError(f"there is no landmark {name!r}; {_hint(name, self.points, 5)}")
        self.used.update(point)
        return point


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range)


def _as_name(item: Any) -> str:
    if _is_list(item) or isinstance(item, Mapping):
        raise InputError(f"expected a name, not {reprlib.repr(item)}")
    return str(item)


def _hint(name: str, known: Collection[str], most: int) -> str:
    """Letter case counts in names, since cephalometry tells `B` from `b`, but it does not for a guess."""
    folded = {each.casefold(): each for each in known}
    close = [] if name.isdecimal() else difflib.get_close_matches(name.casefold(), folded, 1)
    return f"did you mean {folded[close[0]]!r}?" if close else f"there are {some(list(known), most)}"
