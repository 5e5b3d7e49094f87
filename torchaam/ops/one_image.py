"""One image that all objects share, sampled by `grid_sample`, which is one quick operator in ONNX."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.ops.images import Images, inset_of
from torchaam.ops.pyramid import pack_pyramid


@dataclass(frozen=True)
class OneImage(Images):
    planes: list[Tensor]  # (H, W) float32 each
    width: Tensor  # (). An exported loop halves the planes, so their traced shapes must not be read
    height: Tensor

    @classmethod
    def of(cls, image: Tensor, colour: bool, mix: list[float] | None) -> "OneImage":  # (H, W) or (H, W, 3)
        batch = (image if image.ndim == 2 else image.movedim(2, 0))[None]
        packed = pack_pyramid(batch, torch.zeros(1, dtype=torch.long), 0, colour, mix)
        planes = packed.pixels.float().view(packed.table.shape[1], *image.shape[:2])
        _, height, width, _ = packed.table[0, 0].float()
        return cls(list(planes), width, height)

    @property
    def sides(self) -> Tensor:  # (1, 2)
        return torch.stack([self.width, self.height])[None]

    def halved(self) -> "OneImage":
        planes = [F.avg_pool2d(plane[None], 2)[0] for plane in self.planes]
        return OneImage(planes, *(self.sides[0] / 2).floor())

    @property
    def has_colour(self) -> bool:
        return len(self.planes) > 1

    def select(self, rows: Tensor | slice) -> "OneImage":
        return self

    def viewed(self, views: Tensor) -> "OneImage":
        raise NotImplementedError("only training views images, and it packs them")

    def inset(self, positions: Tensor) -> Tensor:
        return inset_of(positions, self.sides.flip(1))

    def sample(self, positions: Tensor, plane: int = 0) -> Tensor:
        grid = torch.where(positions > 0, positions, 0) * (2 / (self.sides - 1)) - 1
        return F.grid_sample(self.planes[plane][None, None], grid[None], "bilinear", "border", True)[0, 0]
