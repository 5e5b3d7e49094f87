"""The base of everything that a model file holds."""

from dataclasses import dataclass
from typing import Any, Self, dataclass_transform

from torch import Tensor, nn

_assignments = 0


def assignments() -> int:
    """How often a field of any part has been set. While this stays the same, no part has been replaced."""
    return _assignments


@dataclass_transform(eq_default=False)
class Part(nn.Module):
    """A module that is also a dataclass: its annotated fields are its state, and tensors become buffers.

    A field that may hold a tensor or a module takes no default, which would hide its value.
    """

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        part = super().__new__(cls)
        nn.Module.__init__(part)
        return part

    def __setattr__(self, name: str, value: Any) -> None:
        global _assignments
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            vars(self).pop(name, None)  # it may have been None
            self.register_buffer(name, value.contiguous())
        elif isinstance(value, list) and value and isinstance(value[0], nn.Module):
            super().__setattr__(name, nn.ModuleList(value))
        else:
            super().__setattr__(name, value)
        _assignments += 1


def is_plain(module: nn.Module, cls: type) -> bool:
    """Whether calling `module` runs just the `forward` of `cls`: it has no subclass's, and no hooks."""
    forward = getattr(module.forward, "__func__", None)
    return (
        isinstance(module, cls)
        and forward is cls.forward  # type: ignore[attr-defined]
        and not (module._forward_hooks or module._forward_pre_hooks)
    )


def is_stock(module: nn.Module) -> bool:
    """Whether calling `module` runs only this library's code: no class or hook of a user's is in it."""
    return all(
        isinstance(each, nn.ModuleList)
        or (type(each).__module__.startswith("torchaam.") and is_plain(each, type(each)))
        for each in module.modules()
    )
