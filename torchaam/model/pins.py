"""How the landmarks of a fit follow those that a person has pinned."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.model.part import Part
from torchaam.ops.linear import solve_positive
from torchaam.ops.pca import low_rank_and_diagonal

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
_ELONGATION = 0.6  # of what is measured; chosen on held-out training images of the benchmark sets
_MOST_MODES = 128  # of the covariance; up to so many landmarks, it is kept whole


class ErrorCovariance(Part):
    """How far the landmarks err together, and so follow one that is pinned: factor @ factor.T + diag(own)."""

    factor: Tensor  # (P, K)
    own: Tensor  # (P,)
    # (P, 2): each landmark's errors are those of a round cloud z, made into z + e conj(z) by this complex
    # number e. So they are longest at half of e's angle, in the mean shape's frame; 0 leaves them round.
    elongation: Tensor

    def among(self, landmarks: Tensor | slice = slice(None)) -> Tensor:  # (L,) -> (L, L)
        return self.factor[landmarks] @ self.factor[landmarks].T + self.own[landmarks].diag()


def prior_covariance(mean: Tensor) -> Tensor:  # (P, 2) of the shape model
    """(P, P): how far any model's landmarks err together."""
    return _NEAR_WEIGHT * nearness(mean, _NEAR) + _FAR_WEIGHT * nearness(mean, _FAR)


def error_covariance(
    mean: Tensor,  # (P, 2) of the shape model
    errors: Tensor | None = None,  # (n, P, 2) of held-out fits
    objects: int = 0,  # how many different ones those show
) -> ErrorCovariance:
    covariance, elongation = prior_covariance(mean), torch.zeros_like(mean)
    if errors is not None:
        sizes = errors.nan_to_num().norm(dim=2).mean(1)
        errors = errors / sizes.maximum(sizes.quantile(0.5))[:, None, None]  # or failed fits would rule
        unit = F.normalize(errors.nan_to_num().transpose(0, 1).flatten(1), dim=1)
        weight = _MEASURED_WEIGHT + _TAPERED_WEIGHT * nearness(mean, _TAPER)
        # Weak correlations are mostly chance. The cube removes them, and leaves the matrix a covariance.
        trust = objects / (objects + _HALF_TRUSTED)
        covariance += trust * weight * (unit @ unit.T) ** 3
        elongation = trust * _ELONGATION * _mean_axis(errors.nan_to_num())
    return ErrorCovariance(*low_rank_and_diagonal(covariance, _MOST_MODES), elongation)


def _mean_axis(errors: Tensor) -> Tensor:
    """(n, P, 2) -> (P, 2): the mean direction, by length. Angles are doubled, so that opposite ones agree."""
    (x, y), lengths = errors.unbind(2), errors.norm(dim=2, keepdim=True) + 1e-9
    return (torch.stack([x * x - y * y, 2 * x * y], 2) / lengths).sum(0) / lengths.sum(0)


def nearness(points: Tensor, reach: float) -> Tensor:  # (P, 2) -> (P, P)
    """A Gaussian of the distances between the points."""
    return (-torch.cdist(points, points).square() / (2 * reach**2)).exp()


def follow(
    covariance: ErrorCovariance,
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
    own = covariance.own + max((_SPARSE / points.shape[1]) ** 2, _LEAST_OWN) * surprise
    # Solving for the K modes, and not for the pins, keeps the time linear in the landmarks.
    factor, identity = covariance.factor, torch.eye(covariance.factor.shape[1], device=points.device)
    weighted = factor.T * (held[..., 0] / own)[:, None]
    modes = solve_positive(weighted @ factor + identity, weighted @ (gaps / spreads))
    return torch.where(held, pinned, points + spreads * (factor @ modes))
