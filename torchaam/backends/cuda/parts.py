"""Stages and the confidence estimator in few launches. Their predictors are called as they are."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from torchaam.backends.cuda import trials
from torchaam.model.confidence import ConfidenceEstimator
from torchaam.model.samplers import PatchSampler
from torchaam.model.stage import Stage
from torchaam.ops.images import BlockGrid, Images


def run_parts(parts: Sequence[nn.Module], images: Images, points: Tensor) -> list[Tensor]:  # (N, P, 2)
    """The (N, 1 + stages, P, 2) steps, and then the estimator's outputs if it came last."""
    steps, confidence = [points], ()
    for part in parts:
        kernels = trials.passed(trials.poses, points.device) if _has_plain_patches(part) else None
        if isinstance(part, ConfidenceEstimator):
            confidence = _judge(kernels, part, images, steps[-1]) if kernels else part(images, steps[-1])
        else:
            steps.append(_advance(kernels, part, images, steps[-1]) if kernels else part(images, steps[-1]))
    return [torch.stack(steps, 1), *confidence]


def _has_plain_patches(part: nn.Module) -> bool:
    """Whether the kernels can do the part's geometry. If not, they still give its features."""
    is_simple = isinstance(part, Stage) and part.probes is None and not part.tolerance
    if not (is_simple or isinstance(part, ConfidenceEstimator)):
        return False
    extractor: Any = part.extractor
    return isinstance(extractor.sampler, PatchSampler) and extractor.texture is None


def _advance(kernels: Any, stage: Any, images: Images, points: Tensor) -> Tensor:
    for _ in range(stage.iterations):
        pose, deviation, features = _look(kernels, stage, images, points)
        if stage.joint:
            step = stage.joint_step(features)
        else:
            step = stage.voted_step(stage.votes_of(features), deviation)
        points = kernels.move(points, step, pose)
    return points


def _judge(kernels: Any, estimator: ConfidenceEstimator, images: Images, points: Tensor) -> Any:
    return estimator.judge(images, points, *_look(kernels, estimator, images, points))


def _look(kernels: Any, part: Any, images: Images, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The (N, 4) pose, the (N, P, 2) deviation from the mean shape, and the (N, B, F) features."""
    sampler = part.extractor.sampler
    pose, deviation, blocks = kernels.locate(points, part.shape.mean, sampler)
    return pose, deviation, images.describe(part.extractor.feature, BlockGrid(blocks, sampler.samples))
