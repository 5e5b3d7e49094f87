"""Keeping a caller's reduced precision away from coordinates."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_EXACT = ("none", "ieee")


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Turn autocast and TF32 off: with either, a point is only good to about a pixel."""
    is_cast = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    with (
        torch.autocast(device.type, enabled=False) if is_cast else nullcontext(),
        nullcontext() if torch.compiler.is_compiling() else _EXACT_PRODUCTS,
    ):
        yield


def convolve(
    inputs: Tensor,  # (N, in, H, W)
    weight: Tensor,  # (out, in, k, k)
    bias: Tensor | None,  # (out,)
    stride: int,
    padding: int,
) -> Tensor:
    """`conv2d` in whole float32. cuDNN's default, TF32, moves a deep fit by tenths of a pixel.

    It is turned off for this call alone, since torch's global setting cannot be put back as it was.
    """
    if not inputs.is_cuda or torch.compiler.is_compiling():
        return F.conv2d(inputs, weight, bias, stride, padding)
    cudnn = torch.backends.cudnn
    return torch._convolution(
        inputs,
        weight,
        bias,
        stride=[stride] * 2,
        padding=[padding] * 2,
        dilation=[1, 1],
        transposed=False,
        output_padding=[0, 0],
        groups=1,
        benchmark=cudnn.benchmark,
        deterministic=cudnn.deterministic or torch.are_deterministic_algorithms_enabled(),
        cudnn_enabled=cudnn.enabled,
        allow_tf32=False,
    )


class _ExactProducts:
    """Matrix products in whole float32. The setting is the process's, so the last thread out restores it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._restore: ExitStack | None = None
        backends: Any = torch.backends
        self._settings = (backends.cuda.matmul, backends.mkldnn.matmul)

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._restore is None and any(each.fp32_precision not in _EXACT for each in self._settings):
                self._restore = self._switch_off()

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if self._restore is not None and not self._users:
                self._restore.close()
                self._restore = None

    def _switch_off(self) -> ExitStack:
        """torch has an older and a newer setting, and refuses to work while the two disagree."""
        restore = ExitStack()
        for setting in self._settings:
            restore.callback(_put_back, setting, setting.fp32_precision)
        with suppress(RuntimeError):  # the older one cannot be read if the caller used only the newer
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for setting in self._settings:
            setting.fp32_precision = "ieee"
        return restore


def _put_back(setting: Any, precision: str) -> None:
    setting.fp32_precision = "none"  # this inherits torch.backends.fp32_precision, as the caller's may have
    if setting.fp32_precision != precision:
        setting.fp32_precision = precision


_EXACT_PRODUCTS = _ExactProducts()
