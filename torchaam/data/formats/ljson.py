""".ljson, of menpo and landmarker.io, versions 1 to 3. Points are y, x."""

from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.formats.lines import numbers_from, parse_lines
from torchaam.data.formats.record import Record
from torchaam.data.formats.text import read_json
from torchaam.errors import InputError


def read(path: Path) -> list[Record]:
    with read_json(path, "an LJSON file") as document:
        groups = document.get("groups")
        if groups is None:
            shapes = [document["landmarks"]]
        elif isinstance(groups, dict):  # version 3: each group is a whole shape
            shapes = [group["landmarks"] for group in groups.values()]
        else:
            return [_joined(groups, path)]
        records = []
        for number, shape in enumerate(shapes, 1):
            source = f"{path}, group {number}" if len(shapes) > 1 else str(path)
            record = Record(
                source, path.stem, _points(shape["points"], path), optional_image=True, number=number
            )
            indices = numbers_from(0, len(record.points))
            record.lines, record.notes = parse_lines(shape.get("connectivity"), indices)
            records.append(record)
    # A group with fewer points is another set of landmarks, such as a face's pupils.
    most = max((len(record.points) for record in records), default=0)
    whole = [record for record in records if len(record.points) == most]
    if len(whole) < len(records):
        whole[0].notes += (f"its groups of fewer than {most} points are left out",)
    return whole


def _joined(groups: list[Any], path: Path) -> Record:
    """Version 1: each group is a part of one shape, and numbers its own points from 0."""
    points = [landmark["point"] for group in groups for landmark in group["landmarks"]]
    record, start = Record(str(path), path.stem, _points(points, path), optional_image=True), 0
    for group in groups:
        count = len(group["landmarks"])
        lines, notes = parse_lines(group.get("connectivity"), dict(enumerate(range(start, start + count))))
        record.lines, record.notes, start = record.lines + lines, record.notes + notes, start + count
    return record


def _points(shape: list[Any], path: Path) -> np.ndarray:
    pairs = [point or (None, None) for point in shape]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"{path}: its points are not two-dimensional")
    return np.array(pairs, float).reshape(-1, 2)[:, ::-1]
