"""How the landmarks of a fit follow those that a person has pinned."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.ops.linear import solve_positive

# All are tuned, on the errors of models trained on 1 to 22 images of each benchmark set.
# Any model's errors are a little alike within these reaches, in object sizes, and with these weights.
_NEAR, _NEAR_WEIGHT, _FAR, _FAR_WEIGHT = 0.08, 0.1, 0.2, 0.04
# The correlation that was measured has the first weight everywhere, and the second too within this reach.
_MEASURED_WEIGHT, _TAPERED_WEIGHT, _TAPER = 0.1, 0.8, 0.4
_HALF_TRUSTED = 3.5  # objects, from which it counts half
_ERROR_POWER = 0.6  # under 1, since expected errors are themselves uncertain
# With so many landmarks, the variance of each one's own error is 1. It falls with the square of their
# number, since dense landmarks lie on curves that err as a whole, down to the least.
_SPARSE, _LEAST_OWN = 10, 0.01


def error_covariance(
    mean: Tensor,  # (P, 2) of the shape model
    errors: Tensor | None = None,  # (n, P, 2) of held-out fits
    objects: int = 0,  # how many different ones those show
) -> Tensor:
    """(P, P): how far the landmarks err together."""
    squared = torch.cdist(mean, mean).square()

    def within(reach: float) -> Tensor:
        return (-squared / (2 * reach**2)).exp()

    prior = _NEAR_WEIGHT * within(_NEAR) + _FAR_WEIGHT * within(_FAR)
    if errors is None:
        return prior
    sizes = errors.nan_to_num().norm(dim=2).mean(1)
    errors = errors / sizes.maximum(sizes.quantile(0.5))[:, None, None]  # or failed fits would outweigh all
    unit = F.normalize(errors.nan_to_num().transpose(0, 1).flatten(1), dim=1)
    weight = objects / (objects + _HALF_TRUSTED) * (_MEASURED_WEIGHT + _TAPERED_WEIGHT * within(_TAPER))
    # Weak correlations are mostly chance. The cube removes them, and leaves the matrix a covariance.
    return prior + weight * (unit @ unit.T) ** 3


def follow(
    covariance: Tensor,  # (P, P), from `error_covariance`
    points: Tensor,  # (N, P, 2)
    pinned: Tensor,  # (N, P, 2), NaN where free
    errors: Tensor,  # (N, P) expected of `points`, in their unit
) -> Tensor:
    """(N, P, 2): the points on their pins, and the others moved by Gaussian conditioning on those."""
    held, errors = ~pinned[..., :1].isnan(), errors[..., None]
    # A fit expects no error of its own pins. If one is moved again, it counts as a usual landmark.
    errors = torch.where(errors > 0, errors, errors.mean(1, keepdim=True)) + 1e-6
    gaps, spreads = torch.where(held, pinned - points, 0), errors**_ERROR_POWER
    # A landmark that is further off than was expected has most likely gone astray alone.
    surprise = (gaps.norm(dim=2) / errors[..., 0]).clamp(min=1)
    own = max((_SPARSE / len(covariance)) ** 2, _LEAST_OWN) * surprise
    system = torch.where(held & held.mT, covariance, 0) + own.diag_embed()
    return torch.where(held, pinned, points + spreads * (covariance @ solve_positive(system, gaps / spreads)))
