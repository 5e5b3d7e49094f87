"""What every reader returns and every writer takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(slots=True)
class Record:
    """One object, in the coordinates of its file."""

    source: str  # the file, and the place in it, for messages
    image: str  # as the file names it
    points: np.ndarray  # (P, 2), x then y; NaN is "not labelled"; P is 0 for an image without labels
    names: list[str] | None = None
    box: np.ndarray | None = None  # left, top, right, bottom
    scale: float = float("nan")
    size: tuple[int, int] | None = None  # the image's height and width, as the file declares them
    exif: str | None = None  # "stored" or "upright", where the file tells
    y_axis: str | None = "down"  # or "up"; None where the file leaves it in doubt
    fractions: bool = False  # of the image's width and height
    optional_image: bool = False  # the file names no image: `image` is its own name, and it may be a stray
    curves: np.ndarray | None = None  # (C, 2) further points, along outlines
    note: str | None = None  # what the user should know about how it was read
    problem: str | None = None  # why it could not be read, where the rest of the file could


@dataclass(frozen=True)
class Format:
    suffix: str
    read: Callable[[Path], list[Record]]
    per_image: bool = False  # a dataset is a folder of such files
    exif: str | None = None  # which pixels its tools label; None where they differ
    origin: float = 0  # the coordinate of the first pixel


def no_points() -> np.ndarray:
    return np.empty((0, 2))


def numbered(count: int) -> list[str]:
    """The names of landmarks that have none."""
    return [str(index) for index in range(count)]
