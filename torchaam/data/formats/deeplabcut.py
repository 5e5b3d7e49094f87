"""DeepLabCut's CSV: header rows of scorer, (individuals,) bodyparts and coords, then a row per image."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.formats.csv_columns import VISIBILITY
from torchaam.data.formats.lines import parse_lines
from torchaam.data.formats.record import Record
from torchaam.data.formats.table import read_table
from torchaam.data.formats.text import is_off, parse_yaml, read_text
from torchaam.errors import InputError

_LEVELS = ("scorer", "individuals", "bodyparts", "coords")
_CONFIG = "config.yaml"


def is_header(cells: list[str]) -> bool:
    return len(cells) > 2 and cells[0].lower() == "scorer"


def read(path: Path) -> list[Record]:
    table = read_table(path, is_header, "scorer,...")
    levels: dict[str, list[str]] = {}
    for _, cells in table.rows:
        levels[cells[0].lower()] = cells
        if cells[0].lower() not in _LEVELS[:-1]:
            break
    if "bodyparts" not in levels or "coords" not in levels:
        raise InputError(f"{path}: the rows bodyparts and coords must follow scorer")
    individuals = levels.get("individuals", [""] * len(table.header))
    columns: dict[str, dict[str, dict[str, int]]] = {}  # individual, body part, axis
    flags: dict[tuple[str, str], int] = {}  # the columns that say whether a point is labelled
    for index, (individual, part, axis) in enumerate(zip(individuals, levels["bodyparts"], levels["coords"])):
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
    path_cells = min(min(axes.values()) for parts in columns.values() for axes in parts.values())
    notes: tuple[str, ...] = ()
    if len(columns) > 1 and "single" in columns:
        del columns["single"]
        notes = ("the unique body parts (individual 'single') are left out",)
    try:
        skeleton = _skeleton(path)
    except InputError as error:
        skeleton, notes = [], (*notes, f"no lines are drawn between its landmarks, because of {error}")
    lines = {}
    for individual, parts in columns.items():
        lines[individual], more = parse_lines(skeleton, {part: index for index, part in enumerate(parts)})
        notes += tuple(f"of the skeleton in {_CONFIG}, {note}" for note in more)
    records = []
    for where, cells in table.rows:
        image, objects = "/".join(filter(None, cells[:path_cells])), []
        for number, (individual, parts) in enumerate(columns.items(), 1):
            values = [cells[axes[axis]] for axes in parts.values() for axis in "xy"]
            points = table.numbers(values, where).reshape(-1, 2)
            for landmark, part in enumerate(parts if flags else ()):
                if (individual, part) in flags and is_off(cells[flags[individual, part]]):
                    points[landmark] = np.nan
            source = f"{where}, individual {individual!r}" if len(columns) > 1 else where
            objects.append(
                Record(
                    source, image, points, list(parts), number=number, lines=lines[individual], notes=notes
                )
            )
        # An individual that is not in the picture has empty cells.
        records += [record for record in objects if not np.isnan(record.points).all()] or objects[:1]
    return records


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
