"""Which parts the kernel can run, and their tensors as it takes them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.base import is_plain, is_plain_hog
from torchaam.backends.cpu.kernel import PackedStage
from torchaam.model.confidence import ConfidenceEstimator
from torchaam.model.features import FeatureExtractor, Intensity
from torchaam.model.predictors import LinearPredictor
from torchaam.model.samplers import PatchSampler, WarpSampler
from torchaam.model.shape import ShapeModel
from torchaam.model.stage import Stage


class _NotFusable(Exception):
    pass


def pack_part(part: Any) -> PackedStage | None:
    """A linear stage or a confidence estimator as views of its own tensors, or None.

    The kernel checks few bounds, so every shape is checked here. Tensor ops then report a wrong one.
    """
    try:
        is_stage = is_plain(part, Stage)
        _require(part.iterations > 0 if is_stage else is_plain(part, ConfidenceEstimator))
        _require(type(part.shape) is ShapeModel and is_plain(part.predictor, LinearPredictor))
        mean = _view(part.shape.mean, -1, 2)
        count, joint = len(mean), is_stage and bool(part.joint)
        sampling, blocks, features = _sampling(part.extractor)
        _require(blocks > 0 and count > 0)
        _require(joint or (blocks == count and not len(sampling["corners"])))
        R = _view(part.predictor.R, *((1, blocks * features) if joint else (count, features)), -1)
        _require(joint or R.shape[2] in ((2, 3) if is_stage and part.probes is None else (3,)))
        rest = _update(part, count, R.shape[2] if joint else 4 * count) if is_stage else _weights(part, count)
        bias = _view(part.predictor.bias, len(R), R.shape[2])
        return PackedStage(mean=mean, joint=joint, R=R, bias=bias, **sampling, **rest)
    except _NotFusable:
        return None


def _sampling(extractor: Any) -> tuple[dict[str, Any], int, int]:
    """Where and what the kernel samples, the number of blocks, and the features of each."""
    _require(is_plain(extractor, FeatureExtractor) and extractor.texture is None)
    sampler, feature = extractor.sampler, extractor.feature
    if is_plain(sampler, WarpSampler) and is_plain(feature, Intensity):
        corners = _view(sampler.corners, -1, 3, dtype=torch.int64)
        _require(len(corners) > 0)
        warp = {
            "landmarks": np.zeros(0, np.int64),
            "centres": _view(sampler.anchors, -1, 2),
            "corners": corners,
            "weights": _view(sampler.weights, len(corners), 3),
            "sides": _zeros(2),
            "pooling": _zeros(0, 0),
            "floor": 0.0,
            "usual": _zeros(0, 0),
        }
        return warp, 1, len(corners)
    _require(is_plain(sampler, PatchSampler) and is_plain_hog(feature, sampler.count, sampler.samples))
    patches = {
        "landmarks": _view(sampler.landmarks, -1, dtype=torch.int64),
        "centres": _view(sampler.centres, -1, 2),
        "corners": np.zeros((0, 3), np.int64),
        "weights": _zeros(0, 3),
        "sides": _view(sampler.sides, 2),
        "pooling": _view(feature.pooling, -1, -1),
        "floor": float(feature.floor),
        "usual": _zeros(0, 0) if feature.usual is None else _view(feature.usual, -1, -1),
    }
    return patches, sampler.count, feature.size


def _update(stage: Stage, count: int, inputs: int) -> dict[str, Any]:
    _require(is_plain(stage.update, LinearPredictor))
    _require(stage.probes is None or (not stage.joint and len(stage.probes) > 0))
    return {
        "probes": _zeros(0, 0, 0) if stage.probes is None else _view(stage.probes, -1, count, 2),
        "update": _view(stage.update.R, 1, inputs, 2 * count),
        "update_bias": _view(stage.update.bias, 1, 2 * count)[0],
        "logit_weights": _zeros(0),
        "error_weights": _zeros(0),
        "likelihood_weights": _zeros(0),
        "error_bias": _zeros(0),
        "iterations": int(stage.iterations),
        "tolerance": float(stage.tolerance),
    }


def _weights(estimator: ConfidenceEstimator, count: int) -> dict[str, Any]:
    _require(is_plain(estimator.links, LinearPredictor))
    return {
        "probes": _zeros(0, 0, 0),
        "update": _view(estimator.links.R, 1, count, count),
        "update_bias": _view(estimator.links.bias, 1, count)[0],
        "logit_weights": _view(estimator.logit_weights, 4),
        "error_weights": _view(estimator.error_weights, 5),
        "likelihood_weights": _view(estimator.likelihood_weights, 5),
        "error_bias": _view(estimator.error_bias, count),
        "iterations": 0,
        "tolerance": 0.0,
    }


def _view(tensor: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> np.ndarray:
    """The tensor's own memory, if it has this shape (-1 is any size) and type."""
    _require(tensor.is_cpu and tensor.dtype == dtype and tensor.is_contiguous() and tensor.ndim == len(shape))
    _require(all(wanted in (-1, size) for wanted, size in zip(shape, tensor.shape)))
    return tensor.detach().numpy()


def _zeros(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.float32)


def _require(condition: bool) -> None:
    if not condition:
        raise _NotFusable
