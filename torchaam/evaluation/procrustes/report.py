"""An analysis as one page, with its tables and pictures."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.data.paths import PathLike, relative_names
from torchaam.evaluation.pages import render, write_files
from torchaam.evaluation.procrustes import tables
from torchaam.evaluation.procrustes.analysis import Progress
from torchaam.evaluation.procrustes.outliers import LEAST_GROUP
from torchaam.evaluation.procrustes.result import Procrustes
from torchaam.evaluation.procrustes.superimposition import Specimens
from torchaam.viz.panels import Panel, closeup, usual_aspect
from torchaam.viz.style import GOOD, LABEL

_TABLES = ("specimens.csv", "components.csv", "means.csv", "outliers.csv")
FILES = ("procrustes.html", *_TABLES, "components.png", "grids.png")
_DRAWN, _LISTED = 9, 200  # outliers with a picture; rows of the page's tables
_GRIDS_OF_COMPONENTS, _GRIDS_OF_GROUPS = 3, 9
_DEVIATIONS = 2  # how far along a component its grids lie, at most
_WIDTH = 560  # of a picture, in pixels


def write_procrustes(
    folder: PathLike, result: Procrustes, progress: Progress = lambda *_: None
) -> list[Path]:
    """Write the page procrustes.html, which is the first of the paths, four tables and two pictures."""
    progress("Drawing", 0, None)
    data, names, ranked = result.data, relative_names(result.data.paths), result.ranked_outliers()
    pictures, magnifications = _pictures(result)
    changed = result.mirrored | result.estimated.any(1) | ~result.used
    notes = [
        *data.notes[:_LISTED],
        *[f"and {len(data.notes) - _LISTED:,} more"] * (len(data.notes) > _LISTED),
    ]
    page = render(
        "procrustes.html",
        data=replace(data, notes=notes),
        result=result,
        names=names,
        pictures=pictures,
        magnifications=magnifications,
        deviations=_DEVIATIONS,
        least_group=LEAST_GROUP,
        listed=_LISTED,
        left_out=Counter(filter(None, result.left_out)),
        groups=_group_rows(result),
        outliers=ranked,
        drawn=[
            (_panel(result, row, f"{rank}. {names[row]}"), row) for rank, row in enumerate(ranked[:_DRAWN], 1)
        ],
        changed=changed.nonzero()[:, 0].tolist(),
    )
    texts = (
        tables.specimens(result, names, lambda done: progress("Writing", done, len(data))),
        tables.components(result),
        tables.means(result),
        tables.outliers(result, names),
    )
    contents: list[bytes | Iterable[bytes]] = [
        page,
        *map(_encoded, texts),
        pictures["first"],
        pictures["grids"],
    ]
    return write_files(folder, dict(zip(FILES, contents)))


def _encoded(text: Iterable[str]) -> Iterable[bytes]:
    return (piece.encode(errors="surrogateescape") for piece in text)


def _pictures(result: Procrustes) -> tuple[dict[str, bytes], dict[str, int]]:
    """PNG files by name, and for those of grids, how much they magnify."""
    from torchaam.evaluation.procrustes import charts, grids  # matplotlib is slow to import

    figures = {
        "first": charts.components_plot(result, 0, 1),
        "superimposed": charts.superimposed_plot(result),
    }
    if len(result.variances):
        figures |= {"scree": charts.scree_plot(result), "size": charts.size_plot(result)}
    if len(result.variances) > 2:
        figures["third"] = charts.components_plot(result, 0, 2)
    changes = _along_components(result) or [("The specimens have one shape", 0 * result.mean)]
    sheets = {"grids": grids.deformation_grids(result, changes, -(-len(changes) // 2))}
    groups = charts.largest_groups(result, _GRIDS_OF_GROUPS)
    if len(groups) > 1:
        changes = [
            (f"{name} ({len(rows):,})", result.mean_of(rows) - result.mean) for name, rows in groups.items()
        ]
        sheets["groups"] = grids.deformation_grids(result, changes, min(3, len(changes)))
    figures |= {name: sheet.figure for name, sheet in sheets.items()}
    pictures = {name: figure.png() for name, figure in figures.items()}
    return pictures, {name: sheet.magnification for name, sheet in sheets.items()}


def _along_components(result: Procrustes) -> list[tuple[str, Tensor]]:
    """Titled changes (P, 2) of the mean: down each of the first components, then up each."""
    scores = result.scores[result.used, :_GRIDS_OF_COMPONENTS]
    reach = _DEVIATIONS * result.variances[:_GRIDS_OF_COMPONENTS].sqrt()
    return [
        (f"PC{number} at {score:+.3f}".replace("-", "−"), score * component)
        for ends in (scores.amin(0).maximum(-reach), scores.amax(0).minimum(reach))
        for number, (score, component) in enumerate(zip(ends.tolist(), result.components), 1)
    ]


def _group_rows(result: Procrustes) -> list[dict[str, Any]]:
    rows, in_mm = [], result.centroid_size_mm
    for name, own in result.rows_by_group().items():
        mean = result.mean_of(own)
        rows.append(
            {
                "name": name,
                "count": len(own),
                "size": result.centroid_size[own].mean().item(),
                "size_mm": None if in_mm is None else in_mm[own].nanmean().item(),
                "distance": (mean - result.mean).nan_to_num().norm().item(),
                "spread": (result.coordinates[own] - mean).square().nansum().div(len(own)).sqrt().item(),
            }
        )
    return rows


def _panel(result: Procrustes, row: int, title: str) -> Panel:
    """A specimen on its image, or on a blank where there is none, with the mean laid over it."""
    data, points = result.data, result.data.points[row].detach().cpu().double()
    group = result.rows_by_group().get(data.groups[row]) if data.groups else None
    mean = result.mean if group is None or len(group) < LEAST_GROUP else result.mean_of(group)
    mean = torch.view_as_complex(mean)
    own = torch.view_as_complex(points.contiguous())
    mean = mean.conj().resolve_conj() if result.mirrored[row] else mean
    mean = Specimens(mean.where(own.isfinite(), torch.nan)[None]).laid_over(own.nan_to_num())[0][0]
    marks = {GOOD: torch.view_as_real(mean.where(own.isfinite(), torch.nan)), LABEL: points}
    note = f"distance {result.distance[row]:.3g}; farthest at landmark {data.names[result.farthest[row]]}"
    aspect = usual_aspect(data.points)
    panel = closeup(data.images[row], marks, title, note, aspect, _WIDTH, lines=data.lines)
    if panel.marks:
        return panel
    both = torch.cat(list(marks.values()))
    both = both[both.isfinite().all(1)]
    zoom = _WIDTH / (both.amax(0) - both.amin(0)).max()
    moved = {colour: (each - both.amin(0)) * zoom + _WIDTH for colour, each in marks.items()}
    return closeup(
        np.zeros((3 * _WIDTH,) * 2, np.uint8), moved, title, note, aspect, _WIDTH, lines=data.lines
    )
