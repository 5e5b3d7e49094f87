""".tem, of Psychomorph and WebMorph: a count, a row per point, then the lines that join the points."""

from collections import Counter
from itertools import chain, islice, pairwise
from pathlib import Path

from torchaam.data.formats.curves import Curves, steps_of
from torchaam.data.formats.lines import numbers_from, parse_lines
from torchaam.data.formats.record import Record
from torchaam.data.formats.text import leading_count, parse_pairs, read_lines
from torchaam.errors import InputError


def read(path: Path) -> list[Record]:
    lines = read_lines(path)
    count = leading_count(lines, path)
    rows, rest = lines[1 : count + 1], [line for _, line in lines[count + 1 :]]
    if len(rows) < count or (rest and not rest[0].isdecimal()):
        raise InputError(f"{path}: declares {count} points, but {'more' if rest else len(rows)} follow")
    record = Record(str(path), path.stem, parse_pairs(rows, path), optional_image=True)
    try:
        paths = _paths(" ".join(rest))
    except (ValueError, IndexError, StopIteration):
        record.notes = ("its lines are damaged, and are left out",)
        return [record]
    record.lines, record.notes = parse_lines(list(steps_of(paths)), numbers_from(0, count))
    record.curves = _curves([path for path in paths if all(0 <= point < count for point in path)])
    return [record]


def _paths(text: str) -> list[list[int]]:
    """`text` is the number of lines, then for each: whether it is closed, its length, and its points."""
    numbers, paths = map(int, text.split()), []
    for _ in range(next(numbers, 0)):
        is_closed, length = next(numbers), next(numbers)
        points = list(islice(numbers, length))
        paths.append([*points, points[0]] if is_closed else points)
    return paths


def _curves(paths: list[list[int]]) -> Curves:
    """The pieces of the lines between their ends and the points where they meet, which are landmarks."""
    uses, pieces = Counter(chain.from_iterable(paths)), []
    for path in paths:
        ends = [at for at, point in enumerate(path) if uses[point] > 1 or at in (0, len(path) - 1)]
        pieces += [tuple(path[start : end + 1]) for start, end in pairwise(ends) if end - start > 1]
    return tuple(pieces)
