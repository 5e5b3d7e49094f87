"""DeepLabCut's CSV: header rows of scorer, (individuals,) bodyparts and coords, then a row per image."""

from pathlib import Path

import numpy as np

from torchaam.data.formats.record import Record
from torchaam.data.formats.table import read_table
from torchaam.errors import InputError

_LEVELS = ("scorer", "individuals", "bodyparts", "coords")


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
    for index, (individual, part, axis) in enumerate(zip(individuals, levels["bodyparts"], levels["coords"])):
        if axis.lower() in ("x", "y"):
            axes = columns.setdefault(individual, {}).setdefault(part, {})
            if axes.setdefault(axis.lower(), index) != index:
                raise InputError(f"{path}: the body part {part!r} has two {axis} columns")
    if not columns or any(len(axes) < 2 for parts in columns.values() for axes in parts.values()):
        raise InputError(f"{path}: each body part needs an x and a y column")
    path_cells = min(min(axes.values()) for parts in columns.values() for axes in parts.values())
    note = None
    if len(columns) > 1 and "single" in columns:
        del columns["single"]
        note = "the unique body parts (individual 'single') are left out"
    layouts = [
        (list(parts), [axes[axis] for axes in parts.values() for axis in "xy"]) for parts in columns.values()
    ]
    records = []
    for where, cells in table.rows:
        image = "/".join(filter(None, cells[:path_cells]))
        shapes = [(names, table.numbers([cells[i] for i in indices], where)) for names, indices in layouts]
        # An individual that is not in the picture has empty cells.
        present = [shape for shape in shapes if not np.isnan(shape[1]).all()] or shapes[:1]
        records += [
            Record(where, image, values.reshape(-1, 2), names, note=note) for names, values in present
        ]
    return records
