"""Numbers that a caller passes as lists, arrays or tensors."""

from typing import Any

import numpy as np
from torch import Tensor

from torchaam.errors import InputError


def as_numbers(name: str, values: Any, dtype: type = np.float32) -> np.ndarray:
    """A copy of `values`, on the host. `name` is the argument's, for the message."""
    try:
        return np.array(_on_host(values), dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers, as many for each object ({error})") from None


def _on_host(values: Any) -> Any:
    if isinstance(values, Tensor):
        return values.detach().cpu().double().numpy()
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        return [_on_host(each) for each in values]
    return values
