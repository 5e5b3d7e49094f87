"""The kinds of predictor. All take (N, B, F) features to (N, B, O) outputs, block by block."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.model.part import Part
from torchaam.ops import haar


class LinearPredictor(Part):
    """One matrix for each block, however it was learnt."""

    R: Tensor  # (B, F, O)
    bias: Tensor  # (B, O)

    def forward(self, features: Tensor) -> Tensor:
        return (features.transpose(0, 1) @ self.R).transpose(0, 1) + self.bias

    def scaled(self, factor: float) -> "LinearPredictor":
        return LinearPredictor(factor * self.R, factor * self.bias)


class LowRankPredictor(Part):
    """One block from all landmarks to all landmarks, whose size is linear in their number.

    Its inputs are G groups of D values for each of P landmarks, and its outputs one such group. Each
    landmark's outputs depend on its own inputs, and on the others' only through K sums.
    """

    U: Tensor  # (G × P × D, K)
    V: Tensor  # (K, P × D)
    own: Tensor  # (G, P, D, D), from a landmark's inputs to its outputs
    bias: Tensor  # (1, P × D)

    def forward(self, features: Tensor) -> Tensor:
        own = (features.unflatten(2, self.own.shape[:3])[..., None] * self.own).sum((2, 4))
        return features @ self.U @ self.V + own.flatten(2) + self.bias

    def scaled(self, factor: float) -> "LowRankPredictor":
        return LowRankPredictor(self.U, factor * self.V, factor * self.own, factor * self.bias)

    @property
    def R(self) -> Tensor:
        """(1, F, O): the same as one matrix, which is worked out anew at each call."""
        own = torch.cat([torch.block_diag(*group) for group in self.own])
        return (self.U @ self.V + own)[None]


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
        canvases = haar.to_canvas(features, self.canvas).flatten(1, 2)
        responses, edges = haar.responses(canvases, self.corners, self.weights).T, self.edges.flatten(0, 2)
        if torch.compiler.is_exporting():  # ONNX has no searchsorted
            bins = (responses[..., None] > edges[:, None]).sum(-1)
        else:
            bins = torch.searchsorted(edges, responses.contiguous())
        first_bin = torch.arange(len(edges), device=bins.device)[:, None] * self.tables.shape[3]
        terms = F.embedding(first_bin + bins, self.tables.flatten(4).flatten(0, 3)).unflatten(
            2, self.tables.shape[4:]
        )
        values = terms[:, :, 0]
        if self.tables.shape[4] == 2:
            values = values + terms[:, :, 1] * responses[..., None]
        return values.unflatten(0, self.features.shape[:3]).sum(2).movedim(2, 0).flatten(2) + self.bias


Predictor = LinearPredictor | AdditivePredictor
Coupling = LinearPredictor | LowRankPredictor  # one block that links the landmarks with one another
