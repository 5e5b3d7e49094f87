"""The kernel's pooling of gradients into cells: along the rows, and then down. Each lane holds one block."""

from torchaam.backends.cpu.compiling import inner
from torchaam.backends.cpu.memory import Floats, ahead, floats
from torchaam.backends.cpu.records import Record
from torchaam.backends.cpu.simd import LANES, Vector, absolute, at_most, fill, load, maximum, minimum, store
from torchaam.ops.gradients import DIRECTIONS

CELL = DIRECTIONS * LANES  # floats in one cell of all lanes
_DIAGONAL = 2**0.5
_ROUNDING = 2**-22  # of a cell's terms, taken off each direction: the square root would magnify a false 1e-7


@inner
def tent(hog: Record, cell: int) -> tuple[Floats, int, int]:
    """A cell's row of `hog.pooling`, and where its weights begin and end."""
    gradients = hog.samples - 1
    weights, begin, end = ahead(floats(hog.pooling), cell * gradients), 0, gradients
    while begin < end and weights[begin] == 0:
        begin += 1
    while begin < end and weights[end - 1] == 0:
        end -= 1
    return weights, begin, end


@inner
def pool_across(pixels: Floats, lanes: int, hog: Record, out: Floats) -> None:
    """Sum eight terms of each gradient (u, v): (samples, samples, lanes) to (cells, samples - 1, 8, LANES).

    The terms are u, v, |u|, |v|, and the lesser of u or |u| and v or |v|. The eight directions are linear
    in them, and they take half as many instructions.
    """
    line = hog.samples * lanes
    for cell in range(hog.cells):
        weights, begin, end = tent(hog, cell)
        for row in range(hog.samples - 1):
            upper, lower = ahead(pixels, row * line), ahead(pixels, row * line + line)
            a = b = c = d = e = f = g = h = fill(0)
            i, column = begin * lanes, begin
            while i < end * lanes:  # LLVM would unroll a range, and run out of registers
                weight = fill(weights[column])
                u, v = load(lower, i + lanes) - load(upper, i), load(upper, i + lanes) - load(lower, i)
                size_u, size_v = absolute(u), absolute(v)
                a, b, c, d = a + u * weight, b + v * weight, c + size_u * weight, d + size_v * weight
                e, f = e + minimum(u, v) * weight, f + at_most(v, size_u) * weight
                g, h = g + at_most(u, size_v) * weight, h + at_most(size_u, size_v) * weight
                i, column = i + lanes, column + 1
            terms = a, b, c, d, e, f, g, h
            for k in range(DIRECTIONS):
                store(out, k * LANES, terms[k])
            out = ahead(out, CELL)


@inner
def pool_down(rows: Floats, weights: Floats, begin: int, end: int, cell: Floats) -> Vector:
    """From the (samples - 1, 8, LANES) terms of `pool_across` to a cell's directions. Gives their sum."""
    u = v = size_u = size_v = lower = lower_v = lower_u = diagonals = fill(0)
    for row in range(begin, end):
        terms, weight = ahead(rows, row * CELL), fill(weights[row])
        u, v = u + load(terms, 0) * weight, v + load(terms, LANES) * weight
        size_u, size_v = size_u + load(terms, 2 * LANES) * weight, size_v + load(terms, 3 * LANES) * weight
        lower, lower_v = lower + load(terms, 4 * LANES) * weight, lower_v + load(terms, 5 * LANES) * weight
        lower_u = lower_u + load(terms, 6 * LANES) * weight
        diagonals = diagonals + load(terms, 7 * LANES) * weight
    minus_u, minus_v = (size_u - u) * 0.5, (size_v - v) * 0.5
    # Each is the sum of two diagonals, of which one is (1, 1).
    with_u, with_v, opposite = lower_u + minus_u, lower_v + minus_v, lower + minus_u + minus_v
    both = (with_u + with_v + opposite - diagonals) * 0.5
    directions = (
        u + minus_u - with_u,
        both * _DIAGONAL,
        v + minus_v - with_v,
        (with_v - both) * _DIAGONAL,
        minus_u - (diagonals - with_u),
        (opposite - both) * _DIAGONAL,
        minus_v - (diagonals - with_v),
        (with_u - both) * _DIAGONAL,
    )
    energy, noise = fill(0), (size_u + size_v) * _ROUNDING
    for k in range(DIRECTIONS):
        direction = maximum(directions[k] - noise, 0)
        store(cell, k * LANES, direction)
        energy = energy + direction
    return energy
