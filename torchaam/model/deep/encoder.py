"""From an image and points to feature maps: one crop around the points, through the backbones."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.model.deep.backbones import Backbone, Dense
from torchaam.model.part import Part
from torchaam.model.shape import ShapeModel
from torchaam.ops.boxes import box_centres, tight_boxes
from torchaam.ops.gradients import TINY
from torchaam.ops.images import BlockGrid, Images
from torchaam.ops.maps import MappedImages
from torchaam.ops.similarity import scale_of, turn

MARGIN = 1.4  # a crop's sides over those of the points' box (tuned)
_NARROWEST = 0.6  # a crop's shorter side over its longer, so that a thin object keeps some surroundings
_OVERSAMPLING = 2  # samples along each pixel of a crop, against aliasing


class Encoder(Part):
    shape: ShapeModel
    backbones: list[Backbone]
    projections: list[Dense]  # of each map's cells, once they have length 1, on their principal components

    @property
    def pixels(self) -> int:
        """How many are sampled at once for one object."""
        return (_OVERSAMPLING * max(backbone.side for backbone in self.backbones)) ** 2

    def forward(self, images: Images, points: Tensor) -> MappedImages:  # (N, P, 2)
        frames = crop_frames(self.shape, points)
        maps = [
            project(cells)
            for project, cells in zip(self.projections, cells_of(self.backbones, images, frames))
        ]
        return MappedImages(images, maps, torch.arange(points.shape[0], device=points.device), frames)


def crop_frames(shape: ShapeModel, points: Tensor) -> Tensor:  # (N, P, 2) -> (N, 3, 2)
    """Crops that are turned as the points are, and hold their box, as `MappedImages.frames`."""
    pose = shape.pose(points)
    cos, sin = (pose[:, :2] / scale_of(pose)[:, None]).unbind(1)
    heading = torch.stack([cos, sin], 1)
    boxes = tight_boxes(turn(points, torch.stack([cos, -sin], 1)))
    sides = boxes[:, 2:] - boxes[:, :2]
    reach = torch.maximum(sides, _NARROWEST * sides.amax(1, keepdim=True)) * (MARGIN / 2)
    axes = reach[..., None] * torch.eye(2, device=points.device)
    return turn(torch.cat([box_centres(boxes)[:, None], axes], 1), heading)


def cells_of(backbones: list[Backbone], images: Images, frames: Tensor) -> list[Tensor]:  # (N, 3, 2)
    """The backbones' maps, (N, H, W, C) each, with every cell scaled to length 1."""
    maps = [each for backbone in backbones for each in backbone(_crops(images, frames, backbone.side))]
    return [F.normalize(each, dim=3, eps=1e-6) for each in maps]


def _crops(images: Images, frames: Tensor, side: int) -> Tensor:
    """(N, 3, side, side). What is in view has mean 0 and standard deviation 1, and the rest is 0."""
    block = BlockGrid(torch.cat([frames[:, :1], 2 * frames[:, 1:]], 1)[:, None], side)
    fine = images.read(block.shrunk(_OVERSAMPLING * side), colour=images.has_colour)[:, 0]
    pixels = F.avg_pool2d(fine, _OVERSAMPLING)
    in_view = (images.inset(block.shrunk(side).dense().flatten(1, 3)) > -0.5).view(-1, 1, side, side).float()
    shares = in_view / (in_view.sum((1, 2, 3), keepdim=True).clamp(min=1) * pixels.shape[1])
    pixels = (
        pixels - pixels[:, :1, :1, :1]
    )  # exact for a blank image, where the mean would leave rounding noise
    pixels = (pixels - (pixels * shares).sum((1, 2, 3), keepdim=True)) * in_view
    spread = (pixels.square() * shares).sum((1, 2, 3), keepdim=True).sqrt()
    return (pixels / (spread + TINY)).expand(-1, 3, -1, -1)
