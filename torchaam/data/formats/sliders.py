"""geomorph's table of sliders: a row of before, slide and after for each semilandmark, counted from 1."""

from collections.abc import Iterable
from pathlib import Path

from torchaam.data.formats.curves import Slider
from torchaam.data.formats.table import column, read_table
from torchaam.errors import InputError

SUFFIX = ".sliders.csv"
_TITLES = ("before", "slide", "after")


def beside(annotations: Path) -> Path:
    """The sliders file that belongs to a file of annotations."""
    return annotations.with_suffix(SUFFIX)


def read(path: Path) -> list[Slider]:
    def columns(cells: list[str]) -> list[int]:
        return [index for title in _TITLES if (index := column(cells, title)) is not None]

    table = read_table(path, lambda cells: len(columns(cells)) == len(_TITLES), ",".join(_TITLES))
    own, sliders = columns(table.header), []
    for where, cells in table.rows:
        numbers = table.numbers([cells[index] for index in own], where).tolist()
        if len(set(numbers)) < len(_TITLES) or not all(each >= 1 and each.is_integer() for each in numbers):
            raise InputError(f"{where}: expected three different landmarks, counted from 1")
        before, slide, after = (int(each) - 1 for each in numbers)
        sliders.append((before, slide, after))
    return sliders


def dumps(sliders: Iterable[Slider]) -> str:
    rows = [_TITLES, *([str(index + 1) for index in slider] for slider in sliders)]
    return "".join(",".join(row) + "\n" for row in rows)
