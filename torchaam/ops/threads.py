"""Work on several threads, within the bound of `torch.set_num_threads`."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from threading import Event, current_thread
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
_NAME = "torchaam"
_SHARED_SIZE = 1 << 16  # elements of a tensor, from which torch shares an operation among all its threads


@lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(threads, _NAME)


def thread_count() -> int:
    """How many threads to share work among: one, inside work that is already shared."""
    return 1 if current_thread().name.startswith(_NAME) else torch.get_num_threads()


def parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterable[Result]:
    """Results in order, computed only a little ahead of their use so that memory stays flat."""
    threads = thread_count() if len(items) > 1 else 1
    return map(work, items) if threads == 1 else _ahead(work, items, threads)


def _ahead(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Result]:
    pool = _pool(threads, os.getpid())
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def spans(count: int, most: int) -> list[slice]:
    """Cut range(count) into even slices of at most `most`."""
    parts = -(-count // max(most, 1))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def share(work: Callable[[slice], object], count: int, least: int = 8) -> None:
    """Run `work` on one slice of range(count) per thread."""
    list(parallel(work, spans(count, max(least, -(-count // thread_count())))))


@contextmanager
def without_spinning() -> Iterator[None]:
    """Meanwhile torch's threads sleep between operations, and leave the cores to whatever has work to do.

    On Linux they spin for milliseconds by default, which on busy cores holds up the very thread that they
    wait for. GNU OpenMP reads OMP_WAIT_POLICY only as torch is imported. But it also stops spinning while it
    has more threads than there are cores (see GOMP_SPINCOUNT in its manual), so it is given idle ones.
    """
    workers = torch.get_num_threads() - 1
    if sys.platform != "linux" or not workers or os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}:
        yield
        return
    done, holders = Event(), math.ceil(len(os.sched_getaffinity(0)) / workers)

    def hold_workers() -> None:
        """OpenMP starts a set of workers for each thread that uses it, and ends them with that thread."""
        torch.ones(_SHARED_SIZE, device="cpu")
        done.wait()

    with ThreadPoolExecutor(holders) as pool:
        try:
            for _ in range(holders):
                pool.submit(hold_workers)
            yield
        finally:
            done.set()
