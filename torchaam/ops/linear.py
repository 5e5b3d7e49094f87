"""Pieces of linear algebra that torch offers only in awkward forms."""

import torch
import torch.nn.functional as F
from torch import Tensor

_NEWTON_STEPS = 24  # enough for any matrix that float32 can invert to three digits
_FEW_COLUMNS = 2  # as in a landmark's step


def sparse_product(
    values: Tensor,  # (N, V, ...)
    index: Tensor,  # (M, T) into V
    weights: Tensor,  # (M, T)
) -> Tensor:
    """(N, M, ...): weighted sums of a few of the values each."""
    # With the batch as columns, each term is one contiguous row.
    sums = weighted_rows(values.transpose(0, 1).flatten(1).contiguous(), index, weights)
    return sums.unflatten(1, (values.shape[0], *values.shape[2:])).transpose(0, 1)


def weighted_rows(table: Tensor, index: Tensor, weights: Tensor) -> Tensor:  # (V, D), (M, T), (M, T)
    """(M, D): weighted sums of a few of the table's rows each."""
    if torch.compiler.is_exporting():  # ONNX would run embedding_bag as a loop
        return (table[index] * weights[..., None]).sum(1)
    return F.embedding_bag(index, table, per_sample_weights=weights.to(table.dtype), mode="sum")


def invert_positive(matrix: Tensor) -> Tensor:  # (..., F, F) positive definite
    identity = torch.eye(matrix.shape[-1], device=matrix.device)
    if not torch.compiler.is_exporting():
        return solve_positive(matrix, identity)
    # ONNX has no factorisation. Each Newton-Schulz step doubles the condition number that has converged.
    inverse = identity / (matrix * identity).sum((-2, -1), keepdim=True)
    for _ in range(_NEWTON_STEPS):
        inverse = inverse @ (2 * identity - matrix @ inverse)
    return inverse


def invert_2x2(matrix: Tensor) -> Tensor:  # (..., 2, 2)
    a, b, c, d = matrix.flatten(-2).unbind(-1)
    return (torch.stack([d, -b, -c, a], -1) / (a * d - b * c)[..., None]).unflatten(-1, (2, 2))


def solve_positive(matrix: Tensor, right: Tensor) -> Tensor:  # (..., F, F) positive definite, (..., F, O)
    """By Cholesky, and NaN where that fails.

    MKL's batched LU, behind `linalg.solve`, breaks once `set_num_threads` has been called.
    """
    lower, failed = torch.linalg.cholesky_ex(matrix)
    # For several columns, MKL wakes its threads for each matrix of a batch. A few are quicker one by one.
    columns = right.split(1, -1) if right.shape[-1] <= _FEW_COLUMNS else [right]
    halves = (torch.linalg.solve_triangular(lower, each, upper=False) for each in columns)
    solution = torch.cat([torch.linalg.solve_triangular(lower.mT, each, upper=True) for each in halves], -1)
    return torch.where(failed[..., None, None] > 0, torch.nan, solution)
