"""Laying stages out for the fused kernel, and running them."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.backends.cpu import kernel
from torchaam.backends.cpu.kernel import UNROLL, PackedStage
from torchaam.backends.cpu.simd import LANES
from torchaam.model.predictors import LinearPredictor
from torchaam.model.samplers import Blocks, Sampler, Warp
from torchaam.model.shape import ShapeModel
from torchaam.ops.images import HostImages
from torchaam.ops.threads import parallel, spans

_CHUNK = 16  # so many objects' pixels stay in the cache from stage to stage, beside one stage's R


def _in_groups(values: Tensor) -> Tensor:  # (..., M) -> (M' / LANES, ..., LANES)
    return F.pad(values, (0, -values.shape[-1] % LANES)).unflatten(-1, (-1, LANES)).movedim(-2, 0)


def flat(values: Tensor) -> np.ndarray:
    """A copy in memory that torch allocates, which is aligned to whole vectors."""
    return values.detach().to("cpu", torch.float32).flatten().clone().numpy()


def affine(matrix: Tensor, bias: Tensor) -> np.ndarray:  # (I, O), (O,)
    return flat(_in_groups(torch.cat([bias[None], F.pad(matrix, (0, 0, 0, -len(matrix) % UNROLL))])))


def program(
    shape: ShapeModel,
    sampler: Sampler,
    first: LinearPredictor,
    second: np.ndarray,
    joint: bool,
    iterations: int,
    tolerance: float,
) -> PackedStage:
    outputs, none = first.R.shape[-1], shape.mean.new_zeros(0, 3)
    if isinstance(sampler, Warp):
        vertices = torch.arange(len(shape.mean), device=none.device)
        blocks = Blocks(
            vertices, sampler.anchors, none.new_zeros(2), samples=3, cells=2
        )  # only their places count
        corners, shares, weights = sampler.corners, sampler.weights, affine(first.R[0], first.bias[0])
    else:
        blocks, corners, shares = sampler, none, none
        by_block = first.R.reshape(blocks.count, blocks.grid.features, outputs).permute(2, 1, 0)
        if joint:
            weights = affine(_in_groups(by_block).movedim(1, -1).flatten(0, 2), first.bias[0])
        else:
            weights = flat(_in_groups(torch.cat([first.bias.T[:, None], by_block], 1)))
    return PackedStage(
        mean=flat(shape.mean).reshape(-1, 2),
        landmarks=blocks.landmarks.long().cpu().numpy(),
        centres=flat(blocks.centres).reshape(-1, 2),
        corners=corners.int().cpu().numpy(),
        weights=flat(shares).reshape(-1, 3),
        sides=flat(blocks.sides),
        pooling=blocks.grid.pooling,
        floor=float(blocks.floor),
        outputs=outputs,
        joint=joint,
        first=weights,
        second=second,
        iterations=iterations,
        tolerance=float(tolerance),
    )


def run(programs: Sequence[PackedStage], images: HostImages, points: Tensor) -> np.ndarray:
    """(1 + programs, N, P, 2): `points` (N, P, 2), then what each program makes of the last result."""
    start = images.per_image(points)
    if start.shape[1:] != programs[0].mean.shape:
        raise ValueError(f"expected points of shape {programs[0].mean.shape} and got {start.shape[1:]}")
    steps = np.empty((1 + len(programs), *start.shape), np.float32)
    steps[0] = start

    def work(rows: slice) -> None:
        table, views, before = images.table[rows], images.views[rows], start[rows]
        for each, after in zip(programs, steps[1:, rows]):
            kernel.run(table, views, before, each, after)
            before = after

    list(parallel(work, spans(len(start), _CHUNK)))
    return steps
