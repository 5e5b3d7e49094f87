"""A stand-in for a CUDA device, with real values.

Tensors stay in host memory. Those that would be on the GPU carry a mark, report `cuda:0` and obey its
rules, so the library takes its CUDA branches. What the kernels themselves do is not simulated.
"""

import itertools
import traceback
from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from torchaam.model import detector

GPU = torch.device("cuda", 0)
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose"}
_SIZED_BY_VALUES = {"nonzero", "argwhere", "unique", "bincount", "masked_select", "repeat_interleave"}
_CHECKED_ON_HOST = {f"linalg_{name}" for name in ("inv", "solve", "cholesky", "eigh", "pinv", "svd", "lstsq")}


def on_gpu(value):
    return getattr(value, "on_gpu", False)


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = []  # for each time that the host would wait: the operation, and the calls that led to it

    def waits_inside(self, *functions):
        codes = {function.__code__ for function in functions}
        return sorted({name for name, stack in self.waits if codes & stack})

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "__get__" and on_gpu(args[0]):
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if func.__self__.__name__ in answers:
                return answers[func.__self__.__name__]
        if name in ("device", "_parse_to"):
            return func(*args, **kwargs)
        if name == "pin_memory" or kwargs.pop("pin_memory", False):
            if args and on_gpu(args[0]):
                raise RuntimeError("only host tensors can be pinned")
            pinned = args[0].clone() if name == "pin_memory" else func(*args, **kwargs)
            pinned.pinned = True
            return pinned
        if name == "baddbmm_" and not all(each.numel() for each in tensors_in(args)):
            raise RuntimeError("baddbmm on an empty tensor, which MPS refuses")
        if name in ("to", "cpu"):
            return self._move(args[0], *(args[1:] if name == "to" else ["cpu"]), **kwargs)
        inputs = tensors_in([args, list(kwargs.values())])
        is_remote = any(map(on_gpu, inputs))
        if is_remote:
            self._check(name, args, inputs)
        if kwargs.get("device") is not None:
            is_remote, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
        if is_remote and name in ("tensor", "as_tensor", "new_tensor"):
            self._wait(name)
        result = func(*args, **kwargs)
        return self._marked(result, name) if is_remote else result

    def _check(self, name, args, inputs):
        if name in ("numpy", "__array__"):
            raise TypeError("a GPU tensor cannot become a NumPy array")
        if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(isinstance(each, list) for each in index) or any(
                not on_gpu(each) or each.dtype == torch.bool or each.ndim == 0 for each in tensors_in(index)
            ):
                self._wait(name)
            inputs = tensors_in(args[2:])  # only the index may be on the host
        elif name in ("__getitem__", "__setitem__") or any(each.ndim for each in inputs if not on_gpu(each)):
            raise RuntimeError(f"{name} mixes devices")
        if name == "__setitem__" and any(each.ndim for each in inputs if not on_gpu(each)):
            raise RuntimeError(f"{name} mixes devices")
        if name in _READS | _SIZED_BY_VALUES | _CHECKED_ON_HOST:
            self._wait(name)

    def _move(self, tensor, *args, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = GPU if on_gpu(args[0]) else "cpu", args[0].dtype
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = on_gpu(tensor) if device is None else device.type == "cuda"
        crosses = to_gpu != on_gpu(tensor)
        if crosses and not (non_blocking and getattr(tensor, "pinned", False)):
            self._wait("to")
        moved = tensor.to(dtype or tensor.dtype, copy=crosses)
        return self._marked(moved, "to") if to_gpu else moved

    def _marked(self, result, name):
        for tensor in tensors_in(result):
            if tensor.dtype == torch.float64:
                raise TypeError(f"{name} makes float64 on the device, which MPS lacks")
            tensor.on_gpu = True
        return result

    def _wait(self, name):
        self.waits.append((name, {frame.f_code for frame, _ in traceback.walk_stack(None)}))


@contextmanager
def simulated_gpu():
    # Free memory changes from call to call, as it does on a GPU that others use too.
    calls = itertools.count()
    with (
        mock.patch("torch.cuda.device_count", lambda: 1),
        mock.patch("torch.cuda.mem_get_info", lambda device: (2 * 10**8 // (1 + next(calls) % 3), 10**9)),
        mock.patch("torch.cuda.memory_reserved", lambda device: 0),
        mock.patch("torch.cuda.memory_allocated", lambda device: 0),
        SimulatedGpu() as gpu,
    ):
        try:
            yield gpu
        finally:
            detector._lattice.cache_clear()
