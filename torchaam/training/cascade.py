"""Training the stages in sequence, each on what the earlier ones leave.

Beside the cascade itself grows one for each part of the images that has not seen that part. Those cost
only a few more solves, and tell how large the errors will be on new images.
"""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from torchaam.model.predictors import LinearPredictor, Predictor
from torchaam.model.samplers import Warp
from torchaam.model.shape import ShapeModel
from torchaam.model.stage import FeatureExtractor, Stage
from torchaam.ops.pca import principal_components
from torchaam.ops.similarity import scale_of
from torchaam.training.config import ModelConfig, StageConfig
from torchaam.training.distributed import ProcessGroup
from torchaam.training.extractors import build_sampler, learn_texture
from torchaam.training.predictors.learning import learn
from torchaam.training.predictors.moments import held_out
from torchaam.training.predictors.problem import StageProblem
from torchaam.training.predictors.voting import learn_updates
from torchaam.training.samples.initialiser import BoxInitialiser
from torchaam.training.samples.views import WOBBLE, Perturber, Samples, box_starts, misses, near_starts
from torchaam.training.shapes import smooth_jitter_basis

_USUAL_ERROR = 0.02  # in object sizes; a patch has its configured size where so much error is left
_LEAST_PATCH = 8  # pixels
_CONVERGED, _MOST_ITERATIONS = 0.002, 20


@dataclass
class CascadeTrainer:
    """The state of training."""

    shape: ShapeModel
    samples: Samples
    initialiser: BoxInitialiser
    config: ModelConfig
    objects: float
    perturber: Perturber
    processes: ProcessGroup
    seed: int
    stages: list[list[Stage]] = field(default_factory=list)  # for each: the stage, then one per part

    def __post_init__(self) -> None:
        config = self.config
        self.points = box_starts(
            self.samples.truth, self.initialiser, config.reshape, self.perturber, config.around
        )
        self.unseen = self.points  # where the cascades that did not train on each sample have taken it

    def median(self, values: Tensor) -> float:
        return self.processes.mean(values.median()).item()

    def typical_error(self) -> float:
        errors = misses(self.shape, self.unseen, self.samples.truth).norm(dim=2)
        return max(self.median((errors * self.samples.labelled).sum(1) / self.samples.labelled.sum(1)), 1e-4)

    def patch_side(self, side: float) -> float:
        return max(side, _LEAST_PATCH / self.median(scale_of(self.shape.pose(self.samples.truth))))

    def patch_problem(self, sight: FeatureExtractor, side: float) -> StageProblem:
        errors = misses(self.shape, self.unseen, self.samples.truth)
        starts = near_starts(self.samples.truth, errors, self.typical_error(), self.perturber)
        return StageProblem(
            sight, self.samples, starts, None, 0.15 * side, self.objects, self.processes, self.seed
        )

    def joint_problem(self, sight: FeatureExtractor, modes: int) -> StageProblem:
        unseen = self.perturber.uniform(len(self.points), 1, 1) < 2 * self.config.held_out - 1
        self.points = torch.where(unseen, self.unseen, self.points)
        is_warp = isinstance(sight.sampler, Warp)
        basis = torch.cat(
            [self.shape.pose_basis(), self.shape.modes[:modes] if is_warp else self._widened(modes)]
        )
        problem = StageProblem(
            sight, self.samples, self.points, basis, torch.inf, self.objects, self.processes, self.seed
        )
        return replace(problem, longest=2.5 * self.median(problem.targets().norm(dim=2)) + 1e-6)

    def _widened(self, count: int) -> Tensor:
        """The shape modes, widened by the smooth noise that the starts have: few shapes span too little."""
        if not count:
            return self.shape.modes[:count]
        wobble = smooth_jitter_basis(self.shape) * self.config.reshape * WOBBLE
        return principal_components(
            torch.cat([self.shape.modes * self.shape.variances.sqrt()[:, None], wobble]), count
        )[0]

    def problem(self, spec: StageConfig) -> StageProblem:
        joint, side = spec.sampler != "patches", spec.size
        if not joint:
            side = self.patch_side(side * (self.typical_error() / _USUAL_ERROR) ** 0.6)
        sampler = build_sampler(self.shape, spec, side)
        texture = (
            learn_texture(self.shape, sampler, self.samples, self.processes)
            if spec.input == "residual"
            else None
        )
        sight = FeatureExtractor(self.shape, sampler, joint, texture)
        return self.joint_problem(sight, spec.modes) if joint else self.patch_problem(sight, side)

    def add(self, spec: StageConfig) -> None:
        problem = self.problem(spec)
        versions = self.versions(problem, learn(problem, spec.predictor), spec)
        self.stages.append(versions)
        self.unseen = advance(versions, self.samples, self.unseen)
        is_ahead = problem.sight.joint and len(versions) > 1
        self.points = advance(versions[:1], self.samples, self.points) if is_ahead else self.unseen

    def versions(self, problem: StageProblem, predictors: list[Predictor], spec: StageConfig) -> list[Stage]:
        if problem.basis is None:
            updates = learn_updates(problem, predictors)
        else:
            updates = [LinearPredictor(problem.basis[None], torch.zeros_like(problem.basis[:1]))] * len(
                predictors
            )
        limits = (_MOST_ITERATIONS, _CONVERGED) if spec.iterations == "converge" else (spec.iterations, 0.0)
        return [Stage(problem.sight, *pair, *limits) for pair in zip(predictors, updates)]


def advance(versions: list[Stage], samples: Samples, points: Tensor) -> Tensor:  # (n, P, 2)
    """Take each sample through the version that has not seen it, or through the only one."""
    chunks = samples.chunks(versions[0].sight.sampler.pixels)
    return torch.cat([held_out(versions, part)(samples.images(rows), points[rows]) for part, rows in chunks])
