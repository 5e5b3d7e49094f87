"""A process that does the `Jobs`, so that training never holds up the page.

Calls and answers are pickled through its standard input and output, which only its parent holds. It ends when
that input does, so a killed server leaves nothing behind. (`multiprocessing` would run the caller's main
module again, and hand tensors over through shared memory, which containers keep small.)
"""

import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import torch

from torchaam.annotate.learning.jobs import Interrupted, Jobs, Setup
from torchaam.errors import InputError

_NICENESS = 5  # the page's work goes first, but other programs do not starve the training


class WorkerError(RuntimeError):
    """A job failed for a reason that is not the input's, or the process ended."""


class Worker:
    def __init__(self, setup: Setup, given_ids: tuple[int, ...]) -> None:
        paths = os.pathsep.join(path or os.getcwd() for path in sys.path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OMP_WAIT_POLICY": "passive", **os.environ, "PYTHONPATH": paths},
            start_new_session=True,  # Ctrl-C is for the parent, which then ends this one
        )
        self._sending, self._calls = threading.Lock(), 0
        self._send((setup, given_ids))

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self,
        job: str,
        *arguments: Any,
        report: Callable[[str, int, int], None] = lambda *_: None,
        started: Callable[[], None] = lambda: None,
    ) -> Any:
        """Run a method of `Jobs`, and wait for its result. It can be interrupted once it has `started`."""
        assert self._process.stdout is not None
        self._calls += 1
        self._send((self._calls, job, arguments))
        started()
        while True:
            try:
                kind, value = pickle.load(self._process.stdout)
            except (EOFError, pickle.UnpicklingError, ValueError):
                self.close()
                raise WorkerError("the training process ended; the computer may be out of memory") from None
            if kind == "result":
                return value
            if kind == "error":
                raise value
            report(*value)

    def interrupt(self) -> None:
        """Ask the present job to give up. One that is already over is not mistaken for the next."""
        self._send((self._calls, None, ()))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                stream.close()

    def _send(self, message: Any) -> None:
        assert self._process.stdin is not None
        with self._sending, suppress(OSError, ValueError):  # waiting for the answer shows that it has ended
            _write(self._process.stdin, message)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among them
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    logging.getLogger("torchaam").setLevel(logging.ERROR)  # every model would repeat the same notes
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    interrupted: set[int] = set()
    threading.Thread(target=_listen, args=(calls, interrupted), daemon=True).start()
    setup, given_ids = calls.get()
    torch.set_num_threads(setup.threads or max(1, torch.get_num_threads() - 1))
    jobs, number = Jobs(setup, given_ids), 0
    jobs.report = lambda *progress: _write(answers, ("progress", progress))
    jobs.is_wanted_elsewhere = lambda: number in interrupted
    while True:
        number, job, arguments = calls.get()
        try:
            answer = "result", getattr(jobs, job)(*arguments)
        except (Interrupted, InputError, OSError) as error:
            answer = "error", error
        except Exception as error:
            traceback.print_exc()
            answer = "error", WorkerError(f"{type(error).__name__}: {error}")
        _write(answers, answer)


def _listen(calls: queue.SimpleQueue[Any], interrupted: set[int]) -> None:
    try:
        calls.put(pickle.load(sys.stdin.buffer))
        while True:
            number, job, _ = message = pickle.load(sys.stdin.buffer)
            if job is None:
                interrupted.add(number)
            else:
                calls.put(message)
    finally:
        os._exit(0)


def _write(stream: IO[bytes], message: Any) -> None:
    stream.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    stream.flush()
