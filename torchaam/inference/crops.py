"""Decoding images, and cutting objects out of them no larger than a model needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.cpu.pixels import quick_pixels
from torchaam.data.images import crop, image_size, thinned
from torchaam.errors import InputError
from torchaam.ops.boxes import size_of
from torchaam.ops.devices import upload
from torchaam.ops.threads import parallel, spans

_BLANK = np.zeros((2, 2), np.uint8)
_LEAST = 8  # pixels a side, so that a crop's rows are never mistaken for colour channels


class Crop(NamedTuple):
    """A point of the image is `factor` times the crop's, plus `shift`."""

    pixels: np.ndarray
    factor: int = 1
    shift: tuple[float, float] = (0.0, 0.0)
    problem: str | None = None  # why the image could not be read
    scene: np.ndarray | None = None  # a few of the whole image's pixels, if they were asked for


class Placements(NamedTuple):
    """Where N crops lie in their images."""

    factors: Tensor  # (N,)
    shifts: Tensor  # (N, 2)

    @classmethod
    def of(cls, crops: Sequence[Crop]) -> "Placements":
        factors, shifts = [each.factor for each in crops], [each.shift for each in crops]
        return cls(torch.tensor(factors, dtype=torch.float32), torch.tensor(shifts, dtype=torch.float32))

    def inward(self, points: Tensor) -> Tensor:  # (N, ..., 2), on the same device
        """In the crops' coordinates."""
        rest = (1,) * (points.ndim - 2)
        shifts, factors = self.shifts.view(-1, *rest, 2), self.factors.view(-1, *rest, 1)
        if points.is_cpu:  # by NumPy, as torch's threads would spin on the cores that are decoding
            return torch.from_numpy((points.numpy() - shifts.numpy()) / factors.numpy())
        return (points - shifts) / factors

    def to(self, device: torch.device) -> "Placements":
        return Placements(upload(self.factors, device), upload(self.shifts, device))


class Cropper(NamedTuple):
    margin: float  # around each box, in its sizes
    colour: bool
    small: int = 0  # an image of at most so many pixels is not worth cutting
    scene: int = 0  # pixels along each side of `Crop.scene`

    def crops(
        self,
        images: Sequence[Any],  # one per object; neighbours that share an image decode it once
        boxes: np.ndarray,  # (N, 4)
        levels: Tensor,  # (N,): halve so often
    ) -> Iterator[Crop]:
        """One crop per object, in order, decoded on all threads."""
        windows, factors = self.windows(boxes), (2**levels).tolist()
        firsts = [
            row for row in range(len(images)) if row == 0 or not same_image(images[row], images[row - 1])
        ]
        runs = list(zip(firsts, [*firsts[1:], len(images)]))

        def work(span: slice) -> list[Crop]:
            return [each for a, b in runs[span] for each in self.cut(images[a], windows[a:b], factors[a:b])]

        for crops in mapper_for(images)(work, spans(len(runs), min(16, 1 + len(runs) // 32))):
            yield from crops

    def windows(self, boxes: np.ndarray) -> list[list[float]]:  # (N, 4)
        """The boxes with their margins."""
        return [
            [left - reach, top - reach, right + reach, bottom + reach]
            for left, top, right, bottom in boxes.tolist()
            for reach in [self.margin * size_of(right - left, bottom - top)]
        ]

    def cut(self, image: Any, windows: list[list[float]], factors: list[int]) -> list[Crop]:
        """The crops of one image."""
        decoded = 1  # the factor by which the decoder has shrunk the image
        try:
            if not isinstance(image, np.ndarray | Tensor):
                decoded = min(factors)
                image = quick_pixels(image, decoded, self.colour)
            crops = [self._window(image, window, factor, decoded) for window, factor in zip(windows, factors)]
            if not self.scene:
                return crops
            scene = quick_pixels(thinned(image, self.scene), 1, self.colour)
            return [each._replace(scene=scene) for each in crops]
        except InputError as error:
            return [Crop(_BLANK, problem=str(error))] * len(windows)

    def _window(self, image: Any, window: list[float], factor: int, decoded: int) -> Crop:
        step = factor // decoded
        height, width = image_size(image)
        if factor == 1 and height * width <= self.small:
            return Crop(quick_pixels(image, 1, self.colour))
        edges = []
        for low, high, side in ((window[0], window[2], width), (window[1], window[3], height)):
            start = max(min(int(low // factor), side // step - _LEAST), 0)
            edges.append((start * step, max(int(high // factor) + 2, start + _LEAST) * step))
        (left, right), (top, bottom) = edges
        pixels = quick_pixels(crop(image, left, top, right, bottom), step, self.colour)
        if pixels.base is not None and len(pixels) * pixels.shape[1] < height * width / 2:
            pixels = pixels.copy()  # a view would keep the whole image alive
        return Crop(pixels, factor, (left * decoded + (factor - 1) / 2, top * decoded + (factor - 1) / 2))


def mapper_for(images: Sequence[Any]) -> Callable[..., Iterable[Any]]:
    """`parallel`, except for images on a GPU: other threads would not work on the caller's stream."""
    return parallel if are_on_host(images) else map


def are_on_host(images: Sequence[Any]) -> bool:
    return all(getattr(image, "is_cpu", True) for image in images)


def problems_of(crops: Sequence[Crop], first: int = 0) -> dict[int, str]:
    """By row, counted from `first`: why an image could not be read."""
    return {row: each.problem for row, each in enumerate(crops, first) if each.problem}


def same_image(first: Any, second: Any) -> bool:
    return first is second or (not hasattr(first, "size") and type(first) is type(second) and first == second)
