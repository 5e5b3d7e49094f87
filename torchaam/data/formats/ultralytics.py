"""Ultralytics' pose datasets: a YAML file names folders of images, and a .txt labels each image.

A row is a class, a box's centre and size, then x, y and perhaps a visibility per point, all as fractions.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.formats.lines import parse_lines
from torchaam.data.formats.record import Record, no_points
from torchaam.data.formats.text import parse_numbers, parse_yaml, read_lines, read_text
from torchaam.data.images import list_images
from torchaam.data.paths import natural_key
from torchaam.errors import InputError

_BEFORE_POINTS = 5  # the class and the box


def read(path: Path) -> list[Record]:
    settings = parse_yaml(path, read_text(path))
    try:
        count, width = map(int, settings["kpt_shape"])
        if width not in (2, 3) or not 0 < count < 10**5:
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{path}: not an Ultralytics pose dataset: it needs kpt_shape: [P, 2 or 3]"
        ) from None
    numbers = {str(index): index for index in range(count)}
    lines, notes = parse_lines(settings.get("skeleton"), numbers)
    images: dict[str, None] = {}
    for entry in _splits(settings):
        found = _images(entry, path.parent, str(settings.get("path", "")))
        images |= dict.fromkeys(found)
        notes += () if found else (f"no images in its {entry!r}",)
    if not images:
        raise InputError(f"{path}: no images where its train, val and test say")
    records = []
    for image in images:
        # Ultralytics reads images with OpenCV, which turns them upright.
        blank = Record(
            image, image, no_points(), exif="upright", fractions=True, exact_image=True, notes=notes
        )
        try:
            records += list(_objects(replace(blank, lines=lines), settings, count, width)) or [blank]
        except InputError as error:
            records.append(replace(blank, problem=str(error)))
    return records


def _splits(settings: dict[str, Any]) -> list[str]:
    given = [settings.get(split) for split in ("train", "val", "test")]
    entries = [entry for each in given for entry in (each if isinstance(each, list) else [each])]
    return [entry for entry in entries if isinstance(entry, str) and entry not in ("", "null", "~")]


def _images(entry: str, folder: Path, root: str) -> list[str]:
    """Those in a folder or a list. The YAML file's `folder` is tried first, as `root` is often stale."""
    entry, root = entry.replace("\\", "/"), root.replace("\\", "/")
    # Roboflow writes ../train/images for the folder train/images.
    for place in (folder / entry.removeprefix("../"), folder / root / entry):
        if os.path.isdir(place):
            return sorted(map(os.path.abspath, list_images(place)), key=natural_key)
        if os.path.isfile(place):
            return [os.path.abspath(place.parent / line) for _, line in read_lines(place)]
    return []


def _objects(blank: Record, settings: dict[str, Any], count: int, width: int) -> Iterator[Record]:
    file = Path(f"{os.sep}labels{os.sep}".join(blank.image.rsplit(f"{os.sep}images{os.sep}", 1)))
    file = file.parent / f"{file.stem}.txt"
    for number, line in read_lines(file) if os.path.isfile(file) else ():
        source, cells = f"{file}, line {number}", line.split()
        values = parse_numbers(cells, source)
        if len(values) != _BEFORE_POINTS + count * width:
            raise InputError(f"{source}: {len(values)} numbers are not a class, a box and {count} x {width}")
        centre, size = values[1:3], values[3:5]
        rows = values[_BEFORE_POINTS:].reshape(count, width)
        is_placed = rows[:, 2:] > 0 if width == 3 else (rows >= 0).all(axis=1, keepdims=True)
        yield replace(
            blank,
            source=source,
            points=np.where(is_placed, rows[:, :2], np.nan),
            names=_names(settings, cells[0], count),
            box=np.r_[centre - size / 2, centre + size / 2],
            hidden=rows[:, 2] == 1 if width == 3 else None,
            number=number,
        )


def _names(settings: dict[str, Any], category: str, count: int) -> list[str] | None:
    """Ultralytics has kpt_names for each class; sleap-io writes node_names."""
    by_class = settings.get("kpt_names")
    names = by_class.get(category) if isinstance(by_class, dict) else settings.get("node_names")
    return list(map(str, names)) if isinstance(names, list) and len(names) == count else None
