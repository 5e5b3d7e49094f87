"""Which files of a result folder a run wrote, so that the run which replaces it can remove them.

The record is a hidden file that lists them with their checksums. A file that is not listed, or that has been
changed since, is the user's and is never removed.
"""

import json
import os
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from torchaam.cli.settings import Settings
from torchaam.files import atomic


def checksum(file: str | Path) -> str:
    crc = size = 0
    with open(os.path.expanduser(file), "rb") as stream:
        while block := stream.read(2**20):
            crc, size = zlib.crc32(block, crc), size + len(block)
    return f"{size}-{crc:08x}"


def checksums(folder: Path, files: Iterable[Path]) -> dict[str, str]:
    """Of those `files` that lie in `folder`, by their names in it."""
    start = os.path.join(os.path.abspath(folder), "")
    paths = {path for path in map(os.path.abspath, files) if path.startswith(start) and os.path.isfile(path)}
    return {path[len(start) :].replace(os.sep, "/"): checksum(path) for path in sorted(paths)}


def read_record(folder: Path, kind: str) -> dict[str, Any]:
    """A record has "files", their checksums by name, and whatever else its writer added."""
    with suppress(OSError, ValueError):
        record = json.loads(_file(folder, kind).read_bytes())
        if isinstance(record, dict) and isinstance(record.get("files"), dict):
            return record
    return {"files": {}}


def write_record(folder: Path, kind: str, files: dict[str, str], **more: Any) -> None:
    with atomic(_file(folder, kind)) as partial:
        partial.write_text(json.dumps(more | {"files": files}, indent=1) + "\n")


def replace_run(folder: Path, kind: str, settings: Settings, files: dict[str, str], **more: Any) -> None:
    """Record this run's `files`, and remove the others that the last run of this `kind` wrote."""
    remove_run(folder, kind, settings, kept=files)
    write_record(folder, kind, files, **more)


def remove_run(folder: Path, kind: str, settings: Settings, kept: Collection[str] = ()) -> None:
    """Remove a record and its files, except those that are `kept`, changed, or read by this run."""
    inside = folder.resolve()
    inputs = [path for path in _inputs(settings) if inside in path.parents]
    spelling = {name.casefold(): name for name in kept}
    for name, expected in read_record(folder, kind)["files"].items():
        file = inside / name
        if name in kept or inside not in file.resolve().parents or any(map(file.is_relative_to, inputs)):
            continue
        with suppress(OSError):  # it is gone already, or its folder holds more
            namesake = spelling.get(name.casefold())  # the same file, where letter case does not count
            if checksum(file) == expected and not (namesake and file.samefile(inside / namesake)):
                file.unlink()
                for parent in Path(name).parents[:-1]:
                    (inside / parent).rmdir()
    _file(folder, kind).unlink(missing_ok=True)


def _file(folder: Path, kind: str) -> Path:
    return folder / f".torchaam-{kind}.json"


def _inputs(settings: Settings) -> list[Path]:
    given = [vars(settings).get(name) for name in ("checkpoint", "images", "video", "points")]
    path = vars(settings).get("data", {}).get("path")
    return [Path(name).resolve() for name in [*given, *(path if isinstance(path, list) else [path])] if name]
