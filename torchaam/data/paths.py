"""Listing, ordering and naming files."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

PathLike = str | os.PathLike[str]
_DIGITS = re.compile(r"(\d+)")


def natural_key(name: PathLike) -> tuple[list[str | int], str]:
    """A sort key that puts img2 before img10, whatever the letter case."""
    name = os.fspath(name)
    pieces = _DIGITS.split(name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def suffix_of(name: PathLike) -> str:
    return os.path.splitext(name)[1].lower()


def list_files(folder: PathLike, suffixes: Collection[str], depth: int | None = None) -> list[str]:
    """Visible files with one of `suffixes`, at most `depth` folders below `folder`, unordered."""
    found, seen = [], set()
    queue = [(os.fspath(folder), 0)]
    for current, level in queue:
        real = os.path.realpath(current)
        if real in seen:  # links may form a loop
            continue
        seen.add(real)
        _, folders, files = next(os.walk(current), ("", [], []))
        prefix = os.path.join(current, "")
        found += [prefix + name for name in files if name[0] != "." and suffix_of(name) in suffixes]
        if depth is None or level < depth:
            queue += [(prefix + name, level + 1) for name in sorted(folders) if name[0] != "."]
    return found


def relative_names(paths: Iterable[PathLike]) -> list[str]:
    """Each path relative to the folder that all share, with forward slashes."""
    absolute = [os.path.abspath(path) for path in paths]
    if not absolute:
        return []
    common = os.path.join(os.path.commonpath(list({os.path.dirname(path) for path in absolute})), "")
    return [path[len(common) :].replace(os.sep, "/") for path in absolute]


def seen_from(folder: Path, path: PathLike) -> str:
    """`path` as a file in `folder` must name it."""
    parent, name = os.path.split(path)
    return Path(os.path.relpath(os.path.realpath(parent), os.path.realpath(folder)), name).as_posix()


def some(names: Sequence[object], limit: int = 5) -> str:
    """The first few of `names`, for a message."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + rest
