"""Annotation files as records, less what in them is no label."""

import os
from pathlib import Path

from torchaam.data.findings import Findings
from torchaam.data.formats.record import Format, Record
from torchaam.data.loading.curves import take_curves
from torchaam.data.loading.false_points import blank_placeholders, check_not_shifted
from torchaam.data.loading.options import Options
from torchaam.data.shapes import LARGEST
from torchaam.errors import InputError
from torchaam.ops.garbage import without_collection


def read_records(
    files: list[Path], spec: Format, origin: float, options: Options, findings: Findings
) -> dict[str, list[Record]]:
    """The records that could be read, by the folder of their file."""
    by_file: dict[Path, list[Record]] = {}
    for file in files:
        records = by_file[file] = []
        try:
            with without_collection():  # it would walk the parsed document again and again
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
            if record.unnamed and not options.shapes_only:
                record.problem = f"{record.source}: the specimen has neither IMAGE= nor ID="
            if record.scale > LARGEST:
                record.problem = f"{record.source}: {record.scale:g} is not a scale in millimetres per pixel"
            if record.problem:
                findings.problems.append(record.problem)
            else:
                records.append(record)
    take_curves(by_file, spec, options, findings)
    if options.placeholders:
        labelled = [[r for r in records if r.ok and not r.literal] for records in by_file.values()]
        every = [record for labels in labelled for record in labels]
        blank_placeholders(every, origin, options.shapes_only, findings)
        if not options.shapes_only:
            for labels in labelled:
                if len(labels) > 1:
                    check_not_shifted(labels, findings)
            check_not_shifted([labels[0] for labels in labelled if len(labels) == 1], findings)
    by_folder: dict[str, list[Record]] = {}
    for file, records in by_file.items():
        by_folder.setdefault(os.path.dirname(file), []).extend(records)
    return by_folder
