"""Ways to run a cascade. To add one, subclass `Backend` and list it here."""

from collections.abc import Sequence

import numpy as np
import torch

from torchaam.backends.base import Backend
from torchaam.backends.cpu.backend import CpuKernel
from torchaam.backends.cuda.backend import CudaKernels
from torchaam.ops.images import Images

BACKENDS: list[Backend] = [CpuKernel(), CudaKernels(), Backend()]  # the first that serves a device is used


def backend_for(device: torch.device) -> Backend:
    return next(backend for backend in BACKENDS if backend.serves(device))


def pack(arrays: Sequence[np.ndarray], device: torch.device) -> Images:
    """(H, W) and (H, W, 3) arrays, as the device's back end holds them."""
    return backend_for(device).pack(arrays, device)
