"""What a model file holds, in the current format.

A file is safetensors. Its metadata key "torchaam" holds JSON: {"version", "model", "checksum"}. The model
is a tree of nodes, each {"kind": a key of `KINDS`, and that kind's entries}. A tensor is given by its name
in the file.

The names here are the format. If a class or a field is renamed, only the reference to it changes here.
Any other change needs a new `VERSION`, a step in migrations.py and a file in tests/stored.
"""

from typing import Any, NamedTuple

import torch

from torchaam.model.cascade import Cascade
from torchaam.model.confidence import ConfidenceEstimator
from torchaam.model.deep import backbones
from torchaam.model.deep.encoder import Encoder
from torchaam.model.deep.heatmaps import HeatmapStage
from torchaam.model.detector import Detector
from torchaam.model.features import HOG, DeepFeature, FeatureExtractor, Intensity, ModuleFeature
from torchaam.model.pins import ErrorCovariance
from torchaam.model.predictors import AdditivePredictor, LinearPredictor, LowRankPredictor
from torchaam.model.samplers import PatchSampler, WarpSampler
from torchaam.model.shape import ShapeModel
from torchaam.model.stage import Stage
from torchaam.model.texture import TextureModel
from torchaam.model.trained import TrainedModel

VERSION = 4


class Array(NamedTuple):
    """A tensor. The parts' own docstrings say what its axes mean."""

    axes: str
    dtype: torch.dtype = torch.float32
    optional: bool = False  # null is allowed


class Node(NamedTuple):
    kinds: str  # those allowed, between spaces
    optional: bool = False  # null is allowed
    many: bool = False  # a list of nodes


class Weights(NamedTuple):
    """A user's module: {"class": its name, for messages, "state": its state_dict's tensors}."""


class Kind(NamedTuple):
    part: type
    entries: dict[str, Any]  # an Array, a Node, Weights, or the type of a JSON value
    fields: dict[str, str] = {}  # noqa: RUF012  # the part's names for entries, where they differ


_SHAPE, _EXTRACTOR, _LINEAR = Node("shape_model"), Node("extractor"), Node("linear_predictor")
_COUPLING = Node("linear_predictor low_rank_predictor")
_CONVOLUTION, _DENSE = Node("convolution"), Node("dense")

KINDS = {
    "model": Kind(
        TrainedModel,
        {
            "cascade": Node("cascade"),
            "detector": Node("detector"),
            "frame": _EXTRACTOR,
            "texture": Node("texture_model"),
            "landmark_names": list,
            "lines": list,
            "curves": list,
            "mirror_order": list | None,
            "config": dict,
            "seed": int,
            "held_out_error": Array("landmarks", optional=True),
        },
        {"landmark_names": "names", "mirror_order": "mirror"},
    ),
    "cascade": Kind(
        Cascade,
        {
            "shape": _SHAPE,
            "encoder": Node("encoder", optional=True),
            "stages": Node("stage heatmap_stage", many=True),
            "confidence": Node("confidence_estimator"),
            "templates": Array("angles landmarks 2"),
            "aspect": Array("2", optional=True),
            "jitters": Array("jitters 4"),
            "resolution": float | int,
            "mix": list | None,
            "error_covariance": Node("error_covariance"),
        },
    ),
    "error_covariance": Kind(
        ErrorCovariance,
        {"factor": Array("landmarks modes"), "own": Array("landmarks"), "elongation": Array("landmarks 2")},
    ),
    "stage": Kind(
        Stage,
        {
            "shape": _SHAPE,
            "extractor": _EXTRACTOR,
            "joint": bool,
            "predictor": Node("linear_predictor additive_predictor"),
            "update": _COUPLING,
            "probes": Array("probes landmarks 2", optional=True),
            "iterations": int,
            "tolerance": float | int,
        },
    ),
    "confidence_estimator": Kind(
        ConfidenceEstimator,
        {
            "shape": _SHAPE,
            "extractor": _EXTRACTOR,
            "predictor": _LINEAR,
            "logit_weights": Array("4"),
            "error_weights": Array("5"),
            "error_bias": Array("landmarks"),
            "likelihood_weights": Array("5"),
            "links": _COUPLING,
        },
    ),
    "detector": Kind(
        Detector,
        {
            "tiles": _EXTRACTOR,
            "columns": int,
            "pitch": Array("2"),
            "weights": Array("tiles features"),
            "angles": Array("angles"),
            "sizes": Array("2"),
            "usual": Array("4"),
            "prior": Array("2 4", optional=True),
            "tone_prior": Array("2 2", optional=True),
        },
    ),
    "shape_model": Kind(
        ShapeModel,
        {"mean": Array("landmarks 2"), "modes": Array("modes coordinates"), "variances": Array("modes")},
    ),
    "texture_model": Kind(
        TextureModel, {"mean": Array("pixels"), "modes": Array("modes pixels"), "variances": Array("modes")}
    ),
    "extractor": Kind(
        FeatureExtractor,
        {
            "sampler": Node("warp_sampler patch_sampler"),
            "feature": Node("intensity hog deep_feature module"),
            "texture": Node("texture_model", optional=True),
        },
    ),
    "warp_sampler": Kind(
        WarpSampler,
        {
            "mask": Array("height width", torch.bool),
            "corners": Array("pixels 3", torch.int64),
            "weights": Array("pixels 3"),
            "anchors": Array("anchors 2"),
        },
    ),
    "patch_sampler": Kind(
        PatchSampler,
        {
            "landmarks": Array("blocks", torch.int64),
            "centres": Array("blocks 2"),
            "sides": Array("2"),
            "samples": int,
        },
    ),
    "intensity": Kind(Intensity, {}),
    "hog": Kind(
        HOG,
        {
            "samples": int,
            "cells": int,
            "floor": float | int,
            "usual": Array("blocks features", optional=True),
        },
    ),
    "deep_feature": Kind(DeepFeature, {"hog": Node("hog"), "channels": int}),
    "module": Kind(ModuleFeature, {"module": Weights(), "size": int}),
    "linear_predictor": Kind(
        LinearPredictor, {"R": Array("blocks features outputs"), "bias": Array("blocks outputs")}
    ),
    "low_rank_predictor": Kind(
        LowRankPredictor,
        {
            "U": Array("features rank"),
            "V": Array("rank outputs"),
            "own": Array("groups landmarks values values"),
            "bias": Array("1 outputs"),
        },
    ),
    "additive_predictor": Kind(
        AdditivePredictor,
        {
            "canvas": Array("channels height width", torch.int64),
            "features": Array("blocks sets learners 7", torch.int64),
            "edges": Array("blocks sets learners edges"),
            "tables": Array("blocks sets learners bins terms outputs"),
            "bias": Array("blocks outputs"),
        },
    ),
    "heatmap_stage": Kind(
        HeatmapStage,
        {
            "shape": _SHAPE,
            "landmarks": Array("heatmaps", torch.int64),
            "predictor": _LINEAR,
            "kernels": list,
            "prior": Array("heatmaps height width"),
            "covariance": Array("landmarks 2 heatmaps 2"),
        },
    ),
    "encoder": Kind(
        Encoder,
        {
            "shape": _SHAPE,
            "backbones": Node("resnet vision_transformer", many=True),
            "projections": Node("dense", many=True),
        },
    ),
    "resnet": Kind(
        backbones.ResNet,
        {"side": int, "stem": _CONVOLUTION, "blocks": Node("residual_block", many=True), "taps": list},
    ),
    "residual_block": Kind(
        backbones.ResidualBlock,
        {"layers": Node("convolution", many=True), "shortcut": Node("convolution", optional=True)},
    ),
    "vision_transformer": Kind(
        backbones.VisionTransformer,
        {
            "side": int,
            "patches": _CONVOLUTION,
            "embeddings": Array("tokens channels"),
            "blocks": Node("transformer_block", many=True),
            "taps": list,
        },
    ),
    "transformer_block": Kind(
        backbones.TransformerBlock,
        {"attend": _DENSE, "mix": _DENSE, "widen": _DENSE, "narrow": _DENSE, "heads": int, "epsilon": float},
    ),
    "convolution": Kind(
        backbones.Convolution,
        {
            "weight": Array("outputs height width inputs"),
            "bias": Array("outputs"),
            "stride": int,
            "padding": int,
        },
    ),
    "dense": Kind(backbones.Dense, {"weight": Array("outputs inputs"), "bias": Array("outputs")}),
}
