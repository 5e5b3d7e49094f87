"""The random starts that stages learn from."""

import torch
from torch import Tensor

from torchaam.model.cascade import place
from torchaam.model.shape import ShapeModel
from torchaam.ops.boxes import box_centres, box_sizes, tight_boxes
from torchaam.ops.similarity import angle_of, rotation, transform, turn
from torchaam.training.samples.initialiser import ANGLE_STEP, BoxInitialiser
from torchaam.training.shapes import smooth_fields, smooth_jitter_basis

SHAPE_JITTER = 0.025  # smooth noise on a start's shape at `reshape: 1`, in object sizes
_SIDE_JITTER = 0.05  # of the log of each side of a box (tuned)


class Perturber:
    """Draws seeded random numbers and starts. They are drawn on the CPU, so every device gets the same."""

    def __init__(self, seed: int, shape: ShapeModel) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.shape, self.device = shape, shape.mean.device
        self._fields = smooth_fields(shape)
        self.jitter_basis = smooth_jitter_basis(shape, self._fields)

    def normal(self, *size: int) -> Tensor:
        return torch.randn(size, generator=self.generator).to(self.device)

    def uniform(self, *size: int) -> Tensor:
        """From -1 to 1."""
        return (2 * torch.rand(size, generator=self.generator) - 1).to(self.device)

    def below(self, limit: int, count: int) -> Tensor:
        return torch.randint(limit, (count,), generator=self.generator).to(self.device)

    def shuffled(self, rows: Tensor) -> Tensor:
        return rows[torch.randperm(len(rows), generator=self.generator).to(self.device)]

    def stretches(self, count: int, spread: float) -> Tensor:
        """(count, 2, 2) small stretches and shears, with this standard deviation."""
        a, b = (spread * self.normal(2, count).clamp(-2.5, 2.5)).unbind()
        return torch.stack([1 + a, b, b, 1 - a], 1).view(count, 2, 2)

    def crop_starts(self, truth: Tensor, initialiser: BoxInitialiser, turned: Tensor) -> Tensor:
        """As `box_starts`, but only the box matters, and its aspect too. `turned` (n,) are also rotated."""
        count, (pick, angle) = len(truth), self._angles(truth, initialiser, turned[:, None])
        boxes = tight_boxes(turn(truth, rotation(angle)))
        sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=box_sizes(boxes)[:, None] / 3)
        centres = box_centres(boxes) + sides * initialiser.shift * self.normal(count, 2)
        sides = (
            sides * (initialiser.scale * self.normal(count, 1) + _SIDE_JITTER * self.normal(count, 2)).exp()
        )
        templates = transform(self.shape.mean, initialiser.tight.to(self.device))
        aspect = None if initialiser.aspects is None else initialiser.aspects[0].to(self.device)
        starts = place(templates, torch.cat([centres - sides / 2, centres + sides / 2], 1), aspect)
        return turn(starts[torch.arange(count, device=self.device), pick], rotation(-angle))

    def box_starts(
        self,
        truth: Tensor,  # (n, P, 2)
        initialiser: BoxInitialiser,
        reshape: float,
        around: str = "mean",  # or "truth": the shape that is perturbed
        spread: Tensor | float = 1.0,  # (n, 1): times the usual error of a box
    ) -> Tensor:
        """(n, P, 2) starts, as if the image were turned and a detector had given a box."""
        shape, count, pose = self.shape, len(truth), self.shape.pose(truth)
        pick, angle = self._angles(truth, initialiser, spread)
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
        errors: Tensor,  # (m, P, 2): what the stages so far leave on images that they did not train on
        typical: float,
        spread: float,  # times the errors
    ) -> Tensor:
        """(n, P, 2) starts near the truth.

        All starts of one image have by now ended in one place, from which a stage could only learn that
        image by heart. So each sample takes another's error, with gross ones cut down, and some fresh noise.
        The three shares are tuned, and together give starts about as far off as the real ones.
        """
        count = len(truth)
        errors = errors * (2 * typical / errors.norm(dim=2).mean(1)).clamp(max=1)[:, None, None]
        borrowed = 0.7 * errors[self.below(len(errors), count)] * self.uniform(count, 1, 1).sign()
        noise = typical * (0.2 * self.normal(*truth.shape) + 0.45 * self._smooth_noise(count))
        return truth + turn(spread * (borrowed + noise), self.shape.pose(truth))

    def _angles(
        self, truth: Tensor, initialiser: BoxInitialiser, spread: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """(n,) which of the initialiser's angles a start has, and (n,) by how much its image is turned."""
        count, angles = len(truth), initialiser.angles.to(self.device)
        pick = self.below(len(angles), count)
        angle = initialiser.turn * (spread * self.normal(count, 1))[:, 0]
        if len(angles) > 1:
            angle += angles[pick] - angle_of(self.shape.pose(truth)) + self.uniform(count) * ANGLE_STEP / 2
        return pick, angle

    def _smooth_noise(self, count: int) -> Tensor:
        """(count, P, 2) displacements that near landmarks share."""
        return (self.normal(count, 2, len(self._fields)) @ self._fields).mT

    def _shape_jitter(self, count: int) -> Tensor:
        """The same, less what would change the pose."""
        return (self.normal(count, len(self.jitter_basis)) @ self.jitter_basis).unflatten(1, (-1, 2))
