"""Finding the images in a folder."""

import glob
import os
from pathlib import Path

from torchaam.data.images.names import IMAGE_SUFFIXES
from torchaam.data.paths import PathLike, list_files, natural_key, suffix_of
from torchaam.errors import InputError


def list_images(folder: PathLike, depth: int | None = None) -> list[str]:
    """The image files at most `depth` folders below `folder`, unordered."""
    return list_files(folder, IMAGE_SUFFIXES, depth)


def find_images(path: PathLike, quiet: bool = False) -> list[Path]:
    """The images that a file, a folder (with its subfolders) or a glob names, in natural order."""
    name = os.path.expanduser(path)
    if os.path.isfile(name):
        return [Path(name)]
    if os.path.isdir(name):
        found = list_images(name)
    else:
        matches = glob.glob(name, recursive=True)
        found = [match for match in matches if suffix_of(match) in IMAGE_SUFFIXES and os.path.isfile(match)]
    if not found:
        raise InputError(f"{path}: no images there ({', '.join(sorted(IMAGE_SUFFIXES))})")
    return [Path(match) for match in sorted(found, key=natural_key)]
