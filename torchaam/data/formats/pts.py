""".pts: one object per file, named after its image."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from torchaam.data.formats.marks import marks, read_marks, split_number
from torchaam.data.formats.record import Record
from torchaam.data.formats.text import format_pairs, parse_pairs, read_json, read_lines
from torchaam.errors import InputError

INDEX = ".torchaam-pts.json"  # in each folder where torchaam writes .pts files, with an entry for each
_COUNT = re.compile(r"n_points\s*[:=]?\s*(\d{1,9})", re.IGNORECASE)


class Entry(NamedTuple):
    """What a .pts file cannot say of itself."""

    image: str  # as seen from the file's folder; empty if it lies in that folder
    checksum: int  # of the file as it was written, which tells whether a person has changed it since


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


def read_index(folder: Path) -> dict[str, Entry]:
    """By name, the .pts files that torchaam wrote in `folder`."""
    if not (folder / INDEX).is_file():
        return {}
    with read_json(folder / INDEX, "a table of .pts files and their images") as document:
        return {name: Entry(str(entry["image"]), int(entry["checksum"])) for name, entry in document.items()}


def dumps_index(index: dict[str, Entry]) -> str:
    return json.dumps({name: entry._asdict() for name, entry in index.items()}) + "\n"


def dumps(record: Record) -> str:
    # Other readers skip the three first lines, or all up to the brace, so the marks get no line of their own.
    needed = [mark for mark in marks(record) if mark != "ok=1"]
    remark = " # " + "; ".join(needed) if needed else ""
    pairs = format_pairs(record.points)
    return f"version: 1{remark}\nn_points: {len(record.points)}\n{{\n{pairs}}}\n"
