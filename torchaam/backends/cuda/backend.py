"""Triton's kernels and CUDA graphs as a back end."""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from torchaam.backends.base import Backend, Trace
from torchaam.backends.cuda import trials
from torchaam.backends.cuda.graphs import Graphs
from torchaam.backends.cuda.images import CudaImages
from torchaam.backends.cuda.parts import run_parts
from torchaam.model.part import is_stock
from torchaam.ops.images import Images, PackedImages


class _Prepared(NamedTuple):
    part: nn.Module
    graphs: Graphs  # of the runs that end with this part; they go when the runner does


class CudaKernels(Backend):
    def serves(self, device: torch.device) -> bool:
        is_wanted = device.type == "cuda" and os.environ.get("TORCHAAM_KERNEL") != "0"
        return is_wanted and not trials.has_failed(device)

    def adopt(self, images: PackedImages) -> CudaImages:
        return CudaImages(images.pixels.contiguous(), images.table, images.views)  # kernels go by addresses

    def prepare(self, part: nn.Module) -> _Prepared | None:
        """A graph runs no Python, so a part with a user's class or hook in it is left to be called."""
        tensors = *part.buffers(), *part.parameters()
        is_float32 = all(each.dtype == torch.float32 for each in tensors if each.is_floating_point())
        return _Prepared(part, Graphs()) if is_stock(part) and is_float32 else None

    @torch.no_grad()
    def run(self, prepared: Sequence[_Prepared], images: Images, points: Tensor) -> Trace:
        work = partial(run_parts, [each.part for each in prepared])
        steps, *confidence = prepared[-1].graphs.run(len(prepared), work, images, points.float())
        return Trace(steps, tuple(confidence) or None)
