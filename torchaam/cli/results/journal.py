"""A growing file of rows that can be taken up again after any interruption.

Beside the rows lies a journal of JSON lines. Its first line says what the run is. Each further one is a
checkpoint: how much work is done, and the size and checksum of the rows up to there. The rows reach the disk
before their checkpoint does, so whatever follows the last checkpoint can be cut off and done again.
"""

import json
import os
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from torchaam.errors import InputError
from torchaam.files import flush

_INTERVAL = 0.5  # seconds between checkpoints; each waits some milliseconds for the disk


class Step(NamedTuple):
    """One piece of finished work."""

    header: str
    rows: str
    done: int  # images or frames, counted from the start of the run
    note: Any = None  # what the end of the run needs to know of these rows, in values that JSON holds
    state: Any = None  # what the next step needs, likewise
    files: Sequence[Path] = ()  # further files that the step wrote


class Journal:
    def __init__(self, rows: Path, path: Path) -> None:
        self.rows, self.path = rows, path
        # As of the last checkpoint:
        self.done, self.state = 0, None
        self.notes: list[Any] = []
        self._size = self._crc = self._journal_size = 0
        self._pending: list[Step] = []
        self._due = 0.0

    def begin(self, identity: dict[str, Any]) -> None:
        self._journal_size = _append(self.path, _line(identity))

    def read_identity(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError), open(self.path, "rb") as journal:
            return json.loads(journal.readline())
        return None

    def restore(self) -> None:
        """Go back to the last checkpoint whose rows are whole."""
        with open(self.path, "rb") as journal, open(self.rows, "rb") as rows:
            self._journal_size = len(journal.readline())
            for line in journal:
                try:
                    checkpoint = json.loads(line if line.endswith(b"\n") else b"")
                except ValueError:  # the run ended while it wrote this line
                    break
                crc = zlib.crc32(rows.read(checkpoint["size"] - self._size), self._crc)
                if crc != checkpoint["crc"]:
                    if rows.read(1) and journal.readline():  # the damage is not at the end
                        raise InputError(f"{self.rows}: has been changed, so the run cannot be resumed")
                    break
                self._advance(checkpoint, self._journal_size + len(line))
        self._cut_back()

    def add(self, step: Step) -> None:
        self._pending.append(step)
        if time.monotonic() >= self._due:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Put the steps that are waiting on the disk."""
        steps, self._pending = self._pending, []
        if not steps:
            return
        text = ("" if self._size else steps[0].header) + "".join(step.rows for step in steps)
        content = text.encode("utf-8", "surrogateescape")
        checkpoint = {
            "size": self._size + len(content),
            "crc": zlib.crc32(content, self._crc),
            "done": steps[-1].done,
            "state": steps[-1].state,
            "notes": [step.note for step in steps if step.note is not None],
        }
        try:
            flush([file for step in steps for file in step.files])
            _append(self.rows, content)
            journal_size = _append(self.path, _line(checkpoint))
        except BaseException:
            with suppress(OSError):  # a full disk leaves half a row
                self._cut_back()
            raise
        self._advance(checkpoint, journal_size)
        self._due = time.monotonic() + _INTERVAL

    def _advance(self, checkpoint: dict[str, Any], journal_size: int) -> None:
        self._size, self._crc, self._journal_size = checkpoint["size"], checkpoint["crc"], journal_size
        self.done, self.state = checkpoint["done"], checkpoint["state"]
        self.notes += checkpoint["notes"]

    def _cut_back(self) -> None:
        os.truncate(self.path, self._journal_size)
        os.truncate(self.rows, self._size)


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _append(path: Path, content: bytes) -> int:
    """Add `content` to the file on the disk, and return its new size."""
    try:
        with open(path, "ab") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            return file.tell()
    except OSError as error:  # a failed write does not name its file
        raise OSError(error.errno, error.strerror, str(path)) from None
