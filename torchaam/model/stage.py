"""One stage of a cascade: extract features, predict an update, move the points."""

from dataclasses import replace

import torch
from torch import Tensor

from torchaam.model.features import FeatureExtractor
from torchaam.model.part import Part
from torchaam.model.predictors import Coupling, LinearPredictor, Predictor
from torchaam.model.shape import ShapeModel
from torchaam.ops.images import Images
from torchaam.ops.similarity import turn

SHARPNESS = 10.0  # of the softmax over the probes' matches, which lie from 0 to 1 (tuned)


class Stage(Part):
    """A joint stage predicts pose and shape parameters from all blocks, and `update` holds their basis.

    In a patch stage each landmark's block votes for that landmark's step. `update` weighs all votes
    against the shape's deviation from the mean, and so acts as the shape prior. Where the predictor has a
    third output, that is the patch's match: a landmark that is not seen then loses its vote.

    A landmark that may lie beyond its patch's reach is sought with `probes`: its patch is also placed at
    these offsets, and predicts how well it matches there. The best match has most of the vote.
    """

    shape: ShapeModel
    extractor: FeatureExtractor
    joint: bool
    predictor: Predictor
    update: Coupling  # one block, to the 2P steps in the mean shape's frame
    probes: Tensor | None  # (K, P, 2), in the mean shape's frame
    iterations: int = 1
    tolerance: float = 0.0  # an object stops once its RMS step is below this, in object sizes

    def forward(self, images: Images, points: Tensor) -> Tensor:  # (N, P, 2) -> (N, P, 2)
        moving = torch.ones_like(points[:, :1, :1], dtype=torch.bool)
        for _ in range(self.iterations):
            pose = self.shape.pose(points)
            if self.joint:
                step = self.joint_step(self.extractor(images, points, pose))
            else:
                step = self.voted_step(self.votes(images, points, pose), self.shape.deviation(points, pose))
            points = torch.where(moving, points + turn(step, pose), points)
            if self.tolerance:
                moving = moving & (step.square().mean((1, 2), keepdim=True) * 2 >= self.tolerance**2)
                # Stopping early would make a GPU wait, and cannot be traced.
                if points.is_cpu and not torch.compiler.is_compiling() and not moving.any():
                    break
        return points

    def joint_step(self, features: Tensor) -> Tensor:  # (N, B, F) -> (N, P, 2), in the mean shape's frame
        return self._step(self.predictor(features.flatten(1)[:, None]))

    def voted_step(self, votes: Tensor, deviation: Tensor) -> Tensor:  # (N, P, 2) each
        return self._step(torch.cat([votes, deviation], 1))

    def _step(self, evidence: Tensor) -> Tensor:
        return self.update(evidence.flatten(1)[:, None])[:, 0].unflatten(1, (-1, 2))

    def votes(self, images: Images, points: Tensor, pose: Tensor) -> Tensor:  # (N, P, 2), (N, 4)
        """(N, P, 2): each landmark's own step, in the mean shape's frame."""
        if self.probes is None:
            return self.votes_of(self.extractor(images, points, pose))
        count = self.probes.shape[0]
        owner = torch.arange(points.shape[0], device=points.device)[:, None].expand(-1, count).flatten()
        probed = (points[:, None] + turn(self.probes, pose[:, None])).flatten(0, 1)
        outputs = self.predictor(self.extractor(images.select(owner), probed, pose[owner]))
        outputs = outputs.unflatten(0, (-1, count))
        return ((outputs[..., :2] + self.probes) * (SHARPNESS * outputs[..., 2:]).softmax(1)).sum(1)

    def votes_of(self, features: Tensor) -> Tensor:  # (N, P, F) -> (N, P, 2)
        """The votes of a stage without probes."""
        outputs = self.predictor(features)
        return outputs if outputs.shape[2] == 2 else outputs[..., :2] * outputs[..., 2:].clamp(0, 1)

    @property
    def pixels(self) -> int:
        """How many are sampled at once for one object."""
        return self.extractor.sampler.pixels * (1 if self.probes is None else len(self.probes))

    def collapsed(self) -> "Stage":
        """The same stage with the texture model's projection folded into R, where both are linear."""
        texture, predictor = self.extractor.texture, self.predictor
        if texture is None or not self.joint or not isinstance(predictor, LinearPredictor):
            return self
        R = predictor.R - texture.modes.T @ (texture.modes @ predictor.R)
        folded = LinearPredictor(R, predictor.bias - texture.mean @ R)
        return replace(self, extractor=replace(self.extractor, texture=None), predictor=folded)
