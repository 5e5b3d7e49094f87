"""Trial fits by the held-out cascades, good and bad, from which the confidence estimator learns."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.model.confidence import WORST_ERROR
from torchaam.model.detector import Detector
from torchaam.ops.similarity import transform, untransform
from torchaam.training.cascade import CascadeTrainer, advance
from torchaam.training.deep.start import DeepStart
from torchaam.training.samples.mistakes import Kind, kinds_in_turn, on_images_of, wrong_poses
from torchaam.training.samples.perturbation import Perturber
from torchaam.training.samples.views import Samples, misses

# An odd number in all, so that each kind is also mirrored where every other sample is.
_PATTERN = 7 * [Kind.GOOD_BOX] + 4 * [Kind.POOR_BOX] + 2 * list(Kind)[Kind.BESIDE :]
_GOOD_SPREAD, _POOR_SPREAD = 0.6, 2.5  # times the error of the boxes that the stages were trained for
_WINDOWS = 3  # drawn for each start on a part or beside the object; the detector picks one, as in a search
_NUDGE = 0.03  # of the pose, in object sizes, so that trials on one distractor differ


class Trials(NamedTuple):
    samples: Samples
    kinds: Tensor  # (n,)
    points: Tensor  # (n, P, 2) where they ended
    errors: Tensor  # (n, P) in object sizes; the worst where there is no object to find

    @property
    def ordinary(self) -> Tensor:
        """(n,): whether the start was as good as a detector's box, and the image as it was given."""
        return (self.kinds == Kind.GOOD_BOX) & self.samples.original.to(self.kinds.device)

    def select(self, rows: Tensor) -> "Trials":  # ascending, on the CPU
        return Trials(self.samples.select(rows), *(column[rows] for column in self[1:]))


def run_trials(trainer: CascadeTrainer, detector: Detector, count: int) -> Trials:
    rows, random = trainer.samples.every(count), trainer.perturber
    samples = trainer.samples.select(rows)
    kinds = kinds_in_turn(_PATTERN, trainer.samples, len(rows))
    spread = torch.where(kinds == Kind.GOOD_BOX, _GOOD_SPREAD, _POOR_SPREAD)[:, None]
    points = random.box_starts(samples.truth, trainer.initialiser, 0.0, spread=spread)
    from_box = (kinds <= Kind.POOR_BOX)[:, None, None]
    if trainer.deep is None:
        wrong = transform(trainer.shape.mean, _searched_poses(detector, samples, kinds, random))
        samples = on_images_of(kinds, samples, random)
    else:
        points = torch.where((kinds == Kind.GOOD_BOX)[:, None, None], trainer.deep.points[rows], points)
        samples, kinds, wrong = _on_distractors(trainer.deep, samples, kinds, random)
    points = torch.where(from_box, points, wrong)
    for stages in trainer.stages:
        points = advance(stages, samples, points)
    errors = misses(trainer.shape, points, samples.truth).norm(dim=2).nan_to_num(WORST_ERROR)
    errors[kinds >= Kind.NEGATIVE] = WORST_ERROR
    return Trials(samples, kinds, points, errors.clamp(1e-5, WORST_ERROR))


def gathered(trainer: CascadeTrainer, *columns: Tensor) -> list[Tensor]:
    """The rows of all processes, as finite doubles on the CPU."""
    return [trainer.processes.cat(each).cpu().double().nan_to_num() for each in columns]


def _searched_poses(detector: Detector, samples: Samples, kinds: Tensor, random: Perturber) -> Tensor:
    """(n, 4) of `wrong_poses`. Beside the object and on its parts, they are those that the detector likes."""
    poses = wrong_poses(kinds, samples.truth, random)
    rows = ((kinds == Kind.BESIDE) | (kinds == Kind.PART)).nonzero()[:, 0].cpu().repeat_interleave(_WINDOWS)
    if len(rows):
        some = samples.select(rows)
        drawn, chunks = (
            wrong_poses(kinds[rows], some.truth, random),
            some.chunks(detector.tiles.sampler.pixels),
        )
        scores = torch.cat([detector.scores(some.images(at), drawn[at]) for _, at in chunks])
        best = scores.view(-1, _WINDOWS).argmax(1)
        poses[rows[::_WINDOWS]] = drawn.view(-1, _WINDOWS, 4).take_along_dim(best[:, None, None], 1)[:, 0]
    return poses


def _on_distractors(
    deep: DeepStart, samples: Samples, kinds: Tensor, random: Perturber
) -> tuple[Samples, Tensor, Tensor]:
    """The samples, (n,) kinds and (n, P, 2) starts, with each mistake moved to a distractor of its fold.

    A backbone is too slow for new crops, so these trials begin where its heatmaps left the few distractors.
    """
    distractors, wrong = deep.distractors, kinds > Kind.POOR_BOX
    each = len(distractors) // distractors.fold_count
    chosen = samples.folds.to(random.device) * each + random.below(each, len(samples))
    nudges = _NUDGE * random.normal(len(samples), 4)
    nudges[:, 0] += 1
    found = deep.distractor_points[chosen]
    pose = random.shape.pose(found)
    samples = samples.select(torch.arange(len(samples)))  # a copy
    for name in ("sources", "views", "truth", "labelled", "visible"):
        getattr(samples, name)[wrong] = getattr(distractors, name)[chosen[wrong]]
    starts = transform(transform(untransform(found, pose), nudges), pose)
    return samples, torch.where(wrong, deep.distractor_kinds[chosen], kinds), starts
