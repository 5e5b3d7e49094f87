"""Pooled boosting of linear learners on Haar-like features, from the moments alone.

With C = XᵀX and M = Xᵀr, the feature w has slope wᵀM / wᵀCw and gain |wᵀM|² / wᵀCw. A round changes R
by some ΔR and M by -C·ΔR, so rounds cost nothing in the number of samples.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.training.config import PredictorConfig
from torchaam.training.predictors.candidates import Candidates


class Round(NamedTuple):
    """K learners for each of S sets of outputs: one set if features are shared, else one per output."""

    chosen: Tensor  # (G, S, K) candidates
    slopes: Tensor  # (G, S, O / S, K), with the round's weight in them
    change: Tensor  # (G, F, O): the same as a matrix


def boost_linear(xx: Tensor, xy: Tensor, candidates: Candidates, config: PredictorConfig) -> Tensor:
    """The ensemble collapsed to R (G, F, O), from `xx` (G, F, F) and `xy` (G, F, O)."""
    return sum((each.change for each in rounds(xx, xy, candidates, config)), torch.zeros_like(xy))


def rounds(xx: Tensor, xy: Tensor, candidates: Candidates, config: PredictorConfig) -> Iterator[Round]:
    _, features, outputs = xy.shape
    sets = 1 if config.shared else outputs
    variances = candidates.variances(xx)
    usable = candidates.allowed & (variances > 1e-7 * variances.amax(1, keepdim=True))
    precision = torch.where(usable, 1 / variances, 0)[:, None, None]
    places = candidates.canvas.flatten().argsort()[:features]
    channels = torch.arange(len(candidates.canvas), device=xx.device)[:, None]
    left = xy.mT
    for _ in range(config.rounds):
        responses = candidates.responses(left).unflatten(1, (sets, -1))
        slopes = responses * precision
        gains = responses.mul_(slopes)
        chosen = candidates.best(
            gains.sum(2) if config.shared else gains[:, :, 0], config.pool, config.max_overlap
        )
        slopes = slopes.take_along_dim(chosen[:, :, None], 3) / chosen.shape[2]
        channel, row, column = candidates.unravel(chosen)
        planes = (candidates.vertical[row][..., None] * candidates.horizontal[column][..., None, :]).flatten(
            3
        )
        on_canvas = (slopes[:, :, :, None] * (channel[:, :, None, None] == channels)).flatten(2, 3) @ planes
        change = on_canvas.reshape(len(xx), outputs, -1)[..., places]
        explained = change @ xx
        weight = torch.full_like(change[..., :1], config.shrinkage)
        if config.line_search:
            weight *= (change * left).sum(2, keepdim=True) / (
                (change * explained).sum(2, keepdim=True) + 1e-30
            )
        left = left - weight * explained
        yield Round(chosen, slopes * weight.unflatten(1, (sets, -1)), (weight * change).mT)
