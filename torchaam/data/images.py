"""Image files and arrays as upright grey pixels."""

import glob
import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from torchaam.data.dicom import DicomFile
from torchaam.data.orientation import TURNS, turn_pixels, turned_size
from torchaam.data.paths import PathLike, list_files, natural_key, suffix_of
from torchaam.errors import InputError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".pnm", ".webp", ".dcm", ".dicom"}
)
MAX_PIXELS = 170_000_000  # just under what Pillow agrees to open

_ORIENTATION = 0x0112
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # the weights of Pillow's convert("L")
_UINT8 = np.dtype(np.uint8)


class Header(NamedTuple):
    stored: tuple[int, int]  # height and width before the EXIF orientation is applied
    orientation: int = 1

    @property
    def upright(self) -> tuple[int, int]:
        return turned_size(self.stored, self.orientation)


def read_image(path: PathLike, shrink: int = 1) -> np.ndarray:
    """The upright grey image, (H // shrink, W // shrink): uint8 from 8-bit files, else float32.

    `shrink` is a power of two. A pixel is the mean of a block, counted from the upright top left.
    """
    _check_shrink(shrink)
    with _opened(path) as image:
        if isinstance(image, DicomFile):
            return to_grey(image.pixels(), shrink)
        header = _header(image)
        if image.format in ("PNG", "TIFF") and (colour := _sixteen_bit_colour(image, path)) is not None:
            return _shrunk(turn_pixels(_from_array(colour), _pending(image, header.orientation)), shrink)
        done = _draft(image, header, shrink)
        grey = _from_pillow(image, header.orientation)
    if done > 1:  # the decoder rounds sizes up
        grey = grey[: header.upright[0] // done, : header.upright[1] // done]
    return _shrunk(grey, shrink // done)


def to_grey(image: Any, shrink: int = 1) -> np.ndarray:
    """What `read_image` gives, for a path, a PIL image, an array or a tensor.

    Arrays are (H, W), (H, W, C) or (C, H, W), with C of 1, 3 (RGB) or 4 (RGBA).
    """
    if type(image) is np.ndarray and shrink == 1 and image.dtype is _UINT8 and image.ndim == 2:
        height, width = image.shape
        if height > 1 and width > 1 and height * width <= MAX_PIXELS:
            return np.ascontiguousarray(image)
    if isinstance(image, str | os.PathLike):
        return read_image(image, shrink)
    _check_shrink(shrink)
    if isinstance(image, Image.Image):
        with _blamed(getattr(image, "filename", "") or "PIL image"):
            return _shrunk(_from_pillow(image, _header(image).orientation), shrink)
    image_size(image)
    if not isinstance(image, np.ndarray):
        image = image.detach().cpu()
        image = (image.float() if image.is_floating_point() else image).numpy()  # NumPy has no bfloat16
    return _shrunk(_from_array(np.asarray(image)), shrink)


def crop(image: Any, left: int, top: int, right: int, bottom: int) -> Any:
    """A view of an array or tensor that `to_grey` takes, so that only this part has to be converted."""
    if _channels_first(tuple(image.shape)):
        return image[:, top:bottom, left:right]
    return image[top:bottom, left:right]


def image_size(image: Any) -> tuple[int, int]:
    """The upright height and width of anything that `to_grey` takes. Files are not decoded."""
    if isinstance(image, str | os.PathLike):
        return read_header(image).upright
    if isinstance(image, Image.Image):
        return _header(image).upright
    if not isinstance(image, np.ndarray) and not hasattr(image, "detach"):
        raise InputError(f"an image is a path, PIL image, array or tensor, not {type(image).__name__}")
    shape = tuple(image.shape)
    return _checked_size(*(shape[1:] if _channels_first(shape) else shape[:2]))


def read_header(path: PathLike) -> Header:
    with _opened(path) as image:
        return Header(image.size) if isinstance(image, DicomFile) else _header(image)


def find_images(path: PathLike) -> list[Path]:
    """The images that a file, a folder (with its subfolders) or a glob names, in natural order."""
    name = os.path.expanduser(path)
    if os.path.isfile(name):
        return [Path(name)]
    if os.path.isdir(name):
        found = list_files(name, IMAGE_SUFFIXES)
    else:
        matches = glob.glob(name, recursive=True)
        found = [match for match in matches if suffix_of(match) in IMAGE_SUFFIXES and os.path.isfile(match)]
    if not found:
        raise InputError(f"{path}: no images there ({', '.join(sorted(IMAGE_SUFFIXES))})")
    return [Path(match) for match in sorted(found, key=natural_key)]


def image_stem(name: str) -> str:
    """`name` without its extension, if that is an image's."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and dot + suffix.lower() in IMAGE_SUFFIXES else name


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
            _checked_size(*dicom.size)
            yield dicom
        else:
            yield Image.open(file)


def _checked_size(height: int, width: int) -> tuple[int, int]:
    if min(height, width) < 2 or height * width > MAX_PIXELS:
        raise InputError(f"the image is {width}x{height}; the limits are 2x2 and {MAX_PIXELS:,} pixels")
    return height, width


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
    return Header(_checked_size(height, width), orientation if orientation in TURNS else 1)


def _draft(image: Image.Image, header: Header, shrink: int) -> int:
    """Have a JPEG's decoder do as much of the shrinking as it can, and return that factor."""
    height, width = header.stored
    if shrink == 1 or image.format not in ("JPEG", "MPO") or min(height, width) < 2 * shrink:
        return 1
    flip_x, flip_y, _ = TURNS[header.orientation]
    factor = min(shrink, 8)
    # Its blocks start at the stored corner: along a flipped axis they must fill the side exactly.
    while (flip_x and width % factor) or (flip_y and height % factor):
        factor //= 2
    drafted = image.draft("L", (width // factor, height // factor))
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


def _from_pillow(image: Image.Image, orientation: int) -> np.ndarray:
    orientation = _pending(image, orientation)
    image.load()
    if image.mode[0] in "IF":  # convert("L") would clip them
        return turn_pixels(_from_array(np.asarray(image)), orientation)
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")
    if image.mode != "L":
        image = image.getchannel("L") if image.mode == "LAB" else image.convert("L")
    return turn_pixels(np.array(image), orientation)


def _channels_first(shape: tuple[int, ...]) -> bool:
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4) and shape[0] != 1):
        return False
    if len(shape) == 3 and shape[0] in (1, 3, 4):
        return True
    raise InputError(f"an image is (H, W), (H, W, C) or (C, H, W) with C of 1, 3 or 4, not {shape}")


def _from_array(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "buif":
        raise InputError(f"an image holds real numbers, not {array.dtype}")
    if array.dtype == bool:
        array = array * np.uint8(255)
    if _channels_first(array.shape):
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype == np.uint8:
        return array if array.ndim == 2 else np.array(Image.fromarray(array).convert("L"))
    with np.errstate(over="ignore", invalid="ignore"):
        grey = array.astype(np.float32, copy=False)
        if grey.ndim == 3:
            grey = grey[..., 0] * _LUMA[0] + grey[..., 1] * _LUMA[1] + grey[..., 2] * _LUMA[2]
    if array.dtype.kind == "f" and not (finite := np.isfinite(grey)).all():
        known = grey[finite] if finite.any() else np.zeros(1, np.float32)
        grey = np.nan_to_num(grey, nan=known.mean(dtype=float), posinf=known.max(), neginf=known.min())
    return grey


def _shrunk(grey: np.ndarray, shrink: int) -> np.ndarray:
    if shrink == 1:
        return np.require(grey, requirements=["C", "W"])
    height, width = grey.shape
    if min(height, width) < 2 * shrink:
        padding = (0, max(0, 2 * shrink - height)), (0, max(0, 2 * shrink - width))
        return _shrunk(np.pad(grey, padding, mode="edge"), shrink)
    whole_blocks = (0, 0, width - width % shrink, height - height % shrink)
    return np.array(Image.fromarray(grey).reduce(shrink, whole_blocks))
