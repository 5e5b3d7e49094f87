"""The Hydra configs. Their folder is inside the package once installed, and beside it in a checkout."""

import os
from pathlib import Path
from typing import Any

import yaml

from torchaam.errors import InputError

_PACKAGE = Path(__file__).resolve().parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def read_preset(name: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a model config with its predictors."""
    is_file = Path(name).suffix in (".yaml", ".yml")
    config = _read(Path(name)) if is_file else read_option("model", str(name), "model")
    for entry in config.pop("defaults", []):
        for key, predictor in entry.items() if isinstance(entry, dict) else ():
            stage = config["stages"][key.split(".")[1]]
            stage["predictor"] = {"name": predictor} | stage.get("predictor", {})
    return config


def read_option(group: str, name: Any, where: str) -> dict[str, Any]:
    known = sorted(path.stem for path in (CONF / group).glob("*.yaml"))
    if name not in known:
        raise InputError(f"{where}={name} is unknown; choose from {', '.join(known)}")
    return _read(CONF / group / f"{name}.yaml")


def _read(path: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot read the config ({error})") from None
    if not isinstance(config, dict):
        raise InputError(f"{path} must be a mapping of settings, not {config!r}")
    return config
