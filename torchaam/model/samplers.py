"""Where a stage looks. A sampler turns images and points into (N, B, F) features, B blocks of F each."""

import torch
from torch import Tensor

from torchaam.model.part import Part
from torchaam.ops.hog import DIRECTIONS, Grid
from torchaam.ops.images import Images
from torchaam.ops.linear import sparse_product
from torchaam.ops.similarity import transform, turn


class Warp(Part):
    """Grey pixels of the shape-free frame, through the piecewise affine warp, as one block."""

    mask: Tensor  # (H, W)
    corners: Tensor  # (G, 3): indices into the landmarks, then the anchors
    weights: Tensor  # (G, 3)
    anchors: Tensor  # (A, 2): vertices around the object, which move with the pose

    @property
    def pixels(self) -> int:
        return len(self.corners)

    def positions(self, points: Tensor, pose: Tensor) -> Tensor:  # (N, P, 2), (N, 4) -> (N, G, 2)
        vertices = torch.cat([points, transform(self.anchors, pose)], 1) if len(self.anchors) else points
        return sparse_product(vertices, self.corners, self.weights).contiguous()

    def forward(self, images: Images, points: Tensor, pose: Tensor) -> Tensor:
        """(N, 1, G), with brightness and contrast taken out."""
        grey = images.sample(self.positions(points, pose))
        grey = grey - grey[:, :1]  # exact for a blank image, where the mean would leave rounding noise
        grey = grey - grey.mean(1, keepdim=True)
        spread = torch.linalg.vector_norm(grey, dim=1, keepdim=True) * self.pixels**-0.5
        return (grey / (spread + 1e-20))[:, None]

    def canvas(self, joint: bool) -> Tensor:
        """(1, H, W): the features as an image, for Haar-like features."""
        return torch.where(self.mask, self.mask.flatten().cumsum(0).view_as(self.mask) - 1, self.pixels)[None]


class Blocks(Part):
    """Gradient channels of blocks that turn and scale with the object: tiles of a frame, or patches."""

    landmarks: Tensor  # (L,) that the first blocks sit on
    centres: Tensor  # (B - L, 2) of the others, in the mean shape's frame
    sides: Tensor  # (2,), in object sizes
    samples: int
    cells: int
    floor: float = 0.5

    def __post_init__(self) -> None:
        if not 2 <= self.cells < self.samples <= 65:
            raise ValueError(f"blocks need 2 <= cells < samples <= 65, not {self.cells} and {self.samples}")
        self.grid = Grid(self.samples, self.cells, self.floor)
        self.pooling = torch.tensor(self.grid.pooling, device=self.sides.device)

    @classmethod
    def on(cls, landmarks: Tensor, side: float, samples: int, cells: int) -> "Blocks":  # (B,)
        sides = torch.full((2,), side, device=landmarks.device)
        return cls(landmarks, sides.new_zeros(0, 2), sides, samples, cells)

    @property
    def count(self) -> int:
        return len(self.landmarks) + len(self.centres)

    @property
    def pixels(self) -> int:
        return self.count * self.samples**2

    def place(self, points: Tensor, pose: Tensor) -> Tensor:  # (N, P, 2), (N, 4) -> (N, B, 3, 2)
        places = [points[:, self.landmarks]] if len(self.landmarks) else []
        centres = torch.cat([*places, transform(self.centres, pose)] if len(self.centres) else places, 1)
        axes = turn(self.sides * torch.eye(2, device=pose.device), pose)
        return torch.cat([centres[:, :, None], axes[:, None].expand(-1, self.count, -1, -1)], 2)

    def forward(self, images: Images, points: Tensor, pose: Tensor) -> Tensor:
        return images.describe(self.place(points, pose), self.grid, self.pooling)

    def canvas(self, joint: bool) -> Tensor:
        """(channels, cells, cells): the features of all blocks if `joint`, else of one, as images."""
        index = torch.arange((self.count if joint else 1) * self.grid.features, device=self.sides.device)
        return index.view(-1, self.cells, self.cells, DIRECTIONS).permute(0, 3, 1, 2).flatten(0, 1)


Sampler = Warp | Blocks
