"""A coarse detector: one linear template on the channels, scanned over position, size and angle."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.model.part import Part
from torchaam.model.samplers import Blocks
from torchaam.ops.images import Images, upload
from torchaam.ops.similarity import rotation, scale_of, turn

SIZE_STEP = 2**0.25
SMALLEST = 20  # pixels
_APART = 0.2  # candidates nearer than this to a better one, in object sizes, would end in the same fit


class Lattice(NamedTuple):
    """A scan of an image whose longer side is 1. Neighbouring windows share their tiles."""

    blocks: Tensor  # (M, 3, 2)
    windows: Tensor  # (T, W): where each tile of each window is in the flat (M, T) scores of blocks as tiles
    poses: Tensor  # (W, 4)


class Detector(Part):
    tiles: Blocks  # row by row, each normalised alone
    columns: int
    pitch: Tensor  # (2,) between tiles
    weights: Tensor  # (T, F)
    angles: list[float]  # radians
    sizes: list[float]  # the least and greatest object size to expect, over the image's longer side
    usual: Tensor  # (4,): the usual pose; its scale over the longer side, its place over width and height

    def __post_init__(self) -> None:
        layout = (*self.tiles.centres[0].tolist(), *self.pitch.tolist(), *self.tiles.sides.tolist())
        self.layout = (layout, self.columns, self.tiles.count // self.columns, tuple(self.angles))

    def lattice(self, extent: tuple[float, float], smallest: float, largest: float) -> Lattice:
        return _lattice(*self.layout, extent, smallest, largest, self.weights.device)

    def forward(
        self,
        images: Images,
        sides: Tensor,  # (N, 2): width and height
        lattice: Lattice,
        count: int,
    ) -> Tensor:
        """(N, count + 1, 4) poses of the best windows, and last the usual pose."""
        longer = sides.amax(1)[:, None, None]
        features = images.describe(lattice.blocks * longer[..., None], self.tiles.grid, self.tiles.pooling)
        votes = (features @ self.weights.T).flatten(1)
        scores = votes.gather(1, lattice.windows.view(1, -1).expand(len(votes), -1))
        scores = scores.unflatten(1, lattice.windows.shape).sum(1)
        poses = lattice.poses * longer
        possible = (poses[..., 2:] < sides[:, None]).all(-1) & (scale_of(poses) >= SMALLEST)
        scores, order = torch.where(possible, scores, -1e6).topk(min(12 * count, scores.shape[1]))
        poses = poses.take_along_dim(order[..., None], 1)
        near = torch.cdist(poses, poses) < _APART * scale_of(poses)[..., None]
        order = (scores - 1e3 * near.triu(1).any(1)).topk(min(count, scores.shape[1])).indices
        usual = self.usual * torch.cat([longer[:, 0].expand(-1, 2), sides], 1)
        return torch.cat([poses.take_along_dim(order[..., None], 1), usual[:, None]], 1)


@lru_cache(maxsize=8)
def _lattice(
    layout: tuple[float, ...],
    columns: int,
    rows: int,
    angles: tuple[float, ...],
    extent: tuple[float, float],
    smallest: float,
    largest: float,
    device: torch.device,
) -> Lattice:
    first_tile, pitch, sides = torch.tensor(layout).view(3, 2)
    whole = torch.tensor(extent)
    corners = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]]) * whole
    tiles = 2 * _steps(columns, rows)  # windows lie half a tile apart
    blocks, windows, poses, taken = [], [], [], 0
    for level in range(1 + max(0, math.ceil(math.log(largest / smallest, SIZE_STEP)))):
        size = smallest * SIZE_STEP**level
        for angle in torch.tensor(angles):
            pose = size * rotation(angle)
            span = turn(corners, rotation(-angle) / size)
            counts = ((span.amax(0) - span.amin(0)) / (pitch / 2)).long() + 1
            origin = span.mean(0) - (counts - 1) * pitch / 4
            across, down = (counts + tiles[-1]).tolist()
            centres = turn(origin + first_tile + _steps(across, down) * pitch / 2, pose)
            axes = turn(sides.diag(), pose).expand(len(centres), 2, 2)
            blocks.append(torch.cat([centres[:, None], axes], 1))
            steps = _steps(*counts.tolist())
            places = turn(origin + steps * pitch / 2, pose)
            inside = ((places >= 0) & (places <= whole)).all(1)
            under = steps[inside, None] + tiles
            windows.append(
                (taken + under[..., 1] * across + under[..., 0]) * len(tiles) + torch.arange(len(tiles))
            )
            poses.append(torch.cat([pose.expand(len(under), 2), places[inside]], 1))
            taken += len(centres)
    tables = torch.cat(blocks), torch.cat(windows).T.contiguous(), torch.cat(poses)
    return Lattice(*(upload(table, device) for table in tables))


def _steps(across: int, down: int) -> Tensor:
    """(down × across, 2) whole x and y, row by row."""
    return torch.cartesian_prod(torch.arange(down), torch.arange(across)).flip(1)
