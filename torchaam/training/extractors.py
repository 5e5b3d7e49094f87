"""Building a stage's sampler and feature, and the texture model."""

import copy

import torch
from torch import Tensor, nn

from torchaam.errors import InputError
from torchaam.model.features import HOG, DeepFeature, Feature, FeatureExtractor, Intensity, ModuleFeature
from torchaam.model.samplers import PatchSampler, Sampler, WarpSampler
from torchaam.model.shape import ShapeModel
from torchaam.model.texture import TextureModel
from torchaam.ops import mesh
from torchaam.ops.pca import principal_components
from torchaam.training.config import StageConfig
from torchaam.training.distributed import ProcessGroup
from torchaam.training.predictors.problem import StageProblem
from torchaam.training.samples.views import Samples

_OVERLAP = 1.3  # a tile's side over the pitch, since its pooling fades towards its edges
_AROUND = 0.15  # object sizes beyond the landmarks that are looked at, where those alone show too little
_THINNEST = 0.08  # RMS width, in object sizes, below which landmarks enclose too little to warp
_TEXTURES, _TEXTURE_MODES = 400, 40  # at most, to bound the time and the file's size
_TEXTURE_VARIANCE = 0.95  # the share that the modes keep, as is usual for an AAM
_USUAL_FROM = 300  # samples
_MOST_FEATURES = 20_000  # of one predictor, whose sums grow with their square; the largest warp has as many


def build_extractor(
    shape: ShapeModel, config: StageConfig, side: float, map_channels: int
) -> FeatureExtractor:
    """`side` is that of a block on a landmark, in object sizes."""
    sampler = _sampler(shape, config, side)
    feature: Feature
    if isinstance(config.feature, nn.Module):
        feature = _own_feature(config.feature, sampler, joint=config.sampler != "patches")
    elif config.feature == "intensity":
        feature = Intensity()
    else:
        feature = _hog(config.samples, config.cells, map_channels if config.feature == "deep" else 0)
    return FeatureExtractor(sampler, feature, None).to(shape.mean.device)


def hog_patches(
    shape: ShapeModel, side: float, samples: int, cells: int, map_channels: int = 0
) -> FeatureExtractor:
    """A patch on each landmark."""
    sampler = PatchSampler.on(torch.arange(len(shape.mean)), side, samples)
    return FeatureExtractor(sampler, _hog(samples, cells, map_channels), None).to(shape.mean.device)


def learn_usual(problem: StageProblem) -> None:
    """Give the problem's HOG, if it has one, the mean of each cell where that is in view."""
    hog = next((each for each in problem.extractor.feature.modules() if isinstance(each, HOG)), None)
    if hog is None:
        return
    some, sampler = problem.thinned(_USUAL_FROM), problem.extractor.sampler
    sums = hog.usual = problem.starts.new_zeros(sampler.count, hog.size)
    shares = problem.starts.new_zeros(sampler.count, hog.cells**2)
    for _, rows in some.samples.chunks(sampler.pixels):
        images, starts = some.samples.images(rows), some.starts[rows]
        positions = sampler(starts, some.pose[rows])
        sums, shares = (
            sums + images.describe(hog, positions).sum(0),
            shares + hog.in_view(images, positions).sum(0),
        )
    sums, shares = problem.processes.total(sums), problem.processes.total(shares)
    hog.usual = (sums.view(*shares.shape, -1) / (shares[..., None] + 1e-3)).flatten(1)


def build_warp(shape: ShapeModel, pixels: int, margin: float) -> WarpSampler:
    mean = shape.mean.cpu()
    if torch.linalg.svdvals(mean)[1] / len(mean) ** 0.5 < _THINNEST:
        margin = max(margin, _AROUND)
    anchors = mean.new_zeros(0, 2)
    if margin:
        low, high = mean.amin(0) - margin, mean.amax(0) + margin
        grid = torch.cartesian_prod(*[torch.linspace(0, 1, 3)] * 2)
        anchors = low + (high - low) * grid[(grid != 0.5).any(1)]
    return WarpSampler(*mesh.triangulate(torch.cat([mean, anchors]), pixels), anchors).to(shape.mean.device)


def build_tiles(
    shape: ShapeModel, count: int, margin: float, samples: int
) -> tuple[PatchSampler, int, Tensor]:
    """The tiles, how many there are in a row, and their (2,) pitch."""
    centres, pitch = mesh.tile(shape.mean.cpu(), count, margin)
    tiles = PatchSampler(torch.zeros(0, dtype=torch.long), centres.flatten(0, 1), pitch * _OVERLAP, samples)
    return tiles.to(shape.mean.device), centres.shape[1], pitch.to(shape.mean.device)


def learn_texture(
    shape: ShapeModel, extractor: FeatureExtractor, samples: Samples, processes: ProcessGroup
) -> TextureModel:
    samples = samples.select(samples.original.nonzero()[:, 0])
    samples = samples.thinned(min(samples.crops.originals, _TEXTURES // processes.size))
    textures = processes.cat(extractor(samples.images(), samples.truth, shape.pose(samples.truth)).flatten(1))
    centred = textures - textures.mean(0)
    modes, variances = principal_components(centred, _TEXTURE_MODES)
    held = (variances.cumsum(0) - variances) * (len(centred) - 1) / centred.square().sum()
    kept = held < _TEXTURE_VARIANCE
    return TextureModel(textures.mean(0), modes[kept], variances[kept])


def _hog(samples: int, cells: int, map_channels: int) -> Feature:
    hog = HOG.of(samples, cells)
    return DeepFeature(hog, map_channels) if map_channels else hog


def _sampler(shape: ShapeModel, config: StageConfig, side: float) -> Sampler:
    if config.sampler == "warp":
        return build_warp(shape, config.pixels, config.margin)
    if config.sampler == "tiles":
        return build_tiles(shape, config.blocks, config.margin, config.samples)[0]
    mean = shape.mean.cpu()
    if config.sampler == "patches":
        return PatchSampler.on(torch.arange(len(mean)), side, config.samples)
    landmarks, centres = mesh.spread_out(mean, min(config.blocks, len(mean))), mean[:0]
    if len(mean) < config.blocks:  # the other blocks look between and around the landmarks
        places = torch.cat([mean, mesh.tile(mean, 4 * config.blocks, _AROUND)[0].flatten(0, 1)])
        centres = places[mesh.spread_out(places, config.blocks, landmarks.tolist())[len(mean) :]]
    return PatchSampler(landmarks, centres, torch.full((2,), float(side)), config.samples)


def _own_feature(module: nn.Module, sampler: Sampler, joint: bool) -> ModuleFeature:
    """A copy of the user's module, which is tried on two blank patches to learn its output's size."""
    module, name = copy.deepcopy(module).cpu().eval(), type(module).__name__
    size = (1, sampler.pixels) if isinstance(sampler, WarpSampler) else (sampler.samples,) * 2
    try:
        features = module(torch.zeros(2, 3, *size)).reshape(2, -1).shape[1]
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"the feature {name} must take patches (M, 3, {size[0]}, {size[1]}) to M tensors ({error})"
        ) from error
    # A joint stage has one predictor for all blocks, and a patch stage one for each.
    if features * sampler.count ** (1 if joint else 0.5) > _MOST_FEATURES:
        raise InputError(
            f"the feature {name} gives {features:,} numbers a patch, which is too many; pool them"
        )
    return ModuleFeature(module, features)
