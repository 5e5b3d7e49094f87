"""A picture with its landmarks, and its file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from torchaam.data.images.writing import write_png
from torchaam.errors import InputError
from torchaam.files import atomic
from torchaam.viz.style import stretched

LOSSLESS, LOSSY = (".png", ".tif", ".tiff"), (".jpg", ".jpeg", ".webp")
QUALITY = 95  # of lossy files: a second compression should not show
_WIDEST = {".jpg": 65_500, ".jpeg": 65_500, ".webp": 16_383}  # pixels a side that their encoders take
_WIDENING = 257  # takes 8-bit white to 16-bit white


class Picture(NamedTuple):
    pixels: np.ndarray  # (H, W) or RGB (H, W, 3): uint8, uint16, int16 or float32
    points: Tensor  # (P, 2) in these pixels; NaN is not labelled

    @property
    def fits_png(self) -> bool:
        return self.pixels.dtype.kind == "u"

    def save(self, path: str | os.PathLike[str]) -> None:
        """PNG and TIFF keep every value. JPEG and WebP hold 8 bits, over which deeper tones are stretched."""
        suffix = Path(path).suffix.lower()
        if suffix not in LOSSLESS + LOSSY:
            raise InputError(f"{path}: a picture's name must end in one of {', '.join(LOSSLESS + LOSSY)}")
        if suffix == ".png" and not self.fits_png:
            raise InputError(f"{path}: PNG holds no {self.pixels.dtype} values; save the picture as .tif")
        with atomic(path) as partial:
            write_pixels(partial, self.pixels)


def write_pixels(path: Path, pixels: np.ndarray) -> None:  # (H, W) or (H, W, 3)
    suffix = path.suffix.lower()
    if suffix == ".png":
        write_png(path, pixels)
    elif suffix in LOSSLESS:
        import tifffile

        tifffile.imwrite(path, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack", metadata=None)
    elif max(pixels.shape[:2]) > _WIDEST[suffix]:
        raise InputError(f"a {suffix} file holds {_WIDEST[suffix]:,} pixels a side; use png, or a lower size")
    else:
        shown = pixels if pixels.dtype == np.uint8 else stretched(pixels)
        Image.fromarray(shown).save(path, quality=QUALITY, subsampling=0)


def common_depth(depths: Mapping[str, np.dtype]) -> np.dtype:
    """The type in which images are blended, from their own types by their names."""
    names = {depth.name: name for name, depth in depths.items()}
    if len(names) == 1:
        return next(iter(depths.values()))
    if "uint8" not in names:
        return np.dtype(np.float32)
    if others := sorted(names.keys() - {"uint8", "uint16"}):
        raise InputError(
            f"{names['uint8']} has 8 bits and {names[others[0]]} has {others[0]} values, whose units differ, "
            "so they cannot be blended; save them with one depth"
        )
    return np.dtype(np.uint16)


def gain(depth: np.dtype, blended: np.dtype) -> int:
    """The factor that takes values of one `depth` into the range of their `common_depth` with others."""
    return _WIDENING if depth == np.uint8 and blended != np.uint8 else 1


def as_depth(values: np.ndarray, depth: np.dtype) -> np.ndarray:
    """Float `values` that lie within the range of `depth`, as that type."""
    return (values if depth.kind == "f" else np.rint(values)).astype(depth, copy=False)


def with_channels(pixels: np.ndarray) -> np.ndarray:  # (H, W) or (H, W, C) -> (H, W, C)
    return pixels.reshape(*pixels.shape[:2], -1)


def without_grey_channel(pixels: np.ndarray) -> np.ndarray:  # (H, W, C) -> (H, W) or (H, W, 3)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels
