"""The two kinds of update predictor. Both take (N, B, F) features to (N, B, O) outputs, block by block."""

import torch
from torch import Tensor

from torchaam.model.part import Part
from torchaam.ops import haar


class LinearPredictor(Part):
    R: Tensor  # (B, F, O)
    bias: Tensor  # (B, O)

    def forward(self, features: Tensor) -> Tensor:
        return (features.transpose(0, 1) @ self.R).transpose(0, 1) + self.bias


class AdditivePredictor(Part):
    """A sum of piecewise constant or piecewise linear functions of Haar-like responses.

    A block has S sets of L learners: one set for all its outputs, or one set for each.
    """

    canvas: Tensor  # (C, H, W)
    features: Tensor  # (B, S, L, 7)
    edges: Tensor  # (B, S, L, bins - 1)
    tables: Tensor  # (B, S, L, bins, terms, O / S): each bin's constant and, with two terms, its slope
    bias: Tensor  # (B, O)

    def __post_init__(self) -> None:
        # All blocks lie on one canvas, each in channels of its own.
        first_channel = torch.arange(len(self.features), device=self.features.device) * len(self.canvas)
        channel = self.features[..., :1] + first_channel[:, None, None, None]
        stacked = torch.cat([channel, self.features[..., 1:]], -1).flatten(0, 2)
        self.corners, self.weights = haar.lookups(stacked, self.canvas.shape[1:])

    def forward(self, features: Tensor) -> Tensor:
        responses = haar.responses(
            haar.to_canvas(features, self.canvas).flatten(1, 2), self.corners, self.weights
        )
        bins = (self.edges.flatten(0, 2).T[..., None] < responses.T).sum(0, dtype=torch.int32).T
        learners = torch.arange(responses.shape[1], device=bins.device)
        terms = self.tables.flatten(0, 3)[learners * self.tables.shape[3] + bins]
        values = terms[:, :, 0]
        if self.tables.shape[4] == 2:
            values = values + terms[:, :, 1] * responses[..., None]
        return values.unflatten(1, self.features.shape[:3]).sum(3).flatten(2) + self.bias


Predictor = LinearPredictor | AdditivePredictor
