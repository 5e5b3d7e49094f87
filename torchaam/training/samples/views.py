"""Training samples: mirrored and stretched views of the labelled objects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torchaam.model.shape import ShapeModel
from torchaam.ops.images import Images
from torchaam.ops.similarity import unturn
from torchaam.ops.threads import spans
from torchaam.training.samples.crops import TrainingCrops
from torchaam.training.samples.perturbation import Perturber
from torchaam.training.samples.symmetry import reflection


@dataclass(frozen=True)
class Samples:
    """Sorted by fold. A view mirrors or stretches the coordinates, so that no image is copied."""

    sources: Tensor  # (n,) rows of the crops
    views: Tensor  # (n, 2, 2), from a sample's coordinates to its image's
    truth: Tensor  # (n, P, 2)
    labelled: Tensor  # (n, P)
    visible: Tensor  # (n, P)
    folds: Tensor  # (n,), on the CPU
    original: Tensor  # (n,), on the CPU: whether the image is as it was given, and no harder copy
    fold_count: int
    crops: TrainingCrops

    def __len__(self) -> int:
        return len(self.truth)

    def images(self, rows: slice = slice(None)) -> Images:
        return self.crops.images.select(self.sources[rows]).viewed(self.views[rows])

    def every(self, most: int) -> Tensor:
        """At most so many rows, evenly spread."""
        count = min(most, len(self))
        return torch.arange(count) * len(self) // count

    def thinned(self, most: int) -> "Samples":
        return self.select(self.every(most))

    def select(self, rows: Tensor) -> "Samples":  # ascending, on the CPU
        columns = "sources", "views", "truth", "labelled", "visible", "folds", "original"
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def chunks(self, pixels: int) -> Iterator[tuple[int, slice]]:
        """Each fold's number with a run of its rows, short enough for a sampler of so many pixels."""
        most, start = max(1, self.crops.room // pixels), 0
        for fold, count in enumerate(self.folds.bincount(minlength=self.fold_count).tolist()):
            for rows in spans(count, most):
                yield fold, slice(start + rows.start, start + rows.stop)
            start += count

    def mean_of(self, values: Tensor) -> Tensor:  # (n, P) -> (n,)
        """The mean over each sample's labelled landmarks."""
        return (values * self.labelled).sum(1) / self.labelled.sum(1)


def draw_samples(
    crops: TrainingCrops,
    count: int,
    fold_count: int,
    order: Tensor | None,  # (P,): which landmark each becomes in a mirror image
    stretch: float,
    perturber: Perturber,
) -> Samples:
    """`count` samples, spread evenly over the objects. With an `order`, every other one is mirrored."""
    objects = len(crops.points)
    sources = crops.folds.argsort(stable=True)[torch.arange(count) * objects // count]
    folds, original, sources = crops.folds[sources], sources < crops.originals, sources.to(perturber.device)
    truth, labelled, visible = crops.points[sources], crops.labelled[sources], crops.visible[sources]
    views = perturber.stretches(count, stretch)
    if order is not None:
        views[1::2] = reflection(perturber.shape.mean, order) @ views[1::2]
        for column in (truth, labelled, visible):
            column[1::2] = column[1::2][:, order]
    truth = truth @ torch.linalg.inv(views).mT
    return Samples(sources, views, truth, labelled, visible, folds, original, fold_count, crops)


def misses(shape: ShapeModel, points: Tensor, truth: Tensor) -> Tensor:  # (n, P, 2) each
    """(n, P, 2) errors in the frame of the truth."""
    return unturn(points - truth, shape.pose(truth))
