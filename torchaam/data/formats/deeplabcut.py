"""DeepLabCut's CSV or .h5: columns titled by scorer, (individuals,) bodyparts and coords; a row per image."""

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchaam.data.formats.csv_columns import VISIBILITY
from torchaam.data.formats.lines import Lines, parse_lines
from torchaam.data.formats.pandas_hdf import read_frame
from torchaam.data.formats.record import Record
from torchaam.data.formats.table import read_table
from torchaam.data.formats.text import is_off, parse_yaml, read_text
from torchaam.data.paths import suffix_of
from torchaam.errors import InputError

HDF_SUFFIXES = (".h5", ".hdf5")
_LEVELS = ("scorer", "individuals", "bodyparts", "coords")
_CONFIG = "config.yaml"


def is_header(cells: list[str]) -> bool:
    return len(cells) > 2 and cells[0].lower() == "scorer"


def read(path: Path) -> list[Record]:
    return _read_hdf(path) if suffix_of(path) in HDF_SUFFIXES else _read_csv(path)


def _read_csv(path: Path) -> list[Record]:
    table = read_table(path, is_header, "scorer,...")
    levels: dict[str, list[str]] = {}
    for _, cells in table.rows:
        levels[cells[0].lower()] = cells
        if cells[0].lower() not in _LEVELS[:-1]:
            break
    if "bodyparts" not in levels or "coords" not in levels:
        raise InputError(f"{path}: the rows bodyparts and coords must follow scorer")
    individuals = levels.get("individuals", [""] * len(table.header))
    layout, records = _Layout(path, zip(individuals, levels["bodyparts"], levels["coords"])), []
    for where, cells in table.rows:
        values = np.ones(len(cells))
        values[layout.coordinates] = table.numbers([cells[index] for index in layout.coordinates], where)
        values[layout.flags] = [not is_off(cells[index]) for index in layout.flags]
        records += layout.objects(where, cells[: layout.first], values)
    return records


def _read_hdf(path: Path) -> list[Record]:
    rows, columns, values = read_frame(path)
    if {len(label) for label in columns} not in ({3}, {4}):
        raise InputError(
            f"{path}: its columns are not DeepLabCut's scorer, (individuals,) bodyparts and coords"
        )
    if np.isinf(values).any():
        raise InputError(f"{path}, row {np.isinf(values).any(axis=1).argmax() + 1}: a number is not finite")
    layout = _Layout(path, (label[1:] if len(label) == 4 else ("", *label[1:]) for label in columns))
    return [
        record
        for number, (image, own) in enumerate(zip(rows, values), 1)
        for record in layout.objects(f"{path}, row {number}", image, own)
    ]


class _Animal(NamedTuple):
    parts: list[str]
    coordinates: np.ndarray  # (P, 2) columns
    flags: np.ndarray  # (F, 2): a landmark, and the column that says whether it is labelled
    lines: Lines


class _Layout:
    """Which columns hold what, from the individual, body part and axis in their titles."""

    def __init__(self, path: Path, titles: Iterable[Sequence[str]]) -> None:
        columns, flags = _columns(path, titles)
        self.first = min(min(axes.values()) for parts in columns.values() for axes in parts.values())
        self._notes: tuple[str, ...] = ()
        if len(columns) > 1 and "single" in columns:
            del columns["single"]
            self._notes = ("the unique body parts (individual 'single') are left out",)
        try:
            skeleton = _skeleton(path)
        except InputError as error:
            skeleton = []
            self._notes += (f"no lines are drawn between its landmarks, because of {error}",)
        self._animals = {}
        for individual, parts in columns.items():
            lines, notes = parse_lines(skeleton, {part: index for index, part in enumerate(parts)})
            self._notes += tuple(f"of the skeleton in {_CONFIG}, {note}" for note in notes)
            own = [
                (at, flags[individual, part]) for at, part in enumerate(parts) if (individual, part) in flags
            ]
            coordinates = np.array([(axes["x"], axes["y"]) for axes in parts.values()])
            self._animals[individual] = _Animal(
                list(parts), coordinates, np.array(own, int).reshape(-1, 2), lines
            )
        self.coordinates = [int(at) for each in self._animals.values() for at in each.coordinates.flat]
        self.flags = list(flags.values())

    def objects(self, where: str, image: Sequence[str], values: np.ndarray) -> list[Record]:
        """Those of one row, from the parts of its `image`'s path and a number for each column."""
        name, objects = "/".join(filter(None, image)), []
        for number, (individual, (parts, coordinates, flags, lines)) in enumerate(self._animals.items(), 1):
            points = values[coordinates]
            points[flags[values[flags[:, 1]] <= 0, 0]] = np.nan
            source = f"{where}, individual {individual!r}" if len(self._animals) > 1 else where
            record = Record(source, name, points, parts, number=number, lines=lines, notes=self._notes)
            record.exact_image = name.isdecimal()  # a video's frame, which is not any 1.png nearby
            objects.append(record)
        # An individual that is not in the picture has empty cells.
        return [record for record in objects if not np.isnan(record.points).all()] or objects[:1]


def _columns(
    path: Path, titles: Iterable[Sequence[str]]
) -> tuple[dict[str, dict[str, dict[str, int]]], dict[tuple[str, str], int]]:
    """The columns by individual, body part and axis; and those that say whether a point is labelled."""
    columns: dict[str, dict[str, dict[str, int]]] = {}
    flags = {}
    for index, (individual, part, axis) in enumerate(titles):
        if axis.lower() in ("x", "y"):
            axes = columns.setdefault(individual, {}).setdefault(part, {})
            if axes.setdefault(axis.lower(), index) != index:
                raise InputError(f"{path}: the body part {part!r} has two {axis} columns")
        elif axis.lower() in (*VISIBILITY, "likelihood"):
            flags[individual, part] = index
        elif axis.lower() == "z":
            raise InputError(f"{path}: has z columns; only 2D landmarks are read")
    if not columns or any(len(axes) < 2 for parts in columns.values() for axes in parts.values()):
        raise InputError(f"{path}: each body part needs an x and a y column")
    return columns, flags


def _skeleton(table: Path) -> Any:
    """What the project's settings give. They lie beside the table, or above labeled-data/VIDEO."""
    for folder in Path(os.path.abspath(table)).parents[:3]:
        if (folder / _CONFIG).is_file():
            return _parsed_skeleton(folder / _CONFIG, read_text(folder / _CONFIG))
    return []


@lru_cache(maxsize=1)  # a project has a table per video, and parsing YAML is slow
def _parsed_skeleton(config: Path, text: str) -> Any:
    settings = parse_yaml(config, text)
    return settings.get("skeleton") if isinstance(settings, dict) else []
