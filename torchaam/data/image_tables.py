"""Files that give each image one value, such as its group."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from torchaam.data.findings import Findings
from torchaam.data.formats.table import column, image_column, read_table, unescape
from torchaam.data.matching import match_names
from torchaam.data.paths import some

Value = TypeVar("Value")


def read_column(csv: Path, title: str) -> Iterator[tuple[str, str, str]]:
    """Per row: its place, its image, and its text in the column `title`."""
    table = read_table(
        csv, lambda cells: None not in (image_column(cells), column(cells, title)), f"image,{title}"
    )
    image, value = image_column(table.header) or 0, column(table.header, title) or 0
    return ((where, unescape(cells[image]), unescape(cells[value])) for where, cells in table.rows)


def by_image(
    rows: Iterable[tuple[str, str, Value]], paths: Sequence[Path], conflict: str, findings: Findings
) -> dict[Path, Value]:
    """The values of those `paths` that the rows name.

    `conflict` is what to say of an image with two values. Any braces in it take the first.
    """
    rows, unique = list(rows), list(dict.fromkeys(paths))
    matches = match_names([name for _, name, _ in rows], unique)
    values: dict[Path, Value] = {}
    for where, name, value in rows:
        found = [unique[index] for index in matches[name]]
        if len(found) > 1:
            findings.problems.append(f"{where}: {name!r} could be {some(found)}")
        elif found and values.setdefault(found[0], value) != value:
            findings.problems.append(f"{where}: {name!r} {conflict.format(values[found[0]])}")
    return values
