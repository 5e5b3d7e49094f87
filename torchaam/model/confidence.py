"""How far to trust a fit."""

import torch
from torch import Tensor

from torchaam.model.features import FeatureExtractor
from torchaam.model.part import Part
from torchaam.model.predictors import LinearPredictor
from torchaam.model.shape import ShapeModel
from torchaam.ops.images import Images
from torchaam.ops.similarity import scale_of

OK = 0.5  # the confidence from which a fit is ok


def evidence(
    outputs: Tensor,  # (N, P, 3): the step that each landmark's patch still predicts, and its match
    deviation: Tensor,  # (N, P, 2)
) -> tuple[Tensor, Tensor]:
    """(N, P, 2) of match and step length, and (N, 3) of their means and the shape's mean deviation."""
    local = torch.stack([outputs[..., 2], outputs[..., :2].norm(dim=-1)], -1)
    return local, torch.cat([local, deviation.norm(dim=-1, keepdim=True)], -1).mean(1)


class ConfidenceEstimator(Part):
    """One more patch on each landmark, then a logistic and a log-linear regression on what they show."""

    shape: ShapeModel
    extractor: FeatureExtractor
    predictor: LinearPredictor
    logit_weights: Tensor  # (4,): of the overall evidence, and a bias
    error_weights: Tensor  # (5,): of the local and the overall evidence, for the log error in object sizes
    error_bias: Tensor  # (P,)

    @property
    def pixels(self) -> int:
        return self.extractor.sampler.pixels

    def forward(self, images: Images, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The (N,) log odds that `points` (N, P, 2) are good, and (N, P) expected errors and likelihoods."""
        pose = self.shape.pose(points)
        outputs = self.predictor(self.extractor(images, points, pose))
        local, overall = evidence(outputs, self.shape.deviation(points, pose))
        logit = (overall * self.logit_weights[:3]).sum(1) + self.logit_weights[3]
        shared = (overall * self.error_weights[2:]).sum(1, keepdim=True)
        log_error = (local * self.error_weights[:2]).sum(2) + shared + self.error_bias
        likelihood = (-3 * (log_error + 3)).sigmoid()
        return logit, scale_of(pose)[:, None] * log_error.clamp(max=0).exp(), likelihood
