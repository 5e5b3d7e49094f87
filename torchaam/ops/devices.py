"""Choosing a device, copying to it, and its free memory."""

from functools import cache

import torch
from torch import Tensor

from torchaam.errors import InputError

_BYTES_PER_SAMPLE = 200  # the peak of sampling and HOG by tensor ops
_LARGE = 2**20  # bytes; a smaller upload takes about as long as changing streams does
_HOST_BYTES = 800_000_000  # what one batch may take of a laptop's memory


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


def indexed(device: torch.device) -> torch.device:
    """`cuda` as the `cuda:N` that it stands for, which is what a tensor's device says."""
    is_open = device.type == "cuda" and device.index is None
    return torch.device("cuda", torch.cuda.current_device()) if is_open else device


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """The tensor on `device`. A copy from the host to CUDA does not wait for the work that is queued there.

    Only pinned memory is kept alive until a copy has read it, and only CUDA has that.
    """
    if device.type != "cuda" or not tensor.is_cpu:
        return tensor.to(device)
    if tensor.nbytes < _LARGE:
        return tensor.pin_memory().to(device, non_blocking=True)
    working, copying = torch.cuda.current_stream(device), _copy_stream(indexed(device))
    # Leaving a stream selects the device from before, which would take memory on an unused cuda:0.
    with torch.cuda.device(device), torch.cuda.stream(copying):
        copy = tensor.pin_memory().to(device, non_blocking=True)
    working.wait_stream(copying)
    copy.record_stream(working)  # or the next upload could take its memory while it is still being read
    return copy


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    """On a stream of its own, one batch goes up while the one before is fitted."""
    return torch.cuda.Stream(device)


def rows_that_fit(pixels: int, device: torch.device) -> int:
    """How many objects of so many sampled pixels to take at once."""
    spare = _HOST_BYTES
    if device.type == "cuda":  # what torch holds in its cache is free too
        free = torch.cuda.mem_get_info(device)[0]
        stats = torch.cuda.memory_stats_as_nested_dict(device)  # `memory_reserved` sorts all, at each call
        reserved, allocated = (
            stats[name]["all"]["current"] for name in ("reserved_bytes", "allocated_bytes")
        )
        spare = (free + reserved - allocated) // 4
    return max(1, spare // (_BYTES_PER_SAMPLE * pixels))
