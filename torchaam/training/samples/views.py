"""Training samples: views of the labelled objects, and the random starts that stages learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torchaam.model.shape import ShapeModel
from torchaam.ops.boxes import box_centres, box_sizes, tight_boxes
from torchaam.ops.images import Images
from torchaam.ops.similarity import angle_of, rotation, transform, turn, untransform
from torchaam.ops.threads import spans
from torchaam.training.samples.crops import TrainingCrops
from torchaam.training.samples.initialiser import ANGLE_STEP, BoxInitialiser
from torchaam.training.samples.symmetry import reflection
from torchaam.training.shapes import smooth_fields, smooth_jitter_basis

WOBBLE = 0.025  # smooth noise on a shape at `reshape: 1`, in object sizes


class Perturber:
    """Seeded random tensors. They are drawn on the CPU, so that every device gets the same."""

    def __init__(self, seed: int, shape: ShapeModel) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.shape, self.device = shape, shape.mean.device
        self.fields, self.smooth_jitter_basis = smooth_fields(shape), smooth_jitter_basis(shape)

    def normal(self, *size: int) -> Tensor:
        return torch.randn(size, generator=self.generator).to(self.device)

    def uniform(self, *size: int) -> Tensor:
        """From -1 to 1."""
        return (2 * torch.rand(size, generator=self.generator) - 1).to(self.device)

    def below(self, limit: int, count: int) -> Tensor:
        return torch.randint(limit, (count,), generator=self.generator).to(self.device)

    def smooth(self, count: int) -> Tensor:
        """(count, P, 2) displacements that near landmarks share."""
        return (self.normal(count, 2, len(self.fields)) @ self.fields).mT

    def wobble(self, count: int) -> Tensor:
        """(count, P, 2) smooth changes of shape that leave the pose alone."""
        return (self.normal(count, len(self.smooth_jitter_basis)) @ self.smooth_jitter_basis).unflatten(
            1, (-1, 2)
        )


@dataclass(frozen=True)
class Samples:
    """Sorted by part. A view mirrors or stretches the coordinates, so that no image is copied."""

    sources: Tensor  # (n,) rows of the corpus
    views: Tensor  # (n, 2, 2), from a sample's coordinates to its image's
    truth: Tensor  # (n, P, 2)
    labelled: Tensor  # (n, P)
    parts: Tensor  # (n,), on the CPU
    fold_count: int
    corpus: TrainingCrops

    def __len__(self) -> int:
        return len(self.truth)

    def images(self, rows: slice = slice(None)) -> Images:
        return self.corpus.images.select(self.sources[rows]).viewed(self.views[rows])

    def every(self, most: int) -> Tensor:
        """At most so many rows, evenly spread."""
        count = min(most, len(self))
        return torch.arange(count) * len(self) // count

    def thinned(self, most: int) -> "Samples":
        rows = self.every(most)
        kept = {
            name: getattr(self, name)[rows] for name in ("sources", "views", "truth", "labelled", "parts")
        }
        return replace(self, **kept)

    def chunks(self, pixels: int) -> Iterator[tuple[int, slice]]:
        """Each part's number with a run of its rows, short enough for a sampler of so many pixels."""
        most, start = max(1, self.corpus.room // pixels), 0
        for part, count in enumerate(self.parts.bincount(minlength=self.fold_count).tolist()):
            for rows in spans(count, most):
                yield part, slice(start + rows.start, start + rows.stop)
            start += count


def draw_samples(
    corpus: TrainingCrops,
    count: int,
    fold_count: int,
    order: Tensor | None,
    stretch: float,
    perturber: Perturber,
) -> Samples:
    """`count` samples, spread evenly over the objects; every other one is mirrored by `order` (P,)."""
    objects = len(corpus.points)
    sources = corpus.parts.argsort(stable=True)[torch.arange(count) * objects // count]
    parts, sources = corpus.parts[sources], sources.to(perturber.device)
    truth, labelled = corpus.points[sources], corpus.labelled[sources]
    a, b = (stretch * perturber.normal(2, count).clamp(-2.5, 2.5)).unbind()
    views = torch.stack([1 + a, b, b, 1 - a], 1).view(count, 2, 2)
    if order is not None:
        views[1::2] = reflection(perturber.shape.mean, order) @ views[1::2]
        truth[1::2], labelled[1::2] = truth[1::2][:, order], labelled[1::2][:, order]
    return Samples(sources, views, truth @ torch.linalg.inv(views).mT, labelled, parts, fold_count, corpus)


def box_starts(
    truth: Tensor,  # (n, P, 2)
    initialiser: BoxInitialiser,
    reshape: float,
    perturber: Perturber,
    around: str = "mean",  # or "truth": the shape that is perturbed
    spread: Tensor | float = 1.0,  # (n, 1): times the usual error of a box
) -> Tensor:
    """(n, P, 2) starts, as if the image were turned and a detector had given a box."""
    shape, count, device = perturber.shape, len(truth), truth.device
    pose, pick = shape.pose(truth), perturber.below(len(initialiser.angles), count)
    angle = initialiser.turn * (spread * perturber.normal(count, 1))[:, 0]
    if len(initialiser.angles) > 1:
        angle += (
            initialiser.angles.to(device)[pick] - angle_of(pose) + perturber.uniform(count) * ANGLE_STEP / 2
        )
    boxes = tight_boxes(turn(truth, rotation(angle)))
    sizes = box_sizes(boxes)[:, None]
    centres = box_centres(boxes) + sizes * initialiser.shift * spread * perturber.normal(count, 2)
    sizes = sizes * (initialiser.scale * spread * perturber.normal(count, 1)).exp()
    # Starting from other shapes teaches what re-shaping the images would, at no cost.
    own = shape.deviation(truth, pose)
    other = own[perturber.below(count, count)] + WOBBLE * perturber.wobble(count)
    local = shape.mean + own * (around == "truth") + other * reshape * (1 + perturber.uniform(count, 1, 1))
    placed = centres[:, None] + sizes[..., None] * transform(local, initialiser.tight.to(device)[pick])
    return turn(placed, rotation(-angle))


def misses(shape: ShapeModel, points: Tensor, truth: Tensor) -> Tensor:  # (n, P, 2) each
    """(n, P, 2) errors in the frame of the truth."""
    pose = shape.pose(truth)
    return untransform(points, pose) - untransform(truth, pose)


def near_starts(
    truth: Tensor,  # (n, P, 2)
    errors: Tensor,  # (n, P, 2): what the stages so far leave on images that they did not train on
    typical: float,
    perturber: Perturber,
) -> Tensor:
    """(n, P, 2) starts near the truth.

    All starts of one image have by now ended in one place, from which a stage could only learn that
    image by heart. So each sample takes another's error, with gross ones cut down, and some fresh noise.
    """
    count = len(truth)
    errors = errors * (2 * typical / errors.norm(dim=2).mean(1)).clamp(max=1)[:, None, None]
    borrowed = 0.7 * errors[perturber.below(count, count)] * perturber.uniform(count, 1, 1).sign()
    noise = typical * (0.2 * perturber.normal(*truth.shape) + 0.45 * perturber.smooth(count))
    return truth + turn(borrowed + noise, perturber.shape.pose(truth))
