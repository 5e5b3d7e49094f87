"""The kernel's features. It stands in for `HOG` and `Intensity`.

For HOG each vector lane holds one block, so pooling and normalising never cross lanes. B' is the number
of blocks, padded to whole vectors.
"""

import numpy as np

from torchaam.backends.cpu import simd
from torchaam.backends.cpu.compiling import inner
from torchaam.backends.cpu.memory import Floats, Integers, ahead, f32, floats, integers, smaller, within
from torchaam.backends.cpu.records import Record
from torchaam.backends.cpu.sampling import interpolate
from torchaam.backends.cpu.simd import LANES, absolute, fill, load, maximum, minimum, store, times_sign
from torchaam.ops.gradients import DIRECTIONS, LEAST_SHARE, ON_EDGE, TINY

_CELL = DIRECTIONS * LANES
_DIAGONAL = 2**0.5 / 4


def hog_room(blocks: int, samples: int, cells: int) -> int:
    """How many floats `hog_features` works in."""
    return (blocks + LANES) * (cells * cells * (DIRECTIONS + 1) + 2) + (samples * (samples + 3) + 6) * LANES


def warp_room(pixels: int) -> int:
    """How many floats `warp_features` works in."""
    return 3 * (pixels + LANES)


@inner
def lane_of(values: Floats, block: int, size: int) -> Floats:
    """A block's first value in (B' / LANES, size, LANES). Its others follow LANES apart."""
    return ahead(values, (block & -LANES) * size + (block & (LANES - 1)))


@inner
def _pool(pixels: Floats, hog: Record, out: Floats) -> None:
    """Sum eight terms of each gradient (u, v): from (samples, samples, LANES) to (cells, cells, 8, LANES).

    The terms are u, v, |u|, |v|, and min(|u|, |v|) plain and with the signs of u, v and uv. The eight
    directions are linear in them, and they take half as many instructions.
    """
    cells, gradients, pooling = hog.cells, hog.samples - 1, floats(hog.pooling)
    line, begin = hog.samples * LANES, 0
    for i in range(0, cells * cells * _CELL, LANES):
        store(out, i, fill(0))
    for left in range(cells):
        weights, top = ahead(pooling, left * gradients), 0
        while begin < gradients - 1 and weights[begin] == 0:
            begin += 1
        end = begin + 1
        while end < gradients and weights[end] != 0:
            end += 1
        for row in range(gradients):
            upper, lower = ahead(pixels, row * line), ahead(pixels, row * line + line)
            a = b = c = d = e = f = g = h = fill(0)
            for column in range(begin, end):
                i, weight = column * LANES, fill(weights[column])
                u, v = load(lower, i + LANES) - load(upper, i), load(upper, i + LANES) - load(lower, i)
                size_u, size_v = absolute(u), absolute(v)
                least = minimum(size_u, size_v)
                a, b, c, d = a + u * weight, b + v * weight, c + size_u * weight, d + size_v * weight
                by_u, by_v = times_sign(weight, u), times_sign(weight, v)
                e, f = e + least * weight, f + least * by_u
                g, h = g + least * by_v, h + least * times_sign(by_u, v)
            # A row of gradients feeds two neighbouring cells; move on once the first gets nothing.
            if top < cells - 2 and pooling[top * gradients + row] == 0:
                top += 1
            for cell_row in range(top, top + 2):
                sums = ahead(out, (cell_row * cells + left) * _CELL)
                share = pooling[cell_row * gradients + row]
                if share != 0:
                    terms = a, b, c, d, e, f, g, h
                    for k in range(DIRECTIONS):
                        store(sums, k * LANES, load(sums, k * LANES) + terms[k] * share)


@inner
def _to_directions(cell: Floats) -> simd.Vector:
    """Turn a cell's (8, LANES) terms into its directions, and give their sum."""
    u, v, size_u, size_v = load(cell, 0), load(cell, LANES), load(cell, 2 * LANES), load(cell, 3 * LANES)
    least, by_u = load(cell, 4 * LANES), load(cell, 5 * LANES)
    by_v, by_both = load(cell, 6 * LANES), load(cell, 7 * LANES)
    east, west = least + by_u, least - by_u
    directions = (
        (size_u + u - east) * 0.5,
        (east + (by_v + by_both)) * _DIAGONAL,
        (size_v + v - (least + by_v)) * 0.5,
        (west + (by_v - by_both)) * _DIAGONAL,
        (size_u - u - west) * 0.5,
        (west - (by_v - by_both)) * _DIAGONAL,
        (size_v - v - (least - by_v)) * 0.5,
        (east - (by_v + by_both)) * _DIAGONAL,
    )
    energy = fill(0)
    for k in range(DIRECTIONS):
        direction = maximum(directions[k], 0)  # rounding may leave a zero just negative
        store(cell, k * LANES, direction)
        energy = energy + direction
    return energy


@inner
def _normalise(out: Floats, energies: Floats, shares: Floats, in_view: Floats, hog: Record) -> None:
    """The end of `histograms`, and then that of `HOG.forward`: cells out of view take their usual values.

    `energies` and the `shares` in view are (B',), and `in_view` is (B' / LANES, cells × cells, LANES).
    """
    count, area = hog.blocks, hog.cells * hog.cells
    features, all_energy, all_shares = area * DIRECTIONS, f32(0), f32(0)
    for block in range(count):
        all_energy, all_shares = all_energy + energies[block], all_shares + shares[block]
    floor = hog.floor * all_energy / all_shares + f32(TINY)
    for group in range(0, count, LANES):
        gain = fill(features) / (load(energies, group) / load(shares, group) + floor)
        for i in range(group * features, (group + LANES) * features, LANES):
            store(out, i, simd.sqrt(minimum(load(out, i) * gain, features)))
    for block in range(count if hog.usual else 0):
        if shares[block] < 1:
            own, seen = lane_of(out, block, features), lane_of(in_view, block, area)
            usual = ahead(floats(hog.usual), block * features)
            for k in range(features):
                share = seen[k // DIRECTIONS * LANES]
                own[k * LANES] = own[k * LANES] * share + usual[k] * (f32(1) - share)


@inner
def hog_features(image: Integers, view: Floats, blocks: Floats, hog: Record, out: Floats) -> None:
    """Leave the features of (B, 3, 2) blocks at the start of `out`, as (B' / LANES, F, LANES)."""
    count, cells, samples = hog.blocks, hog.cells, hog.samples
    area, room = cells * cells, (count + LANES - 1) & -LANES
    features, line = area * DIRECTIONS, samples * LANES
    energies = ahead(out, room * features)
    shares, in_view = ahead(energies, room), ahead(energies, 2 * room)
    axes = ahead(in_view, area * room)
    xs = ahead(axes, 6 * LANES)
    ys, pixels = ahead(xs, line), ahead(xs, 2 * line)
    step, cell_step = f32(1) / f32(samples - 1), f32(1) / f32(cells)
    offsets = ahead(pixels, samples * line)  # of the samples from a block's centre, in its sides
    for k in range(samples):
        offsets[k] = f32(k) * step - f32(0.5)
    per_pitch = f32(cells) / np.sqrt(blocks[2] * blocks[2] + blocks[3] * blocks[3])
    for group in range(0, count, LANES):
        for lane in range(LANES):
            block = ahead(blocks, 6 * smaller(group + lane, count - 1))
            for k in range(0, 6, 2):
                axes[k * LANES + lane] = view[0] * block[k] + view[1] * block[k + 1]
                axes[(k + 1) * LANES + lane] = view[2] * block[k] + view[3] * block[k + 1]
        x, y = load(axes, 0), load(axes, LANES)
        across_x, across_y = load(axes, 2 * LANES), load(axes, 3 * LANES)
        down_x, down_y = load(axes, 4 * LANES), load(axes, 5 * LANES)
        for row in range(samples):
            down = offsets[row]
            start_x, start_y = x + down_x * down, y + down_y * down
            for column in range(samples):
                across = offsets[column]
                store(xs, column * LANES, start_x + across_x * across)
                store(ys, column * LANES, start_y + across_y * across)
            interpolate(image, xs, ys, line, ahead(pixels, row * line))
        _pool(pixels, hog, ahead(out, group * features))
        energy, shown = fill(0), fill(0)
        for row in range(cells):
            down = (f32(row) + f32(0.5)) * cell_step - f32(0.5)
            for column in range(cells):
                cell, share = group * area + (row * cells + column) * LANES, fill(1)
                if hog.usual:  # as `HOG.in_view`
                    across = (f32(column) + f32(0.5)) * cell_step - f32(0.5)
                    at_x, at_y = x + across_x * across + down_x * down, y + across_y * across + down_y * down
                    far = minimum(fill(image[2] - 1) - at_x, fill(image[1] - 1) - at_y)
                    share = minimum(maximum(minimum(minimum(at_x, at_y), far) * per_pitch + ON_EDGE, 0), 1)
                    store(in_view, cell, share)
                energy, shown = energy + _to_directions(ahead(out, cell * DIRECTIONS)) * share, shown + share
        store(energies, group, energy)
        store(shares, group, maximum(shown / area, LEAST_SHARE))
    _normalise(out, energies, shares, in_view, hog)


@inner
def warp_features(
    image: Integers, view: Floats, vertices: Floats, count: int, warp: Record, out: Floats
) -> None:
    """Leave the normalised pixels at the start of `out`. `vertices` lie as (count, 3, 2) blocks do."""
    pixels, corners, weights = warp.pixels, integers(warp.corners), floats(warp.weights)
    room = (pixels + LANES - 1) & -LANES
    xs, ys = ahead(out, room), ahead(out, 2 * room)
    for g in range(pixels):
        x, y = f32(0), f32(0)
        for k in range(3 * g, 3 * g + 3):
            at = 6 * within(corners[k], count)
            x, y = x + weights[k] * vertices[at], y + weights[k] * vertices[at + 1]
        xs[g], ys[g] = view[0] * x + view[1] * y, view[2] * x + view[3] * y
    interpolate(image, xs, ys, pixels, out)
    first, sums, squares = out[0], fill(0), fill(0)
    store(out, pixels, fill(first))
    for g in range(0, pixels, LANES):
        grey = load(out, g) - first
        sums, squares = sums + grey, squares + grey * grey
    mean = simd.total(sums) / pixels
    variance = simd.total(squares) / pixels - mean * mean
    gain = 1 / (np.sqrt(variance if variance > 0 else 0.0) + TINY)
    for g in range(0, pixels, LANES):
        store(out, g, (load(out, g) - first - mean) * gain)
