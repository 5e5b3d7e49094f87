"""TIFF files, through tifffile."""

import math
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from torchaam.data.images.header import MAX_PIXELS, Header, checked_size
from torchaam.data.images.names import file_version
from torchaam.data.images.orientation import TURNS, orientation_in, turn_pixels
from torchaam.data.images.pixels import finished, inverted
from torchaam.data.images.tiff_pages import (
    Page,
    band_count,
    directory_at,
    list_pages,
    next_offset,
    open_tiff,
    remembered_pages,
)
from torchaam.errors import InputError

# Values of the tags PhotometricInterpretation and Compression, from TIFF 6.0.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 1, 2, 3, 5, 6, 8
_LZW, _JPEG = 5, 7
_CUT = "the file ends early, or is damaged"


class TiffFile:
    """All pages of a file, or only the one whose directory is at `offset`."""

    def __init__(self, file: BinaryIO, offset: int | None = None) -> None:
        self._file, self._tiff = file, open_tiff(file)
        if offset is not None:
            self._pages = [Page(offset)]
        elif next_offset(self._tiff, self._tiff.pages.first):
            self._pages = remembered_pages(file.name, file_version(file.name))
        else:
            self._pages = list_pages(self._tiff)
        self.page_count = len(self._pages)

    @property
    def interval(self) -> float | None:
        notes = self._tiff.imagej_metadata or {}
        seconds = {"sec": 1, "s": 1, "ms": 0.001, "msec": 0.001, "min": 60}.get(notes.get("tunit", "sec"), 0)
        if notes.get("frames", self.page_count) != self.page_count:  # several channels or slices at each time
            return None
        return notes.get("finterval", 0) * seconds or (1 / notes["fps"] if notes.get("fps") else None)

    def header(self, page: int) -> Header:
        return _header(self._directory(page))

    def pixels(self, page: int, shrink: int, colour: bool) -> np.ndarray:
        directory = self._directory(page)
        orientation = _header(directory).orientation
        if directory.photometric == _YCBCR and (
            directory.compression != _JPEG or directory.planarconfig != 1
        ):
            stored = self._through_libtiff(directory)
        else:
            stored = _grey_or_rgb(self._samples(directory, self._pages[page].plane), directory, colour)
        return finished(stored, orientation, shrink, colour)

    def _directory(self, page: int) -> Any:
        offset = self._pages[page].offset
        if offset is None:
            raise InputError(_CUT)
        return directory_at(self._tiff, offset)

    def _samples(self, directory: Any, plane: int) -> np.ndarray:
        """(H, W, S), as stored."""
        separate, depth, height, width, interleaved = directory.shaped
        handle, bands = self._tiff.filehandle, band_count(directory)
        if directory.is_final and separate == bands == 1:  # plain values, one image after another
            dtype, count = directory.dtype.newbyteorder(self._tiff.byteorder), height * width * interleaved
            start = directory.dataoffsets[0] + plane * count * dtype.itemsize
            if start + count * dtype.itemsize > handle.size:
                raise InputError(_CUT)
            handle.seek(start)
            return handle.read_array(dtype, count).reshape(height, width, interleaved)
        if max(directory.size, math.prod(directory.chunks)) > 4 * MAX_PIXELS:
            raise InputError(f"the page holds over {4 * MAX_PIXELS:,} samples")
        # tifffile would fill what is missing with zeros, and a JPEG decoder with grey.
        ends = [offset + size for offset, size in zip(directory.dataoffsets, directory.databytecounts)]
        if len(ends) < math.prod(directory.chunked) or max(ends) > handle.size:
            raise InputError(_CUT)
        if self.page_count == 1 and _is_plain_lzw(directory) and directory is self._tiff.pages.first:
            import imagecodecs

            handle.seek(0)
            return imagecodecs.tiff_decode(handle.read()).reshape(height, width, interleaved)
        samples = directory.asarray(squeeze=False, maxworkers=1)[:, plane % depth]
        samples = samples[0] if separate == 1 else samples[..., 0].transpose(1, 2, 0)
        return samples[..., plane // depth, None] if bands > 1 else samples

    def _through_libtiff(self, directory: Any) -> np.ndarray:
        """RGBA (H, W, 4), as stored. tifffile cannot read subsampled YCbCr, except from JPEG."""
        import imagecodecs

        index = next(at for at, each in enumerate(self._tiff.pages) if each.offset == directory.offset)
        self._file.seek(0)
        data = self._file.read()
        if max(map(sum, zip(directory.dataoffsets, directory.databytecounts))) > len(data):
            raise InputError(_CUT)
        pixels = imagecodecs.tiff_decode(data, index=index, asrgb=True)
        # libtiff has flipped the image by its tag, taking 5 to 8 for 1 to 4. This undoes that.
        return turn_pixels(pixels, (directory.tags.valueof("Orientation", 1) - 1) % 4 + 1)


def _is_plain_lzw(directory: Any) -> bool:
    """The usual compressed photograph, which libtiff decodes in under half of tifffile's time."""
    is_interleaved = directory.shaped[:2] == (1, 1) and band_count(directory) == 1
    is_plain = directory.photometric in (_BLACK_IS_ZERO, _RGB) and directory.bitspersample in (8, 16)
    return directory.compression == _LZW and is_interleaved and is_plain and directory.dtype.kind == "u"


def _header(directory: Any) -> Header:
    orientation = directory.tags.valueof("Orientation")
    if orientation is None and (xmp := directory.tags.valueof("XMP")):
        orientation = orientation_in({"xmp": xmp.encode() if isinstance(xmp, str) else bytes(xmp)})
    size = checked_size(int(directory.imagelength), int(directory.imagewidth))
    return Header(size, int(orientation) if orientation in TURNS else 1)


def _grey_or_rgb(samples: np.ndarray, directory: Any, colour: bool) -> np.ndarray:
    """`samples` (H, W, S) as (H, W) or (H, W, 3), larger where brighter."""
    kind, bits = directory.photometric, directory.bitspersample
    if kind in (_RGB, _YCBCR):  # the JPEG decoder has made YCbCr into RGB
        return samples[..., :3]
    if kind == _PALETTE:
        return _palette(directory)[samples[..., 0].astype(np.uint16)]
    if kind == _CMYK and samples.shape[2] >= 4 and samples.dtype.kind == "u":
        light = inverted(samples[..., :4], bits).astype(np.float32)
        return np.rint(light[..., :3] * light[..., 3:] / (2**bits - 1)).astype(samples.dtype)
    if kind == _LAB and colour and samples.shape[2] >= 3:
        lab = (samples[..., :3] >> (bits - 8)).astype(np.uint8)
        return np.asarray(Image.frombytes("LAB", lab.shape[1::-1], lab.tobytes()).convert("RGB"))
    if kind not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _LAB):
        raise InputError(f"its colours are {getattr(kind, 'name', kind)}; save it as grey or RGB")
    grey = samples[..., 0]
    if kind == _WHITE_IS_ZERO and "PhotometricInterpretation" in directory.tags:
        grey = inverted(grey, bits)
    return grey * np.uint8(255 // (2**bits - 1)) if bits < 8 else grey


def _palette(directory: Any) -> np.ndarray:
    """(K,) if all are grey, else (K, 3). Entries have 16 bits, though some writers fill only the low 8."""
    colours = directory.colormap.T
    if directory.bitspersample <= 8:
        colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    return colours[:, 0] if (colours == colours[:, :1]).all() else colours
