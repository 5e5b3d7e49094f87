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
from torchaam.data.paths import suffix_of
from torchaam.errors import InputError

SPREADSHEETS = (".xlsx", ".xls", ".ods")
# Headers of the column that names the image, the likeliest first.
_IMAGE_COLUMNS = (
    *("image", "imagepath", "imagefile", "imagename", "filepath", "path", "filename", "file", "img"),
    *("photo", "imageid", "name", "id", "specimen", "label"),
)
_NEEDS_MARK = re.compile(r"'*[\s=+\-@]")  # a formula, or a space that reading would strip
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
# The comma of 1,234 may mark thousands. That of 357,417 cannot: no image is so large.
_GROUPED = re.compile(r"-?[1-9]\d?,\d{3}")
_TITLE_ROWS = 50  # the header is looked for in this many rows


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
    if suffix_of(path) in SPREADSHEETS:
        raise InputError(f"{path}: a spreadsheet's own file is not read; save it as CSV")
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
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = 1  # where the row starts; a quoted cell may span lines
    try:
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield f"{path}, line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; is a quote left open?") from None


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
    plain = list(map(plain_title, header))
    return next((plain.index(title) for title in map(plain_title, titles) if title in plain), None)


def plain_title(title: str) -> str:
    return re.sub(r"[\W_]", "", title).lower()


def image_column(header: Sequence[str]) -> int | None:
    return column(header, *_IMAGE_COLUMNS)


def text_cell(text: str) -> str:
    """`text` as a CSV cell that a spreadsheet will not run as a formula."""
    if _NEEDS_MARK.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_MARK.match(cell) else cell
