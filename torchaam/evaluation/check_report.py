"""The page that shows a dataset's labels and their likely mistakes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.formats.table import text_cell
from torchaam.data.paths import PathLike, relative_names
from torchaam.evaluation.pages import render, write_files
from torchaam.evaluation.suspects import Suspect
from torchaam.viz.panels import closeup, usual_aspect
from torchaam.viz.style import GOOD, LABEL

_SUSPECTS_DRAWN, _SUSPECTS_LISTED, _LABELS_DRAWN = 12, 200, 24
_NUMBERED = 70  # the most landmarks that get a number in a picture; of more, an even sample does
_WIDTH = 560


def write_check(
    folder: PathLike, data: Dataset, predicted: Tensor, suspects: Sequence[Suspect]
) -> list[Path]:
    """Write check.html and suspects.csv. `predicted` (N, P, 2) are the fits that `suspects` were found by."""
    names, aspect, landmarks = relative_names(data.paths), usual_aspect(data.points), len(data.names)
    sources, drawn = data.per_object("sources") or [""] * len(data), []
    for rank, suspect in enumerate(suspects[:_SUSPECTS_DRAWN], 1):
        row = suspect.row
        marks = {GOOD: predicted[row], LABEL: data.points[row]}
        title = f"Rank {rank}: {names[row]} (row {row})"
        note = f"{suspect.reason}. Labelled in {sources[row]}" if sources[row] else suspect.reason
        panel = closeup(data.images[row], marks, title, note, aspect, _WIDTH, lines=data.lines)
        drawn.append((panel, suspect.landmarks))
    sample = np.linspace(0, len(data) - 1, min(len(data), _LABELS_DRAWN)).round().astype(int).tolist()
    page = render(
        "check.html",
        data=data,
        names=names,
        sources=sources,
        suspects=suspects,
        listed=_SUSPECTS_LISTED,
        drawn=drawn,
        labelled=[
            closeup(
                data.images[row],
                {LABEL: data.points[row]},
                names[row],
                sources[row],
                aspect,
                _WIDTH,
                lines=data.lines,
            )
            for row in sample
        ],
        numbers=range(0, landmarks, -(-landmarks // _NUMBERED)),
    )
    lines = ["rank,image,row,score,reason" + (",source" if any(sources) else "")]
    for rank, each in enumerate(suspects, 1):
        cells = [str(rank), names[each.row], str(each.row), f"{each.score:.3f}", each.reason]
        lines.append(",".join(map(text_cell, cells + ([sources[each.row]] if sources[each.row] else []))))
    table = "\n".join(lines) + "\n"
    return write_files(folder, {"check.html": page, "suspects.csv": table.encode(errors="surrogateescape")})
