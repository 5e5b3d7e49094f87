"""The table of semilandmarks that goes beside a file of annotations."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from torchaam.data.findings import Findings
from torchaam.data.formats import sliders
from torchaam.data.formats.curves import curves_from, sliders_of
from torchaam.data.formats.record import Record
from torchaam.errors import InputError


def sliders_file(
    out: Path, curves: Sequence[Sequence[int]], kept_apart: list[Record], overwrite: bool, findings: Findings
) -> dict[Path, list[str]]:
    """The file to write beside `out`, if any. `kept_apart` are records whose further curves `out` gets."""
    layouts = {(len(record.points), record.extras.curve_lengths) for record in kept_apart}
    further = curves_from(*layouts.pop()) if len(layouts) == 1 else ()
    file, rows = sliders.beside(out), sliders_of([*curves, *further])
    if file.exists():
        with suppress(InputError):
            if set(sliders.read(file)) == set(rows):  # the same labels in another format share it
                return {}
        if not rows:
            findings.note(f"is of other labels, yet would be read with {out.name}; remove or rename it", file)
        elif not overwrite:
            findings.problems.append(f"{file}: already there, with other curves; set overwrite=true")
    return {file: [sliders.dumps(rows)]} if rows else {}
