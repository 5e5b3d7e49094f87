"""The folder of a sweep, which holds a numbered folder for each run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchaam.cli.console import is_first
from torchaam.cli.results import check_free, claimed_folder
from torchaam.cli.results.records import checksums, read_record, remove_run, replace_run
from torchaam.cli.settings import Settings
from torchaam.files import watching

_OF_HYDRA = "multirun.yaml"  # where its sweeper saves the settings


@contextmanager
def sweep_folder(settings: Settings, count: int, sweep_id: str) -> Iterator[Path]:
    """The folder `out` for `count` runs. With `overwrite`, the runs of an earlier sweep are removed after."""
    resumes = vars(settings).get("resume", False)
    with claimed_folder(settings, _OF_HYDRA) as folder:
        if not resumes:
            check_free(folder, [*map(str, range(count)), _OF_HYDRA], settings)
        before, is_complete = set(os.listdir(folder)), False
        try:
            yield folder
            is_complete = True
        finally:
            runs = [run for run in folder.iterdir() if run.name.isdecimal() and run.is_dir()]
            ids = {run: read_record(run, _kind(settings)).get("sweep") for run in runs}
            # Earlier runs stay if this sweep has no result, or if it may have yet to resume them.
            replaces = settings.overwrite and sweep_id in ids.values() and (is_complete or not resumes)
            for run, own_id in ids.items():
                is_stale = replaces and own_id not in (None, sweep_id)
                if is_stale:
                    remove_run(run, _kind(settings), settings)
                if is_stale or run.name not in before:
                    with suppress(OSError):  # it is removed only if it is empty
                        run.rmdir()
            if _OF_HYDRA not in before and not any(run.exists() for run in runs):
                (folder / _OF_HYDRA).unlink(missing_ok=True)


@contextmanager
def recorded_run(settings: Settings, sweep_id: str) -> Iterator[None]:
    """Record which sweep the run belongs to, and what it writes."""
    with watching() as written:
        yield
    if is_first():
        folder, kind = Path(settings.out), _kind(settings)
        files = checksums(folder, written)
        if not files:  # a resumed run that was complete already
            files = read_record(folder, kind)["files"]
        replace_run(folder, kind, settings, files, sweep=sweep_id)


def _kind(settings: Settings) -> str:
    return f"{settings.command}-sweep"
