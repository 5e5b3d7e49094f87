"""Plain CSV: a row per object, with its image and an x and a y column per landmark."""

import math
import posixpath
from pathlib import Path

import numpy as np

from torchaam.data.formats.csv_columns import is_header, layout
from torchaam.data.formats.record import Record, no_points
from torchaam.data.formats.table import column, image_column, read_table, unescape
from torchaam.data.formats.text import is_off
from torchaam.data.paths import some
from torchaam.errors import InputError

SCALE_COLUMN = "mm_per_pixel"
FOLDER_COLUMN = "folder"  # where the names of the images start, as seen from the file's own folder
OBJECT_COLUMN = "object"  # numbers the objects of each image, so that close ones do not pass for one


def read(path: Path) -> list[Record]:
    table = read_table(path, is_header, "image,x0,y0,x1,y1,x2,y2,... or image,nose_x,nose_y,...")
    header = table.header
    names, coordinates, visibility, unused = layout(header, path)
    image = image_column(header) or 0
    if image in coordinates:
        raise InputError(f"{path}: no column names the image; title it 'image'")
    scale, ok = column(header, SCALE_COLUMN), column(header, "ok")
    sides = [index for axis in "xy" if (index := column(header, f"{SCALE_COLUMN}_{axis}")) is not None]
    sides = sides if len(sides) == 2 else []
    is_ours = header[image].lower() == "image" and (names[0] == "0" or f"likelihood_{names[0]}" in header)
    folder = column(header, FOLDER_COLUMN) if is_ours else None
    number = column(header, OBJECT_COLUMN)
    numbers: dict[str, int] = {}
    # Predictions lie in a folder of results, where the images nearby may be namesakes of theirs.
    signs = [each is not None for each in (ok, column(header, "confidence"), folder)]
    is_exact = is_ours and sum(signs) > 1  # the user may have deleted one of these columns
    y_axis, notes = _y_axis(header, image, names)
    if unused := [title for title in unused if header.index(title) not in sides]:
        notes += (f"the columns {some(unused)} are not read as landmarks",)
    flags = [(landmark, index) for landmark, index in enumerate(visibility) if index is not None]
    records = []
    for where, cells in table.rows:
        name = unescape(cells[image])
        if folder is not None and name:
            name = posixpath.join(unescape(cells[folder]), name)
        record = Record(where, name, no_points(), names, y_axis=y_axis, exact_image=is_exact, notes=notes)
        record.exif = "upright" if is_ours else None
        record.ok = ok is None or not is_off(cells[ok])
        record.number = 1 if number is None else numbers.setdefault(cells[number], len(numbers) + 1)
        records.append(record)
        try:
            record.points = table.numbers([cells[index] for index in coordinates], where).reshape(-1, 2)
            millimetres = math.nan if scale is None else table.numbers([cells[scale]], where)[0]
            across, down = table.numbers([cells[index] for index in sides], where) if sides else (0, 0)
        except InputError as error:
            record.problem = str(error)
            continue
        record.points[(record.points == -1).all(axis=1)] = np.nan
        if flags:
            record.points[[landmark for landmark, index in flags if is_off(cells[index])]] = np.nan
        record.scale = millimetres if millimetres > 0 else math.nan
        record.spacing = (float(across), float(down)) if across > 0 and down > 0 else None
    return records


def _y_axis(header: list[str], image: int, names: list[str]) -> tuple[str | None, tuple[str, ...]]:
    """Which way y points, or None if the header leaves that in doubt; and any note on it."""
    if header[image].lower() != "id" or names[0] != "1":
        return "down", ()
    if header[:3] == ["id", "X1", "Y1"]:  # made from .tps for ml-morph
        return "up", ("the header id,X1,Y1 is ml-morph's, so y points up unless y_axis=down is set",)
    return None, ()
