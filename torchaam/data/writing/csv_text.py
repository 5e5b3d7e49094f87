"""The text of torchaam's CSV files: image,x0,y0,x1,y1,... and further columns."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from torchaam.data.formats.marks import like_placeholders
from torchaam.data.formats.table import text_cell
from torchaam.data.formats.text import ready_to_print
from torchaam.data.paths import PathLike, common_folder, seen_from
from torchaam.data.writing.decimals import decimal_rows
from torchaam.errors import InputError

Title = str | tuple[str, ...]  # an (N, K) column has a tuple of K titles


def image_folder(paths: Iterable[PathLike], csv_folder: PathLike) -> str:
    """The cell of the column `folder`: where `relative_names(paths)` start, as seen from the CSV's folder."""
    common = common_folder(paths)
    return seen_from(csv_folder, common) if common else ""


def object_numbers(images: Iterable[Hashable]) -> list[int]:
    """The column `object`: each row's number among the rows of its image, from 1."""
    counters: defaultdict[Hashable, Iterator[int]] = defaultdict(lambda: count(1))
    return [next(counters[image]) for image in images]


def titled(columns: Mapping[Any, Any]) -> dict[Title, Any]:
    """`columns`, with the one title of an (N, K) column made into K: `error` gives error_0, error_1, ..."""
    result: dict[Title, Any] = {}
    for title, values in columns.items():
        if isinstance(title, str) and (width := _width(values)) is not None:
            title = tuple(f"{title.removesuffix('_')}_{index}" for index in range(width))
        result[title] = values
    return result


def csv_header(landmarks: int | Sequence[str], columns: Iterable[Title] = ()) -> str:
    """The first line: image,x0,y0,... and the titles of further `columns`.

    Given the names of the `landmarks` in place of their number, it is image,nose_x,nose_y,...
    """
    further = [each for title in columns for each in (title if isinstance(title, tuple) else [title])]
    if isinstance(landmarks, Sequence):
        coordinates = [f"{name}_{axis}" for name in landmarks for axis in "xy"]
    else:
        coordinates = [f"{axis}{index}" for index in range(landmarks) for axis in "xy"]
    titles = ["image", *coordinates, *further]
    if len(set(titles)) < len(titles):
        raise InputError(f"two columns are titled {max(titles, key=titles.count)!r}")
    return ",".join(map(text_cell, titles)) + "\n"


def csv_rows(images: Sequence[str], points: Any, columns: Mapping[Any, Any] | None = None) -> str:
    """The lines of a batch: N image names, `points` (N, P, 2) and, per further column, N values.

    An (N, K) array gives K columns, and its key is the tuple of their titles.
    """
    cells = [[text_cell(image) for image in images], _point_cells(_on_host(points).astype(float))]
    if len(cells[1]) != len(images):
        raise InputError(f"points has {len(cells[1])} rows for {len(images)} images")
    for title, values in (columns or {}).items():
        width, titles = _width(values), len(title) if isinstance(title, tuple) else 1
        if len(values) != len(images):
            raise InputError(f"{title} has {len(values)} rows for {len(images)} images")
        if (1 if width is None else width) != titles:
            raise InputError(
                f"column {title!r} is {width or 1} wide, so its key must be a tuple of as many titles"
            )
        if width is None:
            cells.append(column_cells(values))
        elif width:
            cells.append(_block_cells(_on_host(values).reshape(len(images), width)))
    return "".join([",".join(row) + "\n" for row in zip(*cells)])


def column_cells(values: Any) -> list[str]:
    """N numbers or texts as cells. NaN and None are empty."""
    return [_cell(value) for value in (values.tolist() if hasattr(values, "tolist") else values)]


def _width(values: Any) -> int | None:
    """The cells in a row of an array of two or more axes; None for a plain column."""
    return int(np.prod(values.shape[1:])) if getattr(values, "ndim", 1) > 1 else None


def _on_host(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values  # NumPy has no bfloat16
    return np.asarray(values)


def _cell(value: Any) -> str:
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float):
        return f"{value:.7g}" if value == value else ""
    if isinstance(value, int):
        return str(value)
    return "" if value is None else text_cell(str(value))


def _point_cells(points: np.ndarray) -> list[str]:
    """Per object of `points` (N, P, 2), its cells as one text."""
    if not len(points):
        return []
    lines = decimal_rows(points.reshape(len(points), -1))
    for row in np.flatnonzero(like_placeholders(points.round(4)).any(axis=1)):
        nudged, number = ready_to_print(points[row])
        lines[row] = ",".join(number % value if np.isfinite(value) else "" for value in nudged.flat)
    return lines


def _block_cells(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "f":
        return decimal_rows(values.astype(float))
    return [",".join(map(_cell, row)) for row in values.tolist()]
