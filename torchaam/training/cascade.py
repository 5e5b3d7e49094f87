"""Training the stages in sequence, each on what the earlier ones leave.

Beside the cascade itself grows one for each fold of the images that has not seen that fold. Those cost
only a few more solves, and tell how large the errors will be on new images.
"""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from torchaam.backends import backend_for
from torchaam.backends.runner import run_stage
from torchaam.model.features import FeatureExtractor
from torchaam.model.predictors import LinearPredictor, Predictor
from torchaam.model.samplers import WarpSampler
from torchaam.model.shape import ShapeModel
from torchaam.model.stage import Stage
from torchaam.ops.pca import principal_components
from torchaam.ops.similarity import scale_of
from torchaam.training.config import ModelConfig, StageConfig
from torchaam.training.distributed import ProcessGroup
from torchaam.training.extractors import build_extractor, learn_texture
from torchaam.training.predictors.learning import learn
from torchaam.training.predictors.moments import held_out
from torchaam.training.predictors.problem import StageProblem
from torchaam.training.predictors.voting import learn_updates
from torchaam.training.samples.initialiser import BoxInitialiser
from torchaam.training.samples.perturbation import SHAPE_JITTER, Perturber
from torchaam.training.samples.views import Samples, misses
from torchaam.training.shapes import smooth_jitter_basis

_USUAL_ERROR = 0.02  # in object sizes; a patch has its configured size where so much error is left,
_PATCH_POWER = 0.6  # and grows with this power of the error (tuned)
_LEAST_PATCH = 8  # pixels; a smaller patch holds too few gradients
_LONGEST_VOTE = 0.15  # of a patch's side, as far as its features change linearly (tuned)
_LONGEST_JOINT = 2.5  # times the median update (tuned)
_CONVERGED, _MOST_ITERATIONS = 0.002, 20  # what `iterations: converge` means; the step is in object sizes


@dataclass
class CascadeTrainer:
    """The stages so far, and where they have taken the samples."""

    shape: ShapeModel
    samples: Samples
    initialiser: BoxInitialiser
    config: ModelConfig
    objects: float  # how many different ones the samples show
    perturber: Perturber
    processes: ProcessGroup
    seed: int
    stages: list[list[Stage]] = field(default_factory=list)  # for each: the stage, then one per fold

    def __post_init__(self) -> None:
        config = self.config
        self.points = self.perturber.box_starts(
            self.samples.truth, self.initialiser, config.reshape, config.around
        )
        self.unseen = self.points  # where the cascades that did not train on each sample have taken it

    def add(self, config: StageConfig) -> None:
        problem = self.problem(config)
        stages = self.stages_of(problem, learn(problem, config.predictor), config)
        self.stages.append(stages)
        self.unseen = advance(stages, self.samples, self.unseen)
        differs = problem.joint and len(stages) > 1
        self.points = advance(stages[:1], self.samples, self.points) if differs else self.unseen

    def problem(self, config: StageConfig) -> StageProblem:
        joint, side = config.sampler != "patches", config.size
        if not joint:
            side = self.patch_side(side * (self.typical_error() / _USUAL_ERROR) ** _PATCH_POWER)
        extractor = build_extractor(self.shape, config, side)
        if config.input == "residual":
            extractor.texture = learn_texture(self.shape, extractor, self.samples, self.processes)
        return self._joint_problem(extractor, config.modes) if joint else self.patch_problem(extractor, side)

    def stages_of(
        self, problem: StageProblem, predictors: list[Predictor], config: StageConfig
    ) -> list[Stage]:
        if problem.basis is None:
            updates = learn_updates(problem, predictors)
        else:
            basis = LinearPredictor(problem.basis[None], torch.zeros_like(problem.basis[:1]))
            updates = [basis] * len(predictors)
        limits = (
            (_MOST_ITERATIONS, _CONVERGED) if config.iterations == "converge" else (config.iterations, 0.0)
        )
        return [
            Stage(self.shape, problem.extractor, problem.joint, *pair, *limits).collapsed()
            for pair in zip(predictors, updates)
        ]

    def median(self, values: Tensor) -> float:
        return self.processes.mean(values.median()).item()

    def typical_error(self) -> float:
        """The median held-out error so far, in object sizes."""
        errors = misses(self.shape, self.unseen, self.samples.truth).norm(dim=2)
        return max(self.median(self.samples.mean_of(errors)), 1e-4)

    def patch_side(self, side: float) -> float:
        return max(side, _LEAST_PATCH / self.median(scale_of(self.shape.pose(self.samples.truth))))

    def patch_problem(self, extractor: FeatureExtractor, side: float) -> StageProblem:
        errors = misses(self.shape, self.unseen, self.samples.truth)
        starts = self.perturber.near_starts(self.samples.truth, errors, self.typical_error())
        return self._problem(extractor, starts, None, _LONGEST_VOTE * side)

    def _joint_problem(self, extractor: FeatureExtractor, modes: int) -> StageProblem:
        unseen = self.perturber.uniform(len(self.points), 1, 1) < 2 * self.config.held_out - 1
        self.points = torch.where(unseen, self.unseen, self.points)
        is_warp = isinstance(extractor.sampler, WarpSampler)
        basis = torch.cat(
            [self.shape.pose_basis(), self.shape.modes[:modes] if is_warp else self._widened(modes)]
        )
        problem = self._problem(extractor, self.points, basis, torch.inf)
        return replace(problem, longest=_LONGEST_JOINT * self.median(problem.targets().norm(dim=2)) + 1e-6)

    def _problem(
        self, extractor: FeatureExtractor, starts: Tensor, basis: Tensor | None, longest: float
    ) -> StageProblem:
        return StageProblem(
            self.shape,
            extractor,
            self.samples,
            starts,
            basis,
            longest,
            self.objects,
            self.processes,
            self.seed,
        )

    def _widened(self, count: int) -> Tensor:
        """The first shape modes once the starts' jitter is added. A few shapes alone span too little."""
        if not count:
            return self.shape.modes[:count]
        jitter = smooth_jitter_basis(self.shape) * self.config.reshape * SHAPE_JITTER
        spread = self.shape.modes * self.shape.variances.sqrt()[:, None]
        return principal_components(torch.cat([spread, jitter]), count)[0]


def advance(stages: list[Stage], samples: Samples, points: Tensor) -> Tensor:  # (n, P, 2)
    """Take each sample through the one of `stages` that has not seen its fold, or through the only one."""
    backend, chunks = backend_for(points.device), samples.chunks(stages[0].extractor.sampler.pixels)
    return torch.cat(
        [run_stage(backend, held_out(stages, fold), samples.images(at), points[at]) for fold, at in chunks]
    )
