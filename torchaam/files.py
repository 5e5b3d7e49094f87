"""Writing files whole or not at all, also if the process is killed or the power fails."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

TEMPORARY = ".partial-"  # how the name of a file begins until it is whole
# A flush takes milliseconds, but those that wait together share one write to the disk.
_FLUSHES_AT_ONCE = 64
_watchers: dict[object, list[Path]] = {}


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds."""
    with atomic_all([path]) as (partial,):
        yield partial


@contextmanager
def atomic_all(paths: Iterable[str | os.PathLike[str]]) -> Iterator[list[Path]]:
    """As `atomic`, for many files: none appears until all are written, and they are flushed together."""
    targets = [Path(path) for path in paths]
    for folder in {path.parent for path in targets}:
        folder.mkdir(parents=True, exist_ok=True)
    partials = [path.with_name(f"{TEMPORARY}{secrets.token_hex(6)}{path.suffix}") for path in targets]
    try:
        yield partials
        flush(partials)
        publish(dict(zip(partials, targets)))
    except BaseException:
        for partial in partials:
            with suppress(OSError):  # the first error is the one to report
                partial.unlink()
        raise


def flush(files: Sequence[Path]) -> None:
    """Wait until the files are on the disk. One that is renamed before that may be empty after a crash."""

    def one(file: Path) -> None:
        with open(file, "r+b", buffering=0) as stream:  # Windows flushes only what is open for writing
            os.fsync(stream.fileno())

    if len(files) == 1:
        one(files[0])
    else:
        with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as pool:
            list(pool.map(one, files))


def publish(names: dict[Path, Path]) -> None:
    """Give flushed files their final names."""
    for source, target in names.items():
        source.replace(target)
    for folder in {target.parent for target in names.values()}:
        with suppress(OSError):  # Windows and some network drives cannot flush a folder
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    for written in list(_watchers.values()):
        written.extend(names.values())


@contextmanager
def watching() -> Iterator[list[Path]]:
    """Yield a list that collects the files which this process publishes during the block."""
    key = object()
    _watchers[key] = []
    try:
        yield _watchers[key]
    finally:
        del _watchers[key]
