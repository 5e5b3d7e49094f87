"""Listing, ordering and naming files."""

import os
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence

PathLike = str | os.PathLike[str]
_DIGITS = re.compile(r"(\d{1,100})")


def natural_key(name: PathLike) -> tuple[list[str | int], str]:
    """A sort key that puts img2 before img10, whatever the letter case."""
    name = os.fspath(name)
    pieces = _DIGITS.split(name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def folded(name: str) -> str:
    """A key for names in any letter case. An accent may be part of its letter, or a character of its own."""
    return unicodedata.normalize("NFC", name).casefold()


def suffix_of(name: PathLike) -> str:
    return os.path.splitext(name)[1].lower()


def list_files(folder: PathLike, suffixes: Container[str] | None, depth: int | None = None) -> list[str]:
    """Visible files with one of `suffixes` (None is any), at most `depth` folders down, unordered."""
    found, seen = [], set()
    queue = [(os.fspath(folder), 0)]
    for current, level in queue:
        real = os.path.realpath(current)
        if real in seen:  # links may form a loop
            continue
        seen.add(real)
        _, folders, files = next(os.walk(current), ("", [], []))
        prefix = os.path.join(current, "")
        visible = [name for name in files if name[0] != "."]
        found += [prefix + name for name in visible if suffixes is None or suffix_of(name) in suffixes]
        if depth is None or level < depth:
            queue += [(prefix + name, level + 1) for name in sorted(folders) if name[0] != "."]
    return found


def common_folder(paths: Iterable[PathLike]) -> str:
    """The folder that all `paths` share, with a final separator; "" if they lie on different drives."""
    folders = {os.path.abspath(folder) for folder in {os.path.dirname(path) for path in paths}}
    try:
        return os.path.join(os.path.commonpath(list(folders)), "")
    except ValueError:
        return ""


def relative_names(paths: Iterable[PathLike]) -> list[str]:
    """Each path below the `common_folder`, with forward slashes."""
    absolute = [os.path.abspath(path) for path in paths]
    start = len(common_folder(absolute))
    return [path[start:].replace(os.sep, "/") for path in absolute]


def seen_from(folder: PathLike, path: PathLike) -> str:
    """`path` as a file in `folder` must name it: relative, unless it lies on another drive."""
    parent, name = os.path.split(path)
    target = os.path.join(os.path.realpath(parent), name)
    try:
        return os.path.relpath(target, os.path.realpath(folder)).replace(os.sep, "/")
    except ValueError:
        return os.path.normpath(target).replace(os.sep, "/")


def some(names: Sequence[object], limit: int = 5) -> str:
    """The first few of `names`, for a message."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + rest
