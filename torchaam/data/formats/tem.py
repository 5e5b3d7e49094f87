""".tem, of Psychomorph and WebMorph: a count, a row per point, then the lines that join the points."""

from itertools import islice, pairwise
from pathlib import Path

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
        record.lines, record.notes = parse_lines(_pairs(" ".join(rest)), numbers_from(0, count))
    except (ValueError, IndexError, StopIteration):
        record.notes = ("its lines are damaged, and are left out",)
    return [record]


def _pairs(text: str) -> list[tuple[int, int]]:
    """`text` is the number of lines, then for each: whether it is closed, its length, and its points."""
    numbers, pairs = map(int, text.split()), list[tuple[int, int]]()
    for _ in range(next(numbers, 0)):
        is_closed, length = next(numbers), next(numbers)
        points = list(islice(numbers, length))
        pairs += pairwise([*points, points[0]] if is_closed else points)
    return pairs
