"""The lines that pictures draw between landmarks. Other tools call them a skeleton, or connectivity."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from torchaam.errors import InputError

Lines = tuple[tuple[int, int], ...]  # pairs of indices into an object's points


def parse_lines(pairs: Any, indices: Mapping[Any, int]) -> tuple[Lines, tuple[str, ...]]:
    """The lines of a file's `pairs`, whose ends are keys of `indices`, and a note if some are not.

    Lines only serve pictures, so a mistake in them never stops the labels from loading.
    """
    pairs = pairs if isinstance(pairs, list) else [pairs] if pairs else []
    found = [line for pair in pairs if (line := _line(pair, indices))]
    notes = ("lines that do not join two of its landmarks are left out",) * (len(found) < len(pairs))
    return distinct_lines(found), notes


def given_lines(pairs: Any, names: Sequence[str]) -> list[list[int]]:
    """The argument `lines`, whose ends are names or indices, as indices."""
    indices = indices_of(names)
    pairs, found = pairs.tolist() if hasattr(pairs, "tolist") else pairs, []
    for pair in pairs if isinstance(pairs, list | tuple) else [pairs]:
        if not (line := _line(pair, indices)):
            raise InputError(
                f"lines: {pair!r} is not a pair of landmarks, by name or by index (0 to {len(names) - 1})"
            )
        found.append(line)
    return [list(line) for line in distinct_lines(found)]


def indices_of(names: Sequence[str]) -> dict[str | int, int]:
    """The index of each landmark, by its name and by that index."""
    return {key: index for index, name in enumerate(names) for key in (name, index)}


def moved_lines(lines: Iterable[Sequence[int]], places: Mapping[int, int]) -> Lines:
    """`lines` after each landmark has moved to its place. One with no place takes its lines away."""
    return tuple(
        (places[first], places[second]) for first, second in lines if {first, second} <= places.keys()
    )


def distinct_lines(lines: Iterable[tuple[int, int]]) -> Lines:
    """Each line once, whichever way it runs, and none from a landmark to itself."""
    first: dict[Hashable, tuple[int, int]] = {}
    for start, end in lines:
        if start != end:
            first.setdefault((start, end) if start < end else (end, start), (start, end))
    return tuple(first.values())


def numbers_from(first: int, count: int) -> dict[Any, int]:
    """The `indices` for a file that numbers its `count` landmarks from `first`."""
    return {first + index: index for index in range(count)}


def _line(pair: Any, indices: Mapping[Any, int]) -> tuple[int, int] | None:
    is_pair = isinstance(pair, list | tuple) and len(pair) == 2
    if is_pair and all(isinstance(end, str | int | float | Integral) and end in indices for end in pair):
        return indices[pair[0]], indices[pair[1]]
    return None
