"""Running the backbones once on each training view, and reducing their maps by PCA."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.model.deep.backbones import Backbone, Dense, ResNet
from torchaam.model.deep.encoder import Encoder, cells_of
from torchaam.model.shape import ShapeModel
from torchaam.ops.images import Images
from torchaam.ops.pca import principal_components
from torchaam.training.distributed import ProcessGroup


class MapSetting(NamedTuple):
    channels: int  # principal components kept
    kernel: int  # the side of the heatmaps' filter on it
    rate: float  # how much faster that filter learns, and so how much the map counts


_RESNET_MAPS = [MapSetting(16, 3, 2.0), MapSetting(48, 3, 1.0), MapSetting(96, 5, 0.5)]  # tuned
_TRANSFORMER_MAPS = [MapSetting(128, 3, 2.5)]
_PCA_VIEWS, _PCA_CELLS = 48, 8000
_AT_ONCE_ON_CPU, _AT_ONCE = 4, 32  # crops; on a CPU, more would fall out of the cache


def map_settings(backbones: list[Backbone]) -> list[MapSetting]:
    tables = [
        _RESNET_MAPS[: len(each.taps)] if isinstance(each, ResNet) else _TRANSFORMER_MAPS
        for each in backbones
    ]
    return [row for table in tables for row in table]


def encode(
    backbones: list[Backbone],
    shape: ShapeModel,
    images: Images,
    frames: Tensor,  # (V, 3, 2) of the views' crops
    objects: int,  # so many of the first views show an object
    processes: ProcessGroup,
    progress: Callable[[int, int], None],
) -> tuple[Encoder, list[Tensor]]:
    """The encoder, and its maps (V, H, W, C) of the views in float16."""
    at_once, done = _AT_ONCE_ON_CPU if frames.is_cpu else _AT_ONCE, 0

    def cells(rows: Tensor) -> list[Tensor]:
        nonlocal done
        progress(done, len(frames))
        done += len(rows)
        return cells_of(backbones, images.select(rows), frames[rows])

    # The views that give the components go first, and their whole maps are kept until those are known.
    is_first = torch.zeros(len(frames), dtype=torch.bool)
    is_first[torch.linspace(0, objects - 1, _PCA_VIEWS).long()] = True
    first, rest = (mask.nonzero()[:, 0].to(frames.device) for mask in (is_first, ~is_first))
    whole = [torch.cat(level) for level in zip(*map(cells, first.split(at_once)))]
    projections = [
        _projection(level, setting.channels, processes)
        for level, setting in zip(whole, map_settings(backbones))
    ]
    maps = [
        level.new_empty(len(frames), *level.shape[1:3], len(project.bias), dtype=torch.float16)
        for level, project in zip(whole, projections)
    ]

    def keep(rows: Tensor, levels: list[Tensor]) -> None:
        for kept, level, project in zip(maps, levels, projections):
            kept[rows] = project(level).half()

    keep(first, whole)
    for rows in rest.split(at_once):
        keep(rows, cells(rows))
    return Encoder(shape, backbones, projections), maps


def _projection(level: Tensor, channels: int, processes: ProcessGroup) -> Dense:  # (V, H, W, C)
    """On the leading components, not whitened, and scaled to a mean variance of 1."""
    cells = level.flatten(0, 2)
    order = torch.randperm(len(cells), generator=torch.Generator().manual_seed(0))
    cells = processes.cat(cells[order[: _PCA_CELLS // processes.size].to(cells.device)])
    directions, variances = principal_components(cells - cells.mean(0), channels)
    weight = directions / variances.mean().sqrt()
    return Dense(weight, -weight @ cells.mean(0))
