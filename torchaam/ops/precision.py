"""Keeping a caller's reduced precision away from coordinates."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Turn autocast and TF32 off: with either, a point is only good to about a pixel."""
    with ExitStack() as stack:
        if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            stack.enter_context(_without_tf32())
        yield


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Through the setting that the caller used, since torch refuses a mix of its older and newer one."""
    matmul = torch.backends.cuda.matmul
    on: bool | str
    off: bool | str
    try:
        name, on, off, is_on = "allow_tf32", True, False, matmul.allow_tf32
    except RuntimeError:
        name, on, off, is_on = "fp32_precision", "tf32", "ieee", matmul.fp32_precision == "tf32"
    if is_on:
        setattr(matmul, name, off)
    try:
        yield
    finally:
        if is_on:
            setattr(matmul, name, on)
