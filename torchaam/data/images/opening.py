"""Opening a file with the reader that its first bytes call for."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from torchaam.data.images.dicom import DicomFile
from torchaam.data.images.header import ImageFile
from torchaam.data.images.names import CAMERA_RAW_SUFFIXES, ONE_PAGE_SUFFIXES, locate, page_name
from torchaam.data.images.pillow import open_with_pillow
from torchaam.data.images.tiff import TiffFile
from torchaam.data.paths import PathLike, suffix_of
from torchaam.errors import InputError
from torchaam.extras import has_extra, needs_extra

_SIGNATURES = {
    # First, since a DICOM preamble may hold a TIFF header. Without the preamble, a file starts with a tag
    # of group 2 or 8 in either byte order, and then a two-letter type or a short length.
    "dicom": rb".{128}DICM|DICM\x02\0|([\x02\x08]\0.\0|\0\x08\0.)([A-Z]{2}|.\0\0\0)",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "heif": rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1(?!.{4,24}avi[fs]))",
    "other": rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|....jP  |....ftyp(avi[fs]|m[is]f1)",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (kind.encode(), pattern) for kind, pattern in _SIGNATURES.items()), re.DOTALL
)
_EXTRAS = {"dicom": "dicom", "heif": "heic"}  # by the kind of file
_START = 4096  # bytes; in most PNG files the pixels begin by then


def kind_of(file: PathLike) -> str | None:
    """One of "dicom", "tiff", "heif" and "other", by the first bytes; None if they are no usual image's."""
    return _kind(_start(file))


def missing_extra(kind: str | None) -> str | None:
    """What to tell the user if files of this kind need a package that is not installed."""
    extra = _EXTRAS.get(kind or "")
    return needs_extra(extra.upper(), extra) if extra and not has_extra(extra) else None


def pages_of(path: PathLike) -> list[str]:
    """A name for each image in a file: its own if there is just one, or if it cannot be read."""
    name = os.fspath(path)
    if suffix_of(name) in ONE_PAGE_SUFFIXES or _is_still(_start(name)):
        return [name]
    try:
        with blamed(name), open_file(name) as image:
            count = image.page_count
    except InputError:  # reading it will give the reason
        return [name]
    return [name] if count == 1 else [page_name(name, page + 1) for page in range(count)]


@contextmanager
def open_page(path: PathLike) -> Iterator[tuple[ImageFile, int]]:
    """The file that `path` names, and the page's index. Any failure inside becomes an `InputError`."""
    name, page = locate(path)
    with blamed(path), open_file(name) as image:
        count = image.page_count
        if count == 0:
            raise InputError("holds no image")
        if page is None and count > 1:
            first, last = (os.path.basename(page_name(name, number)) for number in (1, count))
            raise InputError(f"holds {count} pages; name the one that is meant, from {first} to {last}")
        if page is not None and not 1 <= page <= count:
            raise InputError(f"the file's pages go from 1 to {count}")
        yield image, (page or 1) - 1


@contextmanager
def open_file(name: str) -> Iterator[ImageFile]:
    with open(name, "rb") as file:
        if suffix_of(name) in CAMERA_RAW_SUFFIXES:
            raise InputError("a camera's raw file cannot be read; export it as TIFF or JPEG")
        kind = _kind(file.peek(_START))
        if problem := missing_extra(kind):
            raise InputError(problem)
        if kind == "dicom":
            yield DicomFile(file)
        elif kind == "tiff":
            yield TiffFile(file)
        else:
            yield open_with_pillow(file, kind == "heif")


@contextmanager
def blamed(name: PathLike) -> Iterator[None]:
    """Turn a decoder's failure into an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # decoders report a damaged file with many types
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{name}: cannot read the image ({reason})") from error


def _start(file: PathLike) -> bytes:
    if not os.path.isfile(file):  # opening a pipe would wait for its writer
        return b""
    try:
        with open(file, "rb", buffering=0) as opened:
            return opened.read(_START)
    except OSError:
        return b""


def _kind(start: bytes) -> str | None:
    match = _SIGNATURE.match(start)
    return match.lastgroup if match else None


def _is_still(start: bytes) -> bool:
    """A quick answer for most PNG and WebP files, where opening each would slow a large folder down."""
    if start.startswith(b"\x89PNG"):
        return b"IDAT" in start and b"acTL" not in start  # an animation is announced before the pixels
    return start[8:16] in (b"WEBPVP8 ", b"WEBPVP8L")
