"""What benchmarks/scaling.py times: every command and every Python call, and their generated inputs."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Row(NamedTuple):
    title: str
    usual: int  # the size that users mostly bring
    unit: str
    # From a size, and without being timed: a command's words, or a function that makes the call.
    prepare: Callable[[int], Any]
    decoding: Callable[[int], Callable[[], Any]] | None = None  # likewise, for decoding that input alone
    least: int = 1  # the size of the run that warms up
    extra: str | None = None  # that it needs
