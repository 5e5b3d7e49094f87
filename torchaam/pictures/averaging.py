"""The mean of any number of images of one size, in the memory of one."""

import numpy as np

from torchaam.pictures.picture import as_depth, common_depth, gain
from torchaam.pictures.resampling import Resampled, tiles

_UNCOVERED = np.float32(1e-6)  # the weight of a repeated edge, which shows only where no image has a pixel


class RunningMean:
    """A running mean stays exact in float32, where a sum of thousands of 16-bit values would not."""

    def __init__(self) -> None:
        self._depths: dict[str, np.dtype] = {}  # of the first image of each type, by its name
        self._darkest, self._brightest = np.inf, -np.inf

    def add(self, image: Resampled, name: str) -> None:
        own = image.pixels.dtype
        if not self._depths:
            self._mean, self._depth = np.zeros(image.pixels.shape, np.float32), own
            self._weight, self._cover = np.zeros(image.cover.shape, np.float32), np.zeros_like(image.cover)
        if own not in self._depths.values():
            self._depths[name] = own
            self._deepen(common_depth(self._depths))
        if image.pixels.size > self._mean.size:
            self._mean = self._mean.repeat(3, 2)  # the first colour image after grey ones
        factor = np.float32(gain(own, self._depth))
        for tile in tiles(image.cover.shape):
            weight = image.cover[tile] + _UNCOVERED
            self._weight[tile] += weight
            share = (weight / self._weight[tile])[..., None]
            self._mean[tile] += (image.pixels[tile] * factor - self._mean[tile]) * share
        np.maximum(self._cover, image.cover, out=self._cover)
        self._darkest = min(self._darkest, float(image.darkest * factor))
        self._brightest = max(self._brightest, float(image.brightest * factor))

    def result(self) -> Resampled:
        return Resampled(as_depth(self._mean, self._depth), self._cover, self._darkest, self._brightest)

    def _deepen(self, depth: np.dtype) -> None:
        factor, self._depth = gain(self._depth, depth), depth
        self._mean *= factor
        self._darkest, self._brightest = self._darkest * factor, self._brightest * factor
