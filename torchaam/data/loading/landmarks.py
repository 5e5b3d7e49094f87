"""One list of landmarks for all records."""

from collections import Counter
from functools import cache, partial

import numpy as np

from torchaam.data.findings import Findings
from torchaam.data.formats.curves import moved_curves
from torchaam.data.formats.lines import moved_lines
from torchaam.data.formats.record import Record, numbered
from torchaam.data.paths import folded, some
from torchaam.data.shapes import MIN_LANDMARKS, count_problem
from torchaam.errors import InputError

_Names = tuple[str, ...]


def with_same_landmarks(records: list[Record], findings: Findings) -> tuple[list[Record], list[str]]:
    """The records that fit one list of landmarks, with their points in its order; and that list.

    Named landmarks are joined by name, and are NaN where a file lacks them. Others must agree in number.
    """
    if not records:
        return [], []
    by_names: dict[_Names, list[Record]] = {}
    for record in records:
        by_names.setdefault(tuple(record.names or numbered(len(record.points))), []).append(record)
    worded = [own for own in by_names if by_names[own][0].by_name or not all(map(str.isdecimal, own))]
    if worded:
        usual = max(worded, key=lambda own: (len(own), len(by_names[own])))
    else:
        count = Counter(len(record.points) for record in records).most_common(1)[0][0]
        usual = next(own for own in by_names if len(own) == count)
    first = by_names[usual][0].source
    spelling = _spellings([usual, *worded])
    joinable = [own for own in worded if own != usual and _can_join(own, usual, spelling)]
    added = dict.fromkeys(spelling[name] for own in joinable for name in own if spelling[name] not in usual)
    names = [*usual, *added]
    if problem := count_problem(len(names)):
        raise InputError(f"{first}: {problem}")

    refused: set[Record] = set()
    for own, group in by_names.items():
        if own in joinable or (own == usual and added):
            _rearrange(group, [spelling[name] for name in own], names, findings)
        elif own in worded and own != usual:
            findings.problems.append(f"{group[0].source}: its landmark names differ from those of {first}")
            refused.update(group)
        elif len(own) != len(names):
            most = f"{first} has" if worded else "most have"
            findings.problems += [f"{r.source}: {len(own)} points, where {most} {len(names)}" for r in group]
            refused.update(group)
        elif own != usual and sorted(own) == sorted(usual):
            _rearrange(group, list(own), names, findings)
    return [record for record in records if record not in refused], names


def _spellings(lists: list[_Names]) -> dict[str, str]:
    """Per name, its first spelling in any letter case. A list that has both "a" and "A" means two."""
    names = [name for own in lists for name in own]
    if any(len(set(map(folded, own))) < len(own) for own in lists):
        return {name: name for name in names}
    first: dict[str, str] = {}
    return {name: first.setdefault(folded(name), name) for name in names}


def _can_join(own: _Names, usual: _Names, spelling: dict[str, str]) -> bool:
    shared = {spelling[name] for name in own} & set(usual)
    return len(set(own)) == len(own) and len(set(usual)) == len(usual) and len(shared) >= MIN_LANDMARKS


def _rearrange(records: list[Record], own: list[str], names: list[str], findings: Findings) -> None:
    places = [names.index(name) for name in own]
    if lacking := [name for name in names if name not in own]:
        subject = f"{records[0].source} and {len(records) - 1} more" if records[1:] else records[0].source
        findings.note(f"the file has no {some(lacking)}; taken as not labelled", subject)
    moves = dict(enumerate(places))  # cached, since a file's records share their lines and curves
    lines, curves = cache(partial(moved_lines, places=moves)), cache(partial(moved_curves, places=moves))
    for record in records:
        points = np.full((len(names), 2), np.nan)
        points[places] = record.points
        record.points, record.lines, record.curves = points, lines(record.lines), curves(record.curves)
        if record.hidden is not None:
            record.hidden = np.isin(np.arange(len(names)), np.array(places)[record.hidden])
