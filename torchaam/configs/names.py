"""How a config is named: by an option of its group, or by the path of a file."""

import os
from collections.abc import Sequence
from typing import Any

from torchaam.errors import InputError


def is_yaml(name: str | os.PathLike[str]) -> bool:
    return os.fspath(name).lower().endswith((".yaml", ".yml"))


def check_option(where: str, name: Any, options: Sequence[str], hint: str = "") -> None:
    if name not in options:
        raise InputError(f"{where}={name} is unknown; choose from {', '.join(sorted(options))}{hint}")
