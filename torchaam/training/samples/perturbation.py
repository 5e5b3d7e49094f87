"""The random starts that stages learn from."""

import torch
from torch import Tensor

from torchaam.model.shape import ShapeModel
from torchaam.ops.boxes import box_centres, box_sizes, tight_boxes
from torchaam.ops.similarity import angle_of, rotation, transform, turn
from torchaam.training.samples.initialiser import ANGLE_STEP, BoxInitialiser
from torchaam.training.shapes import smooth_fields, smooth_jitter_basis

SHAPE_JITTER = 0.025  # smooth noise on a start's shape at `reshape: 1`, in object sizes


class Perturber:
    """Draws seeded random numbers and starts. They are drawn on the CPU, so every device gets the same."""

    def __init__(self, seed: int, shape: ShapeModel) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.shape, self.device = shape, shape.mean.device
        self._fields, self._jitter_basis = smooth_fields(shape), smooth_jitter_basis(shape)

    def normal(self, *size: int) -> Tensor:
        return torch.randn(size, generator=self.generator).to(self.device)

    def uniform(self, *size: int) -> Tensor:
        """From -1 to 1."""
        return (2 * torch.rand(size, generator=self.generator) - 1).to(self.device)

    def below(self, limit: int, count: int) -> Tensor:
        return torch.randint(limit, (count,), generator=self.generator).to(self.device)

    def box_starts(
        self,
        truth: Tensor,  # (n, P, 2)
        initialiser: BoxInitialiser,
        reshape: float,
        around: str = "mean",  # or "truth": the shape that is perturbed
        spread: Tensor | float = 1.0,  # (n, 1): times the usual error of a box
    ) -> Tensor:
        """(n, P, 2) starts, as if the image were turned and a detector had given a box."""
        shape, count, angles = self.shape, len(truth), initialiser.angles.to(self.device)
        pose, pick = shape.pose(truth), self.below(len(angles), count)
        angle = initialiser.turn * (spread * self.normal(count, 1))[:, 0]
        if len(angles) > 1:
            angle += angles[pick] - angle_of(pose) + self.uniform(count) * ANGLE_STEP / 2
        boxes = tight_boxes(turn(truth, rotation(angle)))
        sizes = box_sizes(boxes)[:, None]
        centres = box_centres(boxes) + sizes * initialiser.shift * spread * self.normal(count, 2)
        sizes = sizes * (initialiser.scale * spread * self.normal(count, 1)).exp()
        # Starting from other objects' shapes teaches what warping the images would, at no cost.
        own = shape.deviation(truth, pose)
        other = own[self.below(count, count)] + SHAPE_JITTER * self._shape_jitter(count)
        local = shape.mean + own * (around == "truth") + other * reshape * (1 + self.uniform(count, 1, 1))
        placed = transform(local, initialiser.tight.to(self.device)[pick])
        return turn(centres[:, None] + sizes[..., None] * placed, rotation(-angle))

    def near_starts(
        self,
        truth: Tensor,  # (n, P, 2)
        errors: Tensor,  # (n, P, 2): what the stages so far leave on images that they did not train on
        typical: float,
    ) -> Tensor:
        """(n, P, 2) starts near the truth.

        All starts of one image have by now ended in one place, from which a stage could only learn that
        image by heart. So each sample takes another's error, with gross ones cut down, and some fresh noise.
        The three shares are tuned, and together give starts about as far off as the real ones.
        """
        count = len(truth)
        errors = errors * (2 * typical / errors.norm(dim=2).mean(1)).clamp(max=1)[:, None, None]
        borrowed = 0.7 * errors[self.below(count, count)] * self.uniform(count, 1, 1).sign()
        noise = typical * (0.2 * self.normal(*truth.shape) + 0.45 * self._smooth_noise(count))
        return truth + turn(borrowed + noise, self.shape.pose(truth))

    def _smooth_noise(self, count: int) -> Tensor:
        """(count, P, 2) displacements that near landmarks share."""
        return (self.normal(count, 2, len(self._fields)) @ self._fields).mT

    def _shape_jitter(self, count: int) -> Tensor:
        """The same, less what would change the pose."""
        return (self.normal(count, len(self._jitter_basis)) @ self._jitter_basis).unflatten(1, (-1, 2))
