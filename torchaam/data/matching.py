"""Which image a name in an annotation file means."""

import glob
import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from torchaam.data.images import IMAGE_SUFFIXES, image_stem
from torchaam.data.paths import PathLike, list_files, suffix_of

_DEPTH = 4  # folders below an annotation that are searched
_Listing = dict[tuple[str, ...], list[str]]  # files by their shortest ending


def _endings(name: str) -> list[tuple[str, ...]]:
    """The tails of a path, longest first, free of what differs between machines and of the extension."""
    plain = unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")
    parts = [part.strip() for part in plain.split("/") if part not in ("", ".", "..")] or [""]
    parts[-1] = image_stem(parts[-1])
    return [tuple(parts[start:]) for start in range(len(parts))]


def match_names(names: Iterable[str], paths: Iterable[PathLike]) -> dict[str, list[int]]:
    """Per name, the indices of the paths that it fits best: none, one, or several if it is ambiguous.

    Letter case and extension may differ. The more of a name's last folders agree, the better the fit.
    """
    files = [os.path.abspath(path) for path in paths]
    endings: dict[tuple[str, ...], list[int]] = {}
    for index, file in enumerate(files):
        for ending in _endings(file):
            endings.setdefault(ending, []).append(index)
    fits = {}
    best_for_file: dict[int, tuple[int, bool]] = {}
    best_for_folder: dict[str, int] = {}
    for name in dict.fromkeys(names):
        ending = next((ending for ending in _endings(name) if ending in endings), ())
        found = endings.get(ending, [])
        same_suffix = [index for index in found if suffix_of(files[index]) == suffix_of(name)]
        found, fit = _literal(name, same_suffix or found, files), (len(ending), bool(same_suffix))
        folder = os.path.dirname(name.replace("\\", "/"))
        fits[name] = found, fit, folder
        best_for_folder[folder] = max(best_for_folder.get(folder, 0), len(ending))
        for index in found:
            best_for_file[index] = max(best_for_file.get(index, fit), fit)
    # If a/1.jpg is gone, b/1.jpg is no stand-in: not if b/1.jpg is named too, nor if a/2.jpg is found in a.
    return {
        name: [index for index in found if fit == best_for_file[index] and fit[0] == best_for_folder[folder]]
        for name, (found, fit, folder) in fits.items()
    }


def _literal(name: str, found: list[int], files: list[str]) -> list[int]:
    """Of equally good fits, the ones spelt as `name` is; the top one if the rest lie in folders below."""
    if len(found) < 2:
        return found
    ending = os.sep + os.path.normpath(name)
    literal = [index for index in found if files[index].endswith(ending)]
    if not literal:
        return found
    top = min(literal, key=lambda index: len(files[index]))
    below = files[top][: -len(ending)] + os.sep
    return [top] if all(files[index].startswith(below) for index in literal) else literal


class ImageFinder:
    """Looks for images among `given` ones, or else near their annotations. No folder is listed twice."""

    def __init__(self, given: Iterable[PathLike] | None = None) -> None:
        self._given = None if given is None else _by_stem(os.fspath(path) for path in given)
        self._listed = cache(lambda folder, depth: _by_stem(list_files(folder, IMAGE_SUFFIXES, depth)))

    def find(self, names: Iterable[str], folder: str) -> dict[str, list[str]]:
        """Per name, the files that an annotation in `folder` may mean.

        All come from the nearest place that holds any of them, so that one missing image is never
        replaced by its namesake in another set.
        """
        names = list(dict.fromkeys(names))
        exact = {}
        for name in names if self._given is None else []:
            file = os.path.join(folder, name.replace("\\", "/"))
            if suffix_of(name) and os.path.isfile(file):
                exact[name] = _tidy(file)
        stems = dict.fromkeys(_endings(name)[-1] for name in names)
        places = self._places(folder, names, exact.values()) if len(exact) < len(names) else iter([])
        matches: dict[str, list[str]] = {name: [] for name in names}
        for place in places:
            files = list(
                dict.fromkeys(file for part in place for stem in stems for file in part.get(stem, []))
            )
            if files or exact:
                matches = {
                    name: [files[i] for i in found] for name, found in match_names(names, files).items()
                }
                break
        return matches | {name: [file] for name, file in exact.items()}

    def _places(self, folder: str, names: list[str], exact: Iterable[str]) -> Iterator[list[_Listing]]:
        if self._given is not None:
            yield [self._given]
            return
        folder = os.path.normpath(folder)
        if known := {os.path.normpath(os.path.dirname(file)) for file in exact}:
            yield [self._listed(folder, _DEPTH), *(self._listed(other, 0) for other in known)]
        if not any("/" in name or "\\" in name for name in names):
            yield [self._listed(folder, 0)]
        yield [self._listed(folder, _DEPTH)]
        parent = os.path.normpath(os.path.join(folder, os.pardir))
        yield [self._listed(parent, 0)]
        yield [self._listed(parent, 2)]
        # labels/train and images/train
        twins = os.path.join(glob.escape(parent), os.pardir, "*", glob.escape(Path(folder).absolute().name))
        yield [self._listed(os.path.normpath(twin), 0) for twin in glob.glob(twins)]


def _by_stem(files: Iterable[str]) -> _Listing:
    listing: _Listing = {}
    for file in files:
        listing.setdefault(_endings(os.path.basename(file))[-1], []).append(file)
    return listing


def _tidy(file: str) -> str:
    """`file` without its .. steps, unless a link gives them another meaning."""
    tidy = os.path.normpath(file)
    return tidy if tidy == file or (os.path.exists(tidy) and os.path.samefile(tidy, file)) else file
