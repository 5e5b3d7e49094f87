"""Streams, events and graphs for the simulated GPU. Work runs at once, but its order is checked."""

import itertools
import threading
import weakref
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_numbers = itertools.count()


class Stream:
    def __init__(self, device=None, priority=0):
        self.after = set()  # the numbers of the work that this stream's next work comes after

    def queue(self):
        self.after.add(number := next(_numbers))
        return number

    def wait_stream(self, other):
        self.after |= other.after

    wait_event = wait_stream


class Event(Stream):
    def record(self, stream):
        self.after = set(stream.after)


DEFAULT = Stream()


class _Thread(threading.local):
    stream, capture = DEFAULT, None


current = _Thread()


@contextmanager
def on_stream(stream):
    before, current.stream = current.stream, stream
    try:
        yield
    finally:
        current.stream = before


class Pool:
    def __init__(self):
        self.graphs, self.last_replay, self.was_used = weakref.WeakSet(), None, False


class Graph:
    """A replay runs the recorded operations again on the very same memory, and no other Python."""

    def capture_begin(self, pool=None, capture_error_mode="global"):
        assert current.stream is not DEFAULT and current.capture is None
        self.pool, self.nodes, self.made, self.is_broken = pool or Pool(), [], [], False
        assert self.pool.graphs or not self.pool.was_used, "a pool goes with its last graph"
        self.pool.graphs.add(self)
        self.pool.was_used, current.capture = True, self

    def add(self, func, args, kwargs, result):
        args, kwargs, result = tree_map_only(Tensor, Tensor.detach, (args, kwargs, result))  # just the memory
        given = {each.untyped_storage().data_ptr() for each in tensors_in([args, kwargs])}
        self.made += [each for each in tensors_in(result) if each.untyped_storage().data_ptr() not in given]
        self.nodes.append((func, args, kwargs, tensors_in(result)))

    def capture_end(self):
        current.capture = None
        if self.is_broken:
            raise RuntimeError("operation failed due to a previous error during capture")
        self._spoil()  # a capture computes nothing

    def replay(self):
        assert self.pool.last_replay in {None, *current.stream.after}, "graphs of one pool run at once"
        self.pool.last_replay = current.stream.queue()
        for graph in self.pool.graphs:
            graph._spoil()  # they share their memory
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for func, args, kwargs, results in self.nodes:
                for old, new in zip(results, tensors_in(func(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)

    def _spoil(self):
        with torch._C.DisableTorchFunction():
            for each in self.made:
                each.fill_(torch.nan if each.is_floating_point() else 0)


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple | dict):
        return [
            each
            for item in (value.values() if isinstance(value, dict) else value)
            for each in tensors_in(item)
        ]
    return []


CUDA = {
    "Stream": Stream,
    "Event": Event,
    "CUDAGraph": Graph,
    "graph_pool_handle": Pool,
    "stream": on_stream,
    "current_stream": lambda device=None: current.stream,
    "current_device": lambda: 0,
    "device": lambda device: nullcontext(),
    "device_count": lambda: 1,
    "memory_stats_as_nested_dict": lambda device: {
        key: {"all": {"current": 0}} for key in ["reserved_bytes", "allocated_bytes"]
    },
}
