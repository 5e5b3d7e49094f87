"""The kernel's features. It stands in for `HOG` and `Intensity`.

For HOG each vector lane holds one block, so pooling and normalising never cross lanes. B' is the number
of blocks, padded to whole vectors.
"""

import numpy as np

from torchaam.backends.cpu import simd
from torchaam.backends.cpu.compiling import inner
from torchaam.backends.cpu.memory import (
    Floats,
    Integers,
    ahead,
    f32,
    floats,
    integers,
    remainder,
    smaller,
    within,
)
from torchaam.backends.cpu.pooling import CELL, pool_across, pool_down, tent
from torchaam.backends.cpu.records import Record
from torchaam.backends.cpu.sampling import interpolate, locate, read
from torchaam.backends.cpu.simd import LANES, fill, load, maximum, minimum, store
from torchaam.ops.gradients import DIRECTIONS, LEAST_SHARE, ON_EDGE, TINY


def hog_room(blocks: int, samples: int, cells: int) -> int:
    """How many floats `hog_features` works in."""
    per_block = cells * cells * (DIRECTIONS + 1) + 2
    per_lane = 6 + samples * (1 + samples + max(2 * samples, cells * DIRECTIONS))
    return (blocks + LANES) * per_block + LANES * per_lane


def warp_room(pixels: int) -> int:
    """How many floats `warp_features` works in."""
    return 3 * (pixels + LANES)


@inner
def lane_of(values: Floats, block: int, size: int) -> Floats:
    """A block's first value in (B' / LANES, size, LANES). Its others follow LANES apart."""
    return ahead(values, (block & -LANES) * size + (block & (LANES - 1)))


@inner
def _normalise(
    out: Floats, energies: Floats, shares: Floats, in_view: Floats, hog: Record, sets: int
) -> None:
    """The end of `histograms`, and then that of `HOG.forward`: cells out of view take their usual values.

    `energies` and the `shares` in view are (B',), and `in_view` is (B' / LANES, cells × cells, LANES).
    """
    count, area = sets * hog.blocks, hog.cells * hog.cells
    features = area * DIRECTIONS
    for first in range(0, count, hog.blocks):
        all_energy, all_shares = f32(0), f32(0)
        for block in range(first, first + hog.blocks):
            all_energy, all_shares = all_energy + energies[block], all_shares + shares[block]
        floor = hog.floor * all_energy / all_shares + f32(TINY)
        for block in range(first, first + hog.blocks):
            energies[block] = energies[block] / shares[block] + floor
    for group in range(0, count, LANES):
        gain = fill(features) / load(energies, group)
        for i in range(group * features, (group + LANES) * features, LANES):
            store(out, i, simd.sqrt(minimum(load(out, i) * gain, features)))
    for block in range(count if hog.usual else 0):
        if shares[block] < 1:
            own, seen = lane_of(out, block, features), lane_of(in_view, block, area)
            usual = ahead(floats(hog.usual), remainder(block, hog.blocks) * features)
            for k in range(features):
                share = seen[k // DIRECTIONS * LANES]
                own[k * LANES] = own[k * LANES] * share + usual[k] * (f32(1) - share)


@inner
def hog_features(image: Integers, view: Floats, blocks: Floats, hog: Record, sets: int, out: Floats) -> None:
    """Leave the features of (B, 3, 2) blocks at the start of `out`, as (B' / LANES, F, LANES).

    B is `sets` times `hog.blocks`. Each set is normalised alone, but together they leave fewer lanes idle.
    """
    count, cells, samples, height, width = sets * hog.blocks, hog.cells, hog.samples, image[1], image[2]
    area, room = cells * cells, (count + LANES - 1) & -LANES
    features, line = area * DIRECTIONS, samples * samples * LANES
    energies = ahead(out, room * features)
    shares, in_view = ahead(energies, room), ahead(energies, 2 * room)
    axes = ahead(in_view, area * room)
    offsets = ahead(axes, 6 * LANES)  # of the samples from a block's centre, in its sides
    pixels = ahead(offsets, samples * LANES)
    xs = terms = ahead(pixels, line)  # one is done with before the other is needed
    ys = ahead(xs, line)
    step, cell_step = f32(1) / f32(samples - 1), f32(1) / f32(cells)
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
        # The last few blocks' samples lie closer together, so that no pixels are read for the idle lanes.
        lanes = LANES
        while count - group <= lanes >> 1:
            lanes >>= 1
        for row in range(samples):
            down = offsets[row]
            start_x, start_y = x + down_x * down, y + down_y * down
            for column in range(samples):
                at_x, at_y = start_x + across_x * offsets[column], start_y + across_y * offsets[column]
                locate(height, width, at_x, at_y, xs, ys, pixels, (row * samples + column) * lanes)
        read(image, xs, ys, samples * samples * lanes, pixels)
        pool_across(pixels, lanes, hog, terms)
        energy, shown = fill(0), fill(0)
        for row in range(cells):
            down = (f32(row) + f32(0.5)) * cell_step - f32(0.5)
            weights, begin, end = tent(hog, row)
            for column in range(cells):
                cell, share = group * area + (row * cells + column) * LANES, fill(1)
                if hog.usual:  # as `HOG.in_view`
                    across = (f32(column) + f32(0.5)) * cell_step - f32(0.5)
                    at_x, at_y = x + across_x * across + down_x * down, y + across_y * across + down_y * down
                    far = minimum(fill(width - 1) - at_x, fill(height - 1) - at_y)
                    share = minimum(maximum(minimum(minimum(at_x, at_y), far) * per_pitch + ON_EDGE, 0), 1)
                    store(in_view, cell, share)
                rows, own = ahead(terms, column * (samples - 1) * CELL), ahead(out, cell * DIRECTIONS)
                energy, shown = energy + pool_down(rows, weights, begin, end, own) * share, shown + share
        store(energies, group, energy)
        store(shares, group, maximum(shown / area, LEAST_SHARE))
    _normalise(out, energies, shares, in_view, hog, sets)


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
