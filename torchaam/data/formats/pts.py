""".pts: one object per file, named after its image."""

import re
from pathlib import Path

from torchaam.data.formats.marks import marks, read_marks, split_number
from torchaam.data.formats.record import Record
from torchaam.data.formats.text import format_pairs, parse_pairs, read_json, read_lines
from torchaam.errors import InputError

# A .pts file cannot name its image. Where torchaam writes one away from its image, this file beside it does.
INDEX = ".images.json"
_COUNT = re.compile(r"n_points\s*[:=]?\s*(\d{1,9})", re.IGNORECASE)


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
    image, number = split_number(path.stem)
    record = Record(str(path), image, points, optional_image=True, number=number)
    if header and "#" in header[0][1]:
        read_marks(header[0][1], record)
    return [record]


def read_index(folder: Path) -> dict[str, str]:
    """Per name of a .pts file in `folder`, its image as seen from there."""
    if not (folder / INDEX).is_file():
        return {}
    with read_json(folder / INDEX, "a table of .pts files and their images") as document:
        return {name: str(image) for name, image in document.items()}


def dumps(record: Record) -> str:
    # Other readers skip the three first lines, or all up to the brace, so the marks get no line of their own.
    needed = [mark for mark in marks(record) if mark != "ok=1"]
    remark = " # " + "; ".join(needed) if needed else ""
    pairs = format_pairs(record.points)
    return f"version: 1{remark}\nn_points: {len(record.points)}\n{{\n{pairs}}}\n"
