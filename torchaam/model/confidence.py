"""How far to trust a fit, and each of its landmarks."""

import math

import torch
from torch import Tensor

from torchaam.model.features import FeatureExtractor
from torchaam.model.part import Part
from torchaam.model.predictors import Coupling, LinearPredictor
from torchaam.model.shape import ShapeModel
from torchaam.ops.images import Images
from torchaam.ops.similarity import scale_of

OK = 0.5  # the confidence from which a fit is ok
OUT_OF_VIEW = 0.02  # object sizes beyond the image's edge, by which a landmark's likelihood has faded to 0
STILL_LIKELY = 7.0  # a landmark's log odds exceed its fit's by this at most: a lost fit matches by chance
# A fit that is not ok expects at least so many object sizes of error at each landmark, and so much more for
# each unit of log odds against it. That is at the low end of what held-out fits show.
DOUBTFUL_ERROR, ERROR_PER_ODDS = 0.04, 0.006
WORST_ERROR = 0.5  # object sizes; a fit that is further off is simply lost


def confidence_of(logit: float) -> float:
    """The sigmoid of one number, with no tensor op and in a form that cannot overflow."""
    return 0.5 + 0.5 * math.tanh(logit / 2)


def evidence(
    outputs: Tensor,  # (N, P, 3): the step that each landmark's patch still predicts, and its match
    deviation: Tensor,  # (N, P, 2)
) -> tuple[Tensor, Tensor]:
    """(N, P, 2) of match and step length, and (N, 3) of their means and the shape's mean deviation."""
    local = torch.stack([outputs[..., 2], outputs[..., :2].norm(dim=-1)], -1)
    return local, torch.cat([local, deviation.norm(dim=-1, keepdim=True)], -1).mean(1)


def stacked(local: Tensor, overall: Tensor) -> Tensor:  # (N, P, 2), (N, 3)
    """(N, P, 5): each landmark's own evidence and its fit's, in the order of `per_landmark`'s weights."""
    return torch.cat([local, overall[:, None].expand(-1, local.shape[1], -1)], 2)


def per_landmark(local: Tensor, overall: Tensor, weights: Tensor) -> Tensor:  # (N, P, 2), (N, 3), (5,)
    """(N, P): a weighted sum of each landmark's own evidence and of its fit's."""
    return (local * weights[:2]).sum(2) + (overall * weights[2:]).sum(1, keepdim=True)


def least_error(logit: Tensor) -> Tensor:  # (N,) -> (N, 1)
    """In object sizes. A fit that is not ok may match well in places, and still be far off as a whole."""
    least = (DOUBTFUL_ERROR - ERROR_PER_ODDS * logit).clamp(max=WORST_ERROR)
    return torch.where(logit < 0, least, 0.0)[:, None]


class ConfidenceEstimator(Part):
    """One more patch on each landmark, then three regressions on what they show."""

    shape: ShapeModel
    extractor: FeatureExtractor
    predictor: LinearPredictor
    logit_weights: Tensor  # (4,): of the overall evidence, and a bias
    error_weights: Tensor  # (5,): of the local and the overall evidence, for the log error in object sizes
    error_bias: Tensor  # (P,)
    likelihood_weights: Tensor  # (5,): the same, for the log odds that a landmark is seen and well placed
    links: Coupling  # from all P matches to what they add to each landmark's log odds

    @property
    def pixels(self) -> int:
        return self.extractor.sampler.pixels

    def forward(self, images: Images, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The (N,) log odds that `points` (N, P, 2) are good, and (N, P) expected errors and likelihoods."""
        pose = self.shape.pose(points)
        features = self.extractor(images, points, pose)
        return self.judge(images, points, pose, self.shape.deviation(points, pose), features)

    def judge(
        self,
        images: Images,
        points: Tensor,  # (N, P, 2)
        pose: Tensor,  # (N, 4)
        deviation: Tensor,  # (N, P, 2)
        features: Tensor,  # (N, P, F)
    ) -> tuple[Tensor, Tensor, Tensor]:
        size, (local, overall) = scale_of(pose)[:, None], evidence(self.predictor(features), deviation)
        logit = (overall * self.logit_weights[:3]).sum(1) + self.logit_weights[3]
        error = (per_landmark(local, overall, self.error_weights) + self.error_bias).clamp(max=0).exp()
        error = torch.maximum(error, least_error(logit))
        odds = per_landmark(local, overall, self.likelihood_weights) + self.links(local[:, None, :, 0])[:, 0]
        in_view = (1 + images.inset(points) / (OUT_OF_VIEW * size)).clamp(0, 1)
        return logit, size * error, torch.minimum(odds, logit[:, None] + STILL_LIKELY).sigmoid() * in_view
