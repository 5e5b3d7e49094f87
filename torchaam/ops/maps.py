"""Images together with a backbone's feature maps of a crop of each."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from torchaam.ops.images import Images, Positions
from torchaam.ops.linear import invert_2x2, weighted_rows


@dataclass(frozen=True)
class MappedImages(Images):
    """A crop's own coordinates run from -1 to 1 between its outer edges."""

    images: Images
    maps: list[Tensor]  # (V, side, side, C) each, of V crops
    rows: Tensor  # (N,): each image's crop
    frames: Tensor  # (N, 3, 2): that crop's centre, and the vectors from there to its right and lower edge

    @property
    def has_colour(self) -> bool:
        return self.images.has_colour

    @property
    def plain(self) -> Images:
        return self.images

    def select(self, rows: Tensor | slice) -> "MappedImages":
        return MappedImages(self.images.select(rows), self.maps, self.rows[rows], self.frames[rows])

    def viewed(self, views: Tensor) -> "MappedImages":
        """The frames must be in the images' own coordinates so far."""
        return replace(self, images=self.images.viewed(views), frames=self.frames @ invert_2x2(views).mT)

    def sample(self, positions: Tensor, plane: int = 0) -> Tensor:
        return self.images.sample(positions, plane)

    def inset(self, positions: Tensor) -> Tensor:
        return self.images.inset(positions)

    def describe(self, feature: Any, positions: Positions) -> Tensor:
        return (
            super().describe(feature, positions)
            if feature.mapped
            else self.images.describe(feature, positions)
        )

    def to_crop(self, points: Tensor) -> Tensor:  # (N, M, 2)
        return (points - self.frames[:, :1]) @ invert_2x2(self.frames[:, 1:])

    def from_crop(self, points: Tensor) -> Tensor:  # (N, M, 2)
        return points @ self.frames[:, 1:] + self.frames[:, :1]

    def own_maps(self) -> list[Tensor]:
        """(N, C, side, side) each, in float32."""
        return [level[self.rows].float().permute(0, 3, 1, 2) for level in self.maps]

    def sample_maps(self, positions: Tensor) -> Tensor:  # (N, M, 2) -> (N, M, channels of all maps)
        """Bilinear samples, clamped into the crop. `grid_sample` would need a copy of the maps per image."""
        inside, samples = self.to_crop(positions), []
        for level in self.maps:
            side = level.shape[1]
            cells = (inside + 1) * (side / 2) - 0.5
            cells = torch.where(cells > 0, cells, 0).clamp(max=side - 1)
            corner = cells.long().clamp(max=side - 2)
            x, y = (cells - corner).unbind(2)
            first = (self.rows[:, None] * side + corner[..., 1]) * side + corner[..., 0]
            index = torch.stack([first, first + 1, first + side, first + side + 1], 2)
            weights = torch.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], 2)
            samples.append(weighted_rows(level.flatten(0, 2), index.flatten(0, 1), weights.flatten(0, 1)))
        return torch.cat(samples, 1).float().unflatten(0, positions.shape[:2])
