"""Training the stages in sequence, each on what the earlier ones leave.

Beside the cascade itself grows one for each fold of the images that has not seen that fold. Those cost
only a few more solves, and tell how large the errors will be on new images.
"""

import math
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
from torchaam.ops.similarity import scale_of
from torchaam.training.config import ModelConfig, StageConfig
from torchaam.training.deep.start import DeepStart
from torchaam.training.distributed import ProcessGroup
from torchaam.training.extractors import build_extractor, learn_texture, learn_usual
from torchaam.training.predictors.learning import learn, ridge_of
from torchaam.training.predictors.moments import held_out
from torchaam.training.predictors.probing import learn_probes
from torchaam.training.predictors.problem import StageProblem
from torchaam.training.predictors.voting import learn_updates, update_prior
from torchaam.training.samples.initialiser import BoxInitialiser
from torchaam.training.samples.perturbation import SHAPE_JITTER, Perturber
from torchaam.training.samples.views import Samples, misses
from torchaam.training.shapes import widened_modes

_USUAL_ERROR = 0.02  # in object sizes; a patch has its configured size where so much error is left,
_PATCH_POWER = 0.6  # and grows with this power of the error (tuned)
# With few objects, much of the held-out error is beyond any patch's reach, and patches that grew with it
# would only add to it. So it is shrunk towards this error, whose weight fades over so many objects (tuned).
_PRIOR_ERROR, _PRIOR_OBJECTS = 0.015, 6
# Samples of each object that tell the patch stages' errors, and the least and the most in all.
_FOLLOWED, _LEAST_FOLLOWED, _MOST_FOLLOWED = 12, 400, 2400
_LEAST_PATCH = 8  # pixels; a smaller patch holds too few gradients
_LONGEST_VOTE = 0.15  # of a patch's side, as far as its features change linearly (tuned)
_LONGEST_JOINT = 2.5  # times the median update (tuned)
_PROBED = 600  # samples that the update of a stage with probes is learnt from
_MOST_MAPPED = 200  # landmarks; the sums of patches with maps take 3 MB for each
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
    deep: DeepStart | None = None
    stages: list[list[Stage]] = field(default_factory=list)  # for each: the stage, then one per fold

    def __post_init__(self) -> None:
        truth, config = self.samples.truth, self.config
        if self.deep is None:
            self.points = self.perturber.box_starts(truth, self.initialiser, config.reshape, config.around)
        else:
            self.points = self.deep.points
        self.followed = self.samples  # those that `points` and `unseen` are of
        self.unseen = self.points  # where the cascades that did not train on each sample have taken it
        self._owed: list[Stage] = []  # the last stage, if `points` have yet to go through it
        self._measured: tuple[Tensor, Tensor] | None = None  # `unseen`, and the errors of that
        self.update_prior = update_prior(
            self.shape, self.perturber.jitter_basis, self.objects, config.vote_noise
        )

    def follow_fewer(self) -> None:
        """Save time once only patch stages remain. They draw new starts, and need only the errors' spread."""
        count = min(_FOLLOWED * self.samples.crops.originals, _MOST_FOLLOWED // self.processes.size)
        rows = self.followed.every(max(count, _LEAST_FOLLOWED))
        self.followed = self.followed.select(rows)
        self.points, self.unseen = self.points[rows], self.unseen[rows]

    def add(self, config: StageConfig) -> None:
        problem = self.problem(config)
        if config.probes > 1:
            side, ridge = self._side(config), ridge_of(problem, config.predictor)
            probes, predictors = learn_probes(
                problem, self.errors(), side, config.probes, ridge, self.perturber
            )
            stages = self.stages_of(problem.thinned(_PROBED), list(predictors), config, probes)
        else:
            stages = self.stages_of(problem, learn(problem, config.predictor), config)
        moved = advance(stages, self.followed, self.unseen)
        if self.config.damping and config.iterations == 1:
            stages, moved = self._damped(stages, moved)
        self.stages.append(stages)
        self._owed = stages[:1] if problem.joint and len(stages) > 1 else []
        self.points, self.unseen = self.points if self._owed else moved, moved

    def problem(self, config: StageConfig) -> StageProblem:
        side = self._side(config)
        extractor = build_extractor(self.shape, config, side, self.map_channels)
        if config.input == "residual":
            extractor.texture = learn_texture(self.shape, extractor, self.samples, self.processes)
        is_joint = config.sampler != "patches"
        problem = (
            self._joint_problem(extractor, config.modes) if is_joint else self.patch_problem(extractor, side)
        )
        learn_usual(problem)
        return problem

    def stages_of(
        self,
        problem: StageProblem,
        predictors: list[Predictor],
        config: StageConfig,
        probes: Tensor | None = None,
    ) -> list[Stage]:
        limits = (
            (_MOST_ITERATIONS, _CONVERGED) if config.iterations == "converge" else (config.iterations, 0.0)
        )
        basis = self.shape.pose_basis() if problem.basis is None else problem.basis
        update = LinearPredictor(basis[None], torch.zeros_like(basis[:1]))  # a patch stage's is learnt below
        stages = [
            Stage(self.shape, problem.extractor, problem.joint, predictor, update, probes, *limits)
            for predictor in predictors
        ]
        if not problem.joint:
            learnt = learn_updates(problem, stages, self.update_prior)
            stages = [replace(stage, update=each) for stage, each in zip(stages, learnt)]
        return [stage.collapsed() for stage in stages]

    @property
    def map_channels(self) -> int:
        """Of all the backbones' maps, which patches read beside their HOG."""
        if self.deep is None or len(self.shape.mean) > _MOST_MAPPED:
            return 0
        return sum(len(projection.bias) for projection in self.deep.encoder.projections)

    def median(self, values: Tensor) -> float:
        return self.processes.mean(values.median()).item()

    def errors(self) -> Tensor:
        """(m, P, 2): the held-out errors so far of the samples in `followed`, in object sizes."""
        if self._measured is None or self._measured[0] is not self.unseen:
            self._measured = self.unseen, misses(self.shape, self.unseen, self.followed.truth)
        return self._measured[1]

    def typical_error(self) -> float:
        return max(self.median(self.followed.mean_of(self.errors().norm(dim=2))), 1e-4)

    def patch_error(self) -> float:
        """The error that the next patches are made for, in object sizes."""
        if self.samples.crops.originals * self.processes.size == 1:  # nothing could be held out
            return _USUAL_ERROR
        error, weight = self.typical_error(), math.exp((1 - self.objects) / _PRIOR_OBJECTS)
        return error * min(1.0, _PRIOR_ERROR / error) ** weight

    def patch_side(self, side: float) -> float:
        return max(side, _LEAST_PATCH / self.median(scale_of(self.shape.pose(self.samples.truth))))

    def patch_problem(self, extractor: FeatureExtractor, side: float) -> StageProblem:
        starts = self.perturber.near_starts(
            self.samples.truth, self.errors(), self.patch_error(), self.config.spread
        )
        return self._problem(extractor, starts, None, _LONGEST_VOTE * side)

    def _side(self, config: StageConfig) -> float:
        if config.sampler != "patches":
            return config.size
        return self.patch_side(config.size * (self.patch_error() / _USUAL_ERROR) ** _PATCH_POWER)

    def _damped(self, stages: list[Stage], moved: Tensor) -> tuple[list[Stage], Tensor]:  # (n, P, 2)
        """The stages with their step cut to the share that leaves the least held-out error."""
        before, after = self.errors(), misses(self.shape, moved, self.followed.truth)
        errors = [
            self.followed.mean_of(before.lerp(after, tenths / 10).norm(dim=2)).mean() for tenths in range(11)
        ]
        share = int(self.processes.mean(torch.stack(errors)).argmin()) / 10
        damped = [replace(stage, update=stage.update.scaled(share)) for stage in stages]
        return damped, self.unseen.lerp(moved, share)

    def _choose_starts(self) -> None:
        """Put `unseen` in the place of the share `held_out` of `points`, and bring the rest up to date."""
        is_seen = self.perturber.uniform(len(self.points)) >= 2 * self.config.held_out - 1
        rows, points = is_seen.nonzero()[:, 0].cpu(), self.unseen.clone()
        points[rows] = self.points[rows]
        if self._owed and len(rows):
            points[rows] = advance(self._owed, self.followed.select(rows), points[rows])
        self.points, self._owed = points, []

    def _joint_problem(self, extractor: FeatureExtractor, modes: int) -> StageProblem:
        self._choose_starts()
        is_warp = isinstance(extractor.sampler, WarpSampler)
        jitter = self.perturber.jitter_basis * self.config.reshape * SHAPE_JITTER
        changes = self.shape.modes[:modes] if is_warp else widened_modes(self.shape, jitter, modes)
        basis = torch.cat([self.shape.pose_basis(), changes])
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


def advance(stages: list[Stage], samples: Samples, points: Tensor) -> Tensor:  # (n, P, 2)
    """Take each sample through the one of `stages` that has not seen its fold, or through the only one."""
    backend, chunks = backend_for(points.device), samples.chunks(stages[0].pixels)
    return torch.cat(
        [run_stage(backend, held_out(stages, fold), samples.images(at), points[at]) for fold, at in chunks]
    )
