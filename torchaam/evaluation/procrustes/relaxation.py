"""Moving the points whose place is not wholly known, until a shape is least bent against the mean."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from torchaam.data.formats.curves import Slider
from torchaam.evaluation.procrustes.splines import Spline
from torchaam.ops.threads import parallel, spans

_AT_ONCE = 2**20  # numbers in one batch of matrices, which then stays in the processor's cache
# Of the largest stiffness. It holds still what costs no energy, and is too weak to move anything else.
_RIDGE = 1e-12


def estimate_missing(shapes: Tensor, present: Tensor, spline: Spline) -> None:
    """Put the points of `shapes` (N, P) that are not `present` where the spline through the others does."""
    counts, every = (~present).sum(1), torch.arange(shapes.shape[1])
    for count in counts[counts > 0].unique().tolist():
        alike = (counts == count).nonzero()[:, 0]
        for span in spans(len(alike), _AT_ONCE // (count**2 + len(every))):
            rows = alike[span]
            missing = (~present[rows]).nonzero()[:, 1].view(-1, count)
            forces = torch.view_as_real(spline.forces(shapes[rows], every).gather(1, missing))
            moves = _solve(spline.energy[missing[:, :, None], missing[:, None]], forces, spline)
            shapes[rows[:, None], missing] -= torch.view_as_complex(moves.contiguous())


def slide(shapes: Tensor, sliders: Sequence[Slider], spline: Spline, report: Callable[[int], None]) -> None:
    """Slide each semilandmark of `shapes` (N, P) parallel to the line between its two neighbours.

    This is the step of Bookstein (1997). `report` is told how many shapes are done.
    """
    before, sliding, after = torch.tensor(sliders).T
    energy, forces = spline.energy[sliding][:, sliding], spline.forces(shapes, sliding)

    def slide_some(span: slice) -> int:
        batch = shapes[span]
        tangents = (batch[:, after] - batch[:, before]).sgn()
        pairs, along = torch.view_as_real(tangents), (forces[span] * tangents.conj()).real
        steps = _solve((pairs @ pairs.mT).mul_(energy), along[..., None], spline)
        batch[:, sliding] -= steps[..., 0] * tangents
        return span.stop

    for done in parallel(slide_some, spans(len(shapes), _AT_ONCE // (energy.numel() + shapes.shape[1]))):
        report(done)


def _solve(stiffness: Tensor, forces: Tensor, spline: Spline) -> Tensor:  # (N, S, S), (N, S, K)
    stiffness.diagonal(dim1=1, dim2=2).add_(_RIDGE * spline.energy.diagonal().max().clamp(min=1))
    factor = torch.linalg.cholesky(stiffness)
    halfway = torch.linalg.solve_triangular(factor, forces, upper=False)
    return torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
