"""The formats that Pillow opens: JPEG, PNG, GIF, WebP, HEIC and the like."""

import io
import os
import re
import struct
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from torchaam.data.images.header import Header, ImageFile, checked_size
from torchaam.data.images.names import file_version
from torchaam.data.images.orientation import TURNS, orientation_in, turn_pixels
from torchaam.data.images.pixels import finished, shrunk
from torchaam.errors import InputError

_GREY_MODES = ("1", "L", "LA", "La")
_KEPT_PIXELS = 2**25  # of an animation's last frames: 128 MB, several batches of the usual small frames


def open_with_pillow(file: BinaryIO, is_heif: bool) -> ImageFile:
    image = _open(file, is_heif)
    checked_size(image.height, image.width)
    # The further pictures of an MPO are a photograph's preview or depth map, and a PSD's are its layers.
    if image.format not in ("MPO", "PSD") and getattr(image, "is_animated", False):
        return _animation(file.name, file_version(file.name), is_heif)
    return PillowImage(image, file)


class PillowImage:
    """One picture. Without its `file`, it belongs to the caller, and its decoder is left as it is."""

    page_count = 1
    interval = None

    def __init__(self, image: Image.Image, file: BinaryIO | None = None) -> None:
        self._image, self._file = image, file
        # Pillow turns a TIFF itself while loading it.
        orientation = 1 if image.format == "TIFF" else orientation_in(image.info)
        self._header = Header(checked_size(image.height, image.width), orientation)

    def header(self, page: int) -> Header:
        return self._header

    def pixels(self, page: int, shrink: int, colour: bool) -> np.ndarray:
        image, header, done = self._image, self._header, 1
        if self._file is not None:
            if (deep := _at_full_depth(image, self._file)) is not None:
                return finished(deep, header.orientation, shrink, colour)
            done = _draft(image, header, shrink, colour)
        image.load()
        if image.mode[0] in "IF":  # convert("L") would clip them
            return finished(np.asarray(image), header.orientation, shrink, colour)
        pixels = turn_pixels(np.array(_in_plain_mode(image, colour)), header.orientation)
        if done > 1:  # the decoder rounds sizes up
            pixels = pixels[: header.upright[0] // done, : header.upright[1] // done]
        return shrunk(pixels, shrink // done)


class Animation:
    """Each frame is drawn over the one before, so going back means starting again.

    Threads ask for frames slightly out of order, so the last ones are kept.
    """

    def __init__(self, image: Any) -> None:
        self._image, self._lock = image, threading.Lock()
        self._kept: dict[int, Image.Image] = {}
        self._next = 0  # the first frame that the decoder has not passed
        self._first = PillowImage(image).header(0)
        self.page_count = image.n_frames
        image.seek(0)
        self.interval = self._frame(0).info.get("duration", 0) / 1000 or None

    def header(self, page: int) -> Header:
        if self._image.format != "HEIF":
            return self._first
        with self._lock:  # the pictures of a HEIF file stand alone, and may differ in size
            self._image.seek(page)
            return PillowImage(self._image).header(0)

    def pixels(self, page: int, shrink: int, colour: bool) -> np.ndarray:
        return PillowImage(self._frame(page)).pixels(0, shrink, colour)

    def _frame(self, page: int) -> Image.Image:
        with self._lock:
            if page not in self._kept:
                if self._image.format == "HEIF":
                    self._next = page
                for index in range(self._next if self._next <= page else 0, page + 1):
                    self._next = index
                    self._image.seek(index)
                    height, width = checked_size(self._image.height, self._image.width)
                    while self._kept and len(self._kept) * height * width > _KEPT_PIXELS:
                        del self._kept[next(iter(self._kept))]
                    self._kept[index] = self._copy()
                    self._next = index + 1
            return self._kept[page]

    def _copy(self) -> Image.Image:
        height, width = self._first.stored
        if self._image.format == "GIF" and self._image.size != (width, height):
            # Pillow widens the canvas for a frame that juts out.
            return self._image.crop((0, 0, width, height))
        return self._image.copy()


@lru_cache(maxsize=2)
def _animation(name: str, version: tuple[int, ...], is_heif: bool) -> Animation:
    return Animation(_open(io.BytesIO(Path(name).read_bytes()), is_heif))


if hasattr(os, "register_at_fork"):  # a forked process must not inherit a lock that is held
    os.register_at_fork(after_in_child=_animation.cache_clear)


def _open(file: BinaryIO, is_heif: bool) -> Image.Image:
    """As `Image.open`, which would warn of a decompression bomb at half of our limit on pixels.

    Pillow's limit and Python's warning filters belong to the whole program, so neither is changed.
    From Pillow 13.1 on, a JPEG of that size therefore still gets the warning, and is then read.
    """
    if is_heif:
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    start = file.read(16)
    for load_plugins in (Image.preinit, Image.init):  # the common formats, then all
        load_plugins()
        for reader, accepts in list(Image.OPEN.values()):
            try:
                if accepts is None or accepts(start):
                    file.seek(0)
                    return reader(file, "")
            except (SyntaxError, IndexError, TypeError, struct.error):  # a plugin's ways to say "not mine"
                continue
    raise InputError("not a readable image")


def _in_plain_mode(image: Image.Image, colour: bool) -> Image.Image:
    """In mode L, or RGB if `colour` is wanted and there."""
    if image.mode in ("P", "PA"):
        palette = image.getpalette() or []
        colour = colour and not palette[0::3] == palette[1::3] == palette[2::3]
        image = image.convert("RGBA")  # any other mode would warn of lost transparency
    mode = "RGB" if colour and image.mode not in _GREY_MODES else "L"
    if image.mode == "LAB" and mode == "L":
        return image.getchannel("L")
    return image if image.mode == mode else image.convert(mode)


def _draft(image: Image.Image, header: Header, shrink: int, colour: bool) -> int:
    """Have a JPEG's decoder do as much of the shrinking as it can, and return that factor."""
    height, width = header.stored
    if shrink == 1 or image.format not in ("JPEG", "MPO") or min(height, width) < 2 * shrink:
        return 1
    flip_x, flip_y, _ = TURNS[header.orientation]
    factor = min(shrink, 8)
    # Its blocks start at the stored corner: along a flipped axis they must fill the side exactly.
    while (flip_x and width % factor) or (flip_y and height % factor):
        factor //= 2
    drafted = image.draft(None if colour else "L", (width // factor, height // factor))
    return round(width / drafted[1][2]) if drafted else 1


def _at_full_depth(image: Any, file: BinaryIO) -> np.ndarray | None:
    """The samples of a file that Pillow would cut to 8 bits or rescale, else None.

    Keeping only the high bytes leaves a 12-bit camera 16 levels.
    """
    if image.format == "PPM" and image.tile[0].codec_name != "raw" and image.mode in ("I", "RGB"):
        return _deep_netpbm(image, file)
    is_deep_png = image.format == "PNG" and image.mode[0] != "I" and image.tile[0].args.endswith(";16B")
    if is_deep_png or (image.format == "JPEG2000" and image.mode in ("I;16", "LA", "RGB", "RGBA")):
        import imagecodecs

        file.seek(0)
        return (imagecodecs.png_decode if is_deep_png else imagecodecs.jpeg2k_decode)(file.read())
    return None


def _deep_netpbm(image: Any, file: BinaryIO) -> np.ndarray | None:
    decoder, _, offset, (_, highest) = image.tile[0]
    if highest < 256:
        return None
    file.seek(offset)
    count = image.height * image.width * len(image.getbands())
    if decoder == "ppm_plain":
        samples = np.array(re.sub(rb"#.*", b"", file.read()).split()[:count], np.uint16)
    else:
        samples = np.frombuffer(file.read(2 * count), ">u2")
    if len(samples) < count:
        raise InputError("the file ends early")
    return samples.reshape(image.height, image.width, -1)
