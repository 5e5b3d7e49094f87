"""One stage of a cascade: look at the image, predict an update, move the points."""

from functools import cached_property

import torch
from torch import Tensor

from torchaam.backends.cpu import packing as fused
from torchaam.backends.cpu.kernel import PackedStage
from torchaam.model.part import Part
from torchaam.model.predictors import LinearPredictor, Predictor
from torchaam.model.samplers import Sampler
from torchaam.model.shape import ShapeModel
from torchaam.model.texture import TextureModel
from torchaam.ops.images import HostImages, Images
from torchaam.ops.similarity import turn


class FeatureExtractor(Part):
    """What a stage's predictor is given."""

    shape: ShapeModel
    sampler: Sampler
    joint: bool  # whether all blocks feed one predictor, or each landmark's block its own
    texture: TextureModel | None  # projected out, if the input is the residual

    def forward(self, images: Images, points: Tensor, pose: Tensor) -> Tensor:
        """(N, 1, B × F) if joint, else (N, B, F)."""
        features = self.sampler(images, points, pose)
        if self.texture is not None:
            features = self.texture.residual(features.flatten(1)).view_as(features)
        return features.flatten(1)[:, None] if self.joint else features


class Stage(Part):
    """A joint stage predicts pose and shape parameters, and `update` holds their basis.

    In a patch stage each landmark votes for its own step. `update` weighs all votes against the
    shape's deviation from the mean, and so acts as the shape prior.
    """

    sight: FeatureExtractor
    predictor: Predictor
    update: LinearPredictor  # one block, to the 2P steps in the mean shape's frame
    iterations: int = 1
    tolerance: float = 0.0  # an object stops once its RMS step is below this, in object sizes

    def forward(self, images: Images, points: Tensor) -> Tensor:  # (N, P, 2) -> (N, P, 2)
        if isinstance(images, HostImages) and self.program is not None:
            return torch.from_numpy(fused.run([self.program], images, points)[1])
        moving = torch.ones_like(points[:, :1, :1], dtype=torch.bool)
        for _ in range(self.iterations):
            pose = self.sight.shape.pose(points)
            evidence = self.predictor(self.sight(images, points, pose)).flatten(1)
            if not self.sight.joint:
                evidence = torch.cat([evidence, self.sight.shape.deviation(points, pose).flatten(1)], 1)
            step = self.update(evidence[:, None])[:, 0].unflatten(1, (-1, 2))
            points = torch.where(moving, points + turn(step, pose), points)
            if self.tolerance:
                moving = moving & (step.square().mean((1, 2), keepdim=True) * 2 >= self.tolerance**2)
                if isinstance(images, HostImages) and not moving.any():  # a GPU would have to be waited for
                    break
        return points

    @cached_property
    def program(self) -> PackedStage | None:
        """This stage for the fused kernel, if that can run it."""
        sight, first = self.sight, self.predictor
        if not isinstance(first, LinearPredictor) or (sight.texture and not sight.joint):
            return None
        if sight.texture:  # projecting out is linear too, so it goes into R
            R = first.R - sight.texture.modes.T @ (sight.texture.modes @ first.R)
            first = LinearPredictor(R, first.bias - sight.texture.mean @ R)
        second = fused.affine(self.update.R[0], self.update.bias[0])
        return fused.program(
            sight.shape, sight.sampler, first, second, sight.joint, self.iterations, self.tolerance
        )
