"""From the expected errors of landmarks to that of a measurement."""

import math
from typing import NamedTuple

from torch import Tensor

from torchaam.model.trained import TrainedModel

# A landmark's error is taken as Gaussian, with a standard deviation s in each direction. Its mean distance
# is then s √(π/2), and its mean absolute error in one direction s √(2/π). This is their ratio.
_ALONG_ONE_AXIS = 2 / math.pi


class LandmarkErrors(NamedTuple):
    """The errors of N fits."""

    aam: TrainedModel
    expected: Tensor  # (N, P): the mean distance from the truth, in pixels

    def propagated(self, slopes: Tensor) -> Tensor:
        """(N,): the mean absolute error of a value that has these `slopes` (N, P, 2) by the landmarks."""
        used = slopes.nan_to_num().any(2).any(0).nonzero()[:, 0]
        effects = slopes[:, used] * self.expected[:, used, None]
        variances = (effects * (_correlation(self.aam, used) @ effects)).sum((1, 2))
        return _ALONG_ONE_AXIS * variances.clamp(min=0).sqrt()


def _correlation(aam: TrainedModel, landmarks: Tensor) -> Tensor:
    """(K, K): how far the errors of these (K,) landmarks go together. A shared shift changes no distance."""
    landmarks = landmarks.to(aam.device)
    covariance = aam.cascade.error_covariance.among(landmarks).cpu().double()
    spreads = covariance.diagonal().sqrt()
    return covariance / (spreads[:, None] * spreads)
