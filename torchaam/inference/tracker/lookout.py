"""Looking over the whole picture for objects that have no track, at a bounded cost.

A scan costs as much as dozens of fits. So only the parts of the picture that have changed are scanned, mostly
at the size that the objects are known to have, and only as often as an allowance per frame pays for.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import torch

from torchaam.backends.cpu.pixels import mixed
from torchaam.inference.scanning import SMALLEST, is_near
from torchaam.inference.tracker.poses import Pose
from torchaam.inference.tracker.view import View
from torchaam.ops.colour import LUMA
from torchaam.ops.devices import upload
from torchaam.ops.precision import full_precision
from torchaam.ops.similarity import as_points

_CELLS, _SAMPLES = 40, 4  # of the thumbnail along the picture's longer side, and of each along its side
# A cell has changed if it differs by so many times the median difference, which for a camera's noise is four
# standard deviations; but at least and at most by these shares of the thumbnail's range of grey.
_NOISE, _LEAST_CHANGE, _MOST_CHANGE = 6.0, 0.05, 0.25
_REFRESH = 200  # frames after which everything counts as changed, in case a still object was missed
_OTHER_SIZES = [1.3**power for power in (1, -1, 2, -2, 3, -3, 4)]  # a fit corrects half of this step
# Allowances are in scans of the whole picture at the known size, per frame: while an object is missing or
# expected, while others may come near the followed ones, and while no other has ever been seen.
SEEKING, WATCHING, IDLE = 1 / 6, 1 / 12, 1 / 150
_SAVINGS = 3.0, 5.0  # the most that is kept of them: for the known size, and for the others
_COMPARING = 0.02  # what a look for changes costs, even if it finds none
_RESERVE = 3.0  # of the latter, that is spent only while seeking
_OTHERS_SHARE = 0.3  # of the allowance, that the other sizes get on top
FULL_TURN = tuple(math.radians(degrees) for degrees in range(-135, 181, 45))
_TILE = 4.0  # the side of the square that is scanned at once, in object sizes
_LEAST_TILES = 6  # that a picture counts as, so that a small one is scanned in every frame while seeking
_WINDOWS = 8  # that are fitted in each tile; a deep model, whose fits are slow but reach far, takes one
_SHORTLIST = 200  # best windows of a tile, among which those are chosen
_APART = 0.4  # object sizes between them
_OWN = 1.3  # object sizes around a followed object, within which a change is taken as its own
_SCANNED_SIZE = 128  # pixels; larger objects are halved for a scan


@dataclass
class Lookout:
    """Its grids have the thumbnail's rows and columns, and are empty at first."""

    thumbnail: np.ndarray  # as it was last compared
    covered: np.ndarray  # by followed objects, then
    due: np.ndarray  # how many of the other sizes each cell is still to be scanned at
    credits: list[float]  # for the known size and for the others
    turn: int = 0  # of the other sizes
    refreshed: int = 0

    @classmethod
    def new(cls) -> "Lookout":
        return cls(np.zeros(0), np.zeros(0), np.zeros(0), list(_SAVINGS))

    def forget(self) -> None:
        """Let everything count as changed."""
        self.thumbnail = np.zeros(0)

    def uncover(self) -> None:
        """Let changes count where the objects were: one has been lost, and may be there."""
        self.covered = np.zeros_like(self.covered)

    def changes(self, view: View, followed: Sequence[Pose]) -> np.ndarray:
        """The cells that differ from the last call, other than under the objects with these poses."""
        thumbnail, cell = _thumbnail(view), _step(view) * _SAMPLES
        centres, covered = _centres(*thumbnail.shape, cell), np.zeros(thumbnail.shape, bool)
        for pose in followed:
            covered |= np.abs(centres - pose.place) < _OWN * pose.size
        if thumbnail.shape != self.thumbnail.shape or view.time - self.refreshed >= _REFRESH:
            changed, self.refreshed = ~covered, view.time
            self.due, self.thumbnail = np.zeros(thumbnail.shape, int), thumbnail
        else:
            change, contrast = np.abs(thumbnail - self.thumbnail), np.ptp([thumbnail, self.thumbnail])
            usual = np.partition(change, change.size // 2, None)[change.size // 2]  # quicker than np.median
            differs = change > min(max(_NOISE * usual, _LEAST_CHANGE * contrast), _MOST_CHANGE * contrast)
            changed = differs & ~covered & ~self.covered
            # A cell keeps its old value until it differs, so that slow changes add up.
            self.thumbnail = np.where(differs, thumbnail, self.thumbnail)
        self.covered = covered
        return changed

    def scans(
        self, view: View, followed: Sequence[Pose], size: float, allowance: float
    ) -> Iterator[tuple[float, list[tuple[float, float]]]]:
        """The sizes to scan at in this frame, each with the corners of its tiles."""
        size, credits = max(size, SMALLEST), self.credits
        credits[0] = min(credits[0] + allowance, _SAVINGS[0])
        credits[1] = min(credits[1] + allowance * _OTHERS_SHARE, _SAVINGS[1])
        if credits[0] <= 0:
            return
        changed, cell = self.changes(view, followed), _step(view) * _SAMPLES
        self.due[changed] = len(_OTHER_SIZES)
        whole = max(math.prod(math.ceil(side / (_TILE * size)) for side in view.sides), _LEAST_TILES)
        tiles = _tiles(changed, cell, size)
        credits[0] -= max(len(tiles) / whole, _COMPARING)
        yield size, tiles
        while credits[1] > (0 if allowance == SEEKING else _RESERVE) and self.due.any():
            other = size * _OTHER_SIZES[self.turn % len(_OTHER_SIZES)]
            tiles = _tiles(self.due > 0, cell, other) if SMALLEST <= other <= max(view.sides) else []
            self.turn, self.due = self.turn + 1, (self.due - 1).clip(0)
            credits[1] -= len(tiles) / whole
            yield other, tiles


def best_windows(
    view: View,
    size: float,
    corners: list[tuple[float, float]],
    angles: tuple[float, ...] | None,
    followed: Sequence[Pose],
) -> list[Pose]:
    """The detector's best windows in these tiles, away from the `followed` poses."""
    runner, detector = view.runner, view.aam.detector
    factor = 2 ** max(0, int(size // _SCANNED_SIZE).bit_length())
    images = runner.pack([view.shrunk(factor)])
    lattice = detector.lattice((1.0, 1.0), 1 / _TILE, 1 / _TILE, angles)
    count = 1 if runner.is_deep else _WINDOWS
    found: list[Pose] = []
    for corner in corners:
        place = upload(torch.tensor([[_TILE * size, *corner]], dtype=torch.float32) / factor, runner.device)
        with full_precision(runner.device):
            scores, windows = (each[0].cpu() for each in detector(images, lattice, place[:, 0], place[:, 1:]))
        windows = factor * windows[scores.topk(min(_SHORTLIST * (1 + len(followed)), len(scores))).indices]
        places, axes = view.body.of_windows(windows.numpy())
        is_free = ((as_points(places) > 0) & (as_points(places) < view.sides)).all(1)
        for pose in followed:
            is_free &= view.body.radii(pose, places) > 1
        free = np.flatnonzero(is_free)[:_SHORTLIST]
        repeated = is_near(windows[free], windows[free], _APART).triu(1).any(0).numpy()
        best = free[~repeated][:count]
        found += map(Pose.of, places[best].tolist(), axes[best].tolist())
    return found


def all_tiles(view: View, size: float) -> list[tuple[float, float]]:
    return list(product(*(np.arange(0, side, _TILE * size).tolist() for side in view.sides)))


def _step(view: View) -> int:
    """Pixels between the thumbnail's samples."""
    return max(1, min(math.ceil(max(view.sides) / (_CELLS * _SAMPLES)), *view.sides))


def _thumbnail(view: View) -> np.ndarray:
    """The sum of each cell's samples, in grey."""
    step = _step(view)
    fine = view.colours[step // 2 :: step, step // 2 :: step]
    rows, columns = (max(side // _SAMPLES, 1) for side in fine.shape[:2])
    (fine,) = mixed([fine[: rows * _SAMPLES, : columns * _SAMPLES]], LUMA)
    bands = fine.reshape(rows, len(fine) // rows, -1).sum(1, float).reshape(rows, columns, -1)
    return bands @ np.ones(bands.shape[2])


@lru_cache(maxsize=4)
def _centres(rows: int, columns: int, cell: int) -> np.ndarray:
    """The places of a thumbnail's cells, whose side is `cell` pixels."""
    return (np.arange(columns) + 0.5 + 1j * (np.arange(rows)[:, None] + 0.5)) * cell


def _tiles(wanted: np.ndarray, cell: int, size: float) -> list[tuple[float, float]]:
    """The corners of tiles that hold the `wanted` cells, whose side is `cell` pixels."""
    if not wanted.any():
        return []
    side, places = _TILE * size, np.argwhere(wanted)[:, ::-1] * cell
    low, high = places.min(0), places.max(0) + cell
    origin = (low + high - np.ceil((high - low) / side) * side) / 2
    # A cell may be wider than a tile.
    offsets = product(np.arange(min(cell, side) / 2, cell, side).tolist(), repeat=2)
    indices = np.concatenate([(places + offset - origin) // side for offset in offsets])
    return [tuple(corner) for corner in (origin + side * np.unique(indices, axis=0)).tolist()]
