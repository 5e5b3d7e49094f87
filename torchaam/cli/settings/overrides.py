"""From the words of a command line to overrides in Hydra's grammar.

Hydra wants quotes around most paths. They are added here, so that users need none. A `+` is dropped: whether
a setting exists is checked against the command's defaults, with or without one.
"""

import os
import re
from collections.abc import Sequence

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from torchaam.configs import CONF
from torchaam.configs.names import is_yaml
from torchaam.errors import InputError

_PATHS = {
    *("data.path", "data.images", "data.boxes", "data.groups", "data.sliders"),
    *("out", "checkpoint", "images", "boxes", "video", "points", "xm2vts", "labels", "predictions", "only"),
    "measurements",
    "mm_per_pixel",  # or a number, which is then read from the text
}
_LISTS = ("data.path", "data.images", "only")  # these may be written [a,b]
_ALIASES = {
    "backbone": "model.backbone",
    "mirror": "model.mirror",
    "rotation": "model.rotation",
    "hydra.run.dir": "out",
    "hydra.sweep.dir": "out",
}
_OF_SWEEPS = re.compile(r"\+{0,2}hydra[./](launcher|sweeper)[./=]")


def translate(arguments: Sequence[str], is_sweep: bool = False) -> tuple[list[str], list[str]]:
    """The overrides of the command's settings, and those of Hydra's launcher and sweeper."""
    of_sweeps = [argument for argument in arguments if _OF_SWEEPS.match(argument)]
    if of_sweeps and not is_sweep:
        raise InputError(f"{of_sweeps[0]} needs --multirun")
    others = [argument for argument in arguments if argument not in of_sweeps]
    others.sort(key=lambda argument: not argument.startswith("hydra."))  # so that out= wins over its aliases
    return [_override(argument, is_sweep) for argument in others], of_sweeps


def parse(override: str, loader: ConfigLoader | None = None) -> Override:
    try:
        return OverridesParser.create(loader).parse_overrides([override])[0]
    except HydraException:
        raise InputError(f"{override}: cannot read the value; text with special signs needs quotes") from None


def is_group(key: str) -> bool:
    return (CONF / key).is_dir()


def escaped(text: str) -> str:
    """`text` as a value in which OmegaConf interpolates nothing."""
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + r"\${", text)


def quoted(text: str) -> str:
    """`text` as the value of an override that gives just that text."""
    return QuotedString(escaped(text), Quote.single).with_quotes()


def _override(argument: str, is_sweep: bool) -> str:
    name, equals, text = argument.partition("=")
    key = name.lstrip("+~").removeprefix("predictor@")
    key, text = _ALIASES.get(key, key), "null" if name.startswith("~") else text
    if key.startswith(("hydra.", "hydra/")):
        raise InputError(f"{key} is not a setting; of Hydra's own, only its launcher's and sweeper's are")
    if not (key[:1].isalpha() and "/" not in key and (equals or name.startswith("~"))):
        raise InputError(f"{argument!r} is not of the form setting=value")
    if key in _PATHS or key.startswith("data.splits.") or (key == "model" and is_yaml(text)):
        text = _paths(key, text, is_sweep)
    return f"{'predictor@' * ('predictor@' in name)}{key}={text}"  # glob(*) needs the group's name


def _paths(key: str, text: str, is_sweep: bool) -> str:
    """One path, or several with commas between them. A comma may also be part of one name."""
    parts = text.split(",")
    if is_sweep and key != "out":
        files = filter(is_yaml, parts) if key == "model" else parts  # the others name presets
        if all(os.path.exists(os.path.expanduser(file)) for file in files):
            return ",".join(_path(key, part) for part in parts)
    if key in _LISTS and "," in text and text[0] + text[-1] == "[]" and not os.path.lexists(text):
        return f"[{','.join(_path(key, part.strip()) for part in text[1:-1].split(','))}]"
    return _path(key, text)


def _path(key: str, text: str) -> str:
    if not text:  # usually a shell variable that is not set
        raise InputError(f"{key}= is empty")
    if text == "null":
        return text
    if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"" and not os.path.lexists(text):
        text = text[1:-1]  # the user has quoted it for Hydra
    return quoted(os.path.expanduser(text))
