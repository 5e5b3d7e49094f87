"""Which image a name in an annotation file means."""

import glob
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchaam.data.images import IMAGE_SUFFIXES
from torchaam.data.paths import PathLike, list_files, suffix_of


def _parts(name: str) -> list[str]:
    """The folders and file name, free of what differs between machines."""
    plain = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return [part.strip() for part in plain.split("/") if part not in ("", ".", "..")] or [""]


def _stem(name: str) -> str:
    return os.path.splitext(name)[0] if suffix_of(name) in IMAGE_SUFFIXES else name


def match_names(names: Iterable[str], paths: Iterable[PathLike]) -> dict[str, list[int]]:
    """Per name, the indices of the paths that it fits best: none, one, or several if it is ambiguous.

    Letter case and extension may differ. The more of a name's last folders agree, the better the fit.
    """
    files = [os.path.abspath(path) for path in paths]
    endings: dict[tuple[str, ...], list[int]] = {}
    for index, file in enumerate(files):
        *folders, last = _parts(file)
        for start in range(len(folders) + 1):
            endings.setdefault((*folders[start:], _stem(last)), []).append(index)
    matches: dict[str, list[int]] = {}
    strength: dict[str, tuple[int, bool]] = {}
    for name in dict.fromkeys(names):
        *folders, last = _parts(name)
        keys = ((*folders[start:], _stem(last)) for start in range(len(folders) + 1))
        key = next((key for key in keys if key in endings), ())
        found = endings.get(key, [])
        same_suffix = [index for index in found if suffix_of(files[index]) == suffix_of(last)]
        found = same_suffix or found
        if len(found) > 1:
            ending = os.sep + os.path.normpath(name)
            found = [index for index in found if files[index].endswith(ending)] or found
            # "a.jpg" is the one at the top, if others lie in folders below it.
            top = min(found, key=lambda index: len(files[index]))
            below = files[top][: -len(ending)] + os.sep
            if files[top].endswith(ending) and all(files[index].startswith(below) for index in found):
                found = [top]
        matches[name], strength[name] = found, (len(key), bool(same_suffix))
    # If a/1.jpg is gone, it must not take b/1.jpg from the name that means it.
    best: dict[int, tuple[int, bool]] = {}
    for name, found in matches.items():
        for index in found:
            best[index] = max(best.get(index, (0, False)), strength[name])
    return {name: [i for i in found if best[i] == strength[name]] for name, found in matches.items()}


def locate(
    names: Iterable[str], folder: Path, images: list[str] | None
) -> tuple[dict[str, list[str]], list[str]]:
    """Per name, the files that an annotation in `folder` may mean; and the images that were searched.

    Only `images` are searched if given. Otherwise it is the nearest place that holds any of the
    names, so that one missing image is never replaced by its namesake in another set.
    """
    names = list(dict.fromkeys(names))
    exact = {}
    if images is None:
        for name in names:
            file = os.path.join(folder, name.replace("\\", "/"))
            if suffix_of(name) and os.path.isfile(file):
                exact[name] = [_tidy(file)]
        if len(exact) == len(names):
            return exact, []
    for files in _places(folder, names) if images is None else [images]:
        matches = match_names(names, files)
        if exact or any(matches.values()):
            return {name: [files[index] for index in found] for name, found in matches.items()} | exact, files
    return {name: [] for name in names}, []


def _tidy(file: str) -> str:
    """`file` without its .. steps, unless a link gives them another meaning."""
    tidy = os.path.normpath(file)
    return tidy if tidy == file or (os.path.exists(tidy) and os.path.samefile(tidy, file)) else file


def _places(folder: Path, names: list[str]) -> Iterator[list[str]]:
    if not any("/" in name or "\\" in name for name in names):
        yield list_files(folder, IMAGE_SUFFIXES, depth=0)
    yield list_files(folder, IMAGE_SUFFIXES, depth=4)
    parent = os.path.normpath(folder / os.pardir)
    yield list_files(parent, IMAGE_SUFFIXES, depth=0)
    # labels/train beside images/train
    pattern = os.path.join(glob.escape(parent), os.pardir, "*", glob.escape(folder.absolute().name))
    twins = [os.path.normpath(twin) for twin in glob.glob(pattern)]
    yield list_files(parent, IMAGE_SUFFIXES, depth=2)
    yield [file for twin in twins for file in list_files(twin, IMAGE_SUFFIXES, depth=0)]
