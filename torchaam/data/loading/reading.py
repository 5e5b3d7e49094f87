"""Annotation files as records, less what in them is no label."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from torchaam.data.findings import Findings
from torchaam.data.formats.record import Format, Record
from torchaam.data.loading.options import Options
from torchaam.data.paths import some
from torchaam.data.placeholders import find_placeholders
from torchaam.data.shapes import LARGEST
from torchaam.errors import InputError

_AS_WRITTEN = "placeholders=false takes all coordinates as they stand"


def read_records(
    files: list[Path], spec: Format, origin: float, options: Options, findings: Findings
) -> dict[str, list[Record]]:
    """The records that could be read, by the folder of their file."""
    by_folder: dict[str, list[Record]] = {}
    by_file = []
    for file in files:
        records = by_folder.setdefault(os.path.dirname(file), [])
        try:
            found = spec.read(file)
        except InputError as error:
            findings.problems.append(str(error))
            continue
        for note in dict.fromkeys(note for record in found for note in record.notes):
            findings.note(note, file)
        for record in found:
            record.y_axis = options.y_axis or record.y_axis
            if record.y_axis is None:
                record.problem = f"{file}: tools differ in y under this header; set y_axis=down or y_axis=up"
            if record.scale > LARGEST:
                record.problem = f"{record.source}: {record.scale:g} is not a scale in millimetres per pixel"
            if record.problem:
                findings.problems.append(record.problem)
                continue
            if record.extras.curves is not None and options.curves:
                record.points = np.concatenate([record.points, record.extras.curves])
                record.extras = replace(record.extras, curves=None)
            elif record.extras.curves is not None:
                findings.note("curve points are left out of the landmarks; curves=true adds them", file)
            records.append(record)
        by_file.append([record for record in found if record.ok and not (record.problem or record.literal)])
    if options.placeholders:
        _blank_placeholders([record for labels in by_file for record in labels], origin, findings)
        for labels in by_file:
            if len(labels) > 1:
                _check_not_shifted(labels, findings)
        _check_not_shifted([labels[0] for labels in by_file if len(labels) == 1], findings)
    return by_folder


def _blank_placeholders(records: list[Record], origin: float, findings: Findings) -> None:
    alike: dict[tuple[int, tuple[str, ...]], list[Record]] = {}
    for record in records:
        alike.setdefault((len(record.points), tuple(record.names or ())), []).append(record)
    for group in alike.values():
        missing = np.logical_or(*find_placeholders(np.array([record.points for record in group]), origin))
        total = missing.sum()
        for row in np.flatnonzero(missing.any(axis=1)):
            record = group[row]
            if record.vouched and total == 1 and not record.points[missing[row]].any():
                findings.note("a point at 0,0 is kept, since the file calls it visible", record.source)
                continue
            for x in dict.fromkeys(record.points[missing[row], 0].tolist()):
                findings.note(
                    f"points at {x:zg},{x:zg} are taken as not labelled; {_AS_WRITTEN}", record.source
                )
            record.points = np.where(missing[row, :, None], np.nan, record.points)


def _check_not_shifted(records: list[Record], findings: Findings) -> None:
    """Some exporters flip an axis about each object's own extreme, which loses its place in the image."""
    lowest = np.array([_lowest(record) for record in records]).reshape(-1, 2)
    labelled = int(np.isfinite(lowest[:, 0]).sum())
    is_y_up = any(record.y_axis == "up" for record in records)  # .tps, or made from it
    for axis, values in zip("xy", lowest.T):
        sources = [records[row].source for row in np.flatnonzero(values == 0)]
        if is_y_up and len(sources) > max(1, labelled / 2):
            findings.problems.append(
                f"{some(sources, 2)}: the lowest {axis} of each is exactly 0, so they were shifted off their "
                "objects. Export them without the shift: in StereoMorph's writeLMToTPS set flip.x=FALSE and "
                f"flip.y=FALSE, then load with y_axis=down. If they are right, {_AS_WRITTEN}"
            )
        elif is_y_up or len(sources) == labelled > 2:
            for source in sources:
                findings.note(f"its lowest {axis} is exactly 0, as if it was shifted off its object", source)


def _lowest(record: Record) -> np.ndarray:
    """(2,): the least x and y of the points and curves; infinite if there are none."""
    points, curves = record.points, record.extras.curves
    return np.fmin.reduce(points if curves is None else np.concatenate([points, curves]), initial=np.inf)
