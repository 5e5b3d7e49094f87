"""Decoded images at several sizes, kept for as long as there is room."""

import threading
from collections import OrderedDict
from typing import Any

import numpy as np
import torch

from torchaam.data.images import image_size, read_image
from torchaam.data.images.names import file_version, locate
from torchaam.data.images.opening import blamed
from torchaam.data.images.pixels import shrunk
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.pyramid import shrink_levels

_OVERVIEW = 2048  # pixels; the longer side of an overview is at most this, about a screen's width
_DECODERS = 16  # locks, so that two threads never decode one image, and seldom wait for another


class PixelCache:
    def __init__(self, budget: float) -> None:
        """`budget` is in bytes. The newest image is kept even if it is larger."""
        self._budget, self._bytes = budget, 0
        self._kept: OrderedDict[Any, np.ndarray] = OrderedDict()
        self._lock, self._decoders = threading.Lock(), [threading.Lock() for _ in range(_DECODERS)]

    def get(self, path: str, shrink: int) -> np.ndarray:
        """What `read_image(path, shrink, colour=True)` gives. It must not be changed."""
        with blamed(path):
            image = path, file_version(locate(path)[0])
        if (pixels := self._lookup((image, shrink))) is not None:
            return pixels
        with self._decoders[hash(image) % _DECODERS]:
            for level in reversed(range(shrink.bit_length())):
                if (finer := self._lookup((image, 2**level))) is not None:
                    pixels = shrunk(finer, shrink >> level)
                    break
            else:
                pixels = read_image(path, shrink, colour=True)
            self._keep((image, shrink), pixels)
        return pixels

    def _lookup(self, key: Any) -> np.ndarray | None:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
            return self._kept.get(key)

    def _keep(self, key: Any, pixels: np.ndarray) -> None:
        with self._lock:
            self._bytes += 0 if key in self._kept else pixels.nbytes
            self._kept[key] = pixels
            while self._bytes > self._budget and len(self._kept) > 1:
                self._bytes -= self._kept.popitem(last=False)[1].nbytes


def overview_shrink(path: str) -> int:
    return 2 ** ((max(image_size(path)) - 1) // _OVERVIEW).bit_length()


def object_shrink(points: np.ndarray, resolution: float) -> int:  # (M, P, 2)
    """By how much a model of this `resolution` would itself shrink the smallest of the objects."""
    return 2 ** int(shrink_levels(box_sizes(tight_boxes(torch.from_numpy(points))), resolution).min())


def to_shrunk(points: Any, shrink: int) -> Any:
    """Coordinates are those of pixels' centres, and a shrunk pixel is the mean of a block."""
    return (points + 0.5) / shrink - 0.5


def from_shrunk(points: Any, shrink: int) -> Any:
    return (points + 0.5) * shrink - 0.5
