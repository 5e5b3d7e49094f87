""".ljson, of menpo and landmarker.io, versions 1 to 3. Points are y, x."""

from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.formats.record import Record
from torchaam.data.formats.text import read_json
from torchaam.errors import InputError


def read(path: Path) -> list[Record]:
    with read_json(path, "an LJSON file") as document:
        groups = document.get("groups")
        if groups is None:
            shapes = [document["landmarks"]["points"]]
        elif isinstance(groups, dict):  # version 3: each group is a whole shape
            shapes = [group["landmarks"]["points"] for group in groups.values()]
        else:  # version 1: each group is a part of one shape
            shapes = [[landmark["point"] for group in groups for landmark in group["landmarks"]]]
        return [
            Record(
                f"{path}, group {number}" if len(shapes) > 1 else str(path),
                path.stem,
                _points(shape, path),
                optional_image=True,
                number=number,
            )
            for number, shape in enumerate(shapes, 1)
        ]


def _points(shape: list[Any], path: Path) -> np.ndarray:
    pairs = [point or (None, None) for point in shape]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"{path}: its points are not two-dimensional")
    return np.array(pairs, float).reshape(-1, 2)[:, ::-1]
