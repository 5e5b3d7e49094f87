"""The stages in order: from a box to points, a confidence and expected errors."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.model.confidence import ConfidenceEstimator
from torchaam.model.deep.encoder import Encoder
from torchaam.model.deep.heatmaps import HeatmapStage
from torchaam.model.part import Part
from torchaam.model.pins import ErrorCovariance
from torchaam.model.shape import ShapeModel
from torchaam.model.stage import Stage
from torchaam.ops.boxes import Array, box_aspects, box_centres, box_sizes
from torchaam.ops.images import Images
from torchaam.ops.precision import full_precision
from torchaam.ops.pyramid import pack_pyramid, shrink_levels
from torchaam.ops.similarity import enlarge, scale_of, transform, untransform

# Fits from several starts are averaged with Gaussian weights of this width, in object sizes: a few times
# the usual error, so that one that failed has no say.
_AGREEMENT = 0.05


class Result(NamedTuple):
    steps: Tensor  # (N, 1 + stages, P, 2): the start, then the points after each stage
    logit: Tensor  # (N,)
    expected_error: Tensor  # (N, P)
    likelihood: Tensor  # (N, P)

    @property
    def points(self) -> Tensor:
        return self.steps[:, -1]

    def select(self, rows: Tensor | slice) -> "Result":
        return Result(*(column[rows] for column in self))


Run = Callable[[Images, Tensor, int], Result]  # `Cascade.run`, or a back end's stand-in for it


def joined(results: list[Result]) -> Result:
    return results[0] if len(results) == 1 else Result(*map(torch.cat, zip(*results)))


def place(templates: Array, boxes: Array, aspect: Array | None = None) -> Array:
    """(N, K, P, 2) starts in `boxes` (N, 4), from a cascade's `templates` (K, P, 2) and `aspect` (2,)."""
    if aspect is not None:
        templates = templates * (box_aspects(boxes) / aspect)[:, None, None]
    return box_centres(boxes)[:, None, None] + box_sizes(boxes)[:, None, None, None] * templates


class Cascade(Part):
    """The fitter as a plain module, for pipelines and export. It never waits for its device."""

    shape: ShapeModel
    encoder: Encoder | None  # of a deep model, whose first stage is then a HeatmapStage
    stages: list[Stage | HeatmapStage]
    confidence: ConfidenceEstimator
    templates: Tensor  # (K, P, 2): the starts in a box of size 1 at the origin, one for each angle tried
    aspect: Tensor | None  # (2,) sides of the usual box of size 1, if starts are stretched as their box is
    jitters: Tensor  # (J, 4): poses around each start, whose fits are averaged
    resolution: float  # objects are halved until their size is under twice this, in pixels
    mix: list[float] | None  # weights of red, green and blue, if features read that sum in the place of grey
    error_covariance: ErrorCovariance

    @property
    def colour(self) -> bool:
        """Whether anything reads colour. If nothing does, images are decoded as grey, which is quicker."""
        extractors = [getattr(part, "extractor", None) for part in [*self.stages, self.confidence]]
        return (
            self.encoder is not None
            or self.mix is not None
            or any(each.feature.colour for each in extractors if each)
        )

    @property
    def pixels(self) -> int:
        """The most that any part samples at once for one object."""
        return max(getattr(part, "pixels", 1) for part in [self.encoder, *self.stages, self.confidence])

    @property
    def joint_stages(self) -> int:
        """How many come before the first patch stage, with which polishing begins."""
        return next((index for index, stage in enumerate(self.stages) if not stage.joint), 0)

    def forward(
        self,
        images: Tensor,  # (N, H, W) grey or (N, C, H, W); uint8 or float, in any range
        boxes: Tensor,  # (N, 4)
        likelihood: bool = False,
    ) -> tuple[Tensor, ...]:
        """(N, P, 2) points, (N,) confidences, (N, P) expected errors and, if asked, (N, P) likelihoods."""
        with full_precision(self.templates.device):
            boxes = boxes.float()
            levels = shrink_levels(box_sizes(boxes), self.resolution)
            factors = 2.0 ** levels.float()[:, None]
            starts = enlarge(place(self.templates, boxes, self.aspect), 1 / factors[..., None, None])
            result = self.from_starts(
                pack_pyramid(images, levels, colour=self.colour, mix=self.mix), starts, self.run
            )
        points = enlarge(result.points, factors[..., None])
        outputs = points, result.logit.sigmoid(), result.expected_error * factors
        return (*outputs, result.likelihood) if likelihood else outputs

    def run(self, images: Images, points: Tensor, first: int = 0) -> Result:
        """Take `points` (N, P, 2) through the stages from number `first` on, and estimate the confidence."""
        steps, images = [points], self.encoded(images, points)
        for stage in list(self.stages)[first:]:
            steps.append(stage(images, steps[-1]))
        return Result(torch.stack(steps, 1), *self.confidence(images, steps[-1]))

    def encoded(self, images: Images, points: Tensor) -> Images:  # (N, P, 2)
        """The images as the stages read them: for a deep model, with its maps of a crop around `points`."""
        return images if self.encoder is None else self.encoder(images, points)

    def from_starts(self, images: Images, starts: Tensor, run: Run) -> Result:  # (N, K, P, 2)
        """Fit from every start and jitter, and average the fits that agree with the most confident."""
        if starts.shape[1] == 1 and len(self.jitters) == 1:
            return run(images, starts[:, 0], 0)
        pose = self.shape.pose(starts)
        jittered = transform(untransform(starts, pose)[:, :, None], self.jitters)
        starts = transform(jittered, pose[:, :, None]).flatten(1, 2)
        objects = torch.arange(starts.shape[0], device=starts.device)
        owner = objects[:, None].expand(-1, starts.shape[1]).flatten()
        tries = run(images.select(owner), starts.flatten(0, 1), 0)
        steps, logit = (column.unflatten(0, (-1, starts.shape[1])) for column in tries[:2])
        best, ends = steps[objects, logit.argmax(1)], steps[:, :, -1]
        gaps = (ends - best[:, -1:]).square().sum(-1).mean(-1)
        gaps = gaps / (scale_of(self.shape.pose(best[:, -1:])) * _AGREEMENT).square()
        points = (ends * (-gaps).softmax(1)[..., None, None]).sum(1)
        if self.encoder is not None:  # the confidence needs a new crop, which the stages may as well use
            return run(images, points, 0)
        mean = run(images, points, len(self.stages))
        return mean._replace(steps=torch.cat([best[:, :-1], mean.steps], 1))
