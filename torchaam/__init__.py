"""Trainable landmark fitting with Active Appearance Models."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `torchaam --help` does not wait for torch.
_HOMES = {
    "AAM": "inference.aam",
    "Fit": "inference.fit",
    "Tracker": "inference.tracker",
    "Dataset": "data.dataset",
    "load_dataset": "data.loading",
    "demo_dataset": "data.synthetic.demo",
    "train": "training.train",
    "cross_validate": "training.crossvalidation",
    "InputError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'torchaam' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"torchaam.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
