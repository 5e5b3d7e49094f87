"""One frame, in the forms that the tracker reads, and the model that reads it."""

import numpy as np

from torchaam.data.images import to_pixels
from torchaam.inference.aam import AAM
from torchaam.inference.tracker.poses import Body


class View:
    def __init__(self, time: int, colours: np.ndarray, aam: AAM, body: Body) -> None:
        self.time = time  # the frame's number
        self.aam, self.runner, self.body = aam, aam._current_runner(), body
        self.colours = colours  # in colour if it has any, which may tell objects apart
        self.pixels = to_pixels(colours, colour=self.runner.colour)  # as the model reads them
        self.height, self.width = colours.shape[:2]
        self._shrunk = {1: self.pixels}

    @property
    def sides(self) -> tuple[int, int]:
        return self.width, self.height

    def shrunk(self, factor: int) -> np.ndarray:
        """`pixels`, smaller by a power of two. All fits and scans of the frame share them."""
        if factor not in self._shrunk:
            self._shrunk[factor] = to_pixels(self.pixels, factor, colour=True)
        return self._shrunk[factor]

    def inset(self, place: complex) -> float:
        """How far inside the picture's nearest edge it lies."""
        return min(place.real, place.imag, self.width - place.real, self.height - place.imag)

    def inside(self, place: complex) -> complex:
        """The nearest place in the picture."""
        return complex(min(max(place.real, 0), self.width), min(max(place.imag, 0), self.height))
