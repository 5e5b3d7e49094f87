"""Learning whether a patch shows its landmark at all, so that a hidden one does not pull the others."""

import torch
from torch import Tensor

from torchaam.model.predictors import LinearPredictor
from torchaam.ops.gradients import DIRECTIONS
from torchaam.training.predictors.moments import Moments
from torchaam.training.predictors.regression import solve

_FLAT = 0.2  # the share of other things that have no gradients at all
_FULL_VOTE = (
    2.2  # a patch has its whole vote from 1 / this of the way from other things to its landmark (tuned)
)


def gated_predictors(moments: Moments, R: Tensor) -> list[LinearPredictor]:  # (G, F, 2) of patches with HOG
    """Each with a third output: a linear discriminant between its landmark and other things.

    Those are taken to look like any landmark's patch with its gradients turned, so no more are sampled.
    """
    size = R.shape[1]
    cells, means = size // DIRECTIONS, moments.x[:, 0].unflatten(0, (moments.models, -1))
    pooled = moments.xx.unflatten(0, (moments.models, -1)).mean(1) + means.mT @ means / means.shape[1]
    pooled = pooled.view(-1, cells, DIRECTIONS, cells, DIRECTIONS)
    pooled = torch.stack([pooled.roll((turn, turn), (2, 4)) for turn in range(DIRECTIONS)]).mean(0)
    other = means.mean(1).view(-1, 1, cells, DIRECTIONS).mean(3).repeat_interleave(DIRECTIONS, 2) * (
        1 - _FLAT
    )
    spread = pooled.view(-1, size, size) * (1 - _FLAT) - other.mT @ other
    both = (moments.xx.unflatten(0, (moments.models, -1)) + spread[:, None]).flatten(0, 1)
    gaps = (means - other).flatten(0, 1)[..., None]
    direction = solve(both, gaps)
    R = torch.cat([R, _FULL_VOTE * direction / (gaps.mT @ direction + 1e-9)], 2)
    at_mean = torch.cat([moments.y, torch.full_like(moments.y[..., :1], _FULL_VOTE)], 2)
    return moments._replace(y=at_mean).predictors(R)
