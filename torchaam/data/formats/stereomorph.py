"""StereoMorph's shape files. They look like XML but are not: R values between tags, a row per line."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from torchaam.data.formats.record import Extras, Record, no_points
from torchaam.data.formats.text import parse_number, parse_numbers, parse_pairs, read_lines
from torchaam.errors import InputError

_OPENING = re.compile(r"<([^<>=]+)\stype=(\w+)([^<>]*)>([^<]*)(</.*)?")
_MILLIMETRES = {  # per unit, which the user types freely
    **dict.fromkeys(("um", "μm", "micron", "micrometer", "micrometre"), 0.001),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("in", "inch", "inche"), 25.4),
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
}


@dataclass
class _Value:
    type: str = "list"
    attributes: list[str] = field(default_factory=list)  # such as nrow=16
    rows: list[tuple[int, str]] = field(default_factory=list)  # the numbered lines between its tags
    children: dict[str, "_Value"] = field(default_factory=dict)


def read(path: Path) -> list[Record]:
    shapes = _parse(path).children.get("shapes")
    if shapes is None:
        raise InputError(f"{path}: not a StereoMorph shape file: it has no <shapes type=list>")
    values = shapes.children
    record = Record(str(path), path.stem, no_points(), [], optional_image=True, by_name=True)
    if "landmarks.pixel" in values:
        record.names, record.points = _landmarks(values["landmarks.pixel"], path)
    traced = values.get("curves.pixel", _Value()).children
    curves = {name: parse_pairs(_rows(name, traced[name], path), path) for name in traced}
    curves = {name: curve[np.isfinite(curve).all(axis=1)] for name, curve in curves.items()}
    if curves := {name: curve for name, curve in curves.items() if len(curve)}:
        record.extras = Extras(
            curve_lengths=tuple(map(len, curves.values())),
            curves=np.concatenate(list(curves.values())),
            traced=tuple(curves),
        )
    scaling, unit = (_text(values.get(key, _Value())) for key in ("scaling", "scaling.units"))
    if (per_pixel := parse_number(scaling, f"{path}, <scaling>")) > 0:
        record.scale = per_pixel * _MILLIMETRES.get(unit.casefold().removesuffix("s"), math.nan)
        if math.isnan(record.scale):
            record.notes = (f"its scale is left out, as the unit {unit!r} is not mm, cm, m, um or in",)
    return [record]


def _parse(path: Path) -> _Value:
    nested = [_Value()]
    for number, line in read_lines(path):
        if match := _OPENING.fullmatch(line):
            value = _Value(match[2], match[3].split(), [(number, match[4])] if match[4] else [])
            nested[-1].children[match[1].strip()] = value
            if not match[5]:
                nested.append(value)
        elif line.startswith("</") and nested[1:]:
            nested.pop()
        else:
            nested[-1].rows.append((number, line))
    if nested[1:]:
        raise InputError(f"{path}: ends before its tags are closed")
    return nested[0]


def _text(value: _Value) -> str:
    return value.rows[-1][1].strip() if value.rows else ""


def _rows(name: str, matrix: _Value, path: Path) -> list[tuple[int, str]]:
    if matrix.type == "logical":  # R's NA, where nothing was placed
        return []
    if matrix.type != "matrix" or "ncol=2" not in matrix.attributes:
        raise InputError(f"{path}: <{name}> is not the 2D points of one image; stereo views are not read")
    rows = matrix.rows["colnames=TRUE" in matrix.attributes :]
    if f"nrow={len(rows)}" not in matrix.attributes:
        raise InputError(f"{path}: <{name}> has {len(rows)} rows, which is not its nrow")
    return rows


def _landmarks(matrix: _Value, path: Path) -> tuple[list[str], np.ndarray]:
    points = {}
    for number, line in _rows("landmarks.pixel", matrix, path):
        name, *cells = line.rsplit(None, 2)
        if len(cells) != 2 or name in points:
            raise InputError(f"{path}, line {number}: expected a new name, x and y, found {line[:40]!r}")
        points[name] = parse_numbers(cells, f"{path}, line {number}")
    return list(points), np.array(list(points.values())).reshape(-1, 2)
