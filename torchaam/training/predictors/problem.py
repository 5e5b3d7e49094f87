"""What one stage has to learn: features at perturbed starts, and the steps to the truth."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from torchaam.model.features import DeepFeature, FeatureExtractor
from torchaam.model.predictors import LinearPredictor
from torchaam.model.shape import ShapeModel
from torchaam.ops.similarity import unturn
from torchaam.training.distributed import ProcessGroup
from torchaam.training.predictors.moments import Batch, Moments, accumulate
from torchaam.training.predictors.regression import least_squares
from torchaam.training.samples.views import Samples

_MAP_RIDGE = 2.5  # times the ridge on HOG, for a backbone's maps, which tell less of the exact place (tuned)
_KEPT_BYTES = 200_000_000  # of patch features, which is enough for a thousand faces


@dataclass(frozen=True)
class StageProblem:
    shape: ShapeModel
    extractor: FeatureExtractor
    samples: Samples
    starts: Tensor  # (n, P, 2)
    basis: Tensor | None  # (O, 2P) of a joint stage's parameters; None where each landmark votes
    longest: float  # targets are cut to this length, so that a few outliers do not rule the fit
    objects: float  # how many different ones the samples show
    processes: ProcessGroup
    seed: int

    @property
    def joint(self) -> bool:
        return self.basis is not None

    def canvas(self) -> Tensor:
        return self.extractor.canvas(self.joint)

    @cached_property
    def pose(self) -> Tensor:
        """(n, 4) of the starts."""
        return self.shape.pose(self.starts)

    @cached_property
    def steps(self) -> Tensor:
        """(n, P, 2): the way to the truth, in the start's frame."""
        return unturn(self.samples.truth - self.starts, self.pose)

    def targets(self, rows: slice = slice(None)) -> Tensor:
        """(n, B, O)."""
        steps = self.steps[rows]
        targets = steps if self.basis is None else (steps.flatten(1) @ self.basis.T)[:, None]
        return targets * (self.longest / targets.norm(dim=2, keepdim=True)).clamp(max=1)

    def batches(self, keep: bool = True) -> Iterator[Batch]:
        """Patches are mostly read twice, so as many of them are kept as there is room for."""
        missing = not self.joint and not self.samples.labelled.all()
        room = _KEPT_BYTES if keep and not self.joint else 0
        for number, (fold, rows) in enumerate(self.samples.chunks(self.extractor.sampler.pixels)):
            if (batch := self._kept.get(number)) is None:
                features = self.extractor(self.samples.images(rows), self.starts[rows], self.pose[rows])
                features = features.flatten(1)[:, None] if self.joint else features
                usable = self.samples.labelled[rows] if missing else None
                batch = Batch(fold, features, self.targets(rows), usable, rows)
            room -= batch.features.nbytes
            if room >= 0:
                self._kept[number] = batch
            yield batch

    @cached_property
    def _kept(self) -> dict[int, Batch]:
        return {}

    def ridge(self, strength: float) -> float:
        """`strength` is meant for 500 objects, and falls with the root of their number."""
        return strength * (500 / self.objects) ** 0.5

    def moments(self, batches: Iterable[Batch], ridge: float) -> Moments:
        """The regularised sums of `batches` of this problem's features."""
        moments, feature = (
            accumulate(batches, self.samples.fold_count, self.processes),
            self.extractor.feature,
        )
        if self.joint or not isinstance(feature, DeepFeature):
            return moments.regularised(ridge)
        gradients = feature.hog.size
        return moments.regularised(ridge, slice(gradients)).regularised(
            _MAP_RIDGE * ridge, slice(gradients, None)
        )

    def regressions(self, batches: Iterable[Batch], ridge: float) -> list[LinearPredictor]:
        """A ridge regression on all images, and then one for each fold."""
        moments = self.moments(batches, ridge)
        return moments.predictors(least_squares(moments))

    def thinned(self, most: int) -> "StageProblem":
        if most >= len(self.samples):  # its features may have been kept
            return self
        return replace(self, samples=self.samples.thinned(most), starts=self.starts[self.samples.every(most)])


def side_by_side(steps: list[LinearPredictor], matches: list[LinearPredictor]) -> list[LinearPredictor]:
    """Predictors that give each patch's step, and then its match."""
    return [
        LinearPredictor(torch.cat([step.R, match.R], 2), torch.cat([step.bias, match.bias], 1))
        for step, match in zip(steps, matches)
    ]
