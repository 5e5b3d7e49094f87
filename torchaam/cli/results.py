"""Where a command's results go. Earlier ones are replaced only on request."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from torchaam.cli.console import is_first
from torchaam.cli.settings import Settings, as_yaml
from torchaam.data.formats.text import write_text
from torchaam.data.paths import some
from torchaam.errors import InputError
from torchaam.files import atomic

RUNS = Path("runs")
MODEL = "model.safetensors"


@contextmanager
def result_folder(settings: Settings, *names: str) -> Iterator[Path]:
    """The folder `out`, checked to be writable and free of `names`. Only the first process may use it."""
    if not is_first():
        yield Path()
        return
    folder = _fresh(settings.command) if settings.out is None else Path(settings.out)
    is_new = settings.out is None or not folder.exists()
    taken = [folder / name for name in names if os.path.lexists(folder / name)]
    if taken and not settings.overwrite:
        raise InputError(f"{some(taken)}: already there; choose another out=, or set overwrite=true")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file, and out= takes a folder" if folder.is_file() else error.strerror
        raise InputError(f"{folder}: cannot write there ({reason})") from None
    try:
        yield folder
    finally:
        if is_new:
            with suppress(OSError):  # only an empty one goes
                folder.rmdir()


@contextmanager
def result_file(settings: Settings, name: str) -> Iterator[Path]:
    """For a command with one result: `out` itself if it has the suffix of `name`, else `name` in it."""
    out = Path(settings.out or "")
    if out.suffix.lower() == Path(name).suffix and not out.is_dir():
        settings, name = Settings(**vars(settings) | {"out": out.parent}), out.name
    with result_folder(settings, name) as folder:
        yield folder / name


@contextmanager
def spread(runs: Sequence[Settings], is_sweep: bool) -> Iterator[None]:
    """Give each run of a sweep a numbered folder in `out`."""
    if not is_sweep:
        yield
        return
    with result_folder(runs[0], *map(str, range(len(runs)))) as folder:
        for number, settings in enumerate(runs):
            settings.out = str(folder / str(number))
        yield


def save_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        write_text(partial, [text])


def save_settings(folder: Path, settings: Settings) -> None:
    save_text(folder / f"{settings.command}.yaml", as_yaml(settings))


def newest_model() -> Path:
    if not (models := list(RUNS.glob(f"*/{MODEL}"))):
        raise InputError(f"there is no {RUNS}/*/{MODEL}; train a model first, or give checkpoint=")
    return max(models, key=os.path.getmtime)


def _fresh(command: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    numbers = count(1)
    while True:
        folder = RUNS / f"{command}-{next(numbers)}"
        with suppress(FileExistsError):  # making it is the test, so two runs at once get different ones
            folder.mkdir()
            return folder
