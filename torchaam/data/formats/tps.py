""".tps, of tpsDig: specimens that each start with LM=. y points up."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from torchaam.data.formats.marks import NUDGE, marks, read_marks, split_number, with_number
from torchaam.data.formats.record import Extras, Record, no_points
from torchaam.data.formats.text import format_pairs, one_line, parse_number, parse_pairs, read_lines
from torchaam.errors import InputError

_KEYWORD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")
_SINGLE = ("IMAGE", "ID", "SCALE")  # a specimen has each of these once


class _Section(NamedTuple):
    keyword: str
    value: str
    line: int
    rows: list[tuple[int, str]]  # the numbered lines under it

    def text(self) -> list[str]:
        return [f"{self.keyword}={self.value}", *(row for _, row in self.rows)]


def read(path: Path) -> list[Record]:
    specimens: list[list[_Section]] = []
    for number, line in read_lines(path):
        if match := _KEYWORD.fullmatch(line):
            keyword = match[1].upper()
            if keyword == "LM3":
                raise InputError(f"{path}, line {number}: LM3 holds 3D landmarks; only 2D ones are read")
            if keyword == "LM":
                specimens.append([])
            if specimens:
                specimens[-1].append(_Section(keyword, match[2], number, []))
        elif specimens:
            specimens[-1][-1].rows.append((number, line))
        elif re.fullmatch(r"[-\d.,\s]+\d\.?", line):
            raise InputError(f"{path}, line {number}: coordinates before the first LM=")
    if not specimens:
        raise InputError(f"{path}: no LM= line")
    records = []
    for number, sections in enumerate(specimens, 1):
        source = f"{path}, line {sections[0].line}"
        try:
            record = _specimen(sections, path, source)
        except InputError as error:
            record = Record(source, "", no_points(), problem=str(error))
        if not (record.image or record.problem):
            record.unnamed = len(specimens) > 1
            record.image = f"{path.stem}, specimen {number}" if record.unnamed else path.stem
        records.append(record)
    return records


def _specimen(sections: list[_Section], path: Path, source: str) -> Record:
    record = Record(source, "", _points(sections[0], path), y_axis="up")
    values: dict[str, str] = {}
    curves, remarks, outlines, in_outlines = [], [], [], False
    for section in sections[1:]:
        keyword = section.keyword
        if keyword in ("CURVES", "OUTLINES"):
            in_outlines = keyword == "OUTLINES"
        if keyword in _SINGLE:
            if section.rows or keyword in values:
                raise InputError(
                    f"{path}, line {section.line}: {keyword}= is repeated or has stray lines under it; "
                    "is an LM= missing?"
                )
            values[keyword] = _unquoted(section.value)
        elif in_outlines and keyword in ("OUTLINES", "POINTS", "CHAIN"):
            outlines += section.text()
        elif keyword == "POINTS":
            curves.append(_points(section, path))
        elif keyword == "COMMENT":
            if (rest := read_marks(section.value, record)) or section.rows:
                remarks += section._replace(value=rest).text()
        elif keyword != "CURVES":
            remarks += section.text()
    record.image = values.get("IMAGE") or values.get("ID", "")
    scale = parse_number(values.get("SCALE", ""), f"{source}, SCALE=")
    record.scale = scale if scale > 0 else math.nan
    record.number = split_number(values.get("ID", ""))[1]
    record.notes = ("OUTLINES= are not used as landmarks",) if outlines[1:] else ()
    record.extras = Extras(
        values.get("ID", ""),
        tuple(remarks),
        tuple(outlines),
        tuple(map(len, curves)),
        np.concatenate(curves) if curves else None,
    )
    return record


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else value


def _points(section: _Section, path: Path) -> np.ndarray:
    keyword, value, line, rows = section
    if not re.fullmatch(f"0*{len(rows)}", _unquoted(value)):
        raise InputError(f"{path}, line {line}: {keyword}={value[:40]}, but {len(rows)} lines follow")
    points = parse_pairs(rows, path)
    points[(points == -1).all(axis=1)] = np.nan
    return points


def dumps(records: list[Record], curve_lengths: Sequence[int]) -> Iterator[str]:
    """The last points of each record are those of curves, with these numbers of points."""
    for record, specimen_id in zip(records, _unique_ids(records)):
        landmarks, *curves = _shapes(record, curve_lengths)
        yield f"LM={len(landmarks)}\n{_pairs(landmarks)}"
        if curves:
            yield f"CURVES={len(curves)}\n"
            yield from (f"POINTS={len(curve)}\n{_pairs(curve)}" for curve in curves)
        lines = [*record.extras.outlines, f"IMAGE={one_line(record.image)}", f"ID={specimen_id}"]
        if record.scale > 0:
            lines.append(f"SCALE={np.format_float_positional(np.float32(record.scale), trim='0')}")
        yield "\n".join(lines + _remarks(record)) + "\n"


def _shapes(record: Record, curve_lengths: Sequence[int]) -> list[np.ndarray]:
    """The landmarks, then each curve, also those that loading kept apart from the points."""
    extras, points = record.extras, record.points
    lengths = [len(points) - sum(curve_lengths), *curve_lengths, *extras.curve_lengths]
    points = points if extras.curves is None else np.concatenate([points, extras.curves])
    return np.split(points, np.cumsum(lengths)[:-1])


def _pairs(points: np.ndarray) -> str:
    points = np.where(points.round(4) == 0, NUDGE, points)  # specimens that touch 0 are taken to be shifted
    return format_pairs(points, missing="-1.0000")


def _remarks(record: Record) -> list[str]:
    """The record's own lines, with the marks in its comment: tpsDig keeps one comment per specimen."""
    lines = list(record.extras.remarks)
    at = next((index for index, line in enumerate(lines) if line.startswith("COMMENT=")), None)
    if at is not None:
        lines[at] = "; ".join([lines[at], *marks(record)])
    elif marks(record):
        lines.append("COMMENT=" + "; ".join(marks(record)))
    return lines


def _unique_ids(records: list[Record]) -> list[str]:
    """Each record's own ID, or else its image's name. An ID that is taken gets a number: a, a#2."""
    own = {record.extras.specimen_id for record in records}
    counts: Counter[str] = Counter()
    ids: dict[str, None] = {}
    for record in records:
        given = record.extras.specimen_id
        name = given or one_line(PurePosixPath(record.image).stem).removeprefix("./").strip()
        unique = given
        while not unique or unique in ids or (unique in own and unique != given):
            counts[name] += 1
            unique = with_number(name, counts[name])
        ids[unique] = None
    return list(ids)
