"""Replaying a cascade as a CUDA graph: one launch in place of over a hundred.

All graphs on a device share one memory pool, and so take turns: each replay waits for the one before, and
its results are copied out at once.
"""

import logging
import os
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from torchaam.backends.cuda.images import CudaImages
from torchaam.backends.cuda.trials import gist
from torchaam.ops.images import Images
from torchaam.ops.precision import full_precision

logger = logging.getLogger("torchaam")

Work = Callable[[Images, Tensor], list[Tensor]]  # from N images and (N, P, 2) points to (N, ...) results

EAGER_RUNS = 2  # of one size before it is captured, which takes about as long as so many
MOST_GRAPHS = 32  # of one cascade; the one that was used longest ago goes first
MOST_POINTS = 2**20  # in a batch; more keep the GPU busy for longer than the launches take
_SIZE_BITS = 3  # that a batch's size is rounded up to, so that under a fifth of a graph's rows are padding
_LEAST_AGREEING = 0.9  # of a first replay's values; rounding alone may send a lost fit another way
_lock = threading.Lock()  # torch allows one capture at a time in a process


def padded_size(count: int) -> int:
    unit = 1 << max(0, count.bit_length() - _SIZE_BITS)
    return -(-count // unit) * unit


class Graphs:
    """A graph reads the model's tensors where they lie, so it is good for as long as their runner is."""

    def __init__(self) -> None:
        self._graphs: OrderedDict[Hashable, _Graph] = OrderedDict()
        self._eager_runs: Counter[Hashable] = Counter()

    def run(self, name: Hashable, work: Work, images: Images, points: Tensor) -> list[Tensor]:
        """`work(images, points)`, which must never wait for the device. One `name` stands for one `work`."""
        is_wanted = os.environ.get("TORCHAAM_GRAPHS") != "0" and 0 < points.shape[:2].numel() <= MOST_POINTS
        if not (is_wanted and isinstance(images, CudaImages) and len(images.table) == len(points)):
            return work(images, points)
        kind = images.pixels.dtype, images.table.shape[1], images.views is None
        key = name, padded_size(len(points)), points.shape[1:], kind
        if (results := self._replayed(key, work, images, points)) is None:
            results = work(images, points)
            self._eager_runs[key] += 1
        return results

    def _replayed(self, key: Hashable, work: Work, images: CudaImages, points: Tensor) -> list[Tensor] | None:
        with _lock:
            recorder = _recorder(points.device)
            if recorder.has_failed or (key not in self._graphs and self._eager_runs[key] < EAGER_RUNS):
                return None
            with recorder.turn():
                if key not in self._graphs:
                    try:
                        self._graphs[key] = _Graph(recorder, work, images, points)
                    except Exception as error:  # if the work is at fault, its eager run raises this again
                        recorder.has_failed = True
                        logger.warning("CUDA graphs are off on %s: %s", points.device, gist(error))
                        return None
                    del self._eager_runs[key]
                self._graphs.move_to_end(key)
                if len(self._graphs) > MOST_GRAPHS:
                    self._graphs.popitem(last=False)
                return self._graphs[key].replay(images, points)


class _Graph:
    """Its images have no pixels of their own. Their table points to the caller's, so none are copied."""

    def __init__(self, recorder: "_Recorder", work: Work, images: CudaImages, points: Tensor) -> None:
        # Tensors from inference mode could not be filled again outside it.
        with torch.inference_mode(False), torch.no_grad(), full_precision(points.device):
            self._rows = torch.arange(padded_size(len(points)), device=points.device)
            self._inputs = [
                each.new_empty(len(self._rows), *each.shape[1:]) for each in _rows_of(images, points)
            ]
            self._images = CudaImages(images.pixels.new_empty(0), *self._inputs[1:])
            self._fill(images, points)
            expected = work(self._images, self._inputs[0])  # this also loads what a capture cannot
            self._graph, self.pool, self._outputs = recorder.record(
                lambda: work(self._images, self._inputs[0])
            )
            self._graph.replay()
            for found, wanted in zip(self._outputs, expected):
                if found.isclose(wanted, 1e-3, 1e-3, equal_nan=True).float().mean() < _LEAST_AGREEING:
                    raise ArithmeticError("a replay differs from the run that was captured")
        recorder.graphs.add(self)

    def replay(self, images: CudaImages, points: Tensor) -> list[Tensor]:
        self._fill(images, points)
        self._graph.replay()
        return [each[: len(points)].clone() for each in self._outputs]

    def _fill(self, images: CudaImages, points: Tensor) -> None:
        """Spare rows repeat the last one: left as they were, they would point to pixels that are gone."""
        rows = self._rows.clamp(max=len(points) - 1)
        for own, given in zip(self._inputs, _rows_of(images, points)):
            torch.index_select(given, 0, rows, out=own)
        distance = images.pixels.data_ptr() - self._images.pixels.data_ptr()
        self._images.table[..., 0].add_(distance // images.pixels.element_size())
        for own in (self._rows, *self._inputs):  # else they could be freed while another stream reads them
            own.record_stream(torch.cuda.current_stream())


def _rows_of(images: CudaImages, points: Tensor) -> list[Tensor]:
    return [points, images.table] if images.views is None else [points, images.table, images.views]


class _Recorder:
    """What the graphs on one device share.

    Nothing ever runs on its stream, not even a warm-up, so cuBLAS's workspace for that stream comes from
    the shared pool. Some releases of torch free that workspace with the first graph that is deleted;
    in the pool, the memory stays valid for the others.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.has_failed = device, False
        self.graphs: WeakSet[_Graph] = WeakSet()
        self._stream = torch.cuda.Stream(device, priority=-1)  # an ordinary one may be a user's stream too
        self._last_turn = torch.cuda.Event()
        self._unfinished: torch.cuda.CUDAGraph | None = None

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Queue work behind the last turn's, on whichever stream that was."""
        with torch.cuda.device(self.device):
            stream = torch.cuda.current_stream()
            stream.wait_event(self._last_turn)
            try:
                yield
            finally:
                self._last_turn.record(stream)

    def record(self, work: Callable[[], list[Tensor]]) -> tuple[torch.cuda.CUDAGraph, Any, list[Tensor]]:
        """The graph, its pool, and the tensors that its replays fill.

        `torch.cuda.graph` would empty the memory caches, and stay on its own stream after a failure.
        """
        others = list(self.graphs)  # a pool goes with its last graph, and none may be deleted in a capture
        graph, pool = torch.cuda.CUDAGraph(), others[0].pool if others else torch.cuda.graph_pool_handle()
        try:
            return graph, pool, self._capture(graph, pool, work)
        except RuntimeError:
            # If CUDA gave the capture up, torch's allocators and random generator take it to be running
            # still. The allocators may refer to the graph, and only a capture that ends frees the generator.
            self._unfinished = graph
            with suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(self.device.index, pool)
            self._capture(torch.cuda.CUDAGraph(), None, lambda: [torch.zeros(1, device=self.device)])
            raise

    def _capture(
        self, graph: torch.cuda.CUDAGraph, pool: Any, work: Callable[[], list[Tensor]]
    ) -> list[Tensor]:
        with torch.cuda.stream(self._stream):
            graph.capture_begin(pool, capture_error_mode="thread_local")  # other threads may use the GPU
            try:
                return work()
            finally:
                graph.capture_end()


_recorder = cache(_Recorder)
