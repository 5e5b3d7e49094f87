"""How `standard` adapts to its data. Each rule was chosen by cross-validation on the benchmark sets."""

from dataclasses import fields, replace
from typing import Any

from torch import Tensor

from torchaam.training.config import ModelConfig, model_config

DECIDED_AFTER = 2  # stages
# Objects with free limbs or very varied shapes have over 0.08 object sizes left by then, and others with few
# landmarks under 0.04. Probes take as much longer as there are more landmarks.
_FLEXIBLE_ERROR, _FLEXIBLE_LANDMARKS = 0.05, 32
_MANY = 1000  # objects, from which more blocks and finer patches pay for their time
_FINER: dict[str, dict[str, Any]] = {
    "s3": {"blocks": 32},
    "s4": {"blocks": 32},
    "s5": {"size": 0.16},
    "s6": {"size": 0.13},
    "s7": {"size": 0.17, "samples": 17, "cells": 4},
}
_DENSE = 32  # landmarks, above which more of the correlation between their votes is chance
_VARIED = 200  # objects, beyond which real variety takes the place of made-up variety
_WORTH_COLOUR = 0.95  # of grey's held-out error; less of a gain may be chance
_DEEP_ERROR = 0.02  # held-out, in object sizes: the sets above it gain a tenth or more from `deep`


def adapts(config: ModelConfig) -> bool:
    """Stages that the user has changed are trained as they are."""
    return config.adapt and config.stages == model_config("standard").stages


def for_count(config: ModelConfig, objects: int, landmarks: int) -> ModelConfig:
    standard, fade = model_config("standard"), min(1.0, _VARIED / objects) ** 0.4
    faded = replace(standard, reshape=standard.reshape * fade, stretch=standard.stretch * fade, adapt=False)
    if objects >= _MANY:
        stages = {name: replace(each, **_FINER.get(name, {})) for name, each in faded.stages.items()}
        faded = replace(faded, stages=stages)
    elif landmarks > _DENSE:
        faded = replace(faded, vote_noise=2 * standard.vote_noise)
    return _with_choices(faded, config)


def flexible(config: ModelConfig, error: float, landmarks: int) -> ModelConfig | None:
    """The preset `flexible`, if the first stages leave so large a held-out `error`."""
    if error <= _FLEXIBLE_ERROR or landmarks > _FLEXIBLE_LANDMARKS:
        return None
    return _with_choices(model_config("flexible"), config)


def is_better(error: Tensor | None, than: Tensor | None) -> bool:  # (P,) held-out errors
    """By enough to pay for decoding colour."""
    return error is not None and than is not None and bool(error.mean() < _WORTH_COLOUR * than.mean())


def deep_is_promising(config: dict[str, object], held_out_error: float) -> bool:
    return not config.get("backbone") and (config["name"] == "flexible" or held_out_error > _DEEP_ERROR)


def _with_choices(adapted: ModelConfig, given: ModelConfig) -> ModelConfig:
    """`adapted`, but with the settings in which `given` differs from `standard`."""
    standard, names = model_config("standard"), [each.name for each in fields(given)]
    changed = [name for name in names if repr(getattr(given, name)) != repr(getattr(standard, name))]
    return replace(adapted, **{name: getattr(given, name) for name in changed})
