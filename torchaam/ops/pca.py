"""Principal components."""

import torch
from torch import Tensor


def principal_components(
    centred: Tensor,  # (N, D)
    most: int,
) -> tuple[Tensor, Tensor]:
    """The (K, D) leading directions and their (K,) variances, without those that do not vary."""
    rows = centred.cpu().double()
    few_rows = len(rows) < rows.shape[1]
    energy, vectors = torch.linalg.eigh(rows @ rows.T if few_rows else rows.T @ rows)
    count = min(most, int((energy > 1e-9 * energy[-1] + 1e-12).sum()))
    energy, vectors = energy.flip(0)[:count], vectors.flip(1)[:, :count].T
    directions = vectors @ rows / energy.sqrt()[:, None] if few_rows else vectors
    return directions.to(centred).contiguous(), (energy / max(len(rows) - 1, 1)).to(centred)


def leading_factor(covariance: Tensor, most: int) -> Tensor:  # (D, D)
    """(D, K), whose product with its transpose keeps the covariance's `most` strongest modes."""
    values, vectors = torch.linalg.eigh(covariance.cpu().double())
    return (vectors * values.clamp(min=0).sqrt())[:, -most:].to(covariance)


def low_rank_and_diagonal(covariance: Tensor, most: int) -> tuple[Tensor, Tensor]:  # (D, D)
    """The (D, K) leading factor, and the (D,) variances that it leaves."""
    factor = leading_factor(covariance, most)
    return factor, (covariance.diagonal() - factor.square().sum(1)).clamp(min=0)
