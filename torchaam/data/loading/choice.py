"""The landmarks that the settings `landmarks` and `drop_landmarks` leave."""

from dataclasses import replace
from typing import Any

import numpy as np

from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.formats.curves import moved_curves, steps_of
from torchaam.data.formats.lines import distinct_lines, indices_of, moved_lines
from torchaam.data.formats.record import Record
from torchaam.data.paths import some
from torchaam.data.shapes import MIN_LANDMARKS
from torchaam.errors import InputError


def kept_landmarks(names: list[str], landmarks: Any, drop_landmarks: Any) -> list[int]:
    """Their indices, in the order of the labels."""
    kept = set(range(len(names))) if landmarks is None else _named("landmarks", landmarks, names)
    kept -= set() if drop_landmarks is None else _named("drop_landmarks", drop_landmarks, names)
    if len(kept) < MIN_LANDMARKS:
        raise InputError(
            f"{len(kept)} of {len(names)} landmarks are kept, but an object needs {MIN_LANDMARKS}"
        )
    return sorted(kept)


def _named(setting: str, given: Any, names: list[str]) -> set[int]:
    given, indices = given.tolist() if hasattr(given, "tolist") else given, indices_of(names)
    items = list(given) if isinstance(given, list | tuple | range | set) else [given]
    if unknown := [repr(each) for each in items if type(each) not in (str, int) or each not in indices]:
        raise InputError(
            f"{setting}: the labels have no landmark {some(unknown)}. "
            f"Give numbers from 0 to {len(names) - 1}, or these names: {some(names, 40)}"
        )
    return {indices[each] for each in items}


def with_kept_points(records: list[Record], kept: list[int], findings: Findings) -> list[Record]:
    """The records that have enough of the `kept` points, with only those. Their lines and curves stay."""
    enough = []
    for record in records:
        record.points = record.points[kept]
        record.hidden = None if record.hidden is None else record.hidden[kept]
        if np.isfinite(record.points[:, 0]).sum() >= MIN_LANDMARKS:
            enough.append(record)
        else:
            findings.note(f"fewer than {MIN_LANDMARKS} of the kept landmarks; left out", record.source)
    if not enough:
        findings.problems.append(f"no object has {MIN_LANDMARKS} of the kept landmarks labelled")
    return enough


def with_kept_names(data: Dataset, kept: list[int]) -> Dataset:
    """`data` has only the `kept` points, but still the names, lines and curves of all."""
    places = {index: place for place, index in enumerate(kept)}
    curves = [list(curve) for curve in moved_curves(data.curves, places) if len(set(curve)) > 1]
    lines = moved_lines(data.lines, places)
    if set(map(frozenset, steps_of(data.curves))) <= set(map(frozenset, data.lines)):
        lines = distinct_lines([*lines, *steps_of(curves)])  # a curve that is drawn closes its gaps
    names, pairs = [data.names[index] for index in kept], list(map(list, lines))
    return replace(data, names=names, lines=pairs, curves=curves, chosen_from=data.names, _before=None)
