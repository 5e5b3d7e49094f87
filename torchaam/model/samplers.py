"""Where a stage looks. A sampler turns points into positions in the image, in B blocks."""

import torch
from torch import Tensor

from torchaam.model.part import Part
from torchaam.ops.images import BlockGrid
from torchaam.ops.linear import sparse_product
from torchaam.ops.similarity import transform, turn


class WarpSampler(Part):
    """The G pixels of the shape-free frame, through the piecewise affine warp, as one block of one row."""

    mask: Tensor  # (H, W): where those pixels lie in the frame
    corners: Tensor  # (G, 3) of each pixel's triangle: indices into the landmarks, then the anchors
    weights: Tensor  # (G, 3) of those corners
    anchors: Tensor  # (A, 2): vertices around the object, which move with the pose

    @property
    def count(self) -> int:
        return 1

    @property
    def pixels(self) -> int:
        return len(self.corners)

    def forward(self, points: Tensor, pose: Tensor) -> Tensor:  # (N, P, 2), (N, 4) -> (N, 1, 1, G, 2)
        vertices = torch.cat([points, transform(self.anchors, pose)], 1) if len(self.anchors) else points
        return sparse_product(vertices, self.corners, self.weights).contiguous()[:, None, None]


class PatchSampler(Part):
    """Square grids that turn and scale with the object: patches on landmarks, or tiles of a frame."""

    landmarks: Tensor  # (L,) that the first blocks sit on
    centres: Tensor  # (B - L, 2) of the others, in the mean shape's frame
    sides: Tensor  # (2,), in object sizes
    samples: int  # along a side

    @classmethod
    def on(cls, landmarks: Tensor, side: float, samples: int) -> "PatchSampler":  # (B,)
        sides = torch.full((2,), side, device=landmarks.device)
        return cls(landmarks, sides.new_zeros(0, 2), sides, samples)

    @property
    def count(self) -> int:
        return len(self.landmarks) + len(self.centres)

    @property
    def pixels(self) -> int:
        return self.count * self.samples**2

    def forward(self, points: Tensor, pose: Tensor) -> BlockGrid:  # (N, P, 2), (N, 4)
        places = [points[:, self.landmarks]] if len(self.landmarks) else []
        centres = torch.cat([*places, transform(self.centres, pose)] if len(self.centres) else places, 1)
        axes = turn(self.sides * torch.eye(2, device=pose.device), pose)
        blocks = torch.cat([centres[:, :, None], axes[:, None].expand(-1, self.count, -1, -1)], 2)
        return BlockGrid(blocks, self.samples)


Sampler = WarpSampler | PatchSampler
