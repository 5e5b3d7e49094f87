"""What is known of an image before it is decoded."""

from typing import NamedTuple, Protocol

import numpy as np

from torchaam.data.images.orientation import turned_size
from torchaam.errors import InputError

MAX_PIXELS = 170_000_000  # above the 150 megapixels of the largest camera sensors
MAX_PAGES = 1_000_000  # nine hours at 30 a second


class Header(NamedTuple):
    stored: tuple[int, int]  # height and width before the orientation is applied
    orientation: int = 1  # as in EXIF
    spacing: tuple[float, float] | None = None  # millimetres per pixel, across and down

    @property
    def scale(self) -> float | None:
        """Millimetres per pixel, where the pixels are square."""
        return self.spacing[0] if self.spacing and self.spacing[0] == self.spacing[1] else None

    @property
    def upright(self) -> tuple[int, int]:
        return turned_size(self.stored, self.orientation)


class ImageFile(Protocol):
    """An open file of any format. Pages are counted from 0 here."""

    @property
    def page_count(self) -> int: ...

    @property
    def interval(self) -> float | None:
        """Seconds from page to page, if the file says."""

    def header(self, page: int) -> Header: ...

    def pixels(self, page: int, shrink: int, colour: bool) -> np.ndarray:
        """As `read_image` gives them."""


def checked_size(height: int, width: int) -> tuple[int, int]:
    if min(height, width) < 2 or height * width > MAX_PIXELS:
        raise InputError(f"the image is {width}x{height}; the limits are 2x2 and {MAX_PIXELS:,} pixels")
    return height, width


def checked_page_count(count: int) -> int:
    if count > MAX_PAGES:
        raise InputError(f"the file has {count:,} pages; the limit is {MAX_PAGES:,}")
    return count
