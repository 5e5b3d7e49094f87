"""Curves among an object's points. Each lists its points from end to end; a closed one ends where it began.

The points between the ends are semilandmarks: they lie on the curve, but at no particular place along it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

from torchaam.data.formats.lines import Lines, indices_of
from torchaam.errors import InputError

Curves = tuple[tuple[int, ...], ...]  # indices into an object's points
Slider = tuple[int, int, int]  # a semilandmark between its two neighbours


def given_curves(curves: Any, names: Sequence[str]) -> list[list[int]]:
    """An argument whose curves list their landmarks by name or index, as indices."""
    indices, found = indices_of(names), []
    for curve in curves if isinstance(curves, list | tuple) or hasattr(curves, "tolist") else [curves]:
        curve = curve.tolist() if hasattr(curve, "tolist") else curve
        is_list = isinstance(curve, list | tuple | range) and len(curve) > 0
        if not is_list or not all(isinstance(each, str | int) and each in indices for each in curve):
            raise InputError(
                f"curves: {curve!r} is not a list of landmarks, by name or by index (0 to {len(names) - 1})"
            )
        found.append([indices[each] for each in curve])
    return found


def curves_from(start: int, lengths: Iterable[int]) -> Curves:
    """Those whose points follow one another from the index `start` on."""
    return tuple(tuple(range(*ends)) for ends in pairwise(accumulate(lengths, initial=start)))


def trailing_lengths(curves: Iterable[Sequence[int]], count: int) -> list[int]:
    """The numbers of points of the curves with which `count` points end, one curve after another.

    A curve may also begin or end at a landmark elsewhere, which is not counted.
    """
    starts = {}
    for curve in curves:
        own = list(dict.fromkeys(curve))
        for part in (own[1:-1], own[:-1], own[1:], own):  # the longest comes last, and stays
            if part and part == list(range(part[0], part[0] + len(part))):
                starts[part[-1] + 1] = part[0]
    lengths = list[int]()
    while count in starts:
        lengths.insert(0, count - starts[count])
        count = starts[count]
    return lengths


def moved_curves(curves: Iterable[Sequence[int]], places: Mapping[int, int]) -> Curves:
    """`curves` after each landmark has moved to its place. They pass over one that has no place."""
    moved = (tuple(places[each] for each in curve if each in places) for curve in curves)
    return tuple(filter(None, moved))


def joined_curves(layouts: Iterable[Curves]) -> Curves:
    """The curves of several files. Where they disagree about a semilandmark, the first file holds."""
    joined: dict[tuple[int, ...], None] = {}
    for curves in layouts:
        taken = {each for curve in joined for each in curve[1:-1]}
        joined |= dict.fromkeys(curve for curve in curves if taken.isdisjoint(curve[1:-1]))
    return tuple(joined)


def steps_of(curves: Iterable[Sequence[int]]) -> Lines:
    """The lines that draw the curves."""
    return tuple(chain.from_iterable(map(pairwise, curves)))


def sliders_of(curves: Iterable[Sequence[int]]) -> list[Slider]:
    """A point where two curves cross is a landmark, and so does not slide."""
    triples = [triple for curve in curves for triple in zip(curve, curve[1:], curve[2:])]
    uses = Counter(point for _, point, _ in triples)
    return [(before, at, after) for before, at, after in triples if uses[at] == 1 and before != after]


def curves_of(sliders: Iterable[Slider]) -> Curves:
    """The longest curves that give these `sliders`."""
    left = dict.fromkeys(sliders)
    following = {slider[:2]: slider for slider in left}
    continued = {slider[1:] for slider in left}
    curves = []
    # What remains after the open curves goes round in a circle, with every point sliding.
    for first in sorted(left, key=lambda slider: slider[:2] in continued):
        curve, slider = list(first[:2]), first
        while slider in left:
            del left[slider]
            curve.append(slider[2])
            slider = following.get(slider[1:], slider)
        if curve[2:]:
            curves.append(tuple(curve))
    return tuple(curves)
