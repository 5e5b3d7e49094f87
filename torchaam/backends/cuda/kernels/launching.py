"""The one place where kernels are launched."""

from typing import Any

import torch
from torch import Tensor

WARP = 32  # threads


def launch(kernel: Any, grid: tuple[int, ...], out: Tensor, *arguments: Any, **constants: Any) -> None:
    """On the device of `out`. The kernels take no strides, so tensors are made contiguous."""
    if out.numel():
        dense = [each.contiguous() if isinstance(each, Tensor) else each for each in arguments]
        with torch.cuda.device(out.device if out.is_cuda else -1):  # Triton's interpreter has no device
            kernel[grid](out, *dense, **constants, enable_fp_fusion=True)  # off by default from 3.10
