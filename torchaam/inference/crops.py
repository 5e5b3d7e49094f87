"""Cutting objects out of their images, no larger than a model needs them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.data.images import crop, image_size, to_pixels
from torchaam.errors import InputError
from torchaam.ops.boxes import box_sizes
from torchaam.ops.threads import parallel, spans

_BLANK = np.zeros((2, 2), np.uint8)
_LEAST = 8  # pixels a side, so that a crop's rows are never mistaken for colour channels


class Crop(NamedTuple):
    """A point of the image is `factor` times the crop's, plus `shift`."""

    pixels: np.ndarray
    factor: int = 1
    shift: tuple[float, float] = (0.0, 0.0)
    problem: str | None = None  # why the image could not be read


class Crops(NamedTuple):
    pixels: list[np.ndarray]
    factors: Tensor  # (N,)
    shifts: Tensor  # (N, 2)
    problems: dict[int, str]

    @classmethod
    def of(cls, crops: Sequence[Crop]) -> "Crops":
        pixels, factors, shifts, problems = zip(*crops)
        found = {row: problem for row, problem in enumerate(problems) if problem}
        return cls(list(pixels), torch.tensor(factors).float(), torch.tensor(shifts).float(), found)

    def inward(self, points: Tensor) -> Tensor:  # (N, ..., 2), on the CPU
        """By NumPy: torch's threads would spin on the cores that are decoding the next images."""
        rest = (1,) * (points.ndim - 2)
        shifts, factors = (
            self.shifts.numpy().reshape(-1, *rest, 2),
            self.factors.numpy().reshape(-1, *rest, 1),
        )
        return torch.from_numpy((points.numpy() - shifts) / factors)

    @property
    def are_whole(self) -> bool:
        """Whether the crops' coordinates are the images' own."""
        return not self.shifts.any()


def cut_all(
    images: Sequence[Any],  # one per object; neighbours that share an image decode it once
    boxes: np.ndarray,  # (N, 4)
    levels: Tensor,  # (N,): halve so often
    margin: float,  # around each box, in its sizes
    small: int = 0,  # an image of at most so many pixels is not worth cutting
) -> Iterator[Crop]:
    """One crop per object, in order, decoded on all threads."""
    reach = box_sizes(boxes)[:, None] * margin * np.array([-1, -1, 1, 1])
    windows, factors = (boxes + reach).tolist(), (2**levels).tolist()
    firsts = [row for row in range(len(images)) if row == 0 or not _same(images[row], images[row - 1])]
    runs = list(zip(firsts, [*firsts[1:], len(images)]))

    def work(span: slice) -> list[Crop]:
        return [each for a, b in runs[span] for each in _cut(images[a], windows[a:b], factors[a:b], small)]

    for crops in parallel(work, spans(len(runs), min(16, 1 + len(runs) // 32))):
        yield from crops


def _same(first: Any, second: Any) -> bool:
    return first is second or (not hasattr(first, "size") and type(first) is type(second) and first == second)


def _cut(image: Any, windows: list[list[float]], factors: list[int], small: int) -> list[Crop]:
    done = 1
    try:
        if not isinstance(image, np.ndarray | Tensor):
            done = min(factors)
            image = to_pixels(image, done)
        return [_window(image, window, factor, done, small) for window, factor in zip(windows, factors)]
    except InputError as error:
        return [Crop(_BLANK, problem=str(error))] * len(windows)


def _window(image: Any, window: list[float], factor: int, done: int, small: int) -> Crop:
    step = factor // done
    height, width = image_size(image)
    if factor == 1 and height * width <= small:
        return Crop(to_pixels(image))
    edges = []
    for low, high, side in ((window[0], window[2], width // step), (window[1], window[3], height // step)):
        start = max(min(int(low // factor), side - _LEAST), 0)
        edges.append((start * step, max(int(high // factor) + 2, start + _LEAST) * step))
    (left, right), (top, bottom) = edges
    pixels = to_pixels(crop(image, left, top, right, bottom), step)
    if pixels.base is not None and pixels.size < height * width / 2:
        pixels = pixels.copy()  # a view would keep the whole image alive
    return Crop(pixels, factor, (left * done + (factor - 1) / 2, top * done + (factor - 1) / 2))
