"""Plain CSV: a row per object, with its image and an x and a y column per landmark."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.formats.record import Record, no_points
from torchaam.data.formats.table import column, image_column, read_table, text_cell, unescape
from torchaam.errors import InputError

SCALE_COLUMN = "mm_per_pixel"

# Ways to title a coordinate. The first that the header uses is taken, and other columns are ignored.
_TITLES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<axis>[xy])[ _.-]?(?P<name>\d+)",
        r"(?P<name>.+?)[ _.-](?P<axis>[xy])",
        r"(?P<axis>[xy])[ _.-](?P<name>.+)",
        r"(?P<name>.+?)(?P<axis>[xy])",
    )
]


def _coordinates(header: Sequence[str]) -> dict[str, list[tuple[str, int]]]:
    """Per landmark name, the axis and index of its columns."""
    for title in _TITLES:
        found: dict[str, list[tuple[str, int]]] = {}
        for index, cell in enumerate(header):
            if match := title.fullmatch(unescape(cell)):
                found.setdefault(match["name"], []).append((match["axis"].lower(), index))
        if title is _TITLES[-1]:  # "index" and "quality" are not coordinates
            found = {name: axes for name, axes in found.items() if len(axes) > 1}
        if sum(len(axes) > 1 for axes in found.values()) >= 3:
            return (
                dict(sorted(found.items(), key=lambda item: int(item[0]))) if title is _TITLES[0] else found
            )
    return {}


def is_header(cells: list[str]) -> bool:
    return bool(_coordinates(cells))


def read(path: Path) -> list[Record]:
    table = read_table(path, is_header, "image,x0,y0,x1,y1,x2,y2,... or image,nose_x,nose_y,...")
    header, landmarks = table.header, _coordinates(table.header)
    indices = []
    for name, axes in landmarks.items():
        if sorted(axis for axis, _ in axes) != ["x", "y"]:
            raise InputError(f"{path}: landmark {name!r} needs one x and one y column")
        indices += [index for _, index in sorted(axes)]
    image = image_column(header) or 0
    if image in indices:
        raise InputError(f"{path}: no column names the image; title it 'image'")
    scale = column(header, SCALE_COLUMN.replace("_", ""))
    names = list(landmarks)
    ours = header[image].lower() == "image" and names[0] == "0"
    y_axis, note = "down", None
    if header[image].lower() == "id" and names[0] == "1":  # made from .tps for ml-morph, or only like it
        y_axis = "up" if header[:3] == ["id", "X1", "Y1"] else ""
        note = (
            "the header id,X1,Y1 is ml-morph's, so y points up unless y_axis=down is set" if y_axis else None
        )
    if column(header, f"z{names[0]}".lower(), f"{names[0]}z".lower()) is not None:
        raise InputError(f"{path}: has z columns; only 2D landmarks are read")
    records = []
    for where, cells in table.rows:
        try:
            points = table.numbers([cells[index] for index in indices], where).reshape(-1, 2)
            millimetres = math.nan if scale is None else table.numbers([cells[scale]], where)[0]
        except InputError as error:
            records.append(Record(where, "", no_points(), problem=str(error)))
            continue
        points[(points == -1).all(axis=1)] = np.nan
        record = Record(where, unescape(cells[image]), points, names, y_axis=y_axis or None, note=note)
        record.scale = millimetres if millimetres > 0 else math.nan
        record.exif = "upright" if ours else None
        records.append(record)
    return records


def csv_header(landmarks: int, columns: Sequence[str] = ()) -> str:
    """The first line: image,x0,y0,... and the titles of further `columns`."""
    coordinates = [f"{axis}{index}" for index in range(landmarks) for axis in "xy"]
    return ",".join(["image", *coordinates, *map(text_cell, columns)]) + "\n"


def csv_rows(images: Sequence[str], points: Any, columns: Mapping[str, Any] | None = None) -> str:
    """The lines of a batch: N image names, `points` (N, P, 2) and, per further column, N values.

    An (N, K) array gives K columns, written as quickly as the points.
    """
    if hasattr(points, "detach"):
        points = points.detach().cpu().numpy()
    cells = [[text_cell(image) for image in images], _coordinate_cells(np.asarray(points, float))]
    for values in (columns or {}).values():
        if getattr(values, "ndim", 1) == 2:
            cells.append(_coordinate_cells(np.asarray(values, float)))
        else:
            cells.append(
                [_cell(value) for value in (values.tolist() if hasattr(values, "tolist") else values)]
            )
    for title, values in zip(["points", *(columns or {})], cells[1:]):
        if len(values) != len(images):
            raise InputError(f"{title} has {len(values)} rows for {len(images)} images")
    return "".join([",".join(row) + "\n" for row in zip(*cells)])


def _cell(value: Any) -> str:
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float):
        return f"{value:.7g}" if value == value else ""
    if isinstance(value, int):
        return str(value)
    return "" if value is None else text_cell(str(value))


@cache
def _digit_tables() -> tuple[np.ndarray, np.ndarray]:
    """0 to 9999 as four bytes each: with leading zeros, and with NULs in their place."""
    padded = np.array([b"%04d" % number for number in range(10_000)])
    return padded.view(np.uint32), np.char.lstrip(padded, b"0").astype("S4").view(np.uint32)


def _coordinate_cells(points: np.ndarray) -> list[str]:
    """Each row's coordinates to four decimals. Looking digits up is several times faster than `%`."""
    if not len(points):
        return []
    values = points.reshape(len(points), -1)
    known = np.abs(values) < 99_999_999
    whole, fraction = np.divmod(np.rint(np.abs(np.where(known, values, 0)) * 1e4).astype(np.int64), 10_000)
    high, low = np.divmod(whole, 10_000)
    padded, bare = _digit_tables()
    layout = [("sign", "u1"), ("high", "u4"), ("low", "u4"), ("dot", "u1"), ("fraction", "u4"), ("end", "u1")]
    text = np.empty(values.shape, layout)
    text["sign"] = (values < 0) * np.uint8(ord("-"))
    text["high"] = bare[high]
    text["low"] = np.where(high, padded[low], np.where(low, bare[low], ord("0")))
    text["dot"] = ord(".")
    text["fraction"] = padded[fraction]
    text[~known] = 0
    text["end"] = ord(",")
    text["end"][:, -1] = ord("\n")
    return text.tobytes().translate(None, b"\0").decode().splitlines()
