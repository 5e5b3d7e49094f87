""".tps, of tpsDig: specimens that each start with LM=. y points up."""

import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from torchaam.data.formats.record import Record, no_points
from torchaam.data.formats.text import format_pairs, parse_number, parse_pairs, read_lines
from torchaam.errors import InputError

_KEYWORD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")
_EXIF = re.compile(r"exif (stored|upright)")
_Section = tuple[str, str, int, list[tuple[int, str]]]  # keyword, value, line number, the lines under it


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
                specimens[-1].append((keyword, match[2].strip('"'), number, []))
        elif specimens:
            specimens[-1][-1][3].append((number, line))
        elif re.fullmatch(r"[-\d.,\s]+\d\.?", line):
            raise InputError(f"{path}, line {number}: coordinates before the first LM=")
    if not specimens:
        raise InputError(f"{path}: no LM= line")
    records = []
    for sections in specimens:
        source = f"{path}, line {sections[0][2]}"
        try:
            records.append(_specimen(sections, path, source, path.stem if len(specimens) == 1 else ""))
        except InputError as error:
            records.append(Record(source, "", no_points(), problem=str(error)))
    return records


def _specimen(sections: list[_Section], path: Path, source: str, default_image: str) -> Record:
    shapes, values = [], {}
    for keyword, value, number, lines in sections:
        where = f"{path}, line {number}"
        if keyword in ("LM", "POINTS"):
            if not value.isdecimal() or int(value) != len(lines):
                raise InputError(f"{where}: {keyword}={value}, but {len(lines)} lines follow")
            points = parse_pairs(lines, path)
            points[(points == -1).all(axis=1)] = np.nan
            shapes.append(points)
        elif keyword in ("IMAGE", "ID", "SCALE") and (lines or keyword in values):
            raise InputError(
                f"{where}: {keyword}= is repeated or has stray lines under it; is an LM= missing?"
            )
        values[keyword] = value
    image = values.get("IMAGE") or values.get("ID") or default_image
    if not image:
        raise InputError(f"{source}: the specimen has neither IMAGE= nor ID=")
    scale = parse_number(values.get("SCALE", ""), f"{source}, SCALE=")
    exif = _EXIF.fullmatch(values.get("COMMENT", ""))
    return Record(
        source,
        image,
        shapes[0],
        scale=scale if scale > 0 else math.nan,
        exif=exif[1] if exif else None,
        y_axis="up",
        curves=np.concatenate(shapes[1:]) if shapes[1:] else None,
        note="OUTLINES= are left out" if values.get("OUTLINES", "0") != "0" else None,
    )


def dumps(records: list[Record]) -> Iterator[str]:
    for record in records:
        yield f"LM={len(record.points)}\n{format_pairs(np.nan_to_num(record.points, nan=-1))}"
        yield f"IMAGE={record.image}\nID={PurePosixPath(record.image).stem}\n"
        if record.scale > 0:
            yield f"SCALE={np.format_float_positional(np.float32(record.scale), trim='0')}\n"
        if record.exif:
            yield f"COMMENT=exif {record.exif}\n"
