"""The fused kernel as a back end."""

import os
from collections.abc import Sequence

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from torchaam.backends.base import Backend, Columns, Single, Trace
from torchaam.backends.cpu import kernel
from torchaam.backends.cpu.images import UNTURNED, HostImages, entry_of
from torchaam.backends.cpu.memory import working_memory
from torchaam.backends.cpu.packing import PackedStage, pack_part
from torchaam.backends.cpu.records import STAGE_RECORD
from torchaam.ops.images import Images
from torchaam.ops.threads import parallel, spans

_CHUNK = 16  # so many objects' pixels stay in the cache from stage to stage, beside one stage's R
_NO_BOXES = np.empty((0, 4), np.float32)


class CpuKernel(Backend):
    def serves(self, device: torch.device) -> bool:
        return device.type == "cpu" and os.environ.get("TORCHAAM_KERNEL") != "0"

    def pack(self, arrays: Sequence[ndarray], device: torch.device) -> HostImages:
        return HostImages.of(arrays)

    def reads_grey_of(self, colours: ndarray) -> bool:
        """Rows of red, green and blue with no gaps; or OpenCV's, whose channels the caller has reversed."""
        return colours.strides[:2] == (3 * colours.shape[1], 3) and colours.strides[2] in (1, -1)

    def pack_grey(self, arrays: Sequence[ndarray], device: torch.device) -> HostImages:
        return HostImages.of(arrays, as_grey=True)

    def prepare(self, part: nn.Module) -> PackedStage | None:
        return pack_part(part)

    def run(self, prepared: Sequence[PackedStage], images: Images, points: Tensor) -> Trace:
        images, sequence = images.plain, _Sequence(prepared)
        assert isinstance(images, HostImages)
        steps, logits, landmarks = results = sequence.begin(len(points), images.per_image(points))

        def work(rows: slice) -> None:
            sequence.run(images.table, images.views, _NO_BOXES, results, rows.start, rows.stop)

        if len(points) <= _CHUNK:
            work(slice(0, len(points)))
        else:
            list(parallel(work, spans(len(points), _CHUNK)))
        judged = tuple(map(torch.from_numpy, (logits, *landmarks))) if prepared[-1].is_estimator else None
        return Trace(torch.from_numpy(steps), judged)

    def single(self, prepared: Sequence[PackedStage]) -> Single:
        sequences = [_Sequence(prepared[first:]) for first in range(len(prepared))]

        def run(image: ndarray, start: ndarray, first: int = 0, box: ndarray = _NO_BOXES) -> Columns:
            sequence = sequences[first]
            steps, logits, landmarks = results = sequence.begin(1, start)
            sequence.run(np.array(entry_of(image), np.int64, ndmin=3), UNTURNED, box, results, 0, 1)
            return steps, logits, landmarks[0], landmarks[1]

        return run


class _Sequence:
    """Consecutive parts, which the kernel runs in one call."""

    def __init__(self, prepared: Sequence[PackedStage]) -> None:
        records, self._storages, counts, estimators, warps, rooms = zip(*prepared)
        if min(counts) != max(counts):
            raise ValueError(f"the stages differ in their numbers of landmarks: {counts}")
        self._records = np.frombuffer(b"".join(records), STAGE_RECORD)
        self._count, self._steps = counts[0], 1 + len(prepared) - estimators[-1]
        self._warps, self._room = any(warps) or None, max(rooms)

    def begin(self, objects: int, start: ndarray) -> Columns:  # (N, P, 2) or (P, 2)
        """The kernel's `steps`, `logits` and `landmarks`. Only an estimator fills in the last two."""
        count = self._count
        if start.shape[-2:] != (count, 2):
            raise ValueError(f"expected points of shape {count, 2} and got {start.shape[-2:]}")
        steps = np.empty((objects, self._steps, count, 2), np.float32)
        steps[:, 0] = start
        return steps, np.empty(objects, np.float32), np.empty((2, objects, count), np.float32)

    def run(
        self, table: ndarray, views: ndarray, boxes: ndarray, out: Columns, first: int, last: int
    ) -> None:
        (steps, logits, landmarks), scratch = out, working_memory(5, self._room)
        kernel.run(
            table, views, boxes, self._records, steps, logits, landmarks, scratch, first, last, self._warps
        )
