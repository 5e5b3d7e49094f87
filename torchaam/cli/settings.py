"""From a command line to settings.

Hydra composes the configs, parses values and expands sweeps. Values are put in place here, so that
paths need no quotes, a model's settings no `+`, and a mistyped name is refused even with one.
"""

import difflib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from types import SimpleNamespace
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from torchaam.configs import CONF, read_preset
from torchaam.errors import InputError

_PATHS = {
    *("out", "checkpoint", "images", "boxes", "video", "points", "xm2vts"),
    *("data.path", "data.images", "data.boxes", "data.groups"),
}
_ALIASES = {
    "mirror": "model.mirror",
    "rotation": "model.rotation",
    "hydra.run.dir": "out",
    "hydra.sweep.dir": "out",
}
_OPEN = ("model.", "data.splits.")  # any name goes below these; training checks a model's
_KINDS: dict[type, tuple[str, list[type]]] = {
    bool: ("true or false", [bool]),
    int: ("a whole number", [int]),
    float: ("a number", [int, float]),
}


class Settings(SimpleNamespace):
    """The name of a `command`, and an attribute per key of its config. Groups are plain dicts."""

    def require_all(self) -> None:
        if missing := [f"{key}=" for key, value in _flat(vars(self)).items() if value == "???"]:
            raise InputError(f"{' and '.join(missing)} must be given; --help lists the settings")


def compose_settings(command: str, overrides: Sequence[str]) -> Settings:
    values: dict[str, Any] = {}
    choices, verbatim, model_file = [], {}, None
    with _hydra():
        for override in sorted(overrides, key=lambda text: not text.startswith("hydra.")):  # out= wins
            key, text = _split(override)
            if text is None:
                values[key] = None
            elif _is_verbatim(key):
                verbatim[key] = _path(key, text)
            elif key == "model" and text.endswith((".yaml", ".yml")):
                model_file = os.path.expanduser(text)
            elif (CONF / key).is_dir():
                _check_choice(key, text)
                choices.append(override)
            else:
                values[key] = _value(key, text)
        config: Any = OmegaConf.to_container(compose(command, choices))
        known = _flat(config)
        if model_file and "model" in config:
            config["model"] = read_preset(model_file)
        elif model_file:
            _check_key("model", known)
        for key, value in (values | verbatim).items():
            _check_key(key, known)
            if not key.startswith(_OPEN):
                _check_kind(key, value, known[key])
        for key in sorted(values, key=lambda key: key.count(".")):  # a whole stage, then its parts
            _put(config, key, values[key])
        config = OmegaConf.to_container(OmegaConf.create(config), resolve=True)
    for key, path in verbatim.items():
        _put(config, key, "???" if path is None and known.get(key) == "???" else path)
    return Settings(command=command, **config)


def sweep(overrides: Sequence[str]) -> list[list[str]]:
    """The overrides of each run."""
    with _hydra():
        return [list(run) for run in product(*map(_alternatives, overrides))]


def as_yaml(settings: Settings) -> str:
    config = {key: value for key, value in vars(settings).items() if key != "command"}
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


@contextmanager
def _hydra() -> Iterator[None]:
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(str(error).strip().splitlines()[0]) from None


def _split(override: str) -> tuple[str, str | None]:
    """The setting's full name and its text; None for Hydra's ~name."""
    name, equals, text = override.partition("=")
    key = name.lstrip("+~").removeprefix("predictor@")
    if not (key[:1].isalpha() and "/" not in key and (equals or name.startswith("~"))):
        raise InputError(f"{override!r} is not of the form setting=value")
    return _ALIASES.get(key, key), None if name.startswith("~") else text


def _is_verbatim(key: str) -> bool:
    return key in _PATHS or key.startswith("data.splits.")


def _path(key: str, text: str) -> str | None:
    if not text:  # usually a shell variable that is not set
        raise InputError(f"{key}= is empty")
    if text == "null":
        return None
    if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"" and not os.path.lexists(text):
        text = text[1:-1]  # quoted for Hydra
    return os.path.expanduser(text)


def _parsed(override: str) -> Override:
    try:
        return OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides([override])[0]
    except HydraException:
        raise InputError(f"{override}: cannot read the value; text with special signs needs quotes") from None


def _value(key: str, text: str) -> Any:
    override = _parsed(f"{key}={text}")
    if override.is_sweep_override():
        raise InputError(f"{key}={text} is a sweep, which needs --multirun; a list is written [a,b]")
    return override.value()


def _alternatives(override: str) -> list[str]:
    (key, text), name = _split(override), override.partition("=")[0]
    if text is None:
        return [override]
    if _is_verbatim(key) or (key == "model" and text.endswith((".yaml", ".yml"))):
        paths = text.split(",")  # a comma may also be part of one name
        is_sweep = key != "out" and all(os.path.exists(os.path.expanduser(path)) for path in paths)
        return [f"{name}={path}" for path in paths] if is_sweep else [override]
    parsed = _parsed(override)
    if not parsed.is_sweep_override():
        return [override]
    return [f"{name}={value}" for value in parsed.sweep_string_iterator()]


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value, mappings too, by its dotted name."""
    flat = {}
    for key, value in config.items():
        flat[f"{prefix}{key}"] = value
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
    return flat


def _check_choice(group: str, name: str) -> None:
    options = sorted(file.stem for file in (CONF / group).glob("*.yaml"))
    if name not in options:
        hint = "; a sweep needs --multirun" * ("," in name) or "; data.path= names files" * (group == "data")
        raise InputError(f"{group}={name} is unknown; choose from {', '.join(options)}{hint}")


def _check_key(key: str, known: dict[str, Any]) -> None:
    if key in known or any(key.startswith(prefix) and prefix[:-1] in known for prefix in _OPEN):
        return
    close = [name for name in known if name.endswith(f".{key}")] or difflib.get_close_matches(key, known, 1)
    hint = f"did you mean {close[0]}?" if close else "--help lists them"
    raise InputError(f"{key} is not a setting; {hint}")


def _check_kind(key: str, value: Any, default: Any) -> None:
    if isinstance(default, dict) and not (isinstance(value, dict) and f"{key}." in _OPEN):
        raise InputError(f"{key} is a group of settings; set them one by one, as {key}.NAME=")
    if type(default) in _KINDS and type(value) not in _KINDS[type(default)][1]:
        raise InputError(f"{key}={value} must be {_KINDS[type(default)][0]}")


def _put(config: dict[str, Any], key: str, value: Any) -> None:
    *parents, last = key.split(".")
    for name in parents:
        if not isinstance(below := config.get(name), dict):
            config[name] = {"name": below} if name == "predictor" and below else {}
        config = config[name]
    if isinstance(value, dict) and isinstance(config.get(last), dict) and last != "predictor":
        for name, part in value.items():  # merged, as Hydra does
            _put(config[last], str(name), part)
    else:
        config[last] = value


def check_number(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    """For settings that may be null, or that nothing else checks before the work starts."""
    if value is not None and not (type(value) in (int, int if whole else float) and low <= value <= high):
        raise InputError(f"{name}={value} must be a {'whole ' * whole}number from {low:g} to {high:g}")


def check_word(name: str, value: Any, words: Sequence[str]) -> None:
    if value not in words:
        raise InputError(f"{name}={value} must be one of {', '.join(words)}")
