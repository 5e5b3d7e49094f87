"""The threads, devices and, under torchrun, processes that a command works with."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import TypeVar

import torch
import torch.distributed as dist

from torchaam.cli.console import progress_bar
from torchaam.cli.settings import Settings, check_number
from torchaam.errors import InputError
from torchaam.ops.devices import resolve_device
from torchaam.training.distributed import ProcessGroup

Result = TypeVar("Result")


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


def run_command(settings: Settings) -> int:
    """Run the command on its `threads`, and return its exit status."""
    run = import_module(f"torchaam.cli.commands.{settings.command}").run
    count = vars(settings).get("threads")
    check_number("threads", count, 1, 1024, whole=True)
    if count is None:
        return run(settings)
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        return run(settings)
    finally:
        torch.set_num_threads(before)


def own_device(name: str) -> str | torch.device:
    """Under torchrun, each process takes the GPU of its local rank. Otherwise auto stays auto."""
    device = resolve_device(str(name))
    if device.type == "cuda" and ProcessGroup.current().size > 1:
        device = resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(device)
        return device
    return name if name == "auto" else device


def in_batches(work: Callable[[slice], Result], batches: Sequence[slice], what: str) -> Iterator[Result]:
    """Deal consecutive `batches` out to the processes in turn. Each gets the results of all, in order."""
    group = ProcessGroup.current()
    with progress_bar() as progress:
        for first in range(0, len(batches), group.size):
            progress(what, batches[first].start, batches[-1].stop)
            turn = batches[first : first + group.size]
            yield from group.gather(work(turn[group.rank]) if group.rank < len(turn) else None)[: len(turn)]
