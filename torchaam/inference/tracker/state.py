"""The tracker's memory as JSON, so that an interrupted run can go on exactly where it was."""

from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_origin

import numpy as np


def as_json(value: Any) -> Any:
    """From dataclasses, named tuples, lists, arrays and plain values."""
    if is_dataclass(value):
        return {name: as_json(each) for name, each in vars(value).items()}
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def from_json(kind: Any, value: Any) -> Any:
    """The reverse of `as_json`, for a value of this type."""
    if isinstance(value, dict):
        return kind(**{each.name: from_json(each.type, value[each.name]) for each in fields(kind)})
    if get_origin(kind) is list:
        return [from_json(get_args(kind)[0], each) for each in value]
    if isinstance(value, list):
        return kind(*value) if hasattr(kind, "_fields") else np.array(value)
    return value
