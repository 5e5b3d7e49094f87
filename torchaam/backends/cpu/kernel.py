"""The fused CPU kernel: from an image and points to features, and on through a linear stage.

It stands in for the tensor ops of `images.py`, `channels.py`, `model/stage.py` and `model/judge.py`.
Each vector lane holds one block, so pooling and normalising never cross lanes. It is one file because
numba's disk cache notices changes only in the file of the function that is called.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import ndarray

from torchaam.backends.cpu import simd
from torchaam.backends.cpu.simd import LANES, absolute, fill, join, load, maximum, minimum, store
from torchaam.ops.hog import DIRECTIONS, TINY

_CELL = DIRECTIONS * LANES
_load_cell, _fill_cell = simd.loader(_CELL), simd.filler(_CELL)
UNROLL = 4  # inputs of a matrix product taken at once, each into a sum of its own
f32, u64 = np.float32, np.uint64  # an unsigned index spares numba's test for negative ones


class PackedStage(NamedTuple):
    """A linear stage, laid out for the kernel. B is padded to whole vectors, as B'."""

    mean: ndarray  # (P, 2)
    landmarks: ndarray  # the blocks, or a warp's vertices, sit on these,
    centres: ndarray  # and then on these (..., 2) places in the mean shape's frame
    corners: ndarray  # (G, 3) of a warp; empty for blocks
    weights: ndarray  # (G, 3)
    sides: ndarray  # (2,)
    pooling: ndarray  # (cells, samples - 1)
    floor: float
    outputs: int  # of the first product: in all if `joint`, else per block
    joint: bool
    first: ndarray  # joint: as `_affine` takes it; else (B' / LANES, outputs, 1 + F, LANES), bias first
    second: ndarray  # as `_affine` takes it
    iterations: int
    tolerance: float


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # no folder can be written to, so each process compiles anew
        return numba.njit(nogil=True, error_model="numpy")(function)


def _inner(function: Callable[..., Any]) -> Any:
    options: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(error_model="numpy", fastmath={"contract"}, **options)(function)


@_inner
def _padded(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit


@_inner
def _interpolate(image: ndarray, xs: ndarray, ys: ndarray, count: int, out: ndarray) -> None:
    """Bilinear samples. Any position, NaN included, is clamped into the image."""
    address, height, width, is_float = image[0], image[1], image[2], image[3]
    for i in range(0, count, LANES):
        x, y = minimum(maximum(load(xs, i), 0), width - 1), minimum(maximum(load(ys, i), 0), height - 1)
        left, top = minimum(simd.floor(x), width - 2), minimum(simd.floor(y), height - 2)
        if is_float:
            a, b, c, d = simd.read_float_corners(address, width, left, top)
        else:
            a, b, c, d = simd.read_byte_corners(address, width, left, top)
        upper, lower = a + (b - a) * (x - left), c + (d - c) * (x - left)
        store(out, i, upper + (lower - upper) * (y - top))


@_inner
def _directions(u: Any, v: Any) -> Any:
    zero = fill(0)
    minus_u, minus_v, size_u, size_v = zero - u, zero - v, absolute(u), absolute(v)
    root = 2**0.5
    east, south = maximum(u * root, 0), maximum(v * root, 0)
    west, north = maximum(minus_u * root, 0), maximum(minus_v * root, 0)
    first = join(maximum(u - size_v, 0), minimum(east, south))
    second = join(maximum(v - size_u, 0), minimum(south, west))
    third = join(maximum(minus_u - size_v, 0), minimum(west, north))
    fourth = join(maximum(minus_v - size_u, 0), minimum(north, east))
    return join(join(first, second), join(third, fourth))


@_inner
def _pool(pixels: ndarray, pooling: ndarray, out: ndarray) -> None:
    """Channels of (samples, samples, LANES) pixels, summed into (cells, cells, 8, LANES)."""
    cells, gradients = pooling.shape
    line = (gradients + 1) * LANES
    for cell in range(cells * cells):
        store(out, cell * _CELL, _fill_cell(0))
    top = 0
    for row in range(gradients):
        # A gradient feeds two neighbouring cells each way; move on once the first gets nothing.
        if top < cells - 2 and pooling[top, row] == 0:
            top += 1
        column, near = 0, _fill_cell(0)
        for left in range(cells):
            far = _fill_cell(0)
            while (
                left < cells - 1 and column < gradients and (left == cells - 2 or pooling[left, column] > 0)
            ):
                i = row * line + column * LANES
                u = load(pixels, i + line + LANES) - load(pixels, i)
                channels = _directions(u, load(pixels, i + LANES) - load(pixels, i + line))
                near, far = (
                    near + channels * pooling[left, column],
                    far + channels * pooling[left + 1, column],
                )
                column += 1
            for cell_row in range(top, top + 2):
                i = (cell_row * cells + left) * _CELL
                store(out, i, _load_cell(out, i) + near * pooling[cell_row, row])
            near = far


@_inner
def _scratch_size(count: int, pooling: ndarray) -> int:
    cells, samples = pooling.shape[0], pooling.shape[1] + 1
    return _padded(count, LANES) * (cells * cells * DIRECTIONS + 1) + (3 * samples * samples + 6) * LANES


@_inner
def _describe(
    image: ndarray, view: ndarray, blocks: ndarray, pooling: ndarray, floor: float, scratch: ndarray
) -> None:
    """Leave the features of (B, 3, 2) blocks at the start of `scratch`, as (B' / LANES, F, LANES)."""
    count, samples = len(blocks), pooling.shape[1] + 1
    features, area = len(pooling) ** 2 * DIRECTIONS, samples * samples * LANES
    energy = scratch[_padded(count, LANES) * features :]
    xs = energy[_padded(count, LANES) :]
    ys, pixels, axes = xs[area:], xs[2 * area :], xs[3 * area :]
    for group in range(0, count, LANES):
        for lane in range(LANES):
            for axis in range(3):
                block = min(group + lane, count - 1)
                x, y = blocks[block, axis, 0], blocks[block, axis, 1]
                axes[2 * axis * LANES + lane] = view[0, 0] * x + view[0, 1] * y
                axes[(2 * axis + 1) * LANES + lane] = view[1, 0] * x + view[1, 1] * y
        across_x, across_y, step = load(axes, 2 * LANES), load(axes, 3 * LANES), f32(1 / (samples - 1))
        for row in range(samples):
            down = f32(row) * step - f32(0.5)
            start_x = load(axes, 0) + load(axes, 4 * LANES) * down
            start_y = load(axes, LANES) + load(axes, 5 * LANES) * down
            for column in range(samples):
                across = f32(column) * step - f32(0.5)
                store(xs, (row * samples + column) * LANES, start_x + across_x * across)
                store(ys, (row * samples + column) * LANES, start_y + across_y * across)
        _interpolate(image, xs, ys, area, pixels)
        _pool(pixels, pooling, scratch[group * features :])
        total = fill(0)
        for feature in range(features):
            total = total + load(scratch, group * features + feature * LANES)
        store(energy, group, total)
    summed = f32(0)
    for block in range(count):
        summed += energy[block]
    for group in range(0, count, LANES):
        gain = fill(features) / (load(energy, group) + (floor * summed / count + TINY))
        for i in range(group * features, (group + LANES) * features, LANES):
            store(scratch, i, simd.sqrt(load(scratch, i) * gain))


@_inner
def _affine(inputs: ndarray, count: int, matrix: ndarray, out: ndarray) -> None:
    """`matrix` is flat (outputs' / LANES, 1 + count', LANES), bias first. `inputs` are 0 after `count`."""
    count = _padded(count, UNROLL)
    for group in range(len(matrix) // ((count + 1) * LANES)):
        at = group * (count + 1) * LANES
        a, b, c, d = load(matrix, at), fill(0), fill(0), fill(0)
        for i in range(0, count, UNROLL):
            row = at + (i + 1) * LANES
            a, b = a + load(matrix, row) * inputs[u64(i)], b + load(matrix, row + LANES) * inputs[u64(i + 1)]
            c = c + load(matrix, row + 2 * LANES) * inputs[u64(i + 2)]
            d = d + load(matrix, row + 3 * LANES) * inputs[u64(i + 3)]
        store(out, group * LANES, (a + b) + (c + d))


@_inner
def _warp(image: ndarray, view: ndarray, vertices: ndarray, program: PackedStage, scratch: ndarray) -> None:
    """Leave the frame's normalised pixels, then zeros, at the start of `scratch`. `vertices` are (V, 2)."""
    count = len(program.corners)
    room = _padded(count, LANES)
    xs, ys = scratch[room:], scratch[2 * room :]
    for v in range(len(vertices)):
        x, y = vertices[v, 0], vertices[v, 1]
        vertices[v, 0], vertices[v, 1] = view[0, 0] * x + view[0, 1] * y, view[1, 0] * x + view[1, 1] * y
    for g in range(count):
        x, y = f32(0), f32(0)
        for corner in range(3):
            at, weight = u64(program.corners[g, corner]), program.weights[g, corner]
            x, y = x + weight * vertices[at, 0], y + weight * vertices[at, 1]
        xs[g], ys[g] = x, y
    _interpolate(image, xs, ys, count, scratch)
    for g in range(count, room):
        scratch[g] = scratch[0]
    first, sums, squares = scratch[0], fill(0), fill(0)
    for g in range(0, room, LANES):
        grey = load(scratch, g) - first
        sums, squares = sums + grey, squares + grey * grey
    store(xs, 0, sums)
    store(ys, 0, squares)
    mean, square = 0.0, 0.0
    for lane in range(LANES):
        mean, square = mean + xs[lane] / count, square + ys[lane] / count
    gain = 1 / (np.sqrt(max(square - mean * mean, 0.0)) + TINY)
    for g in range(0, room, LANES):
        store(scratch, g, (load(scratch, g) - first - mean) * gain)
    for g in range(count, room):
        scratch[g] = 0


@_inner
def _look(
    image: ndarray,
    view: ndarray,
    points: ndarray,
    program: PackedStage,
    blocks: ndarray,
    scratch: ndarray,
    out: ndarray,
) -> tuple[np.float32, np.float32]:
    """Fill `out` with the first product, and for patches the shape's deviation after it.

    Returns the pose's scale × cos and scale × sin.
    """
    mean, count = program.mean, len(points)
    x, y, cos, sin, norm = f32(0), f32(0), f32(0), f32(0), f32(0)
    for p in range(count):
        x, y = x + points[p, 0], y + points[p, 1]
    x, y = x / f32(count), y / f32(count)
    for p in range(count):
        dx, dy = points[p, 0] - x, points[p, 1] - y
        cos, sin = cos + (mean[p, 0] * dx + mean[p, 1] * dy), sin + (mean[p, 0] * dy - mean[p, 1] * dx)
        norm += mean[p, 0] * mean[p, 0] + mean[p, 1] * mean[p, 1]
    cos, sin = cos / norm, sin / norm
    for b in range(len(blocks)):
        if b < len(program.landmarks):
            p = program.landmarks[b]
            blocks[b, 0, 0], blocks[b, 0, 1] = points[p, 0], points[p, 1]
        else:
            dx, dy = (
                program.centres[b - len(program.landmarks), 0],
                program.centres[b - len(program.landmarks), 1],
            )
            blocks[b, 0, 0], blocks[b, 0, 1] = cos * dx - sin * dy + x, sin * dx + cos * dy + y
        blocks[b, 1, 0], blocks[b, 1, 1] = cos * program.sides[0], sin * program.sides[0]
        blocks[b, 2, 0], blocks[b, 2, 1] = -sin * program.sides[1], cos * program.sides[1]
    if len(program.corners):
        _warp(image, view, blocks[:, 0], program, scratch)
        _affine(scratch, len(program.corners), program.first, out)
        return cos, sin
    _describe(image, view, blocks, program.pooling, program.floor, scratch)
    features, outputs = len(program.pooling) ** 2 * DIRECTIONS, program.outputs
    if program.joint:
        _affine(scratch, _padded(len(blocks), LANES) * features, program.first, out)
        return cos, sin
    spare = scratch[_padded(count, LANES) * features :]
    for group in range(0, count, LANES):
        for output in range(outputs):
            start = (group * outputs + output * LANES) * (features + 1)
            total = load(program.first, start)
            for i in range(0, features * LANES, LANES):
                total = total + load(program.first, start + LANES + i) * load(scratch, group * features + i)
            store(spare, 0, total)
            for lane in range(min(LANES, count - group)):
                out[(group + lane) * outputs + output] = spare[lane]
    shrink = f32(1) / (cos * cos + sin * sin)
    for p in range(count):
        dx, dy = (points[p, 0] - x) * shrink, (points[p, 1] - y) * shrink
        out[count * outputs + 2 * p] = cos * dx + sin * dy - mean[p, 0]
        out[count * outputs + 2 * p + 1] = cos * dy - sin * dx - mean[p, 1]
    return cos, sin


@_compiled
def sample(table: ndarray, views: ndarray, positions: ndarray, out: ndarray) -> None:
    """(N, 4) images and (N, M, 2) positions to (N, M) intensities."""
    count = positions.shape[1]
    buffer = np.empty((3, _padded(count, LANES)), f32)
    xs, ys, values = buffer[0], buffer[1], buffer[2]
    for n in range(len(out)):
        (a, b), (c, d) = (views[n, 0, 0], views[n, 0, 1]), (views[n, 1, 0], views[n, 1, 1])
        for i in range(count):
            x, y = positions[n, i, 0], positions[n, i, 1]
            xs[i], ys[i] = a * x + b * y, c * x + d * y
        _interpolate(table[n], xs, ys, count, values)
        for i in range(count):
            out[n, i] = values[i]


@_compiled
def describe(
    table: ndarray, views: ndarray, blocks: ndarray, pooling: ndarray, floor: float, out: ndarray
) -> None:
    """(N, 4) images and (N, B, 3, 2) blocks to (N, B, F) features."""
    _, count, features = out.shape
    scratch = np.empty(_scratch_size(count, pooling), f32)
    for n in range(len(out)):
        _describe(table[n], views[n], blocks[n], pooling, floor, scratch)
        for block in range(count):
            lane = scratch[block // LANES * LANES * features + block % LANES :]
            for feature in range(features):
                out[n, block, feature] = lane[feature * LANES]


@_compiled
def run(table: ndarray, views: ndarray, start: ndarray, program: PackedStage, out: ndarray) -> None:
    """Take (N, P, 2) points through a stage into `out`, of the same shape.

    A program of no iterations is a judge: `out` is then (N, P, 2) of expected errors and logits.
    """
    count = start.shape[1]
    blocks = np.empty((len(program.landmarks) + len(program.centres), 3, 2), f32)
    scratch = np.empty(_scratch_size(len(blocks), program.pooling) + 3 * (len(program.corners) + LANES), f32)
    seen, step = np.empty(5 * count + program.outputs + LANES, f32), np.empty(2 * count + LANES, f32)
    for n in range(len(out)):
        points = out[n]
        for p in range(count):
            points[p, 0], points[p, 1] = start[n, p, 0], start[n, p, 1]
        for _ in range(max(program.iterations, 1)):
            cos, sin = _look(table[n], views[n], points, program, blocks, scratch, seen)
            if program.iterations == 0:
                _weigh(seen, program.second, np.sqrt(cos * cos + sin * sin), points)
                break
            _affine(seen, program.outputs if program.joint else 4 * count, program.second, step)
            moved = f32(0)
            for p in range(count):
                dx, dy = step[2 * p], step[2 * p + 1]
                points[p, 0] += cos * dx - sin * dy
                points[p, 1] += sin * dx + cos * dy
                moved += dx * dx + dy * dy
            if moved < program.tolerance**2 * count:
                break


@_inner
def _weigh(seen: ndarray, weights: ndarray, scale: float, out: ndarray) -> None:
    """`weights` is the judge's: (4,) of the logit, (5,) of the log error, and (P,) biases of that."""
    count = len(out)
    match, pull, bend = f32(0), f32(0), f32(0)
    for p in range(count):
        seen[3 * p] = np.sqrt(seen[3 * p] * seen[3 * p] + seen[3 * p + 1] * seen[3 * p + 1])
        dx, dy = seen[3 * count + 2 * p], seen[3 * count + 2 * p + 1]
        match, pull, bend = match + seen[3 * p + 2], pull + seen[3 * p], bend + np.sqrt(dx * dx + dy * dy)
    logit = (weights[0] * match + weights[1] * pull + weights[2] * bend) / count + weights[3]
    shared = (weights[6] * match + weights[7] * pull + weights[8] * bend) / count
    for p in range(count):
        log_error = weights[4] * seen[3 * p + 2] + weights[5] * seen[3 * p] + shared + weights[9 + p]
        out[p, 0], out[p, 1] = scale * np.exp(f32(min(log_error, 0))), logit
