"""Image files and arrays as upright grey pixels."""

import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from torchaam.data.images.dicom import DicomFile
from torchaam.data.images.header import MAX_PIXELS, Header, checked_size
from torchaam.data.images.layout import channels_first, is_array
from torchaam.data.images.orientation import TURNS, turn_pixels
from torchaam.data.images.pixels import plain_pixels, shrunk
from torchaam.data.paths import PathLike
from torchaam.errors import InputError

_ORIENTATION = 0x0112
_UINT8 = np.dtype(np.uint8)


def read_image(path: PathLike, shrink: int = 1, colour: bool = False) -> np.ndarray:
    """The upright grey image, (H // shrink, W // shrink): uint8 from 8-bit files, else float32.

    `shrink` is a power of two. A pixel is the mean of a block, counted from the upright top left.
    """
    _check_shrink(shrink)
    with _opened(path) as image:
        if isinstance(image, DicomFile):
            return to_pixels(image.pixels(), shrink, colour)
        header = _header(image)
        if image.format in ("PNG", "TIFF") and (deep := _sixteen_bit_colour(image, path)) is not None:
            return shrunk(
                turn_pixels(plain_pixels(deep, colour), _pending(image, header.orientation)), shrink
            )
        done = _draft(image, header, shrink, colour)
        grey = _from_pillow(image, header.orientation, colour)
    if done > 1:  # the decoder rounds sizes up
        grey = grey[: header.upright[0] // done, : header.upright[1] // done]
    return shrunk(grey, shrink // done)


def to_pixels(image: Any, shrink: int = 1, colour: bool = False) -> np.ndarray:
    """What `read_image` gives, for a path, a PIL image, an array or a tensor.

    Arrays are (H, W), (H, W, C) or (C, H, W), with C of 1, 3 (RGB) or 4 (RGBA).
    """
    if type(image) is np.ndarray and shrink == 1 and image.dtype is _UINT8 and image.ndim == 2:
        height, width = image.shape
        if height > 1 and width > 1 and height * width <= MAX_PIXELS:
            return np.ascontiguousarray(image)
    if isinstance(image, str | os.PathLike):
        return read_image(image, shrink, colour)
    _check_shrink(shrink)
    if isinstance(image, Image.Image):
        with _blamed(getattr(image, "filename", "") or "PIL image"):
            return shrunk(_from_pillow(image, _header(image).orientation, colour), shrink)
    image_size(image)
    is_planar = channels_first(image)
    if not isinstance(image, np.ndarray):
        image = image.detach().cpu()
        image = (image.float() if image.is_floating_point() else image).numpy()  # NumPy has no bfloat16
    array = np.asarray(image)
    return shrunk(plain_pixels(array.transpose(1, 2, 0) if is_planar else array, colour), shrink)


def image_size(image: Any) -> tuple[int, int]:
    """The upright height and width of anything that `to_pixels` takes. Files are not decoded."""
    if isinstance(image, str | os.PathLike):
        return read_header(image).upright
    if isinstance(image, Image.Image):
        return _header(image).upright
    if not is_array(image):
        raise InputError(f"an image is a path, PIL image, array or tensor, not {type(image).__name__}")
    shape = tuple(image.shape)
    return checked_size(*(shape[1:] if channels_first(image) else shape[:2]))


def read_header(path: PathLike) -> Header:
    with _opened(path) as image:
        return Header(image.size) if isinstance(image, DicomFile) else _header(image)


@contextmanager
def _blamed(name: PathLike) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(f"{name}: not a readable image") from None
    except Image.DecompressionBombError:
        raise InputError(f"{name}: the image has over {MAX_PIXELS:,} pixels") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # decoders report a damaged file with many types
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{name}: cannot read the image ({reason})") from error


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image | DicomFile]:
    with _blamed(path), open(path, "rb") as file:
        if file.peek(132)[128:132] == b"DICM":
            dicom = DicomFile(file)
            checked_size(*dicom.size)
            yield dicom
        else:
            yield Image.open(file)


def _check_shrink(shrink: int) -> None:
    if shrink < 1 or shrink & (shrink - 1):
        raise InputError(f"shrink must be a power of two, not {shrink}")


def _header(image: Image.Image) -> Header:
    width, height = image.size
    orientation = 1
    if image.format == "TIFF" and getattr(image, "tile", None):  # not loaded, so not yet turned
        tags = image.tag_v2  # type: ignore[attr-defined]
        width, height, orientation = tags[256], tags[257], tags.get(_ORIENTATION, 1)
    elif image.info.get("exif"):  # without this test, getexif() would decode a PNG
        exif = Image.Exif()
        try:
            exif.load(image.info["exif"])
            orientation = exif.get(_ORIENTATION, 1)
        except (SyntaxError, ValueError, OSError, struct.error):  # viewers show such a file as stored
            pass
    return Header(checked_size(height, width), orientation if orientation in TURNS else 1)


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


def _sixteen_bit_colour(image: Any, path: PathLike) -> np.ndarray | None:
    """(H, W, 3 or 4) of a 48-bit file, else None.

    Pillow keeps each sample's high byte, which leaves a 12-bit camera 16 levels.
    Decoding again in the other byte order gives the low bytes.
    """
    args = [tile[3] if isinstance(tile[3], tuple) else (tile[3],) for tile in image.tile]
    if not args or not (layout := re.fullmatch(r"(RGB[AX]?;16)([BLN])", args[0][0])):
        return None
    is_big = layout[2] == "B" or (layout[2] == "N" and sys.byteorder == "big")
    swapped = layout[1] + ("L" if is_big else "B")
    with open(path, "rb") as file:
        low: Any = Image.open(file)
        low.tile = [tile._replace(args=(swapped, *rest)) for tile, (_, *rest) in zip(low.tile, args)]
        return np.asarray(image).astype(np.uint16) << 8 | np.asarray(low)


def _pending(image: Image.Image, orientation: int) -> int:
    """The turn that is still to do after loading: Pillow turns a TIFF itself."""
    return 1 if image.format == "TIFF" else orientation


def _from_pillow(image: Image.Image, orientation: int, colour: bool) -> np.ndarray:
    orientation = _pending(image, orientation)
    image.load()
    if image.mode[0] in "IF":  # convert("L") would clip them
        return turn_pixels(plain_pixels(np.asarray(image), colour), orientation)
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")
    if colour and image.mode not in ("1", "L", "LA", "LAB"):
        image = image if image.mode == "RGB" else image.convert("RGB")
    elif image.mode != "L":
        image = image.getchannel("L") if image.mode == "LAB" else image.convert("L")
    return turn_pixels(np.array(image), orientation)
