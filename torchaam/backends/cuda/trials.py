"""Before its first use on a device, each compiled kernel must match the tensor ops on a small input."""

import logging
import threading
from collections.abc import Callable, Hashable
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.model.features import HOG
from torchaam.model.samplers import PatchSampler
from torchaam.model.shape import ShapeModel
from torchaam.ops.devices import indexed
from torchaam.ops.images import BlockGrid, PackedImages
from torchaam.ops.precision import full_precision
from torchaam.ops.similarity import transform, turn

logger = logging.getLogger("torchaam")

Pairs = list[tuple[Tensor, Tensor]]  # what a kernel gave on the device, and what tensor ops gave on the CPU

_CPU = torch.device("cpu")
_TOLERANCE = 1e-4  # of a result's norm: rounding gives under 1e-5, and products in TF32 would give 3e-4
_lock = threading.Lock()
_passed: dict[Hashable, Any] = {}
_failed: set[torch.device] = set()


def has_failed(device: torch.device) -> bool:
    return bool(_failed) and indexed(device) in _failed


def passed(trial: Callable[..., Pairs], device: torch.device, *variant: Hashable) -> Any:
    """The kernels' module if this variant of one passes its trial, or None. One failure stops all trials."""
    key = trial, device, variant
    if key not in _passed:
        with _lock:
            if key not in _passed and device not in _failed:
                try:
                    _passed[key] = _tried(trial, device, variant)
                except Exception as error:  # Triton, its compilers and the driver each raise their own
                    _failed.add(device)
                    logger.warning("Slower tensor ops run on %s, in place of Triton: %s", device, gist(error))
    return _passed.get(key)


def gist(error: Exception) -> str:
    """One line. Triton's compiler gives the source first and the cause last, and CUDA adds advice."""
    while isinstance(error.__cause__, Exception):
        error = error.__cause__
    lines = str(getattr(error, "error_message", None) or error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def _tried(trial: Callable[..., Pairs], device: torch.device, variant: tuple[Hashable, ...]) -> Any:
    kernels = import_module("torchaam.backends.cuda.kernels")
    with torch.no_grad(), full_precision(device), full_precision(_CPU):
        pairs = trial(kernels, device, *variant)
    for found, expected in pairs:
        error = float((found.cpu() - expected).norm() / expected.norm())
        if not error < _TOLERANCE:
            raise ArithmeticError(f"its kernel for {trial.__name__} differs from them by {error:.2%}")
    return kernels


def sampling(kernels: Any, device: torch.device, dtype: torch.dtype, is_viewed: bool) -> Pairs:
    images, positions = _images(dtype, is_viewed), 16 + 16 * _noise(2, 600, 2)
    positions[0, 0], positions[1, 0] = torch.nan, -1e30
    return [(kernels.sample(images.to(device), positions.to(device), 0), images.sample(positions))]


def hog(
    kernels: Any,
    device: torch.device,
    dtype: torch.dtype,
    is_viewed: bool,
    samples: int,
    cells: int,
    has_usual: bool,
) -> Pairs:
    """More blocks than a program takes at once, of which many cross the image's edge."""
    images, blocks = _images(dtype, is_viewed), 10 * _noise(2, 11, 3, 2)
    blocks[:, :, 0] += 16
    blocks[1, 3] = torch.nan
    feature = HOG.of(samples, cells)
    feature.usual = _noise(11, feature.size).abs() if has_usual else None
    expected = images.describe(feature, BlockGrid(blocks, samples))
    found = kernels.describe(images.to(device), feature.to(device), BlockGrid(blocks.to(device), samples))
    return [(found * found.abs(), expected.square())]  # a square root magnifies the rounding near 0


def poses(kernels: Any, device: torch.device) -> Pairs:
    """More landmarks and blocks than a program takes at once."""
    mean, step, scatter = _noise(3, 150, 2)
    mean = mean - mean.mean(0)
    shape = ShapeModel(mean, torch.zeros(0, 300), torch.zeros(0))
    sampler = PatchSampler(torch.arange(149, 9, -1), _noise(5, 2), torch.tensor([0.4, 0.7]), 3)
    points, steps = transform(mean + scatter / 2, 9 * _noise(2, 4)), torch.stack([step, scatter])
    pose = shape.pose(points)
    expected = pose, shape.deviation(points, pose), sampler(points, pose).blocks, points + turn(steps, pose)
    points, steps, pose, mean = (each.to(device) for each in (points, steps, pose, mean))
    found = *kernels.locate(points, mean, sampler.to(device)), kernels.move(points, steps, pose)
    return list(zip(found, expected))


def _images(dtype: torch.dtype, is_viewed: bool) -> PackedImages:
    """Two of noise, with odd sizes."""
    arrays = [(128 + 50 * _noise(*size)).clamp(0, 255).to(dtype).numpy() for size in ((37, 29), (31, 43))]
    images = PackedImages.of(arrays, _CPU)
    return images.viewed(torch.eye(2) + 0.2 * _noise(2, 2, 2)) if is_viewed else images


def _noise(*shape: int) -> Tensor:
    """The same each time, and drawn without touching the user's random state."""
    return torch.from_numpy(np.random.default_rng(shape).standard_normal(shape, np.float32))
