"""The base of everything that a model file holds."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import is_
from typing import Any, Self, dataclass_transform

from torch import Tensor, nn

_assignments = 0


def assignments() -> int:
    """How often a field of any part has been set. While this stays the same, no part has been replaced."""
    return _assignments


def _count_assignment() -> None:
    global _assignments
    _assignments += 1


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
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            vars(self).pop(name, None)  # it may have been None
            self.register_buffer(name, value.contiguous())
        elif isinstance(value, list) and value and isinstance(value[0], nn.Module):
            super().__setattr__(name, nn.ModuleList(value))
        else:
            super().__setattr__(name, value)
        _count_assignment()

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        super().register_buffer(name, tensor, persistent)
        _count_assignment()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """What `to`, `double` and their like go through. It replaces tensors without setting them."""
        before = [*self._buffers.values()]
        super()._apply(fn, recurse)
        if not all(map(is_, before, self._buffers.values())):
            _count_assignment()
        return self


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
