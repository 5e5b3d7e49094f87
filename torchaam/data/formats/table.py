"""CSV files, as spreadsheets save and open them."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from torchaam.data.formats.text import parse_numbers, read_text
from torchaam.errors import InputError

# Headers of the column that names the image, the likeliest first.
_IMAGE_COLUMNS = (
    *("image", "imagepath", "imagefile", "imagename", "filepath", "path", "filename", "file", "img"),
    *("photo", "imageid", "name", "id", "specimen", "label"),
)
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
_GROUPED = re.compile(r"-?[1-9]\d?,\d{3}")  # 357,417 is too large to be a count of pixels
_TITLE_ROWS = 50


@dataclass
class Table:
    path: Path
    header: list[str]
    rows: Iterator[tuple[str, list[str]]]  # "file, line n" and as many cells as the header has
    decimal_comma: bool = False  # a number so far had a comma that cannot be a thousands separator

    def numbers(self, cells: Sequence[str], where: str) -> np.ndarray:
        joined = "".join(cells)
        if "," in joined:
            commas = [cell for cell in cells if "," in cell]
            if "." in joined:
                raise InputError(
                    f"{where}: numbers mix '.' and ',' ({commas[0]!r}); use no thousands separator"
                )
            self.decimal_comma = self.decimal_comma or not all(map(_GROUPED.fullmatch, commas))
            if not self.decimal_comma:
                raise InputError(f"{where}: the comma in {commas[0]!r} may mark thousands; save it without")
        return parse_numbers(cells, where)


def read_table(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """The table under the first row that `is_header`, whichever separator makes it so."""
    text = read_text(path)
    for separator in ",;\t|":
        rows = _rows(path, text, separator)
        with suppress(InputError):  # quotes do not parse with the wrong separator
            for _, cells in islice(rows, _TITLE_ROWS):
                if is_header(cells):
                    while not cells[-1]:
                        cells.pop()
                    return Table(path, cells, _body(rows, cells))
    raise InputError(f"{path}: found no header row like {expected}")


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield f"{path}, line {reader.line_num}", cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; is a quote left open?") from None


def _body(rows: Iterator[tuple[str, list[str]]], header: list[str]) -> Iterator[tuple[str, list[str]]]:
    width = len(header)
    for where, cells in rows:
        if cells[:width] == header or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if len(cells) < width or any(cells[width:]):
            raise InputError(f"{where}: {len(cells)} cells under a header of {width}")
        yield where, cells[:width]


def column(header: Sequence[str], *titles: str) -> int | None:
    """The index of the first of `titles` that the header has, whatever its case and spacing."""
    plain = [re.sub(r"[\W_]", "", cell).lower() for cell in header]
    return next((plain.index(title) for title in titles if title in plain), None)


def image_column(header: Sequence[str]) -> int | None:
    return column(header, *_IMAGE_COLUMNS)


def text_cell(text: str) -> str:
    """`text` as a CSV cell that a spreadsheet will not run as a formula."""
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
