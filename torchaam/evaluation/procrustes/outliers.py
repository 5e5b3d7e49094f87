"""The specimens that lie unusually far from their mean."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchaam.evaluation.procrustes.superimposition import normalised

LEAST_GROUP = 10  # specimens. A smaller group has no usable quartiles, and one outlier moves its mean.
_FENCE = 1.5  # Tukey's, in interquartile ranges above the upper quartile
_SAME = 1e-5  # a distance that the rounding of coordinates explains


def find_outliers(shapes: Tensor, groups: Sequence[str] | None) -> tuple[Tensor, Tensor, Tensor]:
    """(N,) each, for aligned `shapes` (N, P): the distance, the farthest point, and whether it is an outlier.

    A specimen is compared with its group, or with all specimens where that is small.
    """
    distance, farthest, outlier = _against_their_mean(shapes)
    _, numbers, sizes = np.unique(groups or [], return_inverse=True, return_counts=True)
    for number in np.flatnonzero(sizes >= LEAST_GROUP):
        rows = torch.from_numpy(numbers == number)
        distance[rows], farthest[rows], outlier[rows] = _against_their_mean(shapes[rows])
    return distance, farthest, outlier


def _against_their_mean(shapes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    residuals = (shapes - normalised(shapes.mean(0))[0]).abs()
    distance = residuals.norm(dim=1)
    lower, upper = distance.quantile(distance.new_tensor([0.25, 0.75]))
    return distance, residuals.argmax(1), distance > upper + _FENCE * (upper - lower) + _SAME
