"""Folds for held-out testing, in which no image or group is on both sides."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.images import image_file, split_page, to_pixels
from torchaam.errors import InputError

_SAMPLE_BYTES = 1024  # read from the middle of a file; enough to tell most files of one size apart
_SAMPLE_STEPS = 16  # along each axis of an array, for the same purpose
_RESAVED = 0.1  # standard deviations; JPEG at its usual quality moves a thumbnail's pixels by less


def assign_folds(data: Dataset, count: int, or_fewer: bool = False) -> Tensor:
    """(N,) fold numbers below `count`.

    A group stays in one fold, as does an image with all its copies. Folds are runs of neighbouring
    objects, because neighbours often show one subject. With fewer groups than folds, only the images
    stay whole; or with `or_fewer` there are only as many folds as groups, though at least two.
    """
    choices = _units(data)
    if or_fewer:
        count = min(count, max(2, len(set(choices[0]))))
    units = next((units for units in choices if len(set(units)) >= count), None)
    if units is None:
        return torch.arange(len(data)) * count // len(data)
    numbers = {unit: number for number, unit in enumerate(dict.fromkeys(units))}
    unit_of_row = torch.tensor([numbers[unit] for unit in units])
    sizes = unit_of_row.bincount()
    folds = ((sizes.cumsum(0) - sizes / 2) * count / len(data)).long()
    if len(folds.unique()) < count:  # one unit is very large
        folds = torch.arange(len(sizes)) * count // len(sizes)
    return folds[unit_of_row]


def count_units(data: Dataset) -> int:
    """The most folds that keep the data apart: its groups, or else its images, with copies counted once."""
    return len(set(_units(data)[0]))


def _units(data: Dataset) -> list[Sequence[Hashable]]:
    """Per object, what must stay whole: first by group, if there are groups, and then by image."""
    first_rows: dict[str, int] = {}
    named = [first_rows.setdefault(str(path), row) for row, path in enumerate(data.paths)]
    copies = _copies(data, list(first_rows.values()))
    if not copies:
        return [data.groups, named] if data.groups else [named]
    images = _joined(named, copies)
    if not data.groups:
        return [images]
    copied = {images[rows[0]] for rows in copies}
    rows_of: dict[Hashable, list[int]] = {}
    for row, image in enumerate(images):
        if image in copied:
            rows_of.setdefault(image, []).append(row)
    return [_joined(data.groups, rows_of.values()), images]


def _joined(keys: Sequence[Hashable], links: Iterable[list[int]]) -> list[Hashable]:
    """`keys`, made equal where a chain of `links` (lists of rows) connects them."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and seldom needed

    sets = DisjointSet(keys)
    for first, *others in links:
        for other in others:
            sets.merge(keys[first], keys[other])
    return [sets[key] for key in keys]


def _copies(data: Dataset, rows: list[int]) -> list[list[int]]:
    """The sets of `rows` whose images are the same."""
    images, points = data.images, data.points.detach().cpu().float().numpy()
    alike = _agreeing(rows, *(_per_row(images, test) for test in (_size, _sample, _digest)))
    # A copy saved in another format has other bytes. Equal labels point it out, so few are decoded.
    same_labels = _agreeing(rows, lambda row: points[row].tobytes())
    return alike + [copies for members in same_labels for copies in _look_alikes(images, members)]


def _look_alikes(images: list[Any], rows: list[int]) -> Iterator[list[int]]:
    """The sets of `rows` whose images differ no more than by compression or bit depth."""
    thumbnails = {}
    for row in rows:
        with suppress(InputError):  # training names an unreadable image when it decodes it
            thumbnails[row] = _thumbnail(images[row])
    left, pixels = np.array(list(thumbnails)), np.array(list(thumbnails.values()))
    while len(left):
        is_copy = np.abs(pixels - pixels[0]).max(axis=1) < _RESAVED
        if is_copy.sum() > 1:
            yield left[is_copy].tolist()
        left, pixels = left[~is_copy], pixels[~is_copy]


def _thumbnail(image: Any) -> np.ndarray:
    """A few block means, in standard deviations from their own mean."""
    grey = Image.fromarray(to_pixels(image).astype(np.float32))
    small = np.asarray(grey.resize((_SAMPLE_STEPS, _SAMPLE_STEPS), Image.Resampling.BOX), float).ravel()
    return (small - small.mean()) / (small.std() or 1)


def _per_row(images: list[Any], test: Callable[[Any], Hashable]) -> Callable[[int], Hashable]:
    """`test` of a row's image. For a page, it is that of the file, taken once, with the page's number."""
    of_file = cache(test)

    def of_row(row: int) -> Hashable:
        if not isinstance(images[row], str | os.PathLike):
            return test(images[row])
        return of_file(str(image_file(images[row]))), split_page(images[row])[1]

    return of_row


def _agreeing(rows: list[int], *tests: Callable[[int], Hashable]) -> list[list[int]]:
    """The sets of rows that agree in all `tests`. A test runs only on the rows that passed those before."""
    candidates = [rows]
    for test in tests:
        split: dict[Hashable, list[int]] = {}
        for number, members in enumerate(candidates):
            for row in members:
                try:
                    split.setdefault((number, test(row)), []).append(row)
                except (OSError, InputError):  # training names an unreadable image when it decodes it
                    continue
        candidates = [members for members in split.values() if len(members) > 1]
    return candidates


def _size(image: Any) -> Hashable:
    if isinstance(image, str | os.PathLike):
        return os.stat(image).st_size
    return image.size if isinstance(image, Image.Image) else tuple(image.shape)


def _sample(image: Any) -> Hashable:
    if isinstance(image, str | os.PathLike):
        with open(image, "rb", buffering=0) as file:
            file.seek(file.seek(0, os.SEEK_END) // 2)
            return hash(file.read(_SAMPLE_BYTES))
    if isinstance(image, Image.Image):
        return _digest(image.resize((_SAMPLE_STEPS, _SAMPLE_STEPS), Image.Resampling.NEAREST))
    return _digest(image[tuple(slice(None, None, max(1, side // _SAMPLE_STEPS)) for side in image.shape)])


def _digest(image: Any) -> Hashable:
    if isinstance(image, str | os.PathLike):
        with open(image, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    if isinstance(image, Tensor):
        image = image.detach().cpu()
        image = image.float() if image.is_floating_point() else image  # NumPy has no bfloat16
    pixels = np.asarray(image)
    return pixels.shape, hashlib.sha256(pixels.tobytes()).digest()
