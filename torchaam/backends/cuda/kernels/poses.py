"""The geometry around a stage, which takes some seventy small tensor ops."""

import triton
import triton.language as tl
from torch import Tensor

from torchaam.backends.cuda.kernels.launching import launch
from torchaam.backends.cuda.kernels.sampling import load_pair
from torchaam.model.samplers import PatchSampler

_AT_ONCE = 128  # points or blocks: four for each thread of one warp, whose sums need no shared memory


def locate(
    points: Tensor,  # (N, P, 2)
    mean: Tensor,  # (P, 2)
    sampler: PatchSampler,
) -> tuple[Tensor, Tensor, Tensor]:
    """`ShapeModel.pose` (N, 4), `ShapeModel.deviation` (N, P, 2), and the sampler's blocks (N, B, 3, 2)."""
    _require_shapes(
        (mean, points.shape[1:]), (sampler.centres, (len(sampler.centres), 2)), (sampler.sides, (2,))
    )
    rows, count = points.shape[:2]
    pose, deviation = points.new_empty(rows, 4), points.new_empty(points.shape)
    blocks = points.new_empty(rows, sampler.count, 3, 2)
    patches = sampler.landmarks, len(sampler.landmarks), sampler.centres, sampler.sides
    given = points, mean, count, *patches, blocks.shape[1]
    launch(_locate, (rows,), pose, deviation, blocks, *given, AT_ONCE=_AT_ONCE, num_warps=1)
    return pose, deviation, blocks


def move(points: Tensor, step: Tensor, pose: Tensor) -> Tensor:  # (N, P, 2), (N, P, 2), (N, 4)
    """`points + turn(step, pose)`."""
    _require_shapes((step, points.shape))
    out, (rows, count) = points.new_empty(points.shape), points.shape[:2]
    launch(_move, (rows,), out, points, step, pose, count, AT_ONCE=_AT_ONCE)
    return out


def _require_shapes(*pairs: tuple[Tensor, tuple[int, ...]]) -> None:
    """The kernels check no bounds."""
    for tensor, shape in pairs:
        if tensor.shape != shape:
            raise ValueError(f"expected a tensor of shape {tuple(shape)} and got {tuple(tensor.shape)}")


@triton.jit(
    do_not_specialize=["points", "mean", "count", "landmarks", "on_landmarks", "centres", "sides", "total"]
)
def _locate(
    pose: tl.tensor,  # (N, 4)
    deviation: tl.tensor,  # (N, P, 2)
    blocks: tl.tensor,  # (N, B, 3, 2)
    points: tl.tensor,  # (N, P, 2)
    mean: tl.tensor,  # (P, 2)
    count: tl.tensor,  # P
    landmarks: tl.tensor,  # (L,)
    on_landmarks: tl.tensor,  # L
    centres: tl.tensor,  # (B - L, 2)
    sides: tl.tensor,  # (2,)
    total: tl.tensor,  # B
    AT_ONCE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    points, deviation = points + row * count * 2, deviation + row * count * 2
    cos, sin, shift_x, shift_y = _align(mean, points, count, AT_ONCE)
    _store_pair(pose, 2 * row, cos, sin, True)
    _store_pair(pose, 2 * row + 1, shift_x, shift_y, True)

    squared = cos * cos + sin * sin
    for start in range(0, count, AT_ONCE):
        index = start + tl.arange(0, AT_ONCE)
        x, y = load_pair(points, index, index < count)
        x, y = _turn(x - shift_x, y - shift_y, cos / squared, -sin / squared)
        mean_x, mean_y = load_pair(mean, index, index < count)
        _store_pair(deviation, index, x - mean_x, y - mean_y, index < count)

    width, height = load_pair(sides, 0, True)
    for start in range(0, total, AT_ONCE):
        index = start + tl.arange(0, AT_ONCE)
        is_real, is_on = index < total, index < on_landmarks
        landmark = tl.load(landmarks + index, is_on, 0)
        landmark = tl.where(landmark < 0, landmark + count, landmark)  # as torch counts from the end
        on_x, on_y = load_pair(points, landmark, is_on & (landmark >= 0) & (landmark < count))
        x, y = load_pair(centres, index - on_landmarks, is_real & ~is_on)
        x, y = _turn(x, y, cos, sin)
        x, y = tl.where(is_on, on_x, x + shift_x), tl.where(is_on, on_y, y + shift_y)
        at = (row * total + index) * 3
        _store_pair(blocks, at, x, y, is_real)
        _store_pair(blocks, at + 1, cos * width, sin * width, is_real)
        _store_pair(blocks, at + 2, -sin * height, cos * height, is_real)


@triton.jit(do_not_specialize=["points", "step", "pose", "count"])
def _move(
    out: tl.tensor,  # (N, P, 2)
    points: tl.tensor,  # (N, P, 2)
    step: tl.tensor,  # (N, P, 2)
    pose: tl.tensor,  # (N, 4)
    count: tl.tensor,  # P
    AT_ONCE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    cos, sin = load_pair(pose, 2 * row, True)
    for start in range(0, count, AT_ONCE):
        index = start + tl.arange(0, AT_ONCE)
        at, is_real = row * count + index, index < count
        x, y = load_pair(points, at, is_real)
        step_x, step_y = load_pair(step, at, is_real)
        step_x, step_y = _turn(step_x, step_y, cos, sin)
        _store_pair(out, at, x + step_x, y + step_y, is_real)


@triton.jit
def _align(source: tl.tensor, target: tl.tensor, count: tl.tensor, AT_ONCE: tl.constexpr) -> tl.tuple:
    """The pose that takes `source` (P, 2) closest to `target` (P, 2), as in `ops.similarity.align`."""
    source_x, source_y = _centre(source, count, AT_ONCE)
    target_x, target_y = _centre(target, count, AT_ONCE)
    zeros = tl.zeros((AT_ONCE,), tl.float32)
    dot, cross, norm = zeros, zeros, zeros
    for start in range(0, count, AT_ONCE):
        index = start + tl.arange(0, AT_ONCE)
        u, v = load_pair(source, index, index < count)
        x, y = load_pair(target, index, index < count)
        u, v = tl.where(index < count, u - source_x, 0.0), tl.where(index < count, v - source_y, 0.0)
        x, y = x - target_x, y - target_y
        dot, cross, norm = dot + (u * x + v * y), cross + (u * y - v * x), norm + (u * u + v * v)
    total = tl.sum(norm, 0)
    cos, sin = tl.sum(dot, 0) / total, tl.sum(cross, 0) / total
    source_x, source_y = _turn(source_x, source_y, cos, sin)
    return cos, sin, target_x - source_x, target_y - source_y


@triton.jit
def _centre(points: tl.tensor, count: tl.tensor, AT_ONCE: tl.constexpr) -> tl.tuple:
    """Summed from the first point: far from (0, 0), float32 would lose the fractions."""
    first_x, first_y = load_pair(points, 0, True)
    sum_x, sum_y = tl.zeros((AT_ONCE,), tl.float32), tl.zeros((AT_ONCE,), tl.float32)
    for start in range(0, count, AT_ONCE):
        index = start + tl.arange(0, AT_ONCE)
        x, y = load_pair(points, index, index < count)
        sum_x += tl.where(index < count, x - first_x, 0.0)
        sum_y += tl.where(index < count, y - first_y, 0.0)
    return first_x + tl.sum(sum_x, 0) / count, first_y + tl.sum(sum_y, 0) / count


@triton.jit
def _turn(x: tl.tensor, y: tl.tensor, cos: tl.tensor, sin: tl.tensor) -> tl.tuple:
    return cos * x - sin * y, sin * x + cos * y


@triton.jit
def _store_pair(pairs: tl.tensor, index: tl.tensor, x: tl.tensor, y: tl.tensor, mask: tl.tensor) -> None:
    tl.store(pairs + 2 * index, x, mask)
    tl.store(pairs + 2 * index + 1, y, mask)
