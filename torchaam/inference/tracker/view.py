"""One frame, in the forms that the tracker reads, and the model that reads it."""

from functools import cached_property

import numpy as np

from torchaam.backends.cpu.pixels import mixed, quick_pixels
from torchaam.data.images import crop
from torchaam.inference.aam import AAM
from torchaam.inference.tracker.poses import Body
from torchaam.ops.pyramid import DEEPEST

_BLOCK = 2**DEEPEST  # a window's corner is a multiple of this, so it shrinks to the same pixels as the frame
_MARGIN = 1.0  # of a window around a start, in its sizes: as far as a fit may travel

Window = tuple[int, int, int, int]  # left, top, right, bottom


class View:
    def __init__(self, time: int, colours: np.ndarray, aam: AAM, body: Body) -> None:
        self.time = time  # the frame's number
        self.aam, self.runner, self.body = aam, aam._current_runner(), body
        self.colours = colours  # in colour if it has any, which may tell objects apart
        self.height, self.width = colours.shape[:2]
        self._shrunk: dict[tuple[int, Window | None], np.ndarray] = {}

    @property
    def sides(self) -> tuple[int, int]:
        return self.width, self.height

    @cached_property
    def pixels(self) -> np.ndarray:
        """Grey, unless the model reads colour."""
        return quick_pixels(self.colours, colour=self.runner.colour)

    def shrunk(self, factor: int, window: Window | None = None) -> np.ndarray:
        """What the model reads, smaller by a power of two. All fits and scans of the frame share it."""
        if (key := (factor, window)) not in self._shrunk:
            if window is None:
                pixels = quick_pixels(self.pixels, factor, colour=True)
            else:
                pixels = quick_pixels(crop(self.colours, *window), factor, self.runner.colour)
            (self._shrunk[key],) = mixed([pixels], self.aam.cascade.mix)
        return self._shrunk[key]

    def window(self, starts: list[np.ndarray], size: float) -> Window | None:  # (P, 2) each
        """The part that fits of this size read from these starts, if that saves converting most colours."""
        if self.colours.ndim == 2:
            return None
        edges = []
        for values, side in zip(np.concatenate(starts).T.tolist(), self.sides):
            # It keeps two blocks of the picture, wherever the starts lie.
            low = max(min(int(min(values) - _MARGIN * size) // _BLOCK, side // _BLOCK - 2), 0)
            high = max(int(max(values) + _MARGIN * size) // _BLOCK + 1, low + 2)
            edges.append((low * _BLOCK, min(high * _BLOCK, side)))
        (left, right), (top, bottom) = edges
        is_small = (right - left) * (bottom - top) < self.width * self.height / 2
        return (left, top, right, bottom) if is_small else None

    def inset(self, place: complex) -> float:
        """How far inside the picture's nearest edge it lies."""
        return min(place.real, place.imag, self.width - place.real, self.height - place.imag)

    def inside(self, place: complex) -> complex:
        """The nearest place in the picture."""
        return complex(min(max(place.real, 0), self.width), min(max(place.imag, 0), self.height))
