"""What is known of an image before it is decoded."""

from typing import NamedTuple

from torchaam.data.images.orientation import turned_size
from torchaam.errors import InputError

MAX_PIXELS = 170_000_000  # just under what Pillow agrees to open


class Header(NamedTuple):
    stored: tuple[int, int]  # height and width before the orientation is applied
    orientation: int = 1  # as in EXIF
    scale: float | None = None  # millimetres per pixel

    @property
    def upright(self) -> tuple[int, int]:
        return turned_size(self.stored, self.orientation)


def checked_size(height: int, width: int) -> tuple[int, int]:
    if min(height, width) < 2 or height * width > MAX_PIXELS:
        raise InputError(f"the image is {width}x{height}; the limits are 2x2 and {MAX_PIXELS:,} pixels")
    return height, width
