"""A coarse detector: one linear template on HOG tiles, scanned over position, size and angle."""

import math
from functools import lru_cache, reduce
from itertools import accumulate, product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchaam.model.features import FeatureExtractor
from torchaam.model.part import Part
from torchaam.ops.gradients import TINY
from torchaam.ops.images import BlockGrid, Images
from torchaam.ops.similarity import angle_of, rotation, scale_of, turn

SIZE_STEP = 2**0.25  # between scanned sizes; the cascade corrects half of it with ease
_MOST_FOR_SIZE, _MOST_FOR_OTHERS = 6.0, 3.0  # log odds (tuned)
SCENE_GRID, _TONE_POINTS = 16, 32  # samples along an image's side; landmarks at most, each on four rings
_SMALL_SCAN = 1000  # objects that would tile the image, over all levels; its lattice then takes about 15 MB
_BLOCKS_AT_ONCE = 2**14  # on the CPU; their features then stay in the cache
_FAINTEST = 0.05  # contrast, added so that a blank object has a finite log


def relative_poses(poses: Tensor, sides: Tensor) -> Tensor:  # (N, 4), (N, 2) width and height -> (N, 4)
    """The log size over the root of the image's area, the place over its sides, and the angle."""
    size = (scale_of(poses) / sides.prod(1).sqrt()).log()
    return torch.cat([size[:, None], poses[:, 2:] / sides, angle_of(poses)[:, None]], 1)


def scene_samples(images: Images, sides: Tensor) -> Tensor:  # (N, 2)
    """(N, SCENE_GRID²) intensities, spread evenly over each whole image."""
    places = (_steps(SCENE_GRID, SCENE_GRID, sides.device) + 0.5) / SCENE_GRID
    return images.sample(places * sides[:, None] - 0.5)


def tones(images: Images, points: Tensor, whole: Tensor) -> Tensor:  # (N, W, P, 2), `scene_samples`
    """(N, W, 2): each object's brightness and log contrast, in the standard deviations of its whole image.

    HOG is normalised block by block, so to it a faint speck looks like a dark animal. These tell them apart.
    """
    spread = whole.std(1, keepdim=True) + TINY
    centres, some = points.mean(2, keepdim=True), points[:, :, :: math.ceil(points.shape[2] / _TONE_POINTS)]
    reaches = torch.arange(1, 5, device=points.device).view(4, 1, 1) / 3
    rings = torch.addcmul(centres[:, :, None], (some - centres)[:, :, None], reaches)
    grey = images.sample(rings.flatten(1, 3)).reshape(rings.shape[:-1])
    brightness = (grey[:, :, :2].mean((2, 3)) - whole.mean(1, keepdim=True)) / spread  # of the inner rings
    return torch.stack([brightness, (grey.flatten(2).std(2) / spread + _FAINTEST).log()], 2)


class Lattice(NamedTuple):
    """A scan of an image whose longer side is 1. Neighbouring windows share their tiles."""

    blocks: Tensor  # (M, 3, 2), row by row and half a tile apart
    windows: Tensor  # (rows, W): the first block of each row of each window's tiles
    poses: Tensor  # (W, 4)


class Layout(NamedTuple):
    """How a window's tiles lie."""

    lengths: tuple[float, ...]  # x and y of the first tile's centre, of the pitch, and of a tile's sides
    columns: int
    rows: int


class Detector(Part):
    tiles: FeatureExtractor  # row by row, each normalised alone
    columns: int
    pitch: Tensor  # (2,) between tiles
    weights: Tensor  # (T, F)
    angles: Tensor  # (K,) radians
    sizes: Tensor  # (2,): the least and greatest object size to expect, over the image's longer side
    usual: Tensor  # (4,): the usual pose; its scale over the longer side, its place over width and height
    prior: Tensor | None  # (2, 4): the mean and standard deviation of `relative_poses` in training
    tone_prior: Tensor | None  # (2, 2): the same of `tones`

    def lattice(
        self,
        extent: tuple[float, float],
        smallest: float,
        largest: float,
        angles: tuple[float, ...] | None = None,
        step: float = SIZE_STEP,
    ) -> Lattice:
        """The windows in an area of width and height `extent`, for objects of these sizes and angles."""
        levels = self.levels(smallest, largest, angles, step)
        build = _large_lattice if sum(size**-2 for size, _ in levels) > _SMALL_SCAN else _small_lattice
        return build(self.layout(), levels, extent, self.weights.device)

    def layout(self) -> Layout:
        tiles: Any = self.tiles.sampler
        lengths = tuple(torch.cat([tiles.centres[0], self.pitch, tiles.sides]).tolist())
        return Layout(lengths, self.columns, tiles.count // self.columns)

    def levels(
        self,
        smallest: float,
        largest: float,
        angles: tuple[float, ...] | None = None,
        step: float = SIZE_STEP,
    ) -> tuple[tuple[float, float], ...]:
        """Each size and angle that a scan has windows of."""
        powers = range(1 + max(0, math.ceil(math.log(largest / smallest, step))))
        return tuple(product([smallest * step**power for power in powers], angles or self.angles.tolist()))

    def surprise(self, poses: Tensor, sides: Tensor) -> Tensor:  # (N, 4), (N, 2) -> (N,)
        """The log odds against an object with this pose in an image of this width and height.

        Each term is bounded, so a clear object is still found at any size and place.
        """
        if self.prior is None:
            return torch.zeros_like(poses[:, 0])
        terms = ((relative_poses(poses, sides) - self.prior[0]) / self.prior[1]).square() / 2
        return terms[:, 0].clamp(max=_MOST_FOR_SIZE) + terms[:, 1:].clamp(max=_MOST_FOR_OTHERS).sum(1)

    def tone_surprise(self, images: Images, points: Tensor, sides: Tensor) -> Tensor:  # (N, W, P, 2), (N, 2)
        """(N, W) log odds against objects that stand out less than usual, beyond two standard deviations.

        To stand out more counts for nothing, as any object does so against a plainer background.
        """
        if self.tone_prior is None:
            return torch.zeros_like(points[..., 0, 0])
        (brightness, contrast), spread = self.tone_prior
        own = tones(images, points, scene_samples(images, sides))
        paler = torch.minimum((brightness - own[..., 0]) * brightness.sign(), brightness.abs())
        shortfalls = torch.stack([paler, contrast - own[..., 1]], 2).clamp(min=0.0)
        return ((shortfalls / spread).square() / 2 - 2).clamp(0.0, _MOST_FOR_OTHERS).sum(2)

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
        parts = [lattice.blocks]
        if scales.is_cpu and not torch.compiler.is_compiling():
            parts = lattice.blocks.split(max(1, _BLOCKS_AT_ONCE // len(scales)))
        votes = torch.cat([self._votes(images, each, scales, corners) for each in parts], 2)
        votes = votes.unflatten(1, (-1, self.columns))
        # A row of tiles takes every second block, so the sums of all rows are those of shifted votes.
        last = 2 * (self.columns - 1)
        rows = reduce(torch.add, (votes[:, :, x // 2, x : x - last or None] for x in range(0, last + 1, 2)))
        scores = rows.gather(2, lattice.windows.expand(len(votes), -1, -1)).sum(1)
        poses = lattice.poses * scales[:, None, None]
        poses[..., 2:] += corners[:, None]
        return scores, poses

    def _votes(self, images: Images, blocks: Tensor, scales: Tensor, corners: Tensor) -> Tensor:
        """(N, T, M): the score of each of a lattice's (M, 3, 2) blocks as each tile."""
        tiles: Any = self.tiles.sampler
        blocks = blocks * scales[:, None, None, None]
        blocks[:, :, 0] += corners[:, None]
        return self.weights @ images.describe(self.tiles.feature, BlockGrid(blocks, tiles.samples)).mT


def level_lattice(layout: Layout, size: Tensor, angle: Tensor, extent: Tensor) -> Lattice:  # (), (), (2,)
    """The windows of one size and angle, in an area of width and height `extent`."""
    first_tile, pitch, sides = torch.tensor(layout.lengths).view(3, 2)
    corners = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]]) * extent
    tiles = 2 * _steps(layout.columns, layout.rows)  # windows lie half a tile apart
    pose, span = size * rotation(angle), turn(corners, rotation(-angle) / size)
    counts = ((span.amax(0) - span.amin(0)) / (pitch / 2)).long() + 1
    origin = span.mean(0) - (counts - 1) * pitch / 4
    across, down = counts + tiles[-1]
    centres = turn(origin + first_tile + _steps(across.item(), down.item()) * pitch / 2, pose)
    axes = turn(sides * torch.eye(2), pose).expand(centres.shape[0], 2, 2)
    steps = _steps(*counts.tolist())
    places = turn(origin + steps * pitch / 2, pose)
    inside = ((places >= 0) & (places <= extent)).all(1).nonzero()[:, 0]
    under = steps[inside] + tiles[:: layout.columns, None]
    windows = under[..., 1] * across + under[..., 0]
    poses = torch.cat([pose.expand(inside.shape[0], 2), places[inside]], 1)
    return Lattice(torch.cat([centres[:, None], axes], 1), windows, poses)


@torch.inference_mode(False)  # it is kept, also for callers outside that mode
def _lattice(
    layout: Layout, levels: tuple[tuple[float, float], ...], extent: tuple[float, float], device: torch.device
) -> Lattice:
    parts = [level_lattice(layout, size, angle, torch.tensor(extent)) for size, angle in torch.tensor(levels)]
    blocks, windows, poses = zip(*(_pruned(each, layout) for each in parts))
    firsts = accumulate(map(len, blocks), initial=0)
    tables = torch.cat(blocks), torch.cat([*map(torch.add, windows, firsts)], 1), torch.cat(poses)
    return Lattice(*(table.to(device) for table in tables))  # this waits, so that any stream may read them


def _pruned(lattice: Lattice, layout: Layout) -> Lattice:
    """Without the blocks that no window has. In a turned lattice those are up to a half."""
    is_used = torch.zeros(len(lattice.blocks), dtype=torch.bool)
    is_used[lattice.windows[..., None] + torch.arange(2 * layout.columns - 1)] = True
    return Lattice(lattice.blocks[is_used], (is_used.cumsum(0) - 1)[lattice.windows], lattice.poses)


_small_lattice, _large_lattice = lru_cache(maxsize=24)(_lattice), lru_cache(maxsize=3)(_lattice)


def _steps(across: Any, down: Any, device: torch.device | None = None) -> Tensor:
    """(down × across, 2) whole x and y, row by row."""
    x, y = torch.arange(across, device=device), torch.arange(down, device=device)
    return torch.stack([x.expand(down, -1), y[:, None].expand(-1, across)], 2).flatten(0, 1)
