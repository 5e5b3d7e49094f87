"""What to train, read from `conf/model` and `conf/predictor` or given in Python, and checked."""

import difflib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from torch import nn

from torchaam.configs import read_option, read_preset
from torchaam.data.paths import natural_key
from torchaam.errors import InputError

Spec = TypeVar("Spec")

# What each sampler reads, beside what every stage has. Tiles move with the pose alone, so they have no modes.
_COMMON = ["sampler", "feature", "predictor", "input", "iterations"]
_WITH_CELLS = ("hog", "deep")
_SAMPLERS = {
    "warp": ["pixels", "margin", "modes"],
    "tiles": ["blocks", "margin", "samples", "cells"],
    "landmarks": ["blocks", "size", "samples", "cells", "modes"],
    "patches": ["size", "samples", "cells", "probes"],
}


def _setting(default: Any, low: float = 1, high: float = 0, *words: Any, whole: bool = False) -> Any:
    """A field that takes a number from `low` to `high`, or one of `words`."""
    whole = whole or type(default) is int
    return field(default=default, metadata={"range": (low, high), "words": words, "whole": whole})


def _choice(*words: Any) -> Any:
    return _setting(words[0], 1, 0, *words)


@dataclass(frozen=True)
class PredictorConfig:
    """Each file in `conf/predictor` sets the fields that its method reads, and explains them."""

    name: str
    ridge: Any = _setting(0.0, 0, 1e6, "auto")
    ridge_factor: float = _setting(1.0, 0.01, 100)
    gate: bool = _choice(False, True)
    variance: float = _setting(1.0, 0.01, 1)
    correlation: float = _setting(0.0, 0, 1)
    step: float = _setting(1.0, 1e-3, 10)
    rounds: int = _setting(1, 1, 10_000)
    pool: int = _setting(1, 1, 1000)
    shrinkage: float = _setting(1.0, 1e-4, 10)
    line_search: bool = _choice(False, True)
    shared: bool = _choice(False, True)
    max_overlap: float = _setting(1.0, 0, 1)
    bins: int = _setting(2, 2, 256)
    candidates: int = _setting(1, 1, 100_000)


@dataclass(frozen=True)
class StageConfig:
    predictor: PredictorConfig
    sampler: str = _choice(*_SAMPLERS)
    feature: Any = _choice("auto", "hog", "intensity", "deep")  # or a module; auto is settled on reading
    pixels: int = _setting(3000, 16, 20_000)
    margin: float = _setting(0.0, 0, 1)
    blocks: int = _setting(16, 1, 128)
    size: float = _setting(0.2, 0.005, 2)
    samples: int = _setting(13, 3, 65)
    cells: int = _setting(3, 2, 8)
    probes: int = _setting(1, 1, 64)
    modes: int = _setting(18, 0, 4000)
    input: str = _choice("texture", "residual")
    iterations: Any = _setting(1, 1, 100, "converge")


@dataclass(frozen=True)
class ModelConfig:
    stages: dict[str, StageConfig]
    name: str = "custom"
    mirror: Any = "auto"
    rotation: float = _setting(25.0, 0, 360)
    shift: float = _setting(0.09, 0, 1)
    scale: float = _setting(0.15, 0, 1)
    around: str = _choice("mean", "truth")
    reshape: float = _setting(0.75, 0, 3)
    stretch: float = _setting(0.03, 0, 0.2)
    perturbations: Any = _setting("auto", 1, 10_000, "auto", whole=True)
    held_out: float = _setting(0.5, 0, 1)
    parts: int = _setting(3, 1, 10)
    starts: int = _setting(1, 1, 32)
    resolution: float = _setting(320.0, 16, 10_000)
    spread: float = _setting(1.0, 0.1, 3)
    vote_noise: float = _setting(0.3, 0, 3)
    damping: bool = _choice(False, True)
    degrade: float = _setting(0.0, 0, 1)
    mix: Any = None
    adapt: bool = _choice(False, True)
    backbone: Any = None
    views: Any = _setting("auto", 1, 100, "auto", whole=True)

    @property
    def backbones(self) -> list[str]:
        names = [self.backbone] if isinstance(self.backbone, str | os.PathLike) else self.backbone or []
        if not isinstance(names, Sequence) or not all(isinstance(name, str | os.PathLike) for name in names):
            raise InputError(f"model.backbone={self.backbone} must be a name or a folder, or a list of them")
        return [os.fspath(name) for name in names]

    @property
    def colour(self) -> bool:
        """Whether any stage may read colour."""
        features = [stage.feature for stage in self.stages.values()]
        return bool(self.backbones or self.mix) or any(isinstance(feature, nn.Module) for feature in features)


def model_config(model: Any, **settings: Any) -> ModelConfig:
    """`model` is a preset's name, a YAML file, a mapping like theirs or a list of stages."""
    if isinstance(model, str | os.PathLike):
        model = read_preset(model)
    elif isinstance(model, Sequence):
        model = {"stages": model}
    config = _mapping(model, "model") | settings
    stages = config.get("stages")
    if isinstance(stages, Sequence) and not isinstance(stages, str):
        stages = {f"s{number}": stage for number, stage in enumerate(stages, 1)}
    stages = _mapping(stages, "model.stages")
    # Composition reorders keys, so the names give the order. Null takes a stage out.
    names = sorted(
        (name for name in stages if stages[name] is not None), key=lambda name: natural_key(str(name))
    )
    if not names:
        raise InputError("model.stages is empty")
    config["stages"] = {name: _stage(stages[name], f"model.stages.{name}") for name in names}
    checked = _checked(ModelConfig, config, "model")
    if not checked.backbones and any(stage.feature == "deep" for stage in checked.stages.values()):
        raise InputError("a stage with feature=deep needs model.backbone; model=deep has one")
    if checked.mix is not None:
        is_weights = isinstance(checked.mix, list | tuple) and all(
            type(each) in (int, float) for each in checked.mix
        )
        if (
            not (is_weights and len(checked.mix) == 3 and any(checked.mix))
            or replace(checked, mix=None).colour
        ):
            raise InputError(
                "model.mix must be three weights of red, green and blue, for features that read grey"
            )
    return checked


def config_as_dict(model: ModelConfig) -> dict[str, Any]:
    """Every setting that has an effect, in a form that JSON holds and `model_config` takes."""
    config: dict[str, Any] = vars(model) | {"stages": {}, "backbone": model.backbones or None}
    for name, stage in model.stages.items():
        settings = config["stages"][name] = {key: getattr(stage, key) for key in _settings_of(stage)}
        keys = read_option("predictor", stage.predictor.name, name)
        settings["predictor"] = {key: getattr(stage.predictor, key) for key in keys}
        if isinstance(stage.feature, nn.Module):
            settings["feature"] = type(stage.feature).__name__
    return json.loads(
        json.dumps(config, default=lambda array: array.tolist() if hasattr(array, "tolist") else [*array])
    )


def _stage(config: Any, where: str) -> StageConfig:
    config = {key: value for key, value in _mapping(config, where).items() if value is not None}
    given = config.get("predictor", "lin_ridge")
    given = {"name": given} if isinstance(given, str) else _mapping(given, f"{where}.predictor")
    defaults = read_option("predictor", given.get("name"), f"{where}.predictor")
    _check_keys(given, defaults, f"{where}.predictor")
    predictor = _checked(PredictorConfig, defaults | given, f"{where}.predictor")
    module = config.pop("feature") if isinstance(config.get("feature"), nn.Module) else None
    stage = _checked(StageConfig, config | {"predictor": predictor}, where)
    if module is not None:
        stage = replace(stage, feature=module)
    elif stage.feature == "auto":
        stage = replace(stage, feature="intensity" if stage.sampler == "warp" else "hog")
    elif stage.feature != "intensity" and stage.sampler == "warp":
        raise InputError(
            f"{where}.feature={stage.feature} needs square blocks, which sampler=warp does not give"
        )
    if unused := [key for key in config if key not in _settings_of(stage)]:
        cause = "this feature" if unused[0] in _SAMPLERS[stage.sampler] else f"sampler={stage.sampler}"
        raise InputError(f"{where}.{unused[0]} has no meaning with {cause}; remove it, or set it to null")
    if stage.probes > 1 and predictor.name != "lin_ridge":
        raise InputError(f"{where}.probes needs predictor=lin_ridge")
    if stage.feature in _WITH_CELLS and stage.samples <= stage.cells:
        raise InputError(f"{where}.samples must be more than its cells")
    return replace(stage, modes=0) if stage.sampler == "tiles" else stage


def _settings_of(stage: StageConfig) -> list[str]:
    return [
        key for key in _COMMON + _SAMPLERS[stage.sampler] if key != "cells" or stage.feature in _WITH_CELLS
    ]


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{where} must be a mapping of settings, not {value!r}")
    return dict(value)


def _check_keys(given: Iterable[str], known: Iterable[str], where: str) -> None:
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(str(key), list(known), 1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
            raise InputError(f"{where}.{key} is not a setting; {hint}")


def _checked(kind: type[Spec], config: dict[str, Any], where: str) -> Spec:
    rules = {each.name: each.metadata for each in fields(kind)}  # type: ignore[arg-type]
    _check_keys(config, rules, where)
    for key, value in config.items():
        if not (rule := rules[key]) or value in rule["words"]:
            continue
        low, high = rule["range"]
        is_number = isinstance(value, int if rule["whole"] else int | float) and not isinstance(value, bool)
        if not (is_number and low <= value <= high):
            numbers = [f"a {'whole ' * rule['whole']}number from {low:g} to {high:g}"] * (low < high)
            words = [str(word).lower() for word in rule["words"]]
            raise InputError(f"{where}.{key}={value} must be {' or '.join(numbers + words)}")
    return kind(**config)
