"""Deformation grids: how a square grid over the mean shape bends on the way to another shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.collections import LineCollection
from torch import Tensor

from torchaam.evaluation.plots import BLUE, GREY
from torchaam.evaluation.procrustes.result import Procrustes
from torchaam.evaluation.procrustes.splines import Spline
from torchaam.viz.sheets import Sheet
from torchaam.viz.style import INK, plain, segments

_CELLS = 20  # along the mean's longer side
_PIECES = 4  # straight pieces per side of a cell
_VISIBLE = 0.06  # a Procrustes distance that shows clearly in a grid
_MAGNIFICATIONS = (1, 2, 3, 5, 10)
_WIDTH = 10.8  # inches


class Grids(NamedTuple):
    figure: Sheet
    magnification: int


def deformation_grids(result: Procrustes, changes: Sequence[tuple[str, Tensor]], columns: int) -> Grids:
    """A titled grid for each change (P, 2) of the mean shape. Small changes are all magnified alike."""
    largest = max(change.nan_to_num().norm().item() for _, change in changes)
    magnification = next(
        (each for each in _MAGNIFICATIONS if each * largest >= _VISIBLE), _MAGNIFICATIONS[-1]
    )
    known = ~result.mean[:, 0].isnan()
    mean = torch.view_as_complex(result.mean[known])
    spline, lines = Spline(mean), _grid_lines(mean)
    targets = [result.mean + magnification * change for _, change in changes]
    bent = [spline(torch.view_as_complex(target[known]), torch.cat(lines)) for target in targets]
    extent = torch.view_as_real(torch.cat(bent))
    (left, top), (right, bottom) = extent.amin(0).tolist(), extent.amax(0).tolist()
    rows, width = -(-len(changes) // columns), _WIDTH / max(columns, 2)
    height = width * float(np.clip((bottom - top) / (right - left), 0.25, 1.1)) + 0.3
    figure = Sheet((width * columns, height * rows), dpi=130, facecolor="white")
    figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.3 / (height * rows), 0.04, 0.3 / (height - 0.3))
    for number, ((title, _), target, grid) in enumerate(zip(changes, targets, bent), 1):
        axes = figure.add_subplot(rows, columns, number, aspect="equal")
        paths = torch.view_as_real(grid).split([len(line) for line in lines])
        axes.add_collection(LineCollection([path.numpy() for path in paths], colors=GREY, lw=0.6))
        axes.add_collection(
            LineCollection(list(segments(target.numpy(), result.data.lines)), colors=BLUE, lw=1.2)
        )
        axes.plot(*target.numpy().T, "o", ms=min(4.5, 28 / len(target) ** 0.5), mew=0, color=BLUE)
        axes.set(xlim=(left, right), ylim=(bottom, top))
        title = plain(title, 28) + f", magnified {magnification}×" * (magnification > 1)
        axes.set_title(title, size=10, color=INK, parse_math=False, pad=3)
        axes.set_axis_off()
    return Grids(figure, magnification)


def _grid_lines(mean: Tensor) -> list[Tensor]:
    """The points along each line of a grid that covers `mean` (P,), with a margin of a cell or so."""
    points = torch.view_as_real(mean)
    low, high = points.amin(0), points.amax(0)
    cell = (high - low).max() / _CELLS
    x, y = (
        centre + cell * torch.linspace(-cells / 2, cells / 2, cells * _PIECES + 1).double()
        for centre, cells in zip((low + high) / 2, ((high - low) / cell + 2).round().int().tolist())
    )
    plane = torch.complex(*torch.meshgrid(x, y, indexing="xy"))
    return [*plane[::_PIECES], *plane.T[::_PIECES]]
