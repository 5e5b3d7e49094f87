"""A command's settings: composed by Hydra, then checked against the defaults in conf/."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf

from torchaam.cli.settings.overrides import is_group, parse, quoted, translate
from torchaam.configs import CONF
from torchaam.configs.composition import OWN, Composer, hydra_errors, plain
from torchaam.configs.names import check_option, is_yaml
from torchaam.errors import InputError

_OPEN = ("model", "data.splits")  # any name goes below these; training checks a model's
_KINDS: dict[type, tuple[str, list[type]]] = {
    bool: ("true or false", [bool]),
    int: ("a whole number", [int]),
    float: ("a number", [int, float]),
}


class Settings(SimpleNamespace):
    """The name of a `command`, and an attribute per key of its config. Groups are plain dicts."""

    sweep: str | None = None  # the folder of the sweep that this run is part of

    def require_all(self) -> None:
        values = _flat(vars(self))
        required = [key for key, default in _defaults(self.command).items() if default == "???"]
        if missing := [f"{key}=" for key in required if values.get(key) in (None, "???")]:
            raise InputError(f"{' and '.join(missing)} must be given; --help lists the settings")


@dataclass(frozen=True)
class Configs:
    """The configs of a command, with those of --config-dir and --config-name."""

    command: str
    folder: str | None = None
    name: str | None = None

    @property
    def primary(self) -> str:
        return self.command if self.name is None else OWN

    def composer(self, with_hydra: bool = False) -> Composer:
        composer, folder = Composer(CONF), Path(self.folder or "").expanduser()
        if self.name is not None:
            file = folder / Path(self.name if is_yaml(self.name) else f"{self.name}.yaml").expanduser()
            composer.add_folder(file.parent if self.folder is None else folder)
            composer.own.configs[OWN] = file
        elif self.folder is not None:
            composer.add_folder(folder)
        if with_hydra or self.name is not None:  # the user's file may choose a launcher
            composer.add_hydra()
        return composer

    @hydra_errors()
    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """The config of one run, from overrides in Hydra's grammar."""
        setup_globals()  # Hydra's resolvers, such as ${now:...}
        composer, defaults = self.composer(), _defaults(self.command)
        given = {override.package or override.key_or_group: override for override in map(parse, overrides)}
        for key, override in given.items():
            _check_name(key, defaults)
            if override.is_sweep_override():
                line = override.input_line
                raise InputError(f"{line} is a sweep, which needs --multirun; a list is written [a,b]")
            if is_group(key):
                given[key] = _choice(composer, key, override)
        of_model = {key: given.pop(key).value() for key in list(given) if key.startswith("model.")}
        config = composer.compose(self.primary, list(given.values()))
        config.pop("hydra", None)
        if "model" in defaults:
            config.setdefault("model", defaults["model"])
            _change_model(composer, config, of_model)
        return config

    @hydra_errors()
    def settings(self, config: DictConfig) -> Settings:
        defaults = _defaults(self.command)
        for key in defaults:  # the user's own configs need not repeat the defaults
            parent, _, name = key.rpartition(".")
            node = None if parent == "experiment" else OmegaConf.select(config, parent)  # those are chosen
            if isinstance(node, DictConfig) and name not in node.keys():  # noqa: SIM118 (`in` skips ???)
                node[name] = defaults[key]
        values = plain(config)
        for key, value in _flat(values).items():
            _check_name(key, defaults)
            _check_kind(key, value, defaults.get(key))
        return Settings(command=self.command, **values)


def compose_settings(command: str, arguments: Sequence[str], **where: str | None) -> Settings:
    """The settings of one run, from the words of its command line."""
    configs = Configs(command, **where)
    return configs.settings(configs.compose(translate(arguments)[0]))


def as_yaml(settings: Settings) -> str:
    config = {key: value for key, value in vars(settings).items() if key not in ("command", "sweep")}
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def check_number(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    """For settings that may be null, or that nothing else checks before the work starts."""
    if value is not None and not (type(value) in (int, int if whole else float) and low <= value <= high):
        raise InputError(f"{name}={value} must be a {'whole ' * whole}number from {low:g} to {high:g}")


def check_word(name: str, value: Any, words: Sequence[str]) -> None:
    if value not in words:
        raise InputError(f"{name}={value} must be one of {', '.join(words)}")


@cache
def _defaults(command: str) -> dict[str, Any]:
    """By dotted name, with interpolations unresolved."""
    config: Any = OmegaConf.to_container(Composer(CONF).compose(command))
    return _flat(config)


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value, mappings too, by its dotted name. It does not look into the open groups."""
    flat = {}
    for key, value in config.items():
        flat[f"{prefix}{key}"] = value
        if isinstance(value, dict) and f"{prefix}{key}" not in _OPEN:
            flat |= _flat(value, f"{prefix}{key}.")
    return flat


def _choice(composer: Composer, group: str, override: Override) -> Override:
    name = OmegaConf.create([str(override.value())])[0]  # undoes the escapes in a path
    if group == "model" and is_yaml(name):
        composer.add_model_file(Path(name))
        return parse(f"model={OWN}")
    hint = "; data.path= names files" * (group == "data")
    check_option(group, name, composer.get_group_options(group), hint)
    return parse(f"{group}={quoted(name)}")  # a name such as 2024 is no number


def _change_model(composer: Composer, config: DictConfig, values: dict[str, Any]) -> None:
    """Hydra would merge a new predictor into the old one, whose settings do not apply to it."""
    if not isinstance(config.model, DictConfig):
        raise InputError(f"model: {config.model} belongs in the defaults list, as `- override model: NAME`")
    composer.spell_out(config.model)
    for key in sorted(values, key=lambda key: key.count(".")):  # a whole stage, then its parts
        value = values[key]
        if isinstance(value, dict) and "predictor" in value:
            OmegaConf.update(config, f"{key}.predictor", None)
        OmegaConf.update(config, key, value, merge=not key.endswith(".predictor"))
        composer.spell_out(config.model)


def _check_name(key: str, defaults: dict[str, Any]) -> None:
    if key in defaults or any(key.startswith(f"{group}.") and group in defaults for group in _OPEN):
        return
    close = [name for name in defaults if name.endswith(f".{key}")]
    close = close or difflib.get_close_matches(key, defaults, 1)
    hint = f"did you mean {close[0]}?" if close else "--help lists them"
    raise InputError(f"{key} is not a setting; {hint}")


def _check_kind(key: str, value: Any, default: Any) -> None:
    if isinstance(default, dict) and not isinstance(value, dict):
        raise InputError(f"{key} is a group of settings; set them one by one, as {key}.NAME=")
    if type(default) in _KINDS and type(value) not in _KINDS[type(default)][1]:
        raise InputError(f"{key}={value} must be {_KINDS[type(default)][0]}")
