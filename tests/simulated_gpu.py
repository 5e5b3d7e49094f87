"""A stand-in for a CUDA device, with real values.

Tensors stay in host memory. Those that would be on the GPU carry a mark, report `cuda:0` and obey its
rules, so the library takes its CUDA branches. Triton's kernels run in its interpreter, or tensor ops stand
in for them.
"""

import itertools
import traceback
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tests.simulated_kernels import StandIns
from tests.simulated_streams import CUDA, DEFAULT, current, tensors_in
from torchaam.backends.cuda import graphs, trials
from torchaam.model import detector
from torchaam.ops import devices

GPU = torch.device("cuda", 0)
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose"}
_SIZED_BY_VALUES = {"nonzero", "argwhere", "unique", "bincount", "masked_select", "repeat_interleave"}
_CHECKED_ON_HOST = {f"linalg_{name}" for name in ("inv", "solve", "cholesky", "eigh", "pinv", "svd", "lstsq")}
_ONCE = {trials._tried.__code__, graphs._Graph.__init__.__code__}


def on_gpu(value):
    return getattr(value, "on_gpu", False)


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = []  # for each time that the host would wait: the operation, and the calls that led to it
        self.launches = None  # while this is a list, the name of each launch is added to it
        self.downloaded = 0  # the bytes of the largest copy to the host

    def waits_inside(self, *functions):
        """Apart from those that happen once, to check a kernel or a graph."""
        codes = {function.__code__ for function in functions}
        return sorted({name for name, stack in self.waits if codes & stack and not _ONCE & stack})

    def launch(self, kernel, *args):
        """Run a kernel that is not torch's."""
        self._check("kernel", args, tensors_in(args))
        with torch._C.DisableTorchFunction():
            result = kernel(*args)
            if current.capture:
                current.capture.add(kernel, args, {}, result)
        self._count("Triton")
        return self._marked(result, "kernel")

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
        if name == "numpy" and kwargs.get("force"):
            return self._move(args[0], "cpu").detach().numpy()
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
        if not is_remote:
            return func(*args, **kwargs)
        with nullcontext() if self.launches is None else _Launches(self.launches):
            result = func(*args, **kwargs)
        if current.capture and (tensors_in(result) or name == "__setitem__"):
            current.capture.add(func, args, kwargs, result)
        return self._marked(result, name)

    def _count(self, name):
        if self.launches is not None:
            self.launches.append(name)

    def _check(self, name, args, inputs):
        if any(each.upload not in current.stream.after for each in inputs if hasattr(each, "upload")):
            raise RuntimeError(f"{name} reads a tensor that another stream may still be uploading")
        if name == "conv2d":
            raise RuntimeError(f"{name} would run in TF32, as cuDNN does by default")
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
        if moved is not tensor and (to_gpu or crosses):
            self._count("to")
            if current.capture:
                current.capture.add(Tensor.to, (tensor, moved.dtype), {}, moved)
        if crosses and to_gpu and non_blocking and current.stream is not DEFAULT:
            moved.upload = current.stream.queue()
        if crosses and not to_gpu:
            self.downloaded = max(self.downloaded, moved.nbytes)
        return self._marked(moved, "to") if to_gpu else moved

    def _marked(self, result, name):
        for tensor in tensors_in(result):
            if tensor.dtype == torch.float64:
                raise TypeError(f"{name} makes float64 on the device, which MPS lacks")
            tensor.on_gpu = True
        return result

    def _wait(self, name):
        if current.capture:
            current.capture.is_broken = True
            raise RuntimeError(f"{name}: operation not permitted when stream is capturing")
        self.waits.append((name, {frame.f_code for frame, _ in traceback.walk_stack(None)}))


class _Launches(TorchDispatchMode):
    """Notes each operator that torch would launch a kernel for, such as the copy inside a `reshape`."""

    def __init__(self, launches):
        super().__init__()
        self.launches = launches

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if not (func.is_view or "empty" in func.__name__ or func.__name__.startswith("_unsafe_view")):
            self.launches.append(func.__name__)
        return func(*args, **(kwargs or {}))


@contextmanager
def simulated_gpu(kernels="stand-ins"):
    """`kernels` is "stand-ins", "interpreted", or None for a GPU without Triton."""
    # Free memory changes from call to call, as it does on a GPU that others use too.
    calls, gpu = itertools.count(), SimulatedGpu()
    cuda = CUDA | {"mem_get_info": lambda device: (2 * 10**8 // (1 + next(calls) % 3), 10**9)}
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        stack.enter_context(mock.patch.object(torch._C, "_cuda_endAllocateToPool", create=True))
        stack.enter_context(mock.patch.object(Tensor, "record_stream", lambda tensor, stream: None))
        stack.enter_context(mock.patch.multiple(trials, _passed={}, _failed=set()))
        stack.enter_context(_kernels(gpu, kernels))
        for cached in (
            detector._small_lattice,
            detector._large_lattice,
            devices._copy_stream,
            graphs._recorder,
        ):
            cached.cache_clear()
            stack.callback(cached.cache_clear)
        yield stack.enter_context(gpu)


def _kernels(gpu, kind):
    if kind == "stand-ins":
        return mock.patch.object(trials, "import_module", lambda name: StandIns(gpu.launch))
    if kind is None:
        return mock.patch.object(trials, "import_module", side_effect=ImportError("No module named 'triton'"))
    from triton.runtime.interpreter import InterpretedFunction

    def launch(kernel, *args, **kwargs):
        gpu.launch(lambda *given: run(kernel, *given, **kwargs), *args)

    run = InterpretedFunction.run
    return mock.patch.object(InterpretedFunction, "run", launch)
