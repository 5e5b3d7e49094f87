""".asf, of DTU's AAM-API: a count, a row per point, then the image's name."""

from pathlib import Path

import numpy as np

from torchaam.data.formats.lines import parse_lines
from torchaam.data.formats.record import Record
from torchaam.data.formats.text import leading_count, parse_numbers, read_lines
from torchaam.errors import InputError

_COLUMNS = 7  # path, type, x, y, point, from, to; three more are optional


def read(path: Path) -> list[Record]:
    lines = read_lines(path)
    count, rows = leading_count(lines, path), lines[1:]
    named = bool(rows) and not _is_point(rows[-1][1])
    image = rows.pop()[1] if named else path.stem
    if len(rows) != count:
        raise InputError(f"{path}: declares {count} points, but {len(rows)} follow")
    points, indices, pairs = np.empty((count, 2)), {}, []
    for index, (number, line) in enumerate(rows):
        if not _is_point(line):
            raise InputError(f"{path}, line {number}: expected {_COLUMNS} numbers or more")
        cells = line.split()
        points[index] = parse_numbers(cells[2:4], f"{path}, line {number}")
        indices[cells[4]] = index
        pairs.append([cells[4], cells[6]])  # the last point of an open path leads to itself
    record = Record(str(path), image, points, fractions=True, optional_image=not named)
    record.lines, record.notes = parse_lines(pairs, indices)
    return [record]


def _is_point(line: str) -> bool:
    cells = line.split()
    return len(cells) >= _COLUMNS and cells[0].isdecimal()
