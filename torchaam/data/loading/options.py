"""The settings of `load_dataset` that say how files are read."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchaam.data.formats import FORMATS
from torchaam.errors import InputError

_WORDS = {
    "format": tuple(FORMATS),
    "exif": ("stored", "upright"),
    "y_axis": ("up", "down"),
    "repeats": ("first", "last", "mean", "all"),
}


@dataclass(frozen=True)
class Options:
    format: str | None
    origin: float | None
    exif: str | None
    y_axis: str | None
    curves: bool
    semilandmarks: int | Sequence[int] | None
    placeholders: bool
    repeats: str | None
    skip_missing: bool
    shapes_only: bool

    def __post_init__(self) -> None:
        for name, allowed in _WORDS.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                raise InputError(f"{name}={value} must be {', '.join(allowed[:-1])} or {allowed[-1]}")
        if self.origin is not None and not (isinstance(self.origin, int | float) and 0 <= self.origin <= 1):
            raise InputError(f"origin={self.origin} must be a number from 0 to 1")
        counts = self.semilandmarks if isinstance(self.semilandmarks, list | tuple) else [self.semilandmarks]
        if self.semilandmarks is not None and not all(type(each) is int and each >= 3 for each in counts):
            raise InputError(
                f"semilandmarks={self.semilandmarks} must be a whole number from 3, or a list of such"
            )
