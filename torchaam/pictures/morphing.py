"""Morphing pictures into one another."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from torchaam.errors import InputError
from torchaam.pictures.picture import Picture, as_depth, common_depth, gain, without_grey_channel
from torchaam.pictures.resampling import Source, resample, tiles
from torchaam.pictures.warps import Mesh


def morph(pictures: Iterable[Picture], frames: int = 30) -> Iterator[Picture]:
    """The frames in which each picture turns into the next, in shape and in colour.

    Args:
        pictures: two or more of one size, such as an `Aligner`'s. They are taken as they are needed.
        frames: from one picture to the next, both included. A picture between two others appears once.
    """
    if type(frames) is not int or frames < 2:
        raise InputError(f"frames={frames} must be a whole number from 2 up")
    return _frames(pictures, frames)


def _frames(pictures: Iterable[Picture], frames: int) -> Iterator[Picture]:
    number = 0
    for number, pair in enumerate(pairwise(map(_checked, pictures)), 1):
        shares = np.linspace(0, 1, frames).tolist()
        yield from _between(pair, shares if number == 1 else shares[1:], number)
    if not number:
        raise InputError("a morph takes two or more pictures")


def _between(pair: tuple[Picture, Picture], shares: list[float], number: int) -> Iterator[Picture]:
    """`shares` are the second picture's in each frame. One mesh serves all, so that nothing jumps."""
    names, size = [f"picture {number}", f"picture {number + 1}"], pair[0].pixels.shape[:2]
    if pair[1].pixels.shape[:2] != size or pair[0].points.shape != pair[1].points.shape:
        raise InputError(f"{' and '.join(names)} differ in size or in landmarks; make them with one Aligner")
    depth = common_depth({name: each.pixels.dtype for name, each in zip(names, pair)})
    sources = [Source.of(each.pixels) for each in pair]
    shapes = np.stack([each.points.double().numpy() for each in pair])
    mesh = Mesh.of(shapes, size)
    for share in shares:
        shape, weights = shapes[0] + share * (shapes[1] - shapes[0]), (1 - share, share)
        drawn = mesh.drawn(shape)
        first, second = (resample(each, drawn.warp_from(own)).pixels for each, own in zip(sources, shapes))
        a, b = (
            np.float32(weight * gain(each.dtype, depth)) for weight, each in zip(weights, (first, second))
        )
        pixels = np.empty(np.broadcast_shapes(first.shape, second.shape), depth)
        for tile in tiles(size):
            pixels[tile] = as_depth(a * first[tile] + b * second[tile], depth)
        yield Picture(without_grey_channel(pixels), torch.from_numpy(shape).float())


def _checked(picture: Any) -> Picture:
    if not isinstance(picture, Picture):
        raise InputError(f"a morph takes pictures, as an Aligner makes them, not {type(picture).__name__}")
    return picture
