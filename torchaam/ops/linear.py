"""Two pieces of linear algebra that torch offers only in awkward forms."""

import torch
import torch.nn.functional as F
from torch import Tensor


def sparse_product(
    values: Tensor,  # (N, V, ...)
    index: Tensor,  # (M, T) into V
    weights: Tensor,  # (M, T)
) -> Tensor:
    """(N, M, ...): weighted sums of a few of the values each."""
    # With the batch as columns, each term is one contiguous row.
    table = values.transpose(0, 1).flatten(1).contiguous()
    if torch.compiler.is_exporting():  # ONNX would run embedding_bag as a loop
        sums = (table[index] * weights[..., None]).sum(1)
    else:
        sums = F.embedding_bag(index, table, per_sample_weights=weights, mode="sum")
    return sums.unflatten(1, (values.shape[0], *values.shape[2:])).transpose(0, 1)


def solve_positive(matrix: Tensor, right: Tensor) -> Tensor:  # (..., F, F) positive definite, (..., F, O)
    """By Cholesky, and NaN where that fails.

    MKL's batched LU, behind `linalg.solve`, breaks once `set_num_threads` has been called.
    """
    lower, failed = torch.linalg.cholesky_ex(matrix)
    half = torch.linalg.solve_triangular(lower, right, upper=False)
    solution = torch.linalg.solve_triangular(lower.mT, half, upper=True)
    return torch.where(failed[..., None, None] > 0, torch.nan, solution)
