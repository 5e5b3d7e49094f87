"""The images of a project, and which of them each entry belongs to after files have changed."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from torchaam.annotate.project.entry import Entry
from torchaam.data.images import find_images, read_header
from torchaam.data.images.names import file_version, locate
from torchaam.data.images.opening import blamed
from torchaam.data.paths import PathLike, common_folder, seen_from
from torchaam.errors import InputError

# A large file is told by so many blocks of so many bytes, spread over all of it. Its ends alone would not
# do: uncompressed X-rays begin and end with the same black.
_BLOCKS, _BLOCK = 64, 65_536


class ImageList:
    """The images that a file, a folder or a glob names, as seen from a labels file in `home`."""

    def __init__(self, source: PathLike, home: Path) -> None:
        self.source, self.home = os.path.abspath(os.path.expanduser(source)), home
        paths = [os.fspath(path) for path in find_images(self.source)]
        root = os.path.join(self.source, "") if os.path.isdir(self.source) else common_folder(paths)
        self.paths = {path[len(root) :].replace(os.sep, "/"): path for path in paths}
        self.names = list(self.paths)
        self._seen_from_home = lru_cache(None)(lambda folder: seen_from(home, os.path.join(folder, "")))

    def path(self, name: str) -> str:
        """Only a name in the list leads to a file."""
        if name not in self.paths:
            raise InputError(f"{name}: not among the project's images")
        return self.paths[name]

    def new_entry(self, number: int, name: str) -> Entry:
        header = read_header(self.path(name))
        entry = Entry(number, name, "", "", header.upright, header.orientation != 1, header.scale)
        return self.linked(entry, name)

    def linked(self, entry: Entry, name: str) -> Entry:
        """`entry` as that of the image `name`; the very same if nothing changes."""
        path = self.path(name)
        folder, file = os.path.split(path)
        relative, stamp = f"{self._seen_from_home(folder)}/{file}".removeprefix("./"), _stamp(path)
        if (entry.name, entry.path, entry.stamp, entry.presence) == (name, relative, stamp, "listed"):
            return entry
        mark = fingerprint(path)
        return replace(entry, name=name, path=relative, fingerprint=mark, stamp=stamp, presence="listed")

    def relinked(self, entries: Iterable[Entry]) -> list[Entry]:
        """Each entry with the image that it was made on, whatever that is called now."""
        found, lost, free = [], [], dict(self.paths)
        for entry in sorted(entries, key=lambda entry: entry.presence != "listed"):
            if entry.name in free and is_file_of(entry, free[entry.name]):
                found.append(self.linked(entry, entry.name))
                del free[entry.name]
            else:
                lost.append(entry)
        names = _by_fingerprint(free, {entry.fingerprint.partition("-")[0] for entry in lost})
        for entry in lost:
            if names[entry.fingerprint]:
                found.append(self.linked(entry, names[entry.fingerprint].pop(0)))
            elif is_file_of(entry, os.path.join(self.home, entry.path)):
                found.append(replace(entry, presence="elsewhere"))
            else:
                found.append(replace(entry, presence="missing"))
        return found


def fingerprint(path: str) -> str:
    """The file's length and a hash of its contents; for a page of a stack, also its number."""
    file, page = locate(path)
    return _file_fingerprint(file, _stamp(path)) + ("" if page is None else f"-{page}")


def is_file_of(entry: Entry, path: str) -> bool:
    """An entry with no fingerprint, which was written into the labels file by hand, takes any."""
    try:
        return _stamp(path) == entry.stamp or entry.fingerprint in (fingerprint(path), "")
    except InputError:
        return False


def _stamp(path: str) -> tuple[int, ...]:
    with blamed(path):
        return file_version(locate(path)[0])


@lru_cache(maxsize=256)
def _file_fingerprint(file: str, version: tuple[int, ...]) -> str:
    digest = hashlib.sha256()
    with blamed(file), open(file, "rb") as stream:
        length = stream.seek(0, os.SEEK_END)
        step = max(_BLOCK, (length - _BLOCK) // (_BLOCKS - 1))
        for start in range(0, length, step):
            stream.seek(start)
            digest.update(stream.read(_BLOCK))
    return f"{length}-{digest.hexdigest()[:24]}"


def _by_fingerprint(paths: dict[str, str], lengths: set[str]) -> defaultdict[str, list[str]]:
    """The names of those of `paths` whose files have one of the `lengths`. No other is read."""
    names = defaultdict(list)
    for name, path in paths.items() if lengths else ():
        with suppress(InputError, OSError):
            if str(os.path.getsize(locate(path)[0])) in lengths:
                names[fingerprint(path)].append(name)
    return names
