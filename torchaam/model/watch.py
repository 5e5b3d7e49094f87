"""Noticing that a model has been changed, quickly enough to ask at every call."""

from operator import getitem
from typing import Any

from torch import Tensor, nn

from torchaam.model.part import assignments


class Watch:
    def __init__(self, model: nn.Module) -> None:
        modules = list(model.modules())
        self._lists = [each._modules for each in modules if isinstance(each, nn.ModuleList)]
        self._hooks = [hooks for each in modules for hooks in (each._forward_hooks, each._forward_pre_hooks)]
        slots = [
            (held, name)
            for each in modules
            for held in (each._buffers, each._parameters)
            for name in held
            if held[name] is not None
        ]
        self._holders: list[Any] = [held for held, _ in slots]
        self._names: list[Any] = [name for _, name in slots]
        self._assignments, self._state = assignments(), self._read_state()

    def is_unchanged(self) -> bool:
        """Whether the model still has the same parts, hooks and memory. Its values may have changed."""
        return self._assignments == assignments() and self._state == self._read_state()

    def _read_state(self) -> tuple[Any, ...]:
        tensors: Any = map(getitem, self._holders, self._names)
        members = [[*each.values()] for each in self._lists]
        return [*map(Tensor.data_ptr, tensors)], members, any(self._hooks) and [*map(len, self._hooks)]
