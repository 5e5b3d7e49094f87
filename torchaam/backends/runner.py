"""Running a cascade: by a back end where it can, and by tensor ops elsewhere."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import Tensor, nn

from torchaam.backends.base import Backend, Trace
from torchaam.backends.cpu.pixels import mixed
from torchaam.data.images import MAX_PIXELS
from torchaam.model.cascade import Cascade, Result
from torchaam.model.watch import Watch
from torchaam.ops.devices import rows_that_fit, upload
from torchaam.ops.images import Images
from torchaam.ops.tensors import pack_tensors


class Runner:
    """A cascade, prepared for a back end. It is good for as long as `is_current` says."""

    def __init__(self, cascade: Cascade, backend: Backend) -> None:
        self.cascade, self.backend, self.colour = cascade, backend, cascade.colour
        self.device, self.jitters = cascade.templates.device, len(cascade.jitters)
        self._parts: list[nn.Module] = [*cascade.stages, cascade.confidence]
        self._prepared = [backend.prepare(part) for part in self._parts]
        self.is_deep = cascade.encoder is not None
        self.is_all_fused = not self.is_deep and all(each is not None for each in self._prepared)
        self.single = backend.single(self._prepared) if self.is_all_fused else None
        has_one_start = len(cascade.templates) * self.jitters == 1 and cascade.aspect is None
        self.template = cascade.templates.numpy(force=True)[0] if self.single and has_one_start else None
        self.mean = cascade.shape.mean.numpy(force=True) if self.single else np.empty((0, 2))
        self._pixels = cascade.pixels
        self._segments = [self._segments_from(first) for first in range(len(self._parts))]
        self.is_current = Watch(cascade).is_unchanged

    @cached_property
    def joint_stages(self) -> int:
        return self.cascade.joint_stages

    def is_ready(self, image: Any) -> TypeGuard[np.ndarray]:
        """Whether the back end can take `image` as it is."""
        if type(image) is not np.ndarray or image.dtype != np.uint8 or image.ndim < 2:
            return False
        height, width, *channels = image.shape
        if height < 2 or width < 2 or height * width > MAX_PIXELS:
            return False
        if not channels:
            return image.flags.c_contiguous
        return channels == [3] and not self.colour and self.backend.reads_grey_of(image)

    def pack(self, arrays: Sequence[Any]) -> Images:
        """(H, W) and (H, W, 3) arrays, or such tensors on a GPU, as the back end holds them."""
        if all(isinstance(each, np.ndarray) for each in arrays):
            pack = self.backend.pack if self.colour else self.backend.pack_grey
            return pack(mixed(arrays, self.cascade.mix), self.device)
        tensors = [upload(torch.as_tensor(each), self.device) for each in arrays]
        planar = [each.movedim(2, 0) if each.ndim == 3 else each for each in tensors]
        return self.pack_shrunk(planar, torch.zeros(len(planar), dtype=torch.long))

    def pack_shrunk(self, images: Tensor | Sequence[Tensor], levels: Tensor) -> Images:
        """From what `pack_tensors` takes."""
        return self.backend.adopt(pack_tensors(images, levels, self.device, self.colour, self.cascade.mix))

    def batch_size(self, tries: int = 1) -> int:
        """How many objects, each fitted `tries` times, tensor ops can take at once."""
        return max(1, rows_that_fit(self._pixels, self.device) // tries)

    def run(self, images: Images, points: Tensor, first: int = 0) -> Result:
        """`Cascade.run`, by the back end."""
        last = len(self._parts) - 1
        if self.is_deep:
            with torch.no_grad():
                images = self.cascade.encoded(images, points)
        steps: list[Tensor] = []
        for segment in self._segments[first]:
            trace = self._run_segment(segment, images, points)
            steps.append(trace.steps[:, 1:] if steps else trace.steps)
            points = points if segment[-1] == last else trace.steps[:, -1]
        assert trace.confidence is not None
        return Result(torch.cat(steps, 1) if len(steps) > 1 else steps[0], *trace.confidence)

    def _segments_from(self, first: int) -> list[range]:
        """The parts from `first` on, in runs that are all prepared or all not."""
        groups = groupby(range(first, len(self._parts)), lambda index: self._prepared[index] is None)
        return [range(run[0], run[-1] + 1) for run in (list(indices) for _, indices in groups)]

    def _run_segment(self, segment: range, images: Images, points: Tensor) -> Trace:
        if self._prepared[segment.start] is not None:
            return self.backend.run(self._prepared[segment.start : segment.stop], images, points)
        return self._by_tensor_ops(self._parts[segment.start : segment.stop], images, points)

    @torch.no_grad()
    def _by_tensor_ops(self, parts: Sequence[nn.Module], images: Images, points: Tensor) -> Trace:
        steps, confidence = [points], None
        for part in parts:
            if part is self.cascade.confidence:
                confidence = part(images, steps[-1])
            else:
                steps.append(part(images, steps[-1]))
        return Trace(torch.stack(steps, 1), confidence)


def run_stage(backend: Backend, stage: nn.Module, images: Images, points: Tensor) -> Tensor:  # (N, P, 2)
    """One stage alone, as training needs it."""
    prepared = backend.prepare(stage)
    return stage(images, points) if prepared is None else backend.run([prepared], images, points).steps[:, 1]
