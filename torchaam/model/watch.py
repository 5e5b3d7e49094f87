"""Noticing that a model has been changed, quickly enough to ask at every call."""

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from torchaam.model.part import assignments


class Watch:
    def __init__(self, model: nn.Module) -> None:
        modules = list(model.modules())
        self._tensors = [*model.buffers(), *model.parameters()]
        self._addresses = [*map(Tensor.data_ptr, self._tensors)]
        self._lists = [each._modules for each in modules if isinstance(each, nn.ModuleList)]
        self._members = [*map(dict, self._lists)]
        self._hooks = [hooks for each in modules for hooks in (each._forward_hooks, each._forward_pre_hooks)]
        self._hook_counts = [*map(len, self._hooks)]
        # While torch numbers no new hook, a model without any still has none.
        self._next_hook = None if any(self._hook_counts) else RemovableHandle.next_id
        self._assignments = assignments()

    def is_unchanged(self) -> bool:
        """Whether the model still has the same parts, hooks and memory. Its values may have changed."""
        return (
            self._assignments == assignments()
            and self._lists == self._members
            and (self._next_hook == RemovableHandle.next_id or self._hook_counts == [*map(len, self._hooks)])
            and self._addresses == [*map(Tensor.data_ptr, self._tensors)]
        )
