"""Choosing the device."""

import torch

from torchaam.errors import InputError


def resolve_device(name: str | torch.device) -> torch.device:
    """The device that `name` stands for: "auto" is CUDA where there is one, and else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(f"device={name} is not a device; use auto, cpu, cuda, cuda:N or mps") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device={name}, but torch finds {torch.cuda.device_count()} CUDA GPUs; use device=auto"
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError(f"device={name}, but torch finds no Apple GPU; use device=auto")
    return device
