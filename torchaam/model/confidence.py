"""How far to trust a fit."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.cpu import packing as fused
from torchaam.backends.cpu.kernel import PackedStage
from torchaam.model.part import Part
from torchaam.model.predictors import LinearPredictor
from torchaam.model.samplers import Blocks
from torchaam.model.shape import ShapeModel
from torchaam.ops.images import HostImages, Images
from torchaam.ops.similarity import scale_of


def evidence(
    outputs: Tensor,  # (N, P, 3): the step that each landmark's patch still asks for, and its match
    deviation: Tensor,  # (N, P, 2)
) -> tuple[Tensor, Tensor]:
    """(N, P, 2) of match and step length, and (N, 3) of their means and the shape's mean deviation."""
    local = torch.stack([outputs[..., 2], outputs[..., :2].norm(dim=-1)], -1)
    return local, torch.cat([local, deviation.norm(dim=-1, keepdim=True)], -1).mean(1)


class ConfidenceEstimator(Part):
    shape: ShapeModel
    patches: Blocks
    predictor: LinearPredictor
    logit_weights: Tensor  # (4,): of the overall evidence, and a bias
    error_weights: Tensor  # (5,): of the local and the overall evidence, for the log error in object sizes
    error_bias: Tensor  # (P,)

    def forward(self, images: Images, points: Tensor) -> tuple[Tensor, Tensor]:
        """The (N,) log odds that each fit of `points` (N, P, 2) is good, and (N, P) expected errors."""
        if isinstance(images, HostImages):
            logits, errors = self.unpack(fused.run([self.program], images, points)[1])
            return torch.from_numpy(logits), torch.from_numpy(errors)
        pose = self.shape.pose(points)
        outputs = self.predictor(self.patches(images, points, pose))
        local, overall = evidence(outputs, self.shape.deviation(points, pose))
        logit = (overall * self.logit_weights[:3]).sum(1) + self.logit_weights[3]
        shared = (overall * self.error_weights[2:]).sum(1, keepdim=True)
        log_error = (local * self.error_weights[:2]).sum(2) + shared + self.error_bias
        return logit, scale_of(pose)[:, None] * log_error.clamp(max=0).exp()

    @cached_property
    def program(self) -> PackedStage:
        weights = fused.flat(torch.cat([self.logit_weights, self.error_weights, self.error_bias]))
        return fused.program(self.shape, self.patches, self.predictor, weights, False, 0, 0.0)

    @staticmethod
    def unpack(result: np.ndarray) -> tuple[np.ndarray, np.ndarray]:  # the program's (N, P, 2)
        return result[:, 0, 1].copy(), result[..., 0].copy()
