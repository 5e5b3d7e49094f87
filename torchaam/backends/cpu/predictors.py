"""The kernel's predictors. They stand in for those of `torchaam.model.predictors`.

A matrix is read as torch holds it, row by row. A vector that is loaded from a row reaches into the next ones,
so each product writes up to a vector's length of rubbish after its outputs. A matrix's last rows are
therefore taken a number at a time.
"""

from torchaam.backends.cpu import simd
from torchaam.backends.cpu.compiling import inner
from torchaam.backends.cpu.features import lane_of
from torchaam.backends.cpu.memory import Floats, ahead, f32, floats, integers, remainder, smaller, within
from torchaam.backends.cpu.records import Record
from torchaam.backends.cpu.simd import LANES, fill, load, store

_FEW = 4  # outputs of a patch at most, for which a whole vector would be mostly waste
_load_few, _fill_few = simd.loader(_FEW), simd.filler(_FEW)
_ROWS = 8  # that are added at once; the matrix is still read nearly in order, which the prefetcher needs
_CORNERS = 16  # of a Haar-like feature, as `haar.lookups` gives them


@inner
def joint_product(inputs: Floats, blocks: int, linear: Record, out: Floats) -> None:
    """One predictor's outputs. The inputs are those of `hog_features`, or with 0 `blocks` a plain vector."""
    outputs, matrix, bias = linear.outputs, floats(linear.R), floats(linear.bias)
    rows, stride = (linear.inputs // blocks, LANES) if blocks else (linear.inputs, 1)
    beyond = -outputs & (LANES - 1)
    for column in range(outputs + beyond):
        out[column] = bias[column] if linear.bias and column < outputs else f32(0)
    for block in range(blocks or 1):
        x, row = lane_of(inputs, block, rows), 0
        left = (linear.inputs - block * rows) * outputs  # of the matrix
        while row + _ROWS <= rows and (row + _ROWS) * outputs + beyond <= left:
            a, b, c, d = fill(x[0]), fill(x[stride]), fill(x[2 * stride]), fill(x[3 * stride])
            e, f, g, h = fill(x[4 * stride]), fill(x[5 * stride]), fill(x[6 * stride]), fill(x[7 * stride])
            for column in range(0, outputs, LANES):
                m, n = ahead(matrix, column), ahead(matrix, column + 4 * outputs)
                first, second = load(m, 0) * a + load(m, outputs) * b, load(n, 0) * e + load(n, outputs) * f
                first = first + load(m, 2 * outputs) * c + load(m, 3 * outputs) * d
                second = second + load(n, 2 * outputs) * g + load(n, 3 * outputs) * h
                store(out, column, load(out, column) + (first + second))
            x, matrix, row = ahead(x, _ROWS * stride), ahead(matrix, _ROWS * outputs), row + _ROWS
        for _ in range(row, rows):
            for column in range(outputs):
                out[column] += matrix[column] * x[0]
            x, matrix = ahead(x, stride), ahead(matrix, outputs)


@inner
def add_own_terms(inputs: Floats, count: int, low_rank: Record, out: Floats) -> None:
    """Add to the (P, D) outputs what each landmark's own (G, P, D) inputs give."""
    own, size = floats(low_rank.own), low_rank.values
    for group in range(low_rank.groups):
        for p in range(count):
            first = (group * count + p) * size
            for i in range(first, first + size):
                for j in range(size):
                    out[p * size + j] += inputs[i] * own[i * size + j]


@inner
def block_products(inputs: Floats, count: int, sets: int, linear: Record, out: Floats) -> None:
    """The (sets, count, O) outputs of each block's own predictor, from `hog_features`. O is 2 or 3."""
    features, outputs, matrix, bias = linear.inputs, linear.outputs, floats(linear.R), floats(linear.bias)
    step, blocks = features * outputs, sets * count
    for first in range(0, blocks, 4):
        # Four blocks side by side, of which the last ones may be rubbish.
        x, p = lane_of(inputs, first, features), ahead(matrix, remainder(first, count) * step)
        q = ahead(matrix, remainder(first + 1, count) * step)
        r = ahead(matrix, remainder(first + 2, count) * step)
        s = ahead(matrix, remainder(first + 3, count) * step)
        a = b = c = d = _fill_few(0)
        i = j = 0
        while j < step - outputs:
            a, b = a + _load_few(p, j) * x[i], b + _load_few(q, j) * x[i + 1]
            c, d = c + _load_few(r, j) * x[i + 2], d + _load_few(s, j) * x[i + 3]
            i, j = i + LANES, j + outputs
        store(out, first * outputs, a)
        store(out, (first + 1) * outputs, b)
        store(out, (first + 2) * outputs, c)
        store(out, (first + 3) * outputs, d)
        for block in range(first, smaller(first + 4, blocks)):
            last, own = x[(features - 1) * LANES + block - first], remainder(block, count)
            weights = ahead(matrix, (own + 1) * step - outputs)
            for k in range(outputs):
                out[block * outputs + k] += bias[own * outputs + k] + weights[k] * last


@inner
def additive_sum(inputs: Floats, linear: Record, additive: Record, integral: Floats, out: Floats) -> None:
    """A boosted predictor's outputs from a plain vector. Of `linear`, only the sizes and the bias count."""
    canvas, width, size = integers(additive.canvas), additive.width, 0
    for _ in range(additive.channels):
        for column in range(width + 1):
            integral[size + column] = 0
        for _ in range(additive.height):
            above, size, running = ahead(integral, size), size + width + 1, f32(0)
            integral[size] = 0
            for column in range(width):
                shown = canvas[column]
                running += inputs[within(shown, linear.inputs)] * f32(shown != linear.inputs)
                integral[size + column + 1] = above[column + 1] + running
            canvas = ahead(canvas, width)
        size += width + 1
    corners, weights = integers(additive.corners), floats(additive.weights)
    edges, tables = floats(additive.edges), floats(additive.tables)
    outputs, bins, terms = linear.outputs // additive.sets, additive.bins, additive.terms
    for first in range(0, linear.outputs, outputs):
        for k in range(first, first + outputs):
            out[k] = floats(linear.bias)[k]
        for _ in range(additive.learners):
            response, below = f32(0), 0
            for k in range(_CORNERS):
                response += weights[k] * integral[within(corners[k], size)]
            for k in range(bins - 1):
                below += response > edges[k]
            entry = ahead(tables, below * terms * outputs)
            for k in range(outputs):
                out[first + k] += entry[k] + entry[outputs + k] * response if terms == 2 else entry[k]
            corners, weights = ahead(corners, _CORNERS), ahead(weights, _CORNERS)
            edges, tables = ahead(edges, bins - 1), ahead(tables, bins * terms * outputs)
