"""Bringing the model tree of an earlier format up to the current one, a format at a time."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torchaam.model.pins import prior_covariance
from torchaam.ops.pca import leading_factor

Tree = dict[str, Any]

_KINDS_OF_1 = {
    "AAM": "model",
    "Cascade": "cascade",
    "Stage": "stage",
    "Sight": "sight",
    "Judge": "confidence_estimator",
    "Detector": "detector",
    "ShapeModel": "shape_model",
    "TextureModel": "texture_model",
    "Warp": "warp_sampler",
    "Blocks": "patch_sampler",
    "LinearPredictor": "linear_predictor",
    "AdditivePredictor": "additive_predictor",
}
_ABSENT_FROM_1 = {
    "model": ["held_out_error"],
    "cascade": ["encoder", "aspect", "mix"],
    "stage": ["probes"],
    "detector": ["prior"],
}

# Likelihoods of format 2: even odds at an expected error of 0.06 object sizes, falling with its cube.
_LOG_EVEN, _STEEPNESS = math.log(0.06), 3.0


def _from_1(node: Tree, tensors: dict[str, Tensor]) -> Any:
    """Format 1 named its nodes after classes, and a sampler implied its feature."""
    if "parts" in node:
        return [_from_1(item, tensors) for item in node["parts"]]
    if "part" not in node:
        return node["tensor"] if "tensor" in node else node["value"]
    kind = _KINDS_OF_1[node["part"]]
    new: Tree = {key: _from_1(item, tensors) for key, item in node["fields"].items()} | {"kind": kind}
    new |= dict.fromkeys(_ABSENT_FROM_1.get(kind, ()))
    if kind == "warp_sampler":
        return {"kind": "extractor", "sampler": new, "feature": {"kind": "intensity"}, "texture": None}
    if kind == "patch_sampler":
        hog = {
            "kind": "hog",
            "samples": new["samples"],
            "cells": new.pop("cells"),
            "floor": new.pop("floor"),
            "usual": None,
        }
        return {"kind": "extractor", "sampler": new, "feature": hog, "texture": None}
    if kind == "stage":
        sight = new.pop("sight")
        extractor = sight["sampler"] | {"texture": sight["texture"]}
        new |= {"shape": sight["shape"], "extractor": extractor, "joint": sight["joint"]}
    if kind == "detector":
        for key in ("angles", "sizes"):
            tensors[f"detector.{key}"], new[key] = torch.tensor(new[key]).float(), f"detector.{key}"
    renamed = {
        "judge": "confidence",
        "patches": "extractor",
        "warp": "frame",
        "names": "landmark_names",
        "mirror": "mirror_order",
    }
    return {renamed.get(key, key): value for key, value in new.items()}


def _from_2(model: Tree, tensors: dict[str, Tensor]) -> Tree:
    """Format 2 had no lines and learnt no likelihood, which is therefore made from the expected error."""
    estimator = model["cascade"]["confidence"]
    weights, bias = tensors[estimator["error_weights"]], tensors[estimator["error_bias"]]
    tensors["confidence.likelihood_weights"] = -_STEEPNESS * weights
    tensors["confidence.links.R"] = bias.new_zeros(1, len(bias), len(bias))
    tensors["confidence.links.bias"] = _STEEPNESS * (_LOG_EVEN - bias[None])
    estimator["likelihood_weights"] = "confidence.likelihood_weights"
    estimator["links"] = {
        "kind": "linear_predictor",
        "R": "confidence.links.R",
        "bias": "confidence.links.bias",
    }
    cascade = model["cascade"]
    cascade["error_covariance"] = "cascade.error_covariance"
    tensors["cascade.error_covariance"] = prior_covariance(tensors[cascade["shape"]["mean"]])
    return model | {"lines": []}


def _from_3(model: Tree, tensors: dict[str, Tensor]) -> Tree:
    """Format 3 had no curves and no prior on tones, and held the covariance of the errors as one matrix."""
    cascade, model["detector"]["tone_prior"] = model["cascade"], None
    covariance = tensors[cascade["error_covariance"]]
    tensors["error_covariance.factor"] = leading_factor(covariance, len(covariance))
    tensors["error_covariance.own"] = torch.zeros(len(covariance))
    tensors["error_covariance.elongation"] = torch.zeros(len(covariance), 2)
    cascade["error_covariance"] = {
        "kind": "error_covariance",
        "factor": "error_covariance.factor",
        "own": "error_covariance.own",
        "elongation": "error_covariance.elongation",
    }
    return model | {"curves": []}


# By format: the step to the next one. It returns the new tree, and may add tensors.
STEPS: dict[int, Callable[[Tree, dict[str, Tensor]], Tree]] = {1: _from_1, 2: _from_2, 3: _from_3}
