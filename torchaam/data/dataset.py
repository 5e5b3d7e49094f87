"""Labelled objects and the images that hold them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.data.arrays import as_numbers
from torchaam.data.findings import Findings
from torchaam.data.formats.curves import given_curves, moved_curves, steps_of
from torchaam.data.formats.lines import given_lines, moved_lines
from torchaam.data.formats.marks import like_placeholders
from torchaam.data.formats.record import Extras, numbered
from torchaam.data.images import as_image_list, image_size
from torchaam.data.placeholders import find_placeholders
from torchaam.data.shapes import bad_boxes, box_fit, count_problem, missed, shape_problems
from torchaam.errors import InputError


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
    pts_origin: float = 1  # the first pixel's coordinate in .pts files, which are written as they were read
    sources: list[str] | None = None  # the label file of each object, and its place there
    extras: list[Extras] | None = None  # what else that file says of each object, for writing it again
    lines: list[list[int]] = field(default_factory=list)  # pairs of landmarks that pictures join
    hidden: Tensor | None = None  # (N, P) bool: the point is labelled, but marked as not to be seen
    curves: list[list[int]] = field(default_factory=list)  # the landmarks of each curve, from end to end
    spacing: Tensor | None = None  # (N, 2) millimetres across and down a pixel, where it is not square
    chosen_from: list[str] | None = None  # all names in the labels, where loading kept only some
    _before: "_Landmarks | None" = field(default=None, repr=False, compare=False)  # see `__post_init__`

    def __post_init__(self) -> None:
        """Where `dataclasses.replace` selects or renames landmarks, the fields that index them follow."""
        before, lines, hidden, curves = self._before, self.lines, self.hidden, self.curves
        if before and (lines or curves or hidden is not None) and before.names != self.names:
            origins = _origins(before, self.points, self.names)
            places = {origin: place for place, origin in enumerate(origins) if origin >= 0}
            if curves is before.curves:
                curves = [list(curve) for curve in moved_curves(curves, places)]
            if lines is before.lines:
                lines = [list(line) for line in moved_lines(lines, places)]
            if hidden is not None and hidden is before.hidden:
                hidden = torch.nn.functional.pad(hidden, (0, 1))[:, origins]  # -1 takes the added column
        if hidden is not None and len(hidden) != len(self.points):
            hidden = None
        now = _Landmarks(self.names, self.points, lines, hidden, curves)
        vars(self).update(lines=lines, hidden=hidden, curves=curves, _before=now)  # the class is frozen

    @classmethod
    def from_arrays(
        cls,
        images: Any,
        points: Any,
        names: Sequence[str] | None = None,
        *,
        boxes: Any = None,
        scale: Any = None,
        groups: Sequence[Any] | None = None,
        lines: Any = (),
        curves: Any = (),
    ) -> "Dataset":
        """A checked dataset of N `images` (arrays, tensors, PIL images or paths) and `points` (N, P, 2).

        `boxes` are (N, 4). `scale` is in millimetres per pixel: one number, or (N,). `lines` are pairs
        of landmarks, by name or index, that pictures join. Each of `curves` lists its landmarks from end
        to end, and is drawn unless there are `lines`.
        """
        shapes = as_numbers("points", points)
        if shapes.ndim != 3 or shapes.shape[2] != 2 or not len(shapes):
            raise InputError(f"points must be (N, P, 2), not {shapes.shape}")
        count, landmarks, _ = shapes.shape
        if problem := count_problem(landmarks):
            raise InputError(f"points has {problem}")
        if isinstance(images, str | os.PathLike) or not hasattr(images, "__iter__"):
            raise InputError("images must be a list or a batch, with one image per object")
        images = list(as_image_list(images, count, exact=True))
        names = numbered(landmarks) if names is None else [str(name) for name in names]
        boxes = None if boxes is None else as_numbers("boxes", boxes)
        scale = None if scale is None else as_numbers("scale", scale)
        if scale is not None and scale.ndim == 0:
            scale = np.full(count, scale)
        for name, actual, expected in (
            ("images", (len(images),), (count,)),
            ("names", (len(names),), (landmarks,)),
            ("groups", None if groups is None else (len(groups),), (count,)),
            ("boxes", None if boxes is None else boxes.shape, (count, 4)),
            ("scale", None if scale is None else scale.shape, (count,)),
        ):
            if actual not in (None, expected):
                raise InputError(f"{name} must be {expected} for points of {shapes.shape}, not {actual}")
        if scale is not None and ((scale <= 0) | np.isinf(scale)).any():
            raise InputError("scale must be positive, or NaN where it is unknown")
        findings = Findings()
        _blank_placeholders(shapes, findings)
        findings.problems += _problems(images, shapes, boxes)
        findings.conclude()
        along = given_curves(curves, names)
        on_disk = [isinstance(image, str | os.PathLike) for image in images]
        return cls(
            [Path(image if on_disk[row] else f"image_{row}") for row, image in enumerate(images)],
            torch.from_numpy(shapes),
            names,
            boxes=None if boxes is None else torch.from_numpy(boxes),
            scale=None if scale is None else torch.from_numpy(scale),
            groups=None if groups is None else [str(g.item() if hasattr(g, "item") else g) for g in groups],
            pixels=None if all(on_disk) else images,
            notes=findings.notes,
            lines=given_lines(lines, names) or given_lines(steps_of(along), names),
            curves=along,
        )

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def images(self) -> list[Any]:
        """One image per object, as `AAM.fit` takes them."""
        return self.paths if self.pixels is None else self.pixels

    @property
    def pixel_size(self) -> Tensor | None:
        """(N, 2) millimetres across and down, from `scale` or else `spacing`; None if there is neither."""
        spacing = self.per_object("spacing")
        if self.scale is None:
            return spacing
        square = self.scale[:, None].expand(-1, 2)
        return square if spacing is None else square.where(~square.isnan(), spacing)

    @property
    def all_names(self) -> list[str]:
        """The names of the landmarks as settings number them: with those that loading left out."""
        labelled = self.chosen_from or []
        return labelled if set(self.names) < set(labelled) else self.names  # they may have been renamed since

    def per_object(self, name: str) -> Any:
        """An optional column, unless `dataclasses.replace` has since changed the number of objects."""
        column = getattr(self, name)
        return column if column is not None and len(column) == len(self) else None

    def subset(self, indices: Sequence[int] | Tensor) -> "Dataset":
        rows = [int(index) for index in indices]
        changes: dict[str, Any] = {}
        loaded = "sources", "extras", "spacing"
        for name in ("paths", "points", "boxes", "scale", "groups", "pixels", "hidden", *loaded):
            column = self.per_object(name) if name in loaded else getattr(self, name)
            changes[name] = None
            if column is not None:
                changes[name] = column[rows] if isinstance(column, Tensor) else [column[row] for row in rows]
        return replace(self, **changes)


class _Landmarks(NamedTuple):
    """What a dataset says of its landmarks, for the dataset that `dataclasses.replace` makes from it."""

    names: list[str]
    points: Tensor
    lines: list[list[int]]
    hidden: Tensor | None
    curves: list[list[int]]


def _origins(before: _Landmarks, points: Tensor, names: list[str]) -> list[int]:
    """Which earlier landmark each of `points` (N, P, 2) is, or -1: by its labels, else by its name."""
    if points is before.points:
        return list(range(points.shape[1]))
    old, new = (
        [column.tobytes() for column in as_numbers("points", each).swapaxes(0, 1)]
        for each in (before.points, points)
    )
    by_labels = {labels: index for index, labels in enumerate(old)}
    by_name = (
        {} if names == numbered(len(names)) else {name: index for index, name in enumerate(before.names)}
    )
    return [by_labels.get(labels, by_name.get(name, -1)) for labels, name in zip(new, names)]


def _blank_placeholders(points: np.ndarray, findings: Findings) -> None:
    """Arrays have NaN for a missing point, so 0,0 is taken for one only if it recurs against the shape."""
    against, _ = find_placeholders(points, like_placeholders(points))
    values, counts = np.unique(points[against, 0], return_counts=True)
    recurring = against & np.isin(points[..., 0], values[counts > 1])
    for row, landmark in np.argwhere(against):
        x, is_missing = points[row, landmark, 0], recurring[row, landmark]
        verdict = "is taken as not labelled" if is_missing else "is kept; if it is not labelled, make it NaN"
        findings.note(f"a point at {x:g},{x:g} {verdict}", f"object {row}")
    points[recurring] = np.nan


def _problems(images: list[Any], points: np.ndarray, boxes: np.ndarray | None) -> list[str]:
    problems, sizes = {}, np.ones((len(images), 2), int)
    for row, image in enumerate(images):
        try:
            sizes[row] = image_size(image)
        except InputError as error:
            problems[row] = str(error)
    problems = shape_problems(points, sizes) | problems
    if boxes is not None:
        for row in np.flatnonzero(bad_boxes(boxes)).tolist():
            problems.setdefault(row, "its box needs left < right and top < bottom")
        for row in np.flatnonzero(box_fit(boxes, points) == 0).tolist():
            problems.setdefault(row, missed(boxes[row]))
    return [f"object {row}: {problem}" for row, problem in sorted(problems.items())]
