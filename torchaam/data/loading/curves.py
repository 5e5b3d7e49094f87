"""The curves of annotation files, as semilandmarks among the points."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.findings import Findings
from torchaam.data.formats import sliders
from torchaam.data.formats.curves import Curves, curves_from, curves_of, given_curves, sliders_of
from torchaam.data.formats.lines import moved_lines
from torchaam.data.formats.record import Format, Record
from torchaam.data.loading.options import Options
from torchaam.data.paths import PathLike
from torchaam.data.shapes import LARGEST, count_problem
from torchaam.data.spacing import gaps, spaced, spaced_straight
from torchaam.errors import InputError

# Of a curve that was traced freely. It follows an outline well, and leaves room for 40 such curves.
POINTS_PER_CURVE = 20


def take_curves(
    by_file: dict[Path, list[Record]], spec: Format, options: Options, findings: Findings
) -> None:
    """Give the records their `curves`, and add the points that a file keeps apart from its landmarks."""
    wanted = options.curves or options.semilandmarks is not None
    count_of = _counts_apart(by_file, options.semilandmarks, findings) if wanted else {}
    for file, records in by_file.items():
        listed = () if spec.per_image else _beside(file, findings)
        for record in records:
            if record.extras.curves is None:
                record.curves = listed or (record.curves if wanted or not spec.plain_curves else ())
                if _fits(record, file, findings) and options.semilandmarks is not None:
                    _respace(record, options.semilandmarks)
            elif wanted:
                _append(record, record.extras.curves, count_of)
                if listed and not count_of:  # it also knows the landmarks at which the curves end
                    record.curves = listed
                    _fits(record, file, findings)
            else:
                findings.note("curve points are left out of the landmarks; curves=true adds them", file)
    if options.semilandmarks is not None and not any(r.curves for rs in by_file.values() for r in rs):
        for file in by_file:
            findings.note("has no curves, so semilandmarks= changes nothing", file)


def chosen_curves(given: PathLike | Sequence[Any], names: Sequence[str]) -> list[list[int]]:
    """The curves of the setting `sliders`: a file of geomorph's, or the curves themselves."""
    if not isinstance(given, str | Path):
        return given_curves(given, names)
    found = sliders.read(Path(given).expanduser())
    if (highest := max(map(max, found), default=0) + 1) > len(names):
        hint = "; curves=true adds the points of curves to them"
        raise InputError(f"{given}: names landmark {highest}, but the objects have {len(names)}{hint}")
    return [list(curve) for curve in curves_of(found)]


def _beside(file: Path, findings: Findings) -> Curves:
    try:
        return curves_of(sliders.read(own)) if (own := sliders.beside(file)).is_file() else ()
    except InputError as error:
        findings.problems.append(str(error))
        return ()


def _fits(record: Record, file: Path, findings: Findings) -> bool:
    """Whether the record has curves. It loses those that need more points than it has."""
    if max(map(max, record.curves), default=-1) >= len(record.points):
        record.curves = ()
        if len(record.points):
            findings.note(f"has fewer points than {sliders.beside(file).name} names, which is left out", file)
    return bool(record.curves)


def _keys(record: Record) -> Sequence[Hashable]:
    """What tells the curves of one record in another: their names, or else their order."""
    return record.extras.traced or range(len(record.extras.curve_lengths))


def _counts_apart(
    by_file: dict[Path, list[Record]], counts: int | Sequence[int] | None, findings: Findings
) -> dict[Hashable, int]:
    """How many points each curve gets that lies apart from the landmarks; nothing if all stay as they are."""
    files = {r: file for file, records in by_file.items() for r in records if r.extras.curves is not None}
    if counts is None and not any(record.extras.traced for record in files):
        if len({record.extras.curve_lengths for record in files}) < 2:
            return {}
        what = f"the curves differ in their numbers of points, so each gets {POINTS_PER_CURVE} even ones"
        for file in files.values():
            findings.note(f"{what}; semilandmarks= sets that number", file)
    fullest = sorted(files, key=lambda record: -len(record.extras.curve_lengths))
    keys = list(dict.fromkeys(key for record in fullest for key in _keys(record)))
    return _counts(POINTS_PER_CURVE if counts is None else counts, keys)


def _counts(counts: int | Sequence[int], keys: Sequence[Hashable]) -> dict[Hashable, int]:
    if not keys:
        return {}
    each = [counts] * len(keys) if isinstance(counts, int) else counts
    if len(each) != len(keys):
        raise InputError(f"semilandmarks has {len(each)} numbers, but there are {len(keys)} curves")
    if problem := count_problem(sum(each)):
        raise InputError(f"semilandmarks={counts} gives {len(keys)} curves {problem}")
    return dict(zip(keys, each))


def _append(record: Record, curves: np.ndarray, count_of: dict[Hashable, int]) -> None:
    """Add the points (C, 2) of its curves to the record's landmarks."""
    extras, lengths = record.extras, list(record.extras.curve_lengths)
    if count_of:
        paths, lengths = np.split(curves, np.cumsum(lengths)[:-1]), [count_of[key] for key in _keys(record)]
        curves = np.concatenate([_along(spaced_straight, *each) for each in zip(paths, lengths)])
    if extras.traced:
        numbered = [f"{name}_{n}" for name, count in zip(extras.traced, lengths) for n in range(1, count + 1)]
        record.names = [*(record.names or ()), *numbered]
    record.curves = curves_from(len(record.points), lengths)
    record.points = np.concatenate([record.points, curves])
    record.extras = replace(extras, curves=None, curve_lengths=(), traced=())


def _respace(record: Record, counts: int | Sequence[int]) -> None:
    """Replace the semilandmarks among the record's points by evenly spaced ones, after its landmarks."""
    sliding = {point for _, point, _ in sliders_of(record.curves)}
    # A closed curve on which every point slides needs one to count from.
    curves = [curve[1:] if curve[:2] == curve[-2:] else curve for curve in record.curves if curve[2:]]
    sliding -= {end for curve in curves for end in (curve[0], curve[-1])}
    kept = [index for index in range(len(record.points)) if index not in sliding]
    places = {index: place for place, index in enumerate(kept)}
    lengths = [count - 2 for count in _counts(counts, range(len(curves))).values()]
    added = [_along(spaced, record.points[list(curve)], n + 2)[1:-1] for curve, n in zip(curves, lengths)]
    record.curves = tuple(
        (places[curve[0]], *inner, places[curve[-1]])
        for curve, inner in zip(curves, curves_from(len(kept), lengths))
    )
    record.points = np.concatenate([record.points[kept], *added])
    record.lines = moved_lines(record.lines, places)
    if record.names:
        numbered = [f"curve{c}_{n + 2}" for c, length in enumerate(lengths, 1) for n in range(length)]
        record.names = [*(record.names[index] for index in kept), *numbered]
    if record.hidden is not None:
        record.hidden = np.pad(record.hidden[kept], (0, sum(lengths)))


def _along(space: Callable[[np.ndarray, int], np.ndarray], path: np.ndarray, count: int) -> np.ndarray:
    """(count, 2) along `path` (K, 2). A curve with a missing point has no known length, so it is missing."""
    if not len(path) or np.isnan(path).any():
        return np.full((count, 2), np.nan)
    path = path.clip(-LARGEST, LARGEST)  # an absurd coordinate is reported later
    return space(path, count) if gaps(path).any() else np.tile(path[0], (count, 1))
