"""The fused kernel as a back end."""

import os
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from torchaam.backends.base import Backend, Trace
from torchaam.backends.cpu import kernel
from torchaam.backends.cpu.images import HostImages
from torchaam.backends.cpu.kernel import PackedStage
from torchaam.backends.cpu.packing import pack_part
from torchaam.ops.images import Images
from torchaam.ops.threads import parallel, spans

_CHUNK = 16  # so many objects' pixels stay in the cache from stage to stage, beside one stage's R


class CpuKernel(Backend):
    def serves(self, device: torch.device) -> bool:
        return device.type == "cpu" and os.environ.get("TORCHAAM_KERNEL") != "0"

    def pack(self, arrays: Sequence[np.ndarray], device: torch.device) -> HostImages:
        return HostImages.of(arrays)

    def prepare(self, part: nn.Module) -> PackedStage | None:
        return pack_part(part)

    def run(self, prepared: Sequence[PackedStage], images: Images, points: Tensor) -> Trace:
        images = images.plain
        assert isinstance(images, HostImages)
        start = images.per_image(points)
        if any(start.shape[1:] != each.mean.shape for each in prepared):
            raise ValueError(f"expected points of shape {prepared[0].mean.shape} and got {start.shape[1:]}")
        steps = np.empty((1 + len(prepared), *start.shape), np.float32)
        steps[0], logits = start, np.empty(len(start), np.float32)

        def work(rows: slice) -> None:
            table, views, before = images.table[rows], images.views[rows], start[rows]
            for each, after in zip(prepared, steps[1:, rows]):
                kernel.run(table, views, before, each, after, logits[rows])
                before = after

        list(parallel(work, spans(len(start), _CHUNK)))
        if prepared[-1].iterations:
            return Trace(torch.from_numpy(steps.swapaxes(0, 1)), None)
        confidence = tuple(map(torch.from_numpy, (logits, *steps[-1].transpose(2, 0, 1).copy())))
        return Trace(torch.from_numpy(steps[:-1].swapaxes(0, 1)), confidence)
