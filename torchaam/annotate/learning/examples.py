"""A project's accepted labels, as something to train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from torchaam.annotate.project.images import is_file_of
from torchaam.annotate.project.project import Project
from torchaam.data.dataset import Dataset
from torchaam.data.shapes import MIN_LANDMARKS

_NEWEST = 0.25  # the share of a limited choice that goes to the latest labels; the rest is spread evenly


@dataclass(frozen=True)
class Examples:
    """N objects, with those of an image side by side."""

    images: list[str]  # (N,) names in the project
    ids: tuple[int, ...]  # of the P landmarks
    data: Dataset

    @classmethod
    def of(cls, project: Project, most: int | None = None) -> Self:
        """Of at `most` so many images. A landmark with no label is left out."""
        scheme, paths = project.scheme, project.images.paths
        entries = [entry for entry in project.entries.values() if entry.accepted and entry.name in paths]
        if most is not None and len(entries) > most:
            entries.sort(key=lambda entry: entry.revision)
            newest = round(most * _NEWEST)
            spread = np.linspace(0, len(entries) - newest - 1, most - newest).round().astype(int)
            entries = [entries[index] for index in spread] + entries[-newest:]
        entries = [entry for entry in entries if is_file_of(entry, paths[entry.name])]
        rows = [(entry, *shape.labels(scheme.ids)) for entry in entries for shape in entry.accepted]
        rows = [row for row in rows if (~np.isnan(row[1][:, 0])).sum() >= MIN_LANDMARKS]
        points = np.array([row[1] for row in rows]).reshape(len(rows), len(scheme.ids), 2)
        hidden = np.array([row[2] for row in rows], bool).reshape(points.shape[:2])
        used = np.flatnonzero(~np.isnan(points[..., 0]).all(0))
        ids = tuple(scheme.ids[place] for place in used)
        data = Dataset(
            [Path(paths[entry.name]) for entry, *_ in rows],
            torch.from_numpy(points[:, used]).float(),
            [scheme.landmarks[each] for each in ids],
            lines=scheme.line_indices(ids),
            hidden=torch.from_numpy(hidden[:, used]),
            curves=scheme.curve_indices(ids),
        )
        return cls([entry.name for entry, *_ in rows], ids, data)

    def __len__(self) -> int:
        return len(self.images)

    @property
    def image_count(self) -> int:
        return len(set(self.images))

    def subset(self, rows: Sequence[int]) -> Self:
        return type(self)([self.images[row] for row in rows], self.ids, self.data.subset(rows))
