"""Labelled objects and the images that hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Dataset:
    """N labelled objects. An image that holds several appears once for each."""

    paths: list[Path]
    points: Tensor  # (N, P, 2) float32, in the upright image; NaN is "not labelled"
    names: list[str]  # P landmark names
    boxes: Tensor | None = None  # (N, 4), from a detector
    scale: Tensor | None = None  # (N,) millimetres per pixel; NaN is unknown
    groups: list[str] | None = None  # the person or specimen of each object
    pixels: list[Any] | None = None  # images held in memory; `paths` then only names them
    notes: list[str] = field(default_factory=list)  # what was left out while loading

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def images(self) -> list[Any]:
        """One image per object, as `AAM.fit` takes them."""
        return self.paths if self.pixels is None else self.pixels

    def subset(self, indices: Sequence[int] | Tensor) -> "Dataset":
        rows = [int(index) for index in indices]
        changes: dict[str, Any] = {}
        for name in ("paths", "points", "boxes", "scale", "groups", "pixels"):
            column = getattr(self, name)
            if column is not None:
                changes[name] = column[rows] if isinstance(column, Tensor) else [column[row] for row in rows]
        return replace(self, **changes)
