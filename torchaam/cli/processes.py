"""The threads, devices and, under torchrun, processes that a command works with."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as dist

from torchaam.cli.console import progress_bar
from torchaam.cli.settings import check_number
from torchaam.errors import InputError
from torchaam.ops.devices import resolve_device
from torchaam.ops.threads import spans
from torchaam.training.distributed import ProcessGroup

Result = TypeVar("Result")
BATCH = 1000  # items that a process holds at once


@contextmanager
def joined(allowed: bool) -> Iterator[None]:
    """Join the processes that torchrun started, if it did."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield
        return
    if not allowed:
        raise InputError("this command runs in one process; start it without torchrun")
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    if dist.get_rank():
        logging.getLogger("torchaam").setLevel(logging.ERROR)  # the first process gives the same notes
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, dist.DistError) and "gloo" not in str(error).lower():
            raise
        raise ConnectionError(f"lost another process of this run ({str(error).splitlines()[0]})") from None
    dist.destroy_process_group()


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    check_number("threads", count, 1, 1024, whole=True)
    if count is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def own_device(name: str) -> torch.device:
    """Under torchrun, each process takes the GPU of its local rank."""
    device = resolve_device(str(name))
    if device.type == "cuda" and ProcessGroup.current().size > 1:
        device = resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(device)
    return device


def in_batches(work: Callable[[slice], Result], count: int, what: str) -> Iterator[Result]:
    """Share range(count) among the processes. Each gets the results of all, in order."""
    team = ProcessGroup.current()
    with progress_bar() as progress:
        for span in spans(count, BATCH * team.size):
            progress(what, span.start, count)
            start, stop = (
                span.start + (span.stop - span.start) * rank // team.size
                for rank in (team.rank, team.rank + 1)
            )
            results = team.gather(work(slice(start, stop)) if start < stop else None)
            yield from (result for result in results if result is not None)
