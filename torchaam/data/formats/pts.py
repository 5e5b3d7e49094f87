""".pts: one object per file, named after its image."""

import re
from pathlib import Path

from torchaam.data.formats.record import Record
from torchaam.data.formats.text import format_pairs, parse_pairs, read_lines
from torchaam.errors import InputError

_COUNT = re.compile(r"n_points\s*[:=]?\s*(\d+)", re.IGNORECASE)
_FURTHER_OBJECT = re.compile(r"#\d+$")


def read(path: Path) -> list[Record]:
    lines = read_lines(path)
    opening = next((index for index, (_, line) in enumerate(lines) if line.endswith("{")), None)
    if opening is None:
        header = [line for line in lines[:2] if line[1][0].isalpha()]
        body = lines[len(header) :]
    elif not lines[-1][1].endswith("}"):
        raise InputError(f"{path}: does not end with }}; is it cut short?")
    else:
        header, body = lines[: opening + 1], lines[opening + 1 : -1]
        if last := lines[-1][1][:-1].strip():
            body.append((lines[-1][0], last))
    points = parse_pairs(body, path)
    declared = _COUNT.search(" ".join(line for _, line in header))
    if declared and int(declared[1]) != len(points):
        raise InputError(f"{path}: n_points is {declared[1]}, but {len(points)} points follow")
    if not declared and not len(points):
        raise InputError(f"{path}: holds no points")
    return [Record(str(path), _FURTHER_OBJECT.sub("", path.stem), points, optional_image=True)]


def file_name(stem: str, count: int) -> str:
    """The file of an image's object number `count`: a.pts, then a#2.pts."""
    return f"{stem}#{count}.pts" if count > 1 or _FURTHER_OBJECT.search(stem) else f"{stem}.pts"


def dumps(record: Record) -> str:
    return f"version: 1\nn_points: {len(record.points)}\n{{\n{format_pairs(record.points)}}}\n"
