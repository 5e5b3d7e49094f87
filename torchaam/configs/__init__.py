"""The Hydra configs. Their folder is inside the package once installed, and beside it in a checkout."""

import os
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from torchaam.configs.names import check_option, is_yaml

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def read_preset(name: str | os.PathLike[str]) -> dict[str, Any]:
    """A model config, by a preset's name or a YAML file's path, composed with all that its defaults list."""
    if not is_yaml(name):
        return read_option("model", str(name), "model")
    from torchaam.configs.composition import Composer  # Hydra is slow to import

    return Composer(CONF).model_from(Path(name))


def read_option(group: str, name: Any, where: str) -> dict[str, Any]:
    """The config `conf/GROUP/NAME.yaml`. `where` is the setting that chose it, for the error message."""
    check_option(where, name, [path.stem for path in (CONF / group).glob("*.yaml")])
    return deepcopy(_option(group, name))


@cache
def _option(group: str, name: str) -> dict[str, Any]:
    from torchaam.configs.composition import Composer  # Hydra is slow to import

    return Composer(CONF).option(group, name)
