"""From the expected errors of landmarks to that of a measurement."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from torchaam.data.scales import in_square_pixels
from torchaam.model.trained import TrainedModel
from torchaam.ops.similarity import align, angle_of

# A landmark's error is taken as Gaussian, with a standard deviation s in each direction. Its mean distance
# is then s √(π/2), and its mean absolute error in one direction s √(2/π). This is their ratio.
_ALONG_ONE_AXIS = 2 / math.pi


class LandmarkErrors(NamedTuple):
    """The errors of K landmarks in N fits."""

    sizes: Tensor  # (K, N, 2): the mean absolute error across and down, in square pixels, if it were round
    elongation: Tensor  # (K, N) complex: the model's, turned as each object is
    correlation: Tensor  # (K, K)

    @classmethod
    def of(
        cls,
        aam: TrainedModel,
        points: Tensor,  # (N, P, 2)
        expected_error: Tensor,  # (N, P): the mean distance from the truth, in the image's pixels
        landmarks: list[int],
        spacing: Tensor | None,  # (N, 2)
    ) -> Self:
        mean, points, elongation, expected = (
            each.detach().cpu().double()
            for each in (aam.shape.mean, points, aam.cascade.error_covariance.elongation, expected_error)
        )
        turn = (2j * angle_of(align(mean, points))).exp()
        elongation = torch.view_as_complex(elongation[landmarks])
        # Elongating a cloud raises its mean distance by about this factor, which `expected` holds already.
        sizes = _ALONG_ONE_AXIS * expected[:, landmarks] / (1 + elongation.abs().square() / 4)
        sizes = sizes[..., None].expand(-1, -1, 2)
        sizes = sizes if spacing is None else in_square_pixels(sizes, spacing)
        return cls(
            sizes.transpose(0, 1).contiguous(), elongation[:, None] * turn, _correlation(aam, landmarks)
        )

    def propagated(self, slopes: Sequence[Tensor | None]) -> Tensor:
        """(N,): the mean absolute error of a value, from its `slopes` (N, 2) by the landmarks it uses."""
        own = {at: slope for at, slope in enumerate(slopes) if slope is not None}
        used = torch.tensor(list(own))
        of_round = torch.view_as_complex(torch.stack(list(own.values())) * self.sizes[used])
        effects = torch.view_as_real(of_round + self.elongation[used] * of_round.conj())
        shared = self.correlation[used[:, None], used] @ effects.flatten(1)
        return (effects * shared.view_as(effects)).sum(0).sum(1).clamp(min=0).sqrt()


def _correlation(aam: TrainedModel, landmarks: list[int]) -> Tensor:
    """(K, K): how far the errors of these landmarks go together. A shared shift changes no distance."""
    covariance = aam.cascade.error_covariance.among(torch.tensor(landmarks, device=aam.device)).cpu().double()
    spreads = covariance.diagonal().sqrt()
    return covariance / (spreads[:, None] * spreads)
