"""Building what a stage looks through, and the texture model."""

import torch
from torch import Tensor

from torchaam.model.samplers import Blocks, Sampler, Warp
from torchaam.model.shape import ShapeModel
from torchaam.model.texture import TextureModel
from torchaam.ops import mesh
from torchaam.ops.pca import principal_components
from torchaam.training.config import StageConfig
from torchaam.training.distributed import ProcessGroup
from torchaam.training.samples.views import Samples

_OVERLAP = 1.3  # a tile's side over the pitch; its pooling fades towards its edges
_AROUND = 0.15
_THINNEST = 0.08  # RMS width, in object sizes, below which landmarks enclose too little to warp
_TEXTURES, _TEXTURE_MODES, _TEXTURE_VARIANCE = 400, 40, 0.95


def build_warp(shape: ShapeModel, pixels: int, margin: float) -> Warp:
    mean = shape.mean.cpu()
    if torch.linalg.svdvals(mean)[1] / len(mean) ** 0.5 < _THINNEST:
        margin = max(margin, 0.15)
    anchors = mean.new_zeros(0, 2)
    if margin:
        low, high = mean.amin(0) - margin, mean.amax(0) + margin
        grid = torch.cartesian_prod(*[torch.linspace(0, 1, 3)] * 2)
        anchors = low + (high - low) * grid[(grid != 0.5).any(1)]
    return Warp(*mesh.triangulate(torch.cat([mean, anchors]), pixels), anchors).to(shape.mean.device)


def build_tiles(
    shape: ShapeModel, count: int, margin: float, samples: int, cells: int, floor: float = 0.5
) -> tuple[Blocks, int, Tensor]:
    """The tiles, how many there are in a row, and their (2,) pitch."""
    centres, pitch = mesh.tile(shape.mean.cpu(), count, margin)
    tiles = Blocks(
        torch.zeros(0, dtype=torch.long), centres.flatten(0, 1), pitch * _OVERLAP, samples, cells, floor
    )
    return tiles.to(shape.mean.device), centres.shape[1], pitch.to(shape.mean.device)


def build_sampler(shape: ShapeModel, spec: StageConfig, side: float) -> Sampler:
    if spec.sampler == "warp":
        return build_warp(shape, spec.pixels, spec.margin)
    if spec.sampler == "tiles":
        return build_tiles(shape, spec.blocks, spec.margin, spec.samples, spec.cells)[0]
    mean, device = shape.mean.cpu(), shape.mean.device
    if spec.sampler == "patches":
        return Blocks.on(torch.arange(len(mean), device=device), side, spec.samples, spec.cells)
    landmarks, centres = mesh.spread_out(mean, min(spec.blocks, len(mean))), mean[:0]
    if len(mean) < spec.blocks:  # the other blocks look between and around the landmarks
        places = torch.cat([mean, mesh.tile(mean, 4 * spec.blocks, _AROUND)[0].flatten(0, 1)])
        centres = places[mesh.spread_out(places, spec.blocks, landmarks.tolist())[len(mean) :]]
    return Blocks(landmarks, centres, torch.full((2,), float(side)), spec.samples, spec.cells).to(device)


def learn_texture(
    shape: ShapeModel, sampler: Sampler, samples: Samples, processes: ProcessGroup
) -> TextureModel:
    samples = samples.thinned(min(len(samples.corpus.points), _TEXTURES // processes.size))
    textures = processes.cat(sampler(samples.images(), samples.truth, shape.pose(samples.truth)).flatten(1))
    centred = textures - textures.mean(0)
    modes, variances = principal_components(centred, _TEXTURE_MODES)
    held = (variances.cumsum(0) - variances) * (len(centred) - 1) / centred.square().sum()
    kept = held < _TEXTURE_VARIANCE
    return TextureModel(textures.mean(0), modes[kept], variances[kept])
