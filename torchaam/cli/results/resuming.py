"""Runs of `predict` and `track`, which keep their rows as they go and can be finished with `resume=true`."""

import hashlib
import json
import os
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import list2cmdline
from typing import Any, TextIO

import torch

from torchaam import __version__
from torchaam.cli.console import is_first, say
from torchaam.cli.results import check_free, claimed_folder
from torchaam.cli.results.journal import Journal
from torchaam.cli.results.predictions import PREDICTIONS, RECORD
from torchaam.cli.results.records import checksum, checksums, read_record, replace_run
from torchaam.cli.settings import Settings
from torchaam.data.images import image_file
from torchaam.data.paths import some
from torchaam.errors import InputError
from torchaam.files import TEMPORARY, publish

PARTIAL = "predictions.partial.csv"
_WORK = ".predictions.partial"  # a folder for the journal, and for overlays until the run is complete
_FREE = ("command", "sweep", "checkpoint", "out", "overwrite", "resume", "threads")  # no effect on results
# What a run may write beside predictions.csv, depending on its settings.
_OPTIONAL = [
    *("overlays/**/*.png", "overlay.mp4", "tracks.png", "pts/**/*.pts"),
    *(f"predictions.{suffix}" for suffix in ("tps", "xml", "json", "results.json", "deeplabcut.csv")),
    *("predictions.slp", "predictions.sliders.csv"),
]


@contextmanager
def prediction_folder(settings: Settings, *names: str) -> Iterator[Path]:
    """As `result_folder`, for predictions.csv and further `names`."""
    check_has_out(settings)
    with claimed_folder(settings, PREDICTIONS) as folder:
        if is_first():
            check_results(folder, settings, names)
        yield folder


def check_has_out(settings: Settings) -> None:
    if settings.resume and settings.out is None:
        raise InputError("resume=true needs out=, the folder of the run that is to be finished")


def check_results(folder: Path, settings: Settings, names: Sequence[str]) -> None:
    """Refuse to replace predictions.csv, the further `names` or an unfinished run, unless asked to."""
    if not os.path.lexists(folder / PARTIAL):  # a run that is complete already may be resumed too
        own = _results(read_record(folder, RECORD)) if settings.resume else []
        check_free(folder, [name for name in (PREDICTIONS, *names) if name not in own], settings)
    elif not (settings.resume or settings.overwrite):
        raise InputError(
            f"{folder / PARTIAL}: an unfinished run is there; "
            "finish it with resume=true, or start again with overwrite=true"
        )


def identity_of(
    settings: Settings, device: torch.device, inputs: dict[str, Any], free: Sequence[str]
) -> dict[str, Any]:
    """What must not change within a run, each under the words that name it in a message.

    That is the model, the `inputs`, and every setting but the `free` ones, which are the inputs' paths.
    """
    identity = {"the command": settings.command, "torchaam's version": __version__}
    for name, value in (vars(settings) | {"device": device.type}).items():
        if name not in (*_FREE, *free):
            identity[f"{name}="] = value if isinstance(value, str) else json.dumps(value).replace(" ", "")
    for what, value in ({"the model": checksum(settings.checkpoint)} | inputs).items():
        identity[what] = hashlib.sha256(json.dumps(value).encode()).hexdigest()
    return identity


def file_sizes(paths: Sequence[Path]) -> list[int]:
    """The bytes of each image, to notice one that is replaced. Its date would change with every copy.

    The pages of a stack share its size. An image that is gone has none.
    """
    files = [image_file(path) for path in paths]
    sizes = dict.fromkeys(files, 0)
    for file, pages in Counter(files).items():
        with suppress(OSError):
            sizes[file] = os.path.getsize(file) // pages
    return [sizes[file] for file in files]


class ResumableRun:
    """Use it in a `with` block: add steps to `journal` from `journal.done` on, and then call `finish`."""

    def __init__(self, folder: Path, settings: Settings, identity: dict[str, Any]) -> None:
        self.folder, self.settings, self.identity = folder, settings, identity
        self.work = folder / _WORK
        self.journal = Journal(folder / PARTIAL, self.work / "journal.jsonl")
        self.summary: Any = None  # what `finish` was given, once the run is complete

    def __enter__(self) -> "ResumableRun":
        partial = self.journal.rows
        if self.settings.resume and partial.exists():
            self._check_same(self.journal.read_identity(), partial)
            self.journal.restore()
            self._remove_temporary_files()
            say(f"Resuming {partial}: {self.journal.done} are done")
            return self
        if os.path.lexists(partial):
            say(f"Starting again: overwrite=true discards {partial}")
        self._discard()
        if self.settings.resume and self._is_complete():
            say("The run is complete already")
        else:
            self.work.mkdir()
            self.journal.begin(self.identity)
        return self

    def __exit__(self, *_: object) -> None:
        if self.summary is not None:
            return
        with suppress(OSError):  # the error that ended the run is the one to report
            self.journal.checkpoint()
        if not self.journal.done:
            self._discard()
            return
        out = [f"out={self.settings.sweep or self.folder}"]
        print(
            f"{self.journal.rows} keeps the rows so far. To finish the run, repeat the command with "
            f"resume=true {shlex.join(out) if os.name == 'posix' else list2cmdline(out)}",
            file=sys.stderr,
        )

    def open_rows(self) -> TextIO:
        self.journal.checkpoint()
        return open(self.journal.rows, encoding="utf-8", errors="surrogateescape", newline="")

    def finish(
        self,
        summary: Any,
        staged: Iterable[str] = (),
        written: Iterable[Path] = (),
        is_complete: bool = True,
        rows: Path | None = None,
    ) -> None:
        """Put the results in place. If this is interrupted, a resumed run can do it again.

        Args:
            summary: what the command reports at its end, in values that JSON holds.
            staged: names of files in `work`, which move into the folder.
            written: files that are in the folder already.
            is_complete: false where a result could not be written.
            rows: the file that becomes predictions.csv, if not the journal's rows as they are.
        """
        self.journal.checkpoint()
        moves = {self.work / name: self.folder / name for name in staged}
        for parent in {target.parent for target in moves.values()}:
            parent.mkdir(parents=True, exist_ok=True)
        # A file that has moved already is renamed to itself, so that it counts as written by this run.
        publish({source if source.exists() else target: target for source, target in moves.items()})
        files = checksums(self.folder, [*moves.values(), *written])
        rows = rows or self.journal.rows
        files[PREDICTIONS] = checksum(rows)
        identity = self.identity if is_complete else {}
        replace_run(self.folder, RECORD, self.settings, files, identity=identity, summary=summary)
        publish({rows: self.folder / PREDICTIONS})
        self.summary = summary
        self._discard()
        if self.settings.overwrite:
            found = [file for pattern in _OPTIONAL for file in self.folder.glob(pattern) if file.is_file()]
            if others := [file for file in found if file.relative_to(self.folder).as_posix() not in files]:
                say(f"Not from this run, and kept because they may be yours: {some(sorted(others))}")

    def _is_complete(self) -> bool:
        record, result = read_record(self.folder, RECORD), self.folder / PREDICTIONS
        if result.exists() and not self.settings.overwrite:
            self._check_same(record.get("identity", {}), result)
        is_whole = all((self.folder / name).exists() for name in record["files"])
        if is_whole and record.get("identity") == self.identity:
            self.summary = record["summary"]
            return True
        check_free(self.folder, _results(record), self.settings)
        return False

    def _check_same(self, earlier: dict[str, Any] | None, file: Path) -> None:
        again = "or start again with overwrite=true and without resume=true"
        if earlier is None:
            raise InputError(
                f"{file}: cannot be resumed without its folder {self.work}; put that back, {again}"
            )
        changes = [
            f"{what}{earlier[what]} (now {value})" if what.endswith("=") else what
            for what, value in self.identity.items()
            if earlier.get(what, value) != value
        ]
        if changes:
            raise InputError(
                f"{file}: cannot be resumed, because its run differs in {' and '.join(changes)}; "
                f"repeat that run's command, {again}"
            )

    def _remove_temporary_files(self) -> None:
        """A run that is killed while it writes another format leaves that format's temporary files."""
        for pattern in ("pts/**/{}*", "{}*.tps", "{}*.xml", "{}*.json"):
            for file in self.folder.glob(pattern.format(TEMPORARY)):
                file.unlink()

    def _discard(self) -> None:
        self.journal.rows.unlink(missing_ok=True)
        shutil.rmtree(self.work, ignore_errors=True)


def _results(record: dict[str, Any]) -> list[str]:
    """The recorded files and folders at the top of the result folder."""
    return sorted({name.split("/")[0] for name in record["files"]})
