"""The names of image files, and of their pages: page 3 of `stack.tif` is `stack#page3.tif`.

The extension stays last, so that a page's name can be used like any other image's.
"""

import os
import re
from pathlib import Path

from torchaam.data.paths import PathLike

ONE_PAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"}
    | {".bmp", ".dib", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".tga", ".pcx", ".qoi"}
)
DICOM_SUFFIXES = frozenset({".dcm", ".dicom", ".dic", ".ima"})  # many such files have none
IMAGE_SUFFIXES = (ONE_PAGE_SUFFIXES | DICOM_SUFFIXES) | (
    {".png", ".apng", ".gif", ".webp", ".avif", ".heic", ".heif", ".hif", ".tif", ".tiff", ".btf"}
)
# Many of these are TIFF files inside, whose first page is only a small preview.
CAMERA_RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mrw", ".nef"}
    | {".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"}
)
_PAGE = re.compile(r"(.+)#page([0-9]{1,9})(\.\w+)?", re.DOTALL)


def image_stem(name: str) -> str:
    """`name` without its extension, if that is an image's."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and dot + suffix.lower() in IMAGE_SUFFIXES else name


def page_name(file: PathLike, page: int) -> str:
    """The name of a `page` of `file`, counted from 1."""
    name = os.fspath(file)
    stem = image_stem(name)
    return f"{stem}#page{page}{name[len(stem) :]}"


def split_page(name: PathLike) -> tuple[str, int | None]:
    """The file and the page that `name` spells. The disk is not looked at."""
    name = os.fspath(name)
    if "#page" in name and (match := _PAGE.fullmatch(name)):
        return match[1] + (match[3] or ""), int(match[2])
    return name, None


def locate(path: PathLike) -> tuple[str, int | None]:
    """As `split_page`, except that a file which really has such a name is taken for itself."""
    file, page = split_page(path)
    return (os.fspath(path), None) if page is not None and os.path.exists(path) else (file, page)


def image_file(path: PathLike) -> Path:
    """The file on disk that holds the image or page `path`."""
    return Path(locate(path)[0])


def file_version(path: str) -> tuple[int, ...]:
    """A cache key that changes when the file does."""
    status = os.stat(path)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def image_exists(path: PathLike) -> bool:
    return os.path.isfile(locate(path)[0])
