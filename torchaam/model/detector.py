"""A coarse detector: one linear template on HOG tiles, scanned over position, size and angle."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchaam.model.features import FeatureExtractor
from torchaam.model.part import Part
from torchaam.ops.devices import upload
from torchaam.ops.images import BlockGrid, Images
from torchaam.ops.similarity import angle_of, rotation, scale_of, turn

SIZE_STEP = 2**0.25  # between scanned sizes; the cascade corrects half of it with ease
_MOST_FOR_SIZE, _MOST_FOR_OTHERS = 6.0, 3.0  # log odds (tuned)


def relative_poses(poses: Tensor, sides: Tensor) -> Tensor:  # (N, 4), (N, 2) width and height -> (N, 4)
    """The log size over the root of the image's area, the place over its sides, and the angle."""
    size = (scale_of(poses) / sides.prod(1).sqrt()).log()
    return torch.cat([size[:, None], poses[:, 2:] / sides, angle_of(poses)[:, None]], 1)


class Lattice(NamedTuple):
    """A scan of an image whose longer side is 1. Neighbouring windows share their tiles."""

    blocks: Tensor  # (M, 3, 2)
    windows: Tensor  # (T, W): where each tile of each window is in the flat (M, T) scores of blocks as tiles
    poses: Tensor  # (W, 4)


class Detector(Part):
    tiles: FeatureExtractor  # row by row, each normalised alone
    columns: int
    pitch: Tensor  # (2,) between tiles
    weights: Tensor  # (T, F)
    angles: Tensor  # (K,) radians
    sizes: Tensor  # (2,): the least and greatest object size to expect, over the image's longer side
    usual: Tensor  # (4,): the usual pose; its scale over the longer side, its place over width and height
    prior: Tensor | None  # (2, 4): the mean and standard deviation of `relative_poses` in training

    def lattice(
        self,
        extent: tuple[float, float],
        smallest: float,
        largest: float,
        angles: tuple[float, ...] | None = None,
    ) -> Lattice:
        """The windows in an area of width and height `extent`, for objects of these sizes and angles."""
        tiles: Any = self.tiles.sampler
        layout = tuple(torch.cat([tiles.centres[0], self.pitch, tiles.sides]).tolist())
        rows, angles = tiles.count // self.columns, angles or tuple(self.angles.tolist())
        return _lattice(layout, self.columns, rows, angles, extent, smallest, largest, self.weights.device)

    def surprise(self, poses: Tensor, sides: Tensor) -> Tensor:  # (N, 4), (N, 2) -> (N,)
        """The log odds against an object with this pose in an image of this width and height.

        Each term is bounded, so a clear object is still found at any size and place.
        """
        if self.prior is None:
            return torch.zeros_like(poses[:, 0])
        terms = ((relative_poses(poses, sides) - self.prior[0]) / self.prior[1]).square() / 2
        return terms[:, 0].clamp(max=_MOST_FOR_SIZE) + terms[:, 1:].clamp(max=_MOST_FOR_OTHERS).sum(1)

    def scores(self, images: Images, poses: Tensor) -> Tensor:  # (N, 4) -> (N,)
        """Of one window in each image."""
        return (self.tiles(images, poses[:, None, 2:], poses) * self.weights).sum((1, 2))

    def pixels(self, lattice: Lattice) -> int:
        """How many are sampled in a scan of one image."""
        return len(lattice.blocks) * self.tiles.sampler.pixels // self.tiles.sampler.count

    def forward(
        self,
        images: Images,
        lattice: Lattice,
        scales: Tensor,  # (N,) pixels in the lattice's unit of length
        corners: Tensor,  # (N, 2): where its origin lies in each image
    ) -> tuple[Tensor, Tensor]:
        """The (N, W) score and the (N, W, 4) pose of every window."""
        tiles: Any = self.tiles.sampler
        blocks = lattice.blocks * scales[:, None, None, None]
        blocks[:, :, 0] += corners[:, None]
        features = images.describe(self.tiles.feature, BlockGrid(blocks, tiles.samples))
        votes = (features @ self.weights.T).flatten(1)
        scores = votes.gather(1, lattice.windows.view(1, -1).expand(len(votes), -1))
        poses = lattice.poses * scales[:, None, None]
        poses[..., 2:] += corners[:, None]
        return scores.unflatten(1, lattice.windows.shape).sum(1), poses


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
