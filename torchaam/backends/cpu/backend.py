"""The fused kernel as a back end."""

import os
from collections.abc import Sequence

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from torchaam.backends.base import Backend, Single, Trace
from torchaam.backends.cpu import kernel
from torchaam.backends.cpu.images import UNTURNED, HostImages, entry_of
from torchaam.backends.cpu.memory import working_memory
from torchaam.backends.cpu.packing import PackedStage, pack_part
from torchaam.backends.cpu.records import STAGE_RECORD
from torchaam.ops.images import Images
from torchaam.ops.threads import parallel, spans

_CHUNK = 16  # so many objects' pixels stay in the cache from stage to stage, beside one stage's R


class CpuKernel(Backend):
    def serves(self, device: torch.device) -> bool:
        return device.type == "cpu" and os.environ.get("TORCHAAM_KERNEL") != "0"

    def pack(self, arrays: Sequence[ndarray], device: torch.device) -> HostImages:
        return HostImages.of(arrays)

    def prepare(self, part: nn.Module) -> PackedStage | None:
        return pack_part(part)

    def run(self, prepared: Sequence[PackedStage], images: Images, points: Tensor) -> Trace:
        images = images.plain
        assert isinstance(images, HostImages)
        steps, *confidence = _Sequence(prepared).run(images.table, images.views, images.per_image(points))
        judged = tuple(map(torch.from_numpy, confidence)) if prepared[-1].is_estimator else None
        return Trace(torch.from_numpy(steps), judged)

    def single(self, prepared: Sequence[PackedStage]) -> Single:
        sequences = [_Sequence(prepared[first:]) for first in range(len(prepared))]

        def run(image: ndarray, start: ndarray, first: int = 0) -> tuple[ndarray, ...]:
            return sequences[first].run(np.array(entry_of(image), np.int64, ndmin=3), UNTURNED, start[None])

        return run


class _Sequence:
    """Consecutive parts, which the kernel runs in one call."""

    def __init__(self, prepared: Sequence[PackedStage]) -> None:
        records, self._storages, counts, estimators, warps, rooms = zip(*prepared)
        self._records = np.frombuffer(b"".join(records), STAGE_RECORD)
        self._shapes, self._steps = {(count, 2) for count in counts}, 1 + len(prepared) - estimators[-1]
        self._warps, self._room = any(warps) or None, max(rooms)

    def run(self, table: ndarray, views: ndarray, start: ndarray) -> tuple[ndarray, ...]:  # start (N, P, 2)
        """The columns of a `Result`. Without an estimator, only the steps are filled in."""
        if self._shapes != {start.shape[1:]}:
            raise ValueError(f"expected points of shape {min(self._shapes)} and got {start.shape[1:]}")
        objects, count, _ = start.shape
        steps = np.empty((objects, self._steps, count, 2), np.float32)
        steps[:, 0] = start
        logits, landmarks = np.empty(objects, np.float32), np.empty((2, objects, count), np.float32)

        def work(rows: slice) -> None:
            scratch = working_memory(5, self._room)
            kernel.run(
                table,
                views,
                self._records,
                steps,
                logits,
                landmarks,
                scratch,
                rows.start,
                rows.stop,
                self._warps,
            )

        if objects <= _CHUNK:
            work(slice(0, objects))
        else:
            list(parallel(work, spans(objects, _CHUNK)))
        return steps, logits, landmarks[0], landmarks[1]
