"""A trained model."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from torchaam.errors import InputError
from torchaam.inference import arguments, batches, search
from torchaam.inference.fit import OK, Fit
from torchaam.model import checkpoint
from torchaam.model.cascade import Cascade, Result, joined, place
from torchaam.model.detector import Detector
from torchaam.model.part import Part
from torchaam.model.samplers import Warp
from torchaam.model.shape import ShapeModel
from torchaam.model.texture import TextureModel, paint
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.devices import resolve_device
from torchaam.ops.images import PackedImages, pack, upload
from torchaam.ops.precision import full_precision
from torchaam.ops.threads import spans

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class AAM(Part):
    cascade: Cascade
    detector: Detector
    warp: Warp  # the texture model's frame
    texture: TextureModel
    names: list[str]
    mirror: list[int] | None  # which landmark each becomes in a mirror image, if training mirrored
    config: dict[str, Any]
    seed: int

    @property
    def shape(self) -> ShapeModel:
        return self.cascade.shape

    @property
    def device(self) -> torch.device:
        return self.cascade.templates.device

    def __repr__(self) -> str:
        return f"AAM({len(self.names)} landmarks, {len(self.cascade.stages)} stages, on {self.device})"

    def save(self, path: str | os.PathLike[str]) -> None:
        checkpoint.write(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | torch.device = "auto") -> "AAM":
        target = resolve_device(device)
        try:
            aam = checkpoint.read(path)
            # The kernel checks no bounds, so tensor ops must first agree that the parts fit together.
            blank = PackedImages(torch.zeros(4), torch.tensor([[0, 2, 2, 2]]))
            aam.cascade.run(blank, aam.cascade.templates[:1])
        except InputError:
            raise
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{path}: the model is damaged ({type(error).__name__}: {error})") from error
        return aam.to(target)

    def fit(
        self,
        images: Any,
        boxes: Any = None,
        points: Any = None,
        *,
        image_index: Any = None,
        pinned: Any = None,
        skip_unreadable: bool = False,
    ) -> Fit:
        """Fit objects from their boxes, from points, or with neither from wherever they are found.

        Args:
            images: arrays, tensors, PIL images or paths, of any sizes; one alone; or one batched tensor.
            boxes: (N, 4) of left, top, right, bottom.
            points: (N, P, 2) to start from. Those that are NaN are guessed from the others.
            image_index: (N,), the image of each object, where objects share images.
            pinned: landmarks to hold still: indices or a mask into `points`, or (N, P, 2) with NaN for free.
            skip_unreadable: give a bad image a row of NaN, named in `Fit.problems`, rather than an error.
        """
        if boxes is not None and points is not None:
            raise InputError("give boxes or points to start from, not both")
        landmarks = len(self.names)
        boxes = None if boxes is None else arguments.checked_boxes(boxes)
        points = None if points is None else arguments.checked_points(points, landmarks)
        given = boxes if points is None else points
        count = None if given is None else len(given)
        image_index = image_index.cpu() if isinstance(image_index, Tensor) else image_index
        images = arguments.image_list(images, count if image_index is None else len(np.unique(image_index)))
        count = len(images) if count is None else count
        images = arguments.per_object(images, image_index, count)
        if pinned is not None:
            pinned = torch.from_numpy(arguments.checked_pins(pinned, points, count, landmarks))
        problems: dict[int, str] = {}
        with full_precision(self.device):
            if count == 0:
                steps = self.shape.mean.new_zeros(0, 1 + len(self.cascade.stages), landmarks, 2)
                result = Result(steps, steps[:, 0, 0, 0], steps[:, 0, :, 0])
            elif boxes is not None:
                starts = torch.from_numpy(place(self._templates, boxes))
                result, problems = batches.fit_objects(self.cascade, images, boxes, starts, pinned)
            elif points is not None:
                result, problems = self._from_points(images, torch.from_numpy(points), pinned)
            else:
                result, problems = self._from_search(images, pinned)
        if problems and not skip_unreadable:
            raise InputError("\n".join(dict.fromkeys(problems.values())))
        return self._finished(result, images, pinned, problems)

    def detect(self, image: Any, *, min_size: float | None = None, candidates: int = 200) -> Fit:
        """Every object in one image whose fit is `ok`, the most confident first.

        Args:
            min_size: in pixels; by default a sixteenth of the image's longer side.
            candidates: how many windows are fitted. Raise it for images of over 50 objects or so.
        """
        if candidates < 1 or (min_size is not None and not min_size > 0):
            raise InputError("min_size and candidates must be positive")
        grey, factor = batches.overview(image)
        with full_precision(self.device):
            smallest = None if min_size is None else min_size / factor
            found = search.every(self.cascade, self.detector, grey, smallest, candidates).cpu()
            if not len(found):
                return self.fit([])
            sources = [grey if factor == 1 else image] * len(found)
            result, _ = self._from_points(sources, batches.enlarged(found, factor), None)
        result = result.select(result.logit.sigmoid() >= OK)
        result = result.select(search.distinct(result))
        return self._finished(result, [image] * len(result.logit), None, {})

    def synthesise(
        self,
        shape: Tensor | None = None,  # (k,) weights of the first shape modes
        texture: Tensor | None = None,  # (k,) weights of the first texture modes
        size: int = 128,
    ) -> tuple[Tensor, Tensor]:
        """The (H, W) image that the parameters describe, NaN outside the object, and its (P, 2) points."""
        none = self.shape.mean.new_zeros(0)
        points = size * self.shape.instance(none if shape is None else torch.as_tensor(shape).to(none))[None]
        positions = self.warp.positions(points, self.shape.pose(points))[0]
        corner = tight_boxes(torch.cat([positions, points[0]]))
        width, height = (corner[2:] - corner[:2]).ceil().long().add(1).tolist()
        grey = self.texture.instance(none if texture is None else torch.as_tensor(texture).to(none))
        return paint(grey, positions - corner[:2], (height, width)), points[0] - corner[:2]

    def plot(self) -> "Figure":
        """The first modes of shape and of texture."""
        from torchaam.viz.sheets import mode_sheet  # matplotlib is slow to import

        return mode_sheet(self)

    @cached_property
    def _templates(self) -> np.ndarray:
        return self.cascade.templates.cpu().numpy()

    def _from_points(
        self, images: Sequence[Any], points: Tensor, pinned: Tensor | None
    ) -> tuple[Result, dict[int, str]]:
        if points.isnan().any():
            points = self.shape.complete(points.to(self.device)).cpu()
        return batches.fit_objects(
            self.cascade, images, tight_boxes(points).numpy(), points[:, None], pinned, resume=True
        )

    def _from_search(self, images: Sequence[Any], pinned: Tensor | None) -> tuple[Result, dict[int, str]]:
        results, done = [], 0
        problems: dict[int, str] = {}
        for sources, found in batches.searched(self.cascade, self.detector, images):
            pins = None if pinned is None else pinned[done : done + len(found)]
            result, unread = self._from_points(sources, found, pins)
            results.append(result)
            problems |= {done + row: problem for row, problem in unread.items()}
            done += len(found)
        return joined(results), problems

    def _finished(
        self, result: Result, images: Sequence[Any], pinned: Tensor | None, problems: dict[int, str]
    ) -> Fit:
        steps, logit, error = result
        if pinned is not None:  # exactly, whatever was rounded on the way
            pinned = upload(pinned, self.device)
            steps[:, -1] = torch.where(pinned.isnan(), steps[:, -1], pinned)
            error = error * pinned[..., 0].isnan()
        if problems:
            rows = list(problems)
            steps[rows], logit[rows], error[rows] = torch.nan, -torch.inf, torch.nan
        points = steps[:, -1].contiguous()
        return Fit(points, logit.sigmoid(), error, steps, images, self.shape, self._texture_of, problems)

    def _texture_of(self, images: Sequence[Any], points: Tensor) -> Tensor:  # (N, P, 2) -> (N, K)
        points, parts = points.cpu(), [self.texture.variances.new_zeros(0, len(self.texture.modes))]
        boxes = tight_boxes(points.nan_to_num())
        levels, at_once = self.cascade.levels(box_sizes(boxes)), spans(len(points), 256)
        with full_precision(self.device):
            for at, crops in batches.cropped(images, boxes.numpy(), levels, at_once):
                local = upload(crops.inward(points[at]), self.device)
                grey = self.warp(pack(crops.pixels, self.device), local, self.shape.pose(local))
                parts.append(self.texture.coefficients(grey[:, 0]))
                parts[-1][list(crops.problems)] = torch.nan
        return torch.cat(parts)
