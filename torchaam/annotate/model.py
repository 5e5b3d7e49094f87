"""What a model suggests for an image, and how its points follow a person's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from torchaam.annotate.pixels import (
    PixelCache,
    from_shrunk,
    object_shrink,
    overview_shrink,
    to_shrunk,
)
from torchaam.annotate.project.shape import DOUBTFUL, ERROR, MARK, PLACED, SUGGESTED, XY, Shape
from torchaam.data.formats.record import LIKELY
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.ops.boxes import box_sizes, overlaps, tight_boxes

# A point needs a look if it is expected to be off by more than this share of the object's size. It is what
# the simulated labeller of the benchmarks corrects: 1.5 % of the diagonal.
_NEEDS_A_LOOK = 0.021
_SAME_OBJECT = 0.3  # intersection over union, above which a found object is one that is already there


@dataclass(frozen=True, eq=False)
class Model:
    aam: AAM
    ids: tuple[int, ...]  # the project's landmark for each of the model's
    images: int = 0  # how many it was trained on; 0 for a checkpoint
    finds_several: bool = False  # whether most of them hold more than one object

    def find(self, path: str, pixels: PixelCache, several: bool = False) -> list[Shape]:
        """The likeliest object in an image; or with `several`, or if that is usual, all that are found."""
        shrink = overview_shrink(path)
        overview = pixels.get(path, shrink)
        fit = self.aam.detect(overview) if several or self.finds_several else None
        tables = tables_of(fit if fit and len(fit) else self.aam.fit([overview]), shrink)
        for table in tables:
            if object_shrink(table[None, :, XY], self.aam.cascade.resolution) < shrink:  # it is small there
                table[:] = self._fitted(path, pixels, table[:, XY], None)
        return [Shape(self.ids, table) for table in tables]

    def find_others(self, path: str, pixels: PixelCache, shapes: Sequence[Shape]) -> list[Shape]:
        """The objects in an image besides `shapes`."""
        found = self.find(path, pixels, several=True)
        if not shapes:
            return found
        new, old = (
            tight_boxes(torch.from_numpy(np.stack([shape.rows(self.ids)[:, XY] for shape in each])))
            for each in (found, shapes)
        )
        return [shape for shape, row in zip(found, overlaps(new, old)) if not (row > _SAME_OBJECT).any()]

    def refit(self, path: str, pixels: PixelCache, shape: Shape) -> Shape:
        """Fit the points that are not a person's to the image."""
        rows = shape.rows(self.ids)
        free, points = rows[:, MARK] < PLACED, rows[:, XY]
        if not free.any() or not can_start(points):
            return shape
        rows[free] = self._fitted(path, pixels, points, pins_of(rows))[free]
        return shape.with_rows(self.ids, rows)

    def follow(self, shape: Shape, landmark: int, position: Sequence[float]) -> Shape:
        """`shape` with its free points moved along, as `landmark` is dragged to `position`."""
        rows = shape.rows(self.ids)
        points, free = rows[:, XY], (rows[:, MARK] < PLACED) & ~np.isnan(rows[:, 0])
        if landmark not in self.ids or not free.any() or np.isnan(points[:, 0]).mean() > 0.5:
            return shape
        pins, errors = pins_of(rows), rows[:, ERROR]
        pins[self.ids.index(landmark)] = position
        typical = np.median(errors[errors > 0]) if (errors > 0).any() else 1.0
        start = self.aam.shape.complete(torch.from_numpy(points[None]).float())
        moved = self.aam.follow(start, pins, np.where(errors > 0, errors, typical))[0].numpy()
        rows[free, XY] = moved[free]
        return shape.with_rows(self.ids, rows)

    def _fitted(
        self, path: str, pixels: PixelCache, points: np.ndarray, pins: np.ndarray | None
    ) -> np.ndarray:
        whole = self.aam.shape.complete(torch.from_numpy(points[None]).float()).numpy()
        shrink = min(overview_shrink(path), object_shrink(whole, self.aam.cascade.resolution))
        pinned = None if pins is None or np.isnan(pins).all() else to_shrunk(pins, shrink)
        fit = self.aam.fit([pixels.get(path, shrink)], points=to_shrunk(points, shrink), pinned=pinned)
        return tables_of(fit, shrink)[0]


def tables_of(fit: Fit, shrink: int) -> np.ndarray:
    """(N, P, 4): the table of a `Shape` for each object that was fitted in an image shrunk so much."""
    is_far = fit.expected_error > _NEEDS_A_LOOK * box_sizes(fit.boxes)[:, None]
    marks = torch.where(is_far | (fit.likelihood < LIKELY), DOUBTFUL, SUGGESTED)
    columns = *from_shrunk(fit.points, shrink).unbind(2), marks, fit.expected_error * shrink
    return torch.stack([column.cpu().double() for column in columns], 2).numpy().round(2)


def can_start(points: np.ndarray) -> bool:  # (P, 2)
    """Whether a fit can start from them, which takes two that lie apart."""
    known = points[~np.isnan(points[:, 0])]
    return len(known) > 1 and bool(np.ptp(known, axis=0).max() >= 1)


def pins_of(rows: np.ndarray) -> np.ndarray:  # (P, 4) -> (P, 2)
    """A hidden point stays where it is, but is only a guess, so it pulls no other."""
    return np.where(rows[:, MARK, None] == PLACED, rows[:, XY], np.nan)
