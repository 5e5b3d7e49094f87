"""The stages in order: from a box to points, a confidence and expected errors."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.cpu import packing as fused
from torchaam.backends.cpu.kernel import PackedStage
from torchaam.model.confidence import ConfidenceEstimator
from torchaam.model.part import Part
from torchaam.model.shape import ShapeModel
from torchaam.model.stage import Stage
from torchaam.ops.boxes import Array, box_centres, box_sizes
from torchaam.ops.images import HostImages, Images, PackedImages, kernel_is_on, pack_pyramid
from torchaam.ops.precision import full_precision
from torchaam.ops.similarity import scale_of, transform, untransform

DEEPEST = 5  # an image is shrunk by at most 2 ** 5
_AGREEMENT = 0.05  # fits from several starts that end further apart than this, in object sizes, do not mix
_CLEARLY = 1.0  # in log odds


class Result(NamedTuple):
    steps: Tensor  # (N, 1 + stages, P, 2): the start, then the points after each stage
    logit: Tensor  # (N,)
    expected_error: Tensor  # (N, P)

    @property
    def points(self) -> Tensor:
        return self.steps[:, -1]

    def select(self, rows: Tensor | slice) -> "Result":
        return Result(*(column[rows] for column in self))

    def moved(self, factors: Tensor, shifts: Tensor) -> "Result":  # (N,), (N, 2)
        """In other coordinates: multiplied, then shifted."""
        steps = self.steps * factors[:, None, None, None] + shifts[:, None, None]
        return Result(steps, self.logit, self.expected_error * factors[:, None])


def joined(results: list[Result]) -> Result:
    return results[0] if len(results) == 1 else Result(*map(torch.cat, zip(*results)))


def place(templates: Array, boxes: Array) -> Array:  # (K, P, 2), (N, 4) -> (N, K, P, 2)
    return box_centres(boxes)[:, None, None] + box_sizes(boxes)[:, None, None, None] * templates


def grey_batch(images: Tensor) -> Tensor:  # (N, H, W) or (N, C, H, W) -> (N, H, W), uint8 or float32
    if images.ndim == 4 and images.shape[1] > 1:
        from kornia.color import rgb_to_grayscale  # slow to import

        # Filled in on the device: kornia would upload its own, and wait for that.
        weights = torch.stack([torch.full((), each, device=images.device) for each in (0.299, 0.587, 0.114)])
        grey = rgb_to_grayscale(images[:, :3].float(), weights)[:, 0]
        return grey.round().to(torch.uint8) if images.dtype == torch.uint8 else grey
    grey = images[:, 0] if images.ndim == 4 else images
    return grey if grey.dtype == torch.uint8 else grey.float()


class Cascade(Part):
    """The fitter as a plain module, for pipelines and export. It never waits for its device."""

    shape: ShapeModel
    stages: list[Stage]
    judge: ConfidenceEstimator
    templates: Tensor  # (K, P, 2): the starts in a box of size 1 at the origin, one for each angle tried
    jitters: Tensor  # (J, 4): poses around each start, whose fits are averaged
    resolution: float  # objects are halved until their size is under twice this, in pixels

    def forward(
        self,
        images: Tensor,  # (N, H, W) grey or (N, C, H, W); uint8 or float, in any range
        boxes: Tensor,  # (N, 4)
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(N, P, 2) points, (N,) confidences and (N, P) expected errors."""
        with full_precision(self.templates.device):
            boxes = boxes.float()
            levels = self.levels(box_sizes(boxes))
            pyramid = pack_pyramid(grey_batch(images), levels, DEEPEST)
            result = self.on_pyramid(pyramid, levels, place(self.templates, boxes))
        return result.points, result.logit.sigmoid(), result.expected_error

    def levels(self, sizes: Tensor) -> Tensor:  # (N,) -> (N,)
        return shrink_levels(sizes, self.resolution)

    def on_pyramid(
        self,
        pyramid: PackedImages,
        levels: Tensor,  # (N,)
        starts: Tensor,  # (N, K, P, 2), in the unshrunk images
        pinned: Tensor | None = None,  # (N, P, 2)
        resume: bool = False,
    ) -> Result:
        factors = 2.0 ** levels.float()
        shifts = ((factors - 1) / 2)[:, None].expand(-1, 2)
        if pinned is not None:
            pinned = (pinned - shifts[:, None]) / factors[:, None, None]
        starts = (starts - shifts[:, None, None]) / factors[:, None, None, None]
        return self.refine(pyramid, starts, pinned, resume).moved(factors, shifts)

    def refine(
        self,
        images: Images,
        starts: Tensor,  # (N, K, P, 2)
        pinned: Tensor | None = None,  # (N, P, 2), NaN where free
        resume: bool = False,  # whether the one start is a shape worth keeping, such as an earlier fit
    ) -> Result:
        """Fit from every start, and average the fits that agree with the most confident."""
        if resume:
            return self._resume(images, starts[:, 0], pinned)
        if starts.shape[1] == 1 and len(self.jitters) == 1:
            return self.run(images, starts[:, 0], pinned)
        pose = self.shape.pose(starts)
        jittered = transform(untransform(starts, pose)[:, :, None], self.jitters)
        starts = transform(jittered, pose[:, :, None]).flatten(1, 2)
        objects = torch.arange(starts.shape[0], device=starts.device)
        owner = objects[:, None].expand(-1, starts.shape[1]).flatten()
        tries = self.run(
            images.select(owner), starts.flatten(0, 1), None if pinned is None else pinned[owner]
        )
        steps, logit, _ = (column.unflatten(0, (-1, starts.shape[1])) for column in tries)
        best, ends = steps[objects, logit.argmax(1)], steps[:, :, -1]
        gaps = (ends - best[:, -1:]).square().sum(-1).mean(-1)
        gaps = gaps / (scale_of(self.shape.pose(best[:, -1:])) * _AGREEMENT).square()
        points = (ends * (-gaps).softmax(1)[..., None, None]).sum(1)
        return Result(torch.cat([best[:, :-1], points[:, None]], 1), *self.judge(images, points))

    def _resume(self, images: Images, points: Tensor, pinned: Tensor | None) -> Result:  # (N, P, 2) each
        """Start afresh at the points' pose, unless only polishing them is clearly better.

        The coarse stages expect the mean shape. Fed their own results again and again, they would drift.
        """
        afresh = self.refine(images, transform(self.shape.mean, self.shape.pose(points))[:, None], pinned)
        coarse = next((index for index, stage in enumerate(self.stages) if not stage.sight.joint), 0)
        polished = self.run(images, points, pinned, first=coarse)
        skipped = points[:, None].expand(-1, coarse, -1, -1)
        keep = polished.logit > afresh.logit + _CLEARLY
        steps = torch.where(keep[:, None, None, None], torch.cat([skipped, polished.steps], 1), afresh.steps)
        steps[:, 0] = points
        error = torch.where(keep[:, None], polished.expected_error, afresh.expected_error)
        return Result(steps, torch.where(keep, polished.logit, afresh.logit), error)

    def run(
        self,
        images: Images,
        points: Tensor,  # (N, P, 2)
        pinned: Tensor | None = None,  # (N, P, 2)
        first: int = 0,  # the stage to begin with
    ) -> Result:
        steps, stages = [points], list(self.stages)[first:]
        programs = (
            self.programs[-1 - len(stages) :] if isinstance(images, HostImages) and pinned is None else []
        )
        for stage in stages[: len(stages) + 1 - len(programs)]:
            points = stage(images, points)
            points = points if pinned is None else self.shape.pull(points, pinned)
            steps.append(points)
        if not (programs and isinstance(images, HostImages)):
            return Result(torch.stack(steps, 1), *self.judge(images, points))
        out = fused.run(programs, images, points)
        history = np.concatenate([np.stack(steps), out[1:-1]]) if len(steps) > 1 else out[:-1]
        return Result(*map(torch.from_numpy, (history.swapaxes(0, 1), *ConfidenceEstimator.unpack(out[-1]))))

    @cached_property
    def programs(self) -> list[PackedStage]:
        """The last stages, as far back as the fused kernel can run them, and then the judge."""
        programs = [self.judge.program]
        for stage in reversed(self.stages):
            if stage.program is None:
                break
            programs.insert(0, stage.program)
        return programs

    def is_all_fused(self, starts: int) -> bool:
        """Whether the kernel does all the work for so many starts each, which then needs no batches."""
        return kernel_is_on() and starts == len(self.jitters) == 1 and len(self.programs) > len(self.stages)

    def batch_size(self, starts: int) -> int:
        """How many objects, of `starts` starts each, to fit at once."""
        pixels = max(self.judge.patches.pixels, *(stage.sight.sampler.pixels for stage in self.stages))
        return max(1, rows_that_fit(pixels, self.templates.device) // (starts * len(self.jitters)))


def shrink_levels(sizes: Tensor, resolution: float) -> Tensor:  # (N,) -> (N,)
    """How often to halve the image of an object of each size."""
    return (sizes[:, None] >= resolution * 2.0 ** torch.arange(1, DEEPEST + 1, device=sizes.device)).sum(1)


def rows_that_fit(pixels: int, device: torch.device) -> int:
    """How many objects of so many sampled pixels to take at once. Tensor ops need about 200 bytes a pixel."""
    spare = 800_000_000
    if device.type == "cuda":  # what torch holds in its cache is free too
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        spare = (torch.cuda.mem_get_info(device)[0] + cached) // 4
    return max(1, spare // (200 * pixels))
