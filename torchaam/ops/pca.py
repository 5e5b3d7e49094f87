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
