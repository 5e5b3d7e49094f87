"""Trainable landmark fitting with Active Appearance Models."""

import os
import sys

import lazy_loader

__version__ = "0.5.0"

# The names in __init__.pyi are imported on first use, so that `torchaam --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _use_one_thread() -> None:
    """A forked process has none of its parent's OpenMP threads, and torch would wait for them for ever."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_use_one_thread)
