"""Which image a name in an annotation file means."""

import glob
import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from torchaam.data.images import (
    IMAGE_SUFFIXES,
    image_exists,
    image_file,
    image_stem,
    list_images,
    page_name,
    split_page,
)
from torchaam.data.paths import PathLike, suffix_of

_DEPTH = 4  # folders below an annotation that are searched
_Listing = dict[tuple[str, ...], list[str]]  # files by their shortest ending


def _endings(name: str) -> list[tuple[str, ...]]:
    """The tails of a path, longest first: a/B.jpg gives (a, b) and (b,).

    Letter case, the kind of slash, URL escapes and the extension are left out, as they vary between tools.
    """
    plain = unicodedata.normalize("NFKC", unquote(name)).casefold().replace("\\", "/")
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
        # A name with no extension agrees with its only file as well as a name with the right one does.
        agrees = bool(same_suffix) or (len(found) == 1 and suffix_of(name) not in IMAGE_SUFFIXES)
        found, fit = _literal(name, same_suffix or found, files), (len(ending), agrees)
        folder = os.path.dirname(name.replace("\\", "/"))
        fits[name] = found, fit, folder
        best_for_folder[folder] = max(best_for_folder.get(folder, 0), len(ending))
        for index in found:
            best_for_file[index] = max(best_for_file.get(index, fit), fit)
    # If a/1.jpg is gone, b/1.jpg must not take its place. So a name loses a file that another name fits
    # better, and a name whose folder was not found loses its file if others from that folder found theirs.
    return {
        name: [index for index in found if fit == best_for_file[index] and fit[0] == best_for_folder[folder]]
        for name, (found, fit, folder) in fits.items()
    }


def _literal(name: str, found: list[int], files: list[str]) -> list[int]:
    """Of equally good fits, those spelt exactly as `name`. Of x/1.jpg and x/old/1.jpg, the upper one."""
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
        files = None if given is None else dict.fromkeys(str(image_file(path)) for path in given)
        self.is_given = given is not None
        self._given = None if files is None else _by_stem(files)
        self._listed = cache(lambda folder, depth: _by_stem(list_images(folder, depth)))

    def find(self, names: Iterable[str], folder: str) -> dict[str, list[str]]:
        """Per name, the files that an annotation in `folder` may mean.

        All come from the nearest place that holds any of them, so that one missing image is never
        replaced by its namesake in another set.
        """
        pages = {name: split_page(name) for name in names}
        found = self._files(list(dict.fromkeys([*pages, *(file for file, _ in pages.values())])), folder)
        return {
            name: found[name] if page is None or found[name] else [page_name(f, page) for f in found[file]]
            for name, (file, page) in pages.items()
        }

    def beside(self, name: str, folder: str) -> list[str]:
        """The images in `folder` itself that `name` may mean."""
        files = self._listed(os.path.normpath(folder), 0).get(_endings(name)[-1], [])
        stack, page = split_page(name)
        if page is not None and not files:
            return [page_name(file, page) for file in self.beside(stack, folder)]
        return [files[index] for index in match_names([name], files)[name]] if files else []

    def _files(self, names: list[str], folder: str) -> dict[str, list[str]]:
        exact = {}
        for name in names if self._given is None else []:
            if suffix_of(name) and (file := as_written(name, folder)):
                exact[name] = file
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
        # The labels may be in labels/train, and their images in images/train.
        twins = os.path.join(glob.escape(parent), os.pardir, "*", glob.escape(Path(folder).absolute().name))
        yield [self._listed(os.path.normpath(twin), 0) for twin in glob.glob(twins)]


def as_written(name: str, folder: str) -> str | None:
    """The image that `name` means from `folder` without a search, if it is there."""
    accents = (unicodedata.normalize(form, name) for form in ("NFC", "NFD"))  # macOS stores them apart
    for spelling in dict.fromkeys([name, name.replace("\\", "/"), unquote(name), *accents]):
        if image_exists(file := os.path.join(folder, spelling)):
            return _tidy(file)
    return None


def _by_stem(files: Iterable[str]) -> _Listing:
    listing: _Listing = {}
    for file in files:
        listing.setdefault(_endings(os.path.basename(file))[-1], []).append(file)
    return listing


def _tidy(file: str) -> str:
    """`file` without its .. steps, unless a link gives them another meaning."""
    tidy = os.path.normpath(file)
    if tidy == file or (image_exists(tidy) and os.path.samefile(image_file(tidy), image_file(file))):
        return tidy
    return file
