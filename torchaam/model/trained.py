"""All that training produces, and a model file holds."""

from typing import Any

import torch
from torch import Tensor

from torchaam.model.cascade import Cascade
from torchaam.model.detector import Detector
from torchaam.model.features import FeatureExtractor
from torchaam.model.part import Part
from torchaam.model.shape import ShapeModel
from torchaam.model.texture import TextureModel, paint
from torchaam.ops.boxes import tight_boxes


class TrainedModel(Part):
    cascade: Cascade
    detector: Detector
    frame: FeatureExtractor  # reads the shape-free frame that `texture` describes
    texture: TextureModel
    names: list[str]
    lines: list[list[int]]  # pairs of landmarks that pictures join
    curves: list[list[int]]  # the landmarks of each curve, from end to end
    mirror: list[int] | None  # which landmark each becomes in a mirror image, if training mirrored
    config: dict[str, Any]
    seed: int
    held_out_error: Tensor | None  # (P,) in object sizes, on training images that a cascade had not seen

    @property
    def shape(self) -> ShapeModel:
        return self.cascade.shape

    @property
    def device(self) -> torch.device:
        return self.cascade.templates.device

    def synthesise(
        self,
        shape: Tensor | None = None,  # (k,) weights of the first shape modes
        texture: Tensor | None = None,  # (k,) weights of the first texture modes
        size: int = 128,
    ) -> tuple[Tensor, Tensor]:
        """The (H, W) image that the parameters describe, NaN outside the object, and its (P, 2) points."""
        none = self.shape.mean.new_zeros(0)
        points = size * self.shape.instance(none if shape is None else torch.as_tensor(shape).to(none))[None]
        positions = self.frame.sampler(points, self.shape.pose(points)).view(-1, 2)
        corner = tight_boxes(torch.cat([positions, points[0]]))
        width, height = (corner[2:] - corner[:2]).ceil().long().add(1).tolist()
        grey = self.texture.instance(none if texture is None else torch.as_tensor(texture).to(none))
        return paint(grey, positions - corner[:2], (height, width)), points[0] - corner[:2]
