"""Where a command's results go. Earlier ones are replaced only on request."""

import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from torchaam.cli.console import is_first
from torchaam.cli.settings import Settings, as_yaml
from torchaam.data.formats.text import write_text
from torchaam.data.paths import some
from torchaam.errors import InputError
from torchaam.files import TEMPORARY, atomic

RUNS = Path("runs")
MODEL = "model.safetensors"


@contextmanager
def result_folder(settings: Settings, *names: str) -> Iterator[Path]:
    """The folder `out`, checked to be writable and free of `names`. Only the first process may use it."""
    with claimed_folder(settings, names[0] if names else settings.command) as folder:
        if is_first():
            check_free(folder, names, settings)
        yield folder


@contextmanager
def claimed_folder(settings: Settings, result: str) -> Iterator[Path]:
    """The folder `out`, in which no other run can write the same `result` during the block."""
    if not is_first():
        yield Path()
        return
    folder = fresh_folder(settings.command) if settings.out is None else Path(settings.out)
    is_new = settings.out is None or not os.path.exists(folder)
    try:
        _check_writable(folder)
        with _locked(folder, result):
            yield folder
    finally:
        if is_new:
            with suppress(OSError):  # it is removed only if it is empty
                folder.rmdir()


def check_free(folder: Path, names: Iterable[str], settings: Settings) -> None:
    taken = [folder / name for name in names if os.path.lexists(folder / name)]
    if taken and not settings.overwrite:
        raise InputError(f"{some(taken)}: already there; choose another out=, or set overwrite=true")


@contextmanager
def result_file(settings: Settings, name: str) -> Iterator[Path]:
    """For a command with one result: `out` itself if it has the suffix of `name`, else `name` in it."""
    out = Path(settings.out or "")
    if out.suffix.lower() == Path(name).suffix and not out.is_dir():
        settings, name = Settings(**vars(settings) | {"out": out.parent}), out.name
    with result_folder(settings, name) as folder:
        yield folder / name


def save_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        write_text(partial, [text])


def save_settings(folder: Path, settings: Settings) -> None:
    save_text(folder / f"{settings.command}.yaml", as_yaml(settings))


def newest_model() -> Path:
    if not (models := list(RUNS.glob(f"*/{MODEL}"))):
        raise InputError(f"there is no {RUNS}/*/{MODEL}; train a model first, or give checkpoint=")
    return max(models, key=os.path.getmtime)


def _check_writable(folder: Path) -> None:
    """Not with `tempfile`, which on Windows tries name after name for hours where writing is denied."""
    probe = folder / f"{TEMPORARY}{secrets.token_hex(6)}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        reason = "it is a file, and out= takes a folder" if os.path.isfile(folder) else error.strerror
        raise InputError(f"{folder}: cannot write there ({reason})") from None


@contextmanager
def _locked(folder: Path, result: str) -> Iterator[None]:
    """The system releases the lock when its process ends, so a killed run leaves nothing in the way."""
    file = folder / f".{result}.lock"
    lock = FileLock(file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder}: another run is writing there; wait, or choose another out=") from None
    except (NotImplementedError, OSError) as error:  # some network drives have no locks
        if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.ENOTSUP):
            raise
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove an open file; there, `release` removes it
            file.unlink()
        lock.release()


def fresh_folder(command: str, parent: Path = RUNS) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    numbers = count(1)
    while True:
        folder = parent / f"{command}-{next(numbers)}"
        with suppress(FileExistsError):  # two runs that start together cannot both make one folder
            folder.mkdir()
            return folder
