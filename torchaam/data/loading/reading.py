"""Annotation files as records, less what in them is no label."""

import os
from pathlib import Path

from torchaam.data.findings import Findings
from torchaam.data.formats.record import Format, Record
from torchaam.data.loading.curves import append_curves
from torchaam.data.loading.false_points import blank_placeholders, check_not_shifted
from torchaam.data.loading.options import Options
from torchaam.data.shapes import LARGEST
from torchaam.errors import InputError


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
                append_curves(record, record.extras.curves)
            elif record.extras.curves is not None:
                findings.note("curve points are left out of the landmarks; curves=true adds them", file)
            records.append(record)
        by_file.append([record for record in found if record.ok and not (record.problem or record.literal)])
    if options.placeholders:
        blank_placeholders([record for labels in by_file for record in labels], origin, findings)
        for labels in by_file:
            if len(labels) > 1:
                check_not_shifted(labels, findings)
        check_not_shifted([labels[0] for labels in by_file if len(labels) == 1], findings)
    return by_folder
