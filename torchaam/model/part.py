"""The base of everything that a model file holds."""

from dataclasses import dataclass
from typing import Any, Self, dataclass_transform

from torch import Tensor, nn


@dataclass_transform(eq_default=False)
class Part(nn.Module):
    """A module whose annotated fields are its whole state. Tensors become buffers.

    Fields that may hold a tensor or a module take no default, which would hide their value.
    What `__post_init__` derives from the fields follows the module between devices, but is not saved.
    """

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        part = super().__new__(cls)
        nn.Module.__init__(part)
        return part

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Tensor):
            self.register_buffer(name, value.contiguous())
        elif isinstance(value, list) and value and isinstance(value[0], nn.Module):
            super().__setattr__(name, nn.ModuleList(value))
        else:
            super().__setattr__(name, value)
