"""The kernel's sampling and features. It stands in for `Images.sample`, `HOG` and `Intensity`.

For HOG each vector lane holds one block, so pooling and normalising never cross lanes. B' is the number
of blocks, padded to whole vectors.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from torchaam.backends.cpu import simd
from torchaam.backends.cpu.compiling import inner
from torchaam.backends.cpu.simd import LANES, absolute, f32, fill, join, load, maximum, minimum, store, u64
from torchaam.ops.gradients import DIRECTIONS, LEAST_SHARE, ON_EDGE, TINY

_CELL = DIRECTIONS * LANES
_load_cell, _fill_cell = simd.loader(_CELL), simd.filler(_CELL)


@inner
def padded(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit


@inner
def interpolate(image: ndarray, xs: ndarray, ys: ndarray, count: int, out: ndarray) -> None:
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


@inner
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


@inner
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


@inner
def scratch_size(count: int, pooling: ndarray) -> int:
    cells, samples = pooling.shape[0], pooling.shape[1] + 1
    return padded(count, LANES) * (cells * cells * (DIRECTIONS + 1) + 2) + (3 * samples * samples + 6) * LANES


@inner
def _in_view(image: ndarray, axes: ndarray, cells: int, pitch: float, out: ndarray) -> None:
    """Fill `out` (cells, cells, LANES) with `HOG.in_view` of the blocks `axes` (3, 2, LANES)."""
    for row in range(cells):
        down = f32((row + 0.5) / cells - 0.5)
        for column in range(cells):
            across = f32((column + 0.5) / cells - 0.5)
            x = load(axes, 0) + load(axes, 2 * LANES) * across + load(axes, 4 * LANES) * down
            y = load(axes, LANES) + load(axes, 3 * LANES) * across + load(axes, 5 * LANES) * down
            inset = minimum(minimum(x, y), minimum(fill(image[2] - 1) - x, fill(image[1] - 1) - y))
            store(out, (row * cells + column) * LANES, minimum(maximum(inset * (1 / pitch) + ON_EDGE, 0), 1))


@inner
def _fill_in(features: ndarray, in_view: ndarray, usual: ndarray, cells: int) -> None:
    """Blend the cells that are not wholly in view with `usual` (B, F)."""
    area = cells * cells
    for block in range(len(usual)):
        group, lane = block // LANES * LANES, block % LANES
        for cell in range(area):
            share = in_view[u64(group * area + cell * LANES + lane)]
            if share < 1:
                for k in range(cell * DIRECTIONS, (cell + 1) * DIRECTIONS):
                    i = u64(group * area * DIRECTIONS + k * LANES + lane)
                    features[i] = features[i] * share + usual[block, k] * (f32(1) - share)


@inner
def hog_features(
    image: ndarray,
    view: ndarray,
    blocks: ndarray,
    pooling: ndarray,
    floor: float,
    usual: ndarray,
    scratch: ndarray,
) -> None:
    """Leave the features of (B, 3, 2) blocks at the start of `scratch`, as (B' / LANES, F, LANES).

    `usual` is (B, F), or empty where the image's edge is not minded.
    """
    count, cells, samples = len(blocks), len(pooling), pooling.shape[1] + 1
    features, area, room = cells * cells * DIRECTIONS, samples * samples * LANES, padded(count, LANES)
    energy = scratch[room * features :]
    shares, in_view, xs = energy[room:], energy[2 * room :], energy[(2 + cells * cells) * room :]
    ys, pixels, axes = xs[area:], xs[2 * area :], xs[3 * area :]
    pitch = np.sqrt(blocks[0, 1, 0] ** 2 + blocks[0, 1, 1] ** 2) / f32(cells)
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
        interpolate(image, xs, ys, area, pixels)
        _pool(pixels, pooling, scratch[group * features :])
        total, share, first = fill(0), fill(1), group * features
        if len(usual):
            own, share = in_view[group * cells * cells :], fill(0)
            _in_view(image, axes, cells, pitch, own)
            for cell in range(cells * cells):
                summed = load(scratch, first + cell * _CELL)
                for direction in range(1, DIRECTIONS):
                    summed = summed + load(scratch, first + cell * _CELL + direction * LANES)
                total, share = total + summed * load(own, cell * LANES), share + load(own, cell * LANES)
            share = maximum(share / (cells * cells), LEAST_SHARE)
        else:
            for feature in range(features):
                total = total + load(scratch, first + feature * LANES)
        store(energy, group, total)
        store(shares, group, share)
    all_energy, all_shares = f32(0), f32(0)
    for block in range(count):
        all_energy, all_shares = all_energy + energy[block], all_shares + shares[block]
    for group in range(0, count, LANES):
        own_energy = load(energy, group) / load(shares, group)
        gain = fill(features) / (own_energy + (floor * all_energy / all_shares + TINY))
        for i in range(group * features, (group + LANES) * features, LANES):
            store(scratch, i, simd.sqrt(minimum(load(scratch, i) * gain, features)))
    if len(usual) and all_shares < count:
        _fill_in(scratch, in_view, usual, cells)


@inner
def warp_features(
    image: ndarray, view: ndarray, vertices: ndarray, corners: ndarray, weights: ndarray, scratch: ndarray
) -> None:
    """Leave the frame's normalised pixels at the start of `scratch`. `vertices` are (V, 2)."""
    count = len(corners)
    room = padded(count, LANES)
    xs, ys = scratch[room:], scratch[2 * room :]
    for v in range(len(vertices)):
        x, y = vertices[v, 0], vertices[v, 1]
        vertices[v, 0], vertices[v, 1] = view[0, 0] * x + view[0, 1] * y, view[1, 0] * x + view[1, 1] * y
    for g in range(count):
        x, y = f32(0), f32(0)
        for corner in range(3):
            at, weight = min(u64(corners[g, corner]), u64(len(vertices) - 1)), weights[g, corner]
            x, y = x + weight * vertices[at, 0], y + weight * vertices[at, 1]
        xs[g], ys[g] = x, y
    interpolate(image, xs, ys, count, scratch)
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
