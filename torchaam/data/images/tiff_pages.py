"""Which images a TIFF file holds. Thumbnails, pyramid levels and masks do not count."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

from torchaam.data.images.header import MAX_PIXELS, checked_page_count

_THUMBNAIL_SIDE = 256  # pixels; cameras and microscopes write 128 to 256


class Page(NamedTuple):
    offset: int | None  # of its directory of tags; None if the file ends before that
    plane: int = 0  # one directory may describe several images


def open_tiff(file: BinaryIO) -> Any:
    import tifffile

    file.seek(0)
    # For these makers' files, tifffile would read every directory at each opening.
    return tifffile.TiffFile(file, is_lsm=False, is_scanimage=False, is_ndpi=False)


def directory_at(tiff: Any, offset: int) -> Any:
    """The `tifffile.TiffPage` at `offset`, without a walk through those before it."""
    import tifffile

    if offset == tiff.pages.first.offset:
        return tiff.pages.first
    tiff.filehandle.seek(offset)
    return tifffile.TiffPage(tiff, index=1)


@lru_cache(maxsize=256)
def remembered_pages(name: str, version: tuple[int, ...]) -> list[Page]:
    """The directories form a chain, so finding each page afresh would take quadratic time."""
    with open(name, "rb") as file:
        return list_pages(open_tiff(file))


def list_pages(tiff: Any) -> list[Page]:
    pages: list[Page] = []
    full, is_cut = None, False
    for directory in _directories(tiff):
        if directory is None:
            is_cut = True
        elif not _is_preview(directory, full):
            full = directory
            checked_page_count(len(pages) + _plane_count(directory))
            pages += [Page(directory.offset, plane) for plane in range(_plane_count(directory))]
    first = tiff.pages.first
    if (count := _run_length(tiff, is_cut)) > max(len(pages), 1):
        return [Page(first.offset, plane) for plane in range(checked_page_count(count))]
    return (pages or [Page(first.offset)]) + [Page(None)] * is_cut


def next_offset(tiff: Any, directory: Any) -> int:
    """Where the directory after this one lies; 0 after the last."""
    form, handle = tiff.tiff, tiff.filehandle
    handle.seek(directory.offset)
    (tags,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
    handle.seek(directory.offset + form.tagnosize + tags * form.tagsize)
    return struct.unpack(form.offsetformat, handle.read(form.offsetsize).ljust(form.offsetsize, b"\0"))[0]


def band_count(directory: Any) -> int:
    """How many grey images a directory holds as samples of its pixels, as multispectral files do."""
    if directory.photometric not in (0, 1):  # the two kinds of grey
        return 1
    if directory.samplesperpixel == 2 and directory.planarconfig == 1:  # grey and alpha, labelled or not
        return 1
    return max(1, directory.samplesperpixel - sum(map(bool, directory.extrasamples)))


def _directories(tiff: Any) -> Iterator[Any]:
    """Each in turn, and then None if the chain is broken. `tiff.pages` would only log that."""
    directory, seen = tiff.pages.first, set()
    while directory is not None:
        yield directory
        seen.add(directory.offset)
        offset = next_offset(tiff, directory)
        if not offset or offset in seen:
            return
        try:
            directory = directory_at(tiff, offset)
        except (ValueError, TypeError, IndexError, OSError, struct.error):
            directory = None
    yield None


def _is_preview(directory: Any, full: Any) -> bool:
    """`full` is the last real page. Not all writers mark their thumbnails and pyramid levels."""
    if directory.is_reduced or directory.is_mask:
        return True
    height, width = directory.imagelength, directory.imagewidth
    if full is None or not 0 < width < full.imagewidth:
        return False
    factor = full.imagewidth / width
    if directory.is_tiled and abs(full.imagelength / factor - height) <= 2:
        return True
    return max(height, width) <= _THUMBNAIL_SIDE and factor >= 4 and full.imagelength >= 4 * height


def _plane_count(directory: Any) -> int:
    return directory.imagedepth * band_count(directory)


def _run_length(tiff: Any, is_cut: bool) -> int:
    """How many images follow the first directory in one run, as in ImageJ's stacks of over 4 GB."""
    first = tiff.pages.first
    if not (first.is_imagej or first.is_stk or "truncated" in first.description):
        return 0
    if not first.is_final or _plane_count(first) > 1 or not 0 < first.size <= 4 * MAX_PIXELS:
        return 0
    count = tiff.imagej_metadata.get("images", 1) if first.is_imagej else tiff.series[0].size // first.size
    # A page that was split from its stack may still carry the stack's description.
    room = (tiff.filehandle.size - first.dataoffsets[0]) // first.nbytes
    return count if is_cut or room > 1 else 0
