"""The start of a deep model's training: all that needs the backbones, which is most of the time.

Each object is cropped a few times, and these *views* go through the backbones once. The samples of the
later stages are stretched copies of the views, and read their maps.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.model.deep.backbones import Backbone, ResNet
from torchaam.model.deep.encoder import Encoder, crop_frames
from torchaam.model.deep.heatmaps import HeatmapStage
from torchaam.ops.linear import invert_2x2
from torchaam.ops.maps import MappedImages
from torchaam.ops.similarity import transform
from torchaam.training.config import ModelConfig
from torchaam.training.deep.encoding import encode, map_settings
from torchaam.training.deep.heatmaps import learn_heatmaps, locate
from torchaam.training.deep.pretrained import load_backbone
from torchaam.training.distributed import ProcessGroup
from torchaam.training.samples.initialiser import BoxInitialiser
from torchaam.training.samples.mistakes import Kind, kinds_in_turn, on_images_of, wrong_poses
from torchaam.training.samples.perturbation import Perturber
from torchaam.training.samples.views import Samples, draw_samples

MOST_VIEWS = 5000  # in a process, whose maps then take 1.1 GB; linear predictors gain little from more
# `views: auto` makes about so many in all, where there are few objects. A transformer is much slower.
_RESNET_VIEWS, _TRANSFORMER_VIEWS, _MOST_EACH = 360, 180, 12
_DISTRACTORS = 2 * [Kind.PART, Kind.BESIDE, Kind.MIRRORED, Kind.PART, Kind.TURNED, Kind.NEGATIVE]  # per fold


class DeepStart(NamedTuple):
    encoder: Encoder
    stages: list[HeatmapStage]  # the stage, then one per fold
    samples: Samples
    points: Tensor  # (n, P, 2): where the stage that had not seen each sample puts its landmarks
    distractors: Samples  # views that miss the object; so many for each fold in turn
    distractor_points: Tensor  # (D, P, 2): what the stage makes of them
    distractor_kinds: Tensor  # (D,)


def start_deep(
    samples: Samples,  # as another model would train on
    order: Tensor | None,  # (P,) mirror order
    initialiser: BoxInitialiser,
    config: ModelConfig,
    perturber: Perturber,
    processes: ProcessGroup,
    progress: Callable[[int, int], None],
) -> DeepStart:
    crops, shape, device = samples.crops, perturber.shape, perturber.device
    backbones = [copy.deepcopy(load_backbone(name)).to(device) for name in config.backbones]
    each = (
        _views_each(backbones, crops.originals * processes.size) if config.views == "auto" else config.views
    )
    each = max(1, min(each, MOST_VIEWS // len(crops.points)))
    views = draw_samples(crops, each * len(crops.points), samples.fold_count, order, 0.0, perturber)
    turned = torch.arange(len(views), device=device) % max(each, 2) > 0  # an object's first view is upright
    distractors, kinds, elsewhere = _draw_distractors(views, perturber)
    frames = crop_frames(
        shape, torch.cat([perturber.crop_starts(views.truth, initialiser, turned), elsewhere])
    )

    images = crops.images.select(torch.cat([views.sources, distractors.sources]))
    matrices = torch.cat([views.views, distractors.views])
    encoder, maps = encode(backbones, shape, images.viewed(matrices), frames, len(views), processes, progress)
    rows = torch.arange(len(frames), device=device)
    crops = replace(crops, images=MappedImages(images, maps, rows, frames @ matrices.mT))
    views = replace(views, sources=rows[: len(views)], crops=crops)
    distractors = replace(distractors, sources=rows[len(views) :], crops=crops)

    stages = learn_heatmaps(views, map_settings(backbones), perturber, processes)
    count = max(len(samples), len(views))
    copied, stretches = torch.arange(count) * len(views) // count, perturber.stretches(count, config.stretch)
    samples, back = views.select(copied), invert_2x2(stretches).mT
    samples = replace(samples, views=samples.views @ stretches, truth=samples.truth @ back)
    points = locate(stages, views)[copied] @ back
    return DeepStart(encoder, stages, samples, points, distractors, locate(stages, distractors), kinds)


def _views_each(backbones: list[Backbone], objects: int) -> int:
    """An even number, so that each object is also seen mirrored."""
    wanted = _RESNET_VIEWS if all(isinstance(each, ResNet) for each in backbones) else _TRANSFORMER_VIEWS
    return min(max(2 * round(wanted / (2 * objects)), 2), _MOST_EACH)


def _draw_distractors(views: Samples, perturber: Perturber) -> tuple[Samples, Tensor, Tensor]:
    """Views of each kind of mistake, their (D,) kinds and their (D, P, 2) starts."""
    count = len(_DISTRACTORS) * views.fold_count
    chosen = views.select(torch.arange(count) * len(views) // count)
    chosen = replace(chosen, folds=torch.arange(count) // len(_DISTRACTORS))
    kinds = kinds_in_turn(_DISTRACTORS, views, count)
    starts = transform(perturber.shape.mean, wrong_poses(kinds, chosen.truth, perturber))
    return on_images_of(kinds, chosen, perturber), kinds, starts
