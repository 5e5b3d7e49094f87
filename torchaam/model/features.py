"""What is seen at a sampler's positions. A feature turns each block's pixels into a vector."""

from typing import ClassVar, cast

import torch
from torch import Tensor, nn

from torchaam.model.part import Part
from torchaam.model.samplers import Sampler, WarpSampler
from torchaam.model.texture import TextureModel
from torchaam.ops.gradients import DIRECTIONS, ON_EDGE, TINY, histograms, tent_weights
from torchaam.ops.images import BlockGrid, Images, Positions
from torchaam.ops.maps import MappedImages


class Feature(Part):
    """`forward` takes what `read` gives to (N, B, F)."""

    colour: ClassVar[bool] = False  # whether it reads RGB, or else grey
    mapped: ClassVar[bool] = False  # whether it reads a backbone's maps

    def read(self, images: Images, positions: Positions) -> tuple[Tensor, ...]:
        """(N, B, C, H, W) pixels, in the images' own range."""
        return (images.read(positions, self.colour),)

    def layout(self, sampler: Sampler) -> Tensor:
        """(channels, H, W): a block's F values as an image for Haar-like features. F stands for a gap."""
        return torch.arange(cast(int, self.size), device=next(sampler.buffers()).device)[:, None, None]


class Intensity(Feature):
    """The grey pixels, with the object's brightness and contrast taken out: an AAM's texture."""

    def forward(self, pixels: Tensor) -> Tensor:
        return standardised(pixels).flatten(2)

    def layout(self, sampler: Sampler) -> Tensor:
        if isinstance(sampler, WarpSampler):
            mask = sampler.mask
            return torch.where(mask, mask.flatten().cumsum(0).view_as(mask) - 1, sampler.pixels)[None]
        return torch.arange(sampler.samples**2, device=sampler.sides.device).view(1, sampler.samples, -1)


class HOG(Feature):
    """Gradients in eight directions, pooled into `cells` × `cells` cells.

    A cell beyond the image's edge shows nothing. Given `usual`, it takes its mean value in training, which
    a linear predictor treats as no evidence. Otherwise it sees the edge's pixels repeated.
    """

    samples: int  # along a block's side
    cells: int
    floor: float  # of the object's mean gradient energy, added to each block's before dividing by it
    usual: Tensor | None  # (B, F)

    def __post_init__(self) -> None:
        if not 2 <= self.cells < self.samples <= 65:
            raise ValueError(f"HOG needs 2 <= cells < samples <= 65, not {self.cells} and {self.samples}")
        self.pooling = torch.from_numpy(tent_weights(self.samples, self.cells))

    @classmethod
    def of(cls, samples: int, cells: int, floor: float = 0.5) -> "HOG":
        return cls(samples, cells, floor, None)

    @property
    def size(self) -> int:
        return self.cells**2 * DIRECTIONS

    def read(self, images: Images, positions: Positions) -> tuple[Tensor, ...]:
        pixels = images.read(positions)
        return (pixels,) if self.usual is None else (pixels, self.in_view(images, positions))

    def in_view(self, images: Images, positions: Positions) -> Tensor:
        """(N, B, cells × cells): the share of each cell that lies in the image."""
        assert isinstance(positions, BlockGrid)
        centres = positions.shrunk(self.cells).dense()
        insets = images.inset(centres.flatten(1, 3)).unflatten(1, (centres.shape[1], -1))
        pitch = positions.blocks[:, :, 1].norm(dim=2, keepdim=True) / self.cells
        shares = insets / pitch + ON_EDGE
        return torch.where(shares > 0, shares, 0).clamp(max=1)

    def forward(self, pixels: Tensor, in_view: Tensor | None = None) -> Tensor:
        features = histograms(pixels[:, :, 0], self.pooling, self.floor, in_view)
        if self.usual is None or in_view is None:
            return features
        shares = in_view[..., None].expand(-1, -1, -1, DIRECTIONS).flatten(2)
        return features * shares + self.usual * (1 - shares)

    def layout(self, sampler: Sampler) -> Tensor:
        index = torch.arange(self.size, device=self.pooling.device)
        return index.view(self.cells, self.cells, DIRECTIONS).permute(2, 0, 1)


class ModuleFeature(Feature):
    """A user's own module. It takes (M, 3, H, W) standardised RGB patches, and its output is flattened."""

    colour: ClassVar[bool] = True

    module: nn.Module
    size: int  # F

    def forward(self, pixels: Tensor) -> Tensor:
        return self.module(standardised(pixels).flatten(0, 1)).reshape(-1, pixels.shape[1], self.size)


class DeepFeature(Feature):
    """A block's HOG, and then the backbone's maps at its centre."""

    mapped: ClassVar[bool] = True

    hog: HOG
    channels: int  # of all maps

    @property
    def size(self) -> int:
        return self.hog.size + self.channels

    def read(self, images: Images, positions: Positions) -> tuple[Tensor, ...]:
        assert isinstance(images, MappedImages) and isinstance(positions, BlockGrid)
        return images.describe(self.hog, positions), images.sample_maps(positions.blocks[:, :, 0])

    def forward(self, histograms: Tensor, maps: Tensor) -> Tensor:  # (N, B, F), (N, B, C)
        return torch.cat([histograms, maps], 2)


class FeatureExtractor(Part):
    """A sampler and a feature: from images and points to (N, B, F)."""

    sampler: Sampler
    feature: Feature
    texture: TextureModel | None  # projected out, where a stage's input is the residual

    def forward(self, images: Images, points: Tensor, pose: Tensor) -> Tensor:  # (N, P, 2), (N, 4)
        features = images.describe(self.feature, self.sampler(points, pose))
        if self.texture is not None:
            features = self.texture.residual(features.flatten(1)).view_as(features)
        return features

    def canvas(self, joint: bool) -> Tensor:
        """The feature's layout; if `joint`, that of all blocks, each in channels of its own."""
        layout = self.feature.layout(self.sampler)
        if not joint or self.sampler.count == 1:
            return layout
        first = torch.arange(self.sampler.count, device=layout.device) * layout.numel()
        return (first[:, None, None, None] + layout).flatten(0, 1)


def standardised(pixels: Tensor) -> Tensor:  # (N, ...)
    """With mean 0 and standard deviation 1 in each object, so that the images' range does not matter."""
    flat = pixels.flatten(1)
    flat = flat - flat[:, :1]  # exact for a blank image, where the mean would leave rounding noise
    flat = flat - flat.mean(1, keepdim=True)
    spread = torch.linalg.vector_norm(flat, dim=1, keepdim=True) * flat.shape[1] ** -0.5
    return (flat / (spread + TINY)).view_as(pixels)
