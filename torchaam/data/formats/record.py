"""What every reader returns and every writer takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.formats.curves import Curves
from torchaam.data.formats.lines import Lines


@dataclass(frozen=True, slots=True, eq=False)
class Extras:
    """What a file says of an object besides its points. It is kept so that it can be written again."""

    specimen_id: str = ""  # ID= of .tps
    remarks: tuple[str, ...] = ()  # lines of .tps: COMMENT=, VARIABLES= and the like
    outlines: tuple[str, ...] = ()  # lines of .tps: OUTLINES= and what belongs to it
    curve_lengths: tuple[int, ...] = ()  # POINTS= of each curve
    curves: np.ndarray | None = None  # (C, 2), in the coordinates of the points; None once appended to them
    traced: tuple[str, ...] = ()  # the names of the curves, if they were traced pixel by pixel
    doubtful: bool = False  # it is a fit that is not ok, which only `shapes_only` loads
    image_id: Any = None  # of COCO
    category: dict[str, Any] | None = None  # of COCO


@dataclass(slots=True, eq=False)
class Record:
    """One object, in the coordinates of its file."""

    source: str  # the file, and the place in it, for messages
    image: str  # as the file names it
    points: np.ndarray  # (P, 2), x then y; NaN is "not labelled"; P is 0 for an image without labels
    names: list[str] | None = None
    box: np.ndarray | None = None  # left, top, right, bottom
    scale: float = float("nan")
    spacing: tuple[float, float] | None = None  # millimetres across and down a pixel that is not square
    size: tuple[int, int] | None = None  # the image's height and width, as the file declares them
    exif: str | None = None  # "stored" or "upright", where the file tells
    y_axis: str | None = "down"  # or "up"; None where the file leaves it in doubt
    fractions: bool = False  # the points are fractions of the image's width and height
    optional_image: bool = False  # the file names no image: `image` is its own name, and it may be a stray
    unnamed: bool = False  # the file names neither image nor specimen: `image` only counts it
    exact_image: bool = False  # `image` says where the image is, so it is not searched for
    literal: bool = False  # torchaam wrote the file, so a point at 0,0 is a real one
    vouched: bool = False  # the file says of each point at 0,0 that it is visible
    by_name: bool = False  # the file lists only the points that were placed, so even numbers are names
    number: int = 1  # differs between objects of one image that the file itself tells apart
    ok: bool = True  # False for a doubtful prediction, which is no label
    score: float | None = None  # a prediction's confidence
    likelihood: np.ndarray | None = None  # (P,) of a prediction
    hidden: np.ndarray | None = None  # (P,) bool: the point has a place, but cannot be seen there
    lines: Lines = ()
    curves: Curves = ()
    extras: Extras = Extras()
    notes: tuple[str, ...] = ()  # what the user should know about how the file was read
    problem: str | None = None  # why it could not be read, where the rest of the file could


@dataclass(frozen=True)
class Format:
    suffix: str
    read: Callable[[Path], list[Record]]
    per_image: bool = False  # a dataset is a folder of such files
    exif: str | None = None  # which pixels most of its tools label; None where there is no custom
    origin: float = 0  # the coordinate of the first pixel
    to_accept: str = ""  # how a user turns a doubtful prediction into a label
    keys: tuple[str, ...] = ()  # what its files hold, and other files with its suffix lack
    yields: bool = False  # in a folder, it loads only if all other annotation files there yield too
    plain_curves: bool = False  # its curves are only lines, unless semilandmarks are asked for


WRITTEN_BY = "Written by torchaam"
LIKELY = 0.5  # a landmark whose likelihood is lower is drawn and written as hidden


def no_points() -> np.ndarray:
    return np.empty((0, 2))


def numbered(count: int) -> list[str]:
    """The names of landmarks that have none."""
    return [str(index) for index in range(count)]
