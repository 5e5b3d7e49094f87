"""Linear predictors in closed form. Most give R, (G, F, O), from the moments."""

import torch
from torch import Tensor

from torchaam.ops.linear import solve_positive
from torchaam.training.predictors.moments import Moments


def solve(matrix: Tensor, right: Tensor) -> Tensor:  # (G, F, F) symmetric, (G, F, O)
    solution = solve_positive(matrix, right)
    # With too little ridge for the precision, take the solution of least norm.
    return solution if solution.isfinite().all() else torch.linalg.pinv(matrix, hermitian=True) @ right


def least_squares(moments: Moments) -> Tensor:
    return solve(moments.xx, moments.xy)


def partly_shared(
    xx: Tensor,  # (G, B, F, F)
    xy: Tensor,  # (G, B, F, O)
    xz: Tensor,  # (G, B, F, Z)
    yz: Tensor,  # (G, B, O, Z)
    zz: Tensor,  # (G, Z, Z)
) -> tuple[Tensor, Tensor]:
    """Least squares for blocks that each read their own x and the same z, from the covariances.

    Gives the (G, B, F, O) weights of x and the (G, B, Z, O) weights of z, which is eliminated once for all.
    """
    x_on_z, y_on_z = (
        solve(zz, each.flatten(1, 2).mT).unflatten(2, each.shape[1:3]).movedim(1, 2) for each in (xz, yz)
    )
    weights = solve(xx - xz @ x_on_z, xy - xz @ y_on_z)
    return weights, y_on_z - x_on_z @ weights


def principal_component_regression(moments: Moments, variance: float) -> Tensor:
    """Regress on the fewest components that hold this share of the features' variance."""
    values, vectors = _eigh(moments.xx)
    weaker = values.cumsum(1) / values.sum(1, keepdim=True)  # the share of each and all below it
    kept = (weaker > 1 - variance) & (values > 1e-6 * values[:, -1:])
    return vectors @ (torch.where(kept, 1 / values, 0)[..., None] * (vectors.mT @ moments.xy))


def canonical_correlation(moments: Moments, correlation: float) -> Tensor:
    """Regress on the canonical directions that correlate at least so well."""
    full = least_squares(moments)
    values, vectors = _eigh(moments.yy)
    roots = values.clamp(min=1e-12).sqrt()[:, None]
    whiten = vectors / roots
    squared, directions = _eigh(whiten.mT @ moments.xy.mT @ full @ whiten)
    directions = directions * (squared >= correlation**2)[:, None]
    return full @ whiten @ directions @ directions.mT @ (vectors * roots).mT


def gauss_newton(jacobian: Tensor) -> Tensor:  # (G, F, O): how features change with the update still due
    return solve(jacobian.mT @ jacobian, jacobian.mT).mT


def _eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(matrix.cpu() if matrix.is_mps else matrix)  # MPS has no eigh
    return values.to(matrix.device), vectors.to(matrix.device)
