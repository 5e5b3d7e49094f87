"""Thin-plate splines from a mean shape: their bending energy, and the grids that they bend."""

import torch
from torch import Tensor

# Points nearer than this share of the usual spacing are twins, as a landmark and the curve that ends on it.
_TWINS = 0.2


class Spline:
    """The splines that take the points of `reference` (P,) to those of other shapes.

    A spline through twins would bend sharply to follow the noise between them, so it only passes near them.
    """

    def __init__(self, reference: Tensor) -> None:
        self.reference = reference
        apart = (reference[:, None] - reference).abs()
        nearest = apart.clone().fill_diagonal_(torch.inf).amin(1)
        spacing = nearest.quantile(0.75).clamp(min=1e-3 * apart.max())
        self._kernel = _kernel(apart) + torch.diag((nearest < _TWINS * spacing) * (_TWINS * spacing) ** 2)
        # The spline's weights lie in the span of `bends`, which has no affine part.
        bends = torch.linalg.qr(_affine(reference), mode="complete").Q[:, 3:]
        self.energy = bends @ torch.linalg.solve(bends.T @ self._kernel @ bends, bends.T)  # (P, P)

    def __call__(self, target: Tensor, points: Tensor) -> Tensor:
        """Where the spline onto `target` (P,) takes `points` (M,)."""
        moves = torch.view_as_real(target - self.reference)
        weights = self.energy @ moves
        linear = torch.linalg.pinv(_affine(self.reference)) @ (moves - self._kernel @ weights)
        bent = _kernel((points[:, None] - self.reference).abs()) @ weights
        return points + torch.view_as_complex(bent + _affine(points) @ linear)

    def forces(self, shapes: Tensor, points: Tensor) -> Tensor:
        """(N, S): half the gradient of the bending energy of `shapes` (N, P) at their `points` (S,)."""
        moves, energy = shapes - self.reference, self.energy[:, points]
        return torch.complex(moves.real @ energy, moves.imag @ energy)


def _kernel(distances: Tensor) -> Tensor:
    return torch.xlogy(distances.square(), distances)


def _affine(points: Tensor) -> Tensor:  # (M,) -> (M, 3)
    return torch.stack([torch.ones_like(points.real), points.real, points.imag], 1)
