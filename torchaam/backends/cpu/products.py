"""The kernel's vector-matrix products. They read a matrix (B, F, O) as torch holds it, row by row.

A vector that is loaded from a row reaches into the next ones, so each writes up to a vector's length of
rubbish after its outputs. Inputs lie as `hog_features` leaves them: (B' / LANES, F, LANES).
"""

from typing import Any

from numpy import ndarray

from torchaam.backends.cpu import simd
from torchaam.backends.cpu.compiling import inner
from torchaam.backends.cpu.simd import LANES, fill, load, store, u64

_FEW = 4  # outputs of a patch at most, for which a whole vector would be mostly waste
_load_few = simd.loader(_FEW)
_load_last, _load_few_last = simd.end_loader(LANES), simd.end_loader(_FEW)


@inner
def sums_size(outputs: int) -> int:
    """The length of the array that `joint_product` works in."""
    return 4 * (outputs + LANES)


@inner
def _row(matrix: ndarray, index: int) -> Any:
    return load(matrix, index) if index + LANES <= matrix.size else _load_last(matrix, index)


@inner
def joint_product(
    inputs: ndarray, blocks: int, matrix: ndarray, bias: ndarray, sums: ndarray, out: ndarray
) -> None:
    """`out[:O]` from all blocks' inputs, `matrix` (1, B × F, O) and `bias` (O,). A plain vector has F = 1.

    Four running sums hide the latency of an addition.
    """
    features, outputs = matrix.shape[1] // blocks, matrix.shape[2]
    step = features * outputs  # from one block's row to the next block's
    for column in range(0, outputs, LANES):
        store(sums, 4 * column, _row(bias, column))
        for k in range(1, 4):
            store(sums, 4 * column + k * LANES, fill(0))
    for group in range(0, blocks, LANES):
        lanes = min(LANES, blocks - group)
        for column in range(0, outputs, LANES):
            at = 4 * column
            a, b = load(sums, at), load(sums, at + LANES)
            c, d = load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
            for feature in range(features):
                i, j = group * features + feature * LANES, group * step + feature * outputs + column
                if lanes == LANES and j + (LANES - 1) * step + LANES <= matrix.size:
                    for _ in range(LANES // 4):
                        a = a + load(matrix, j) * inputs[u64(i)]
                        b = b + load(matrix, j + step) * inputs[u64(i + 1)]
                        c = c + load(matrix, j + 2 * step) * inputs[u64(i + 2)]
                        d = d + load(matrix, j + 3 * step) * inputs[u64(i + 3)]
                        i, j = i + 4, j + 4 * step
                    continue
                for lane in range(lanes):
                    a, b, c, d = b, c, d, a + _row(matrix, j + lane * step) * inputs[u64(i + lane)]
                for _ in range(-lanes % 4):  # back to their own places
                    a, b, c, d = b, c, d, a
            store(sums, at, a)
            store(sums, at + LANES, b)
            store(sums, at + 2 * LANES, c)
            store(sums, at + 3 * LANES, d)
            store(out, column, (a + b) + (c + d))


@inner
def block_products(inputs: ndarray, matrix: ndarray, bias: ndarray, out: ndarray) -> None:
    """`out[: B × O]` from each block's own inputs, `matrix` (B, F, O) and `bias` (B, O). O is 2 or 3."""
    blocks, features, outputs = matrix.shape
    step = features * outputs
    for first in range(0, blocks, 4):
        # Four blocks side by side. Past the last one, that is taken again.
        p, q, r, s = first, min(first + 1, blocks - 1), min(first + 2, blocks - 1), min(first + 3, blocks - 1)
        a, b = _load_few_last(bias, p * outputs), _load_few_last(bias, q * outputs)
        c, d = _load_few_last(bias, r * outputs), _load_few_last(bias, s * outputs)
        i = first // LANES * LANES * features + first % LANES
        for j in range(0, step - outputs, outputs):
            a = a + _load_few(matrix, p * step + j) * inputs[u64(i)]
            b = b + _load_few(matrix, q * step + j) * inputs[u64(i + 1)]
            c = c + _load_few(matrix, r * step + j) * inputs[u64(i + 2)]
            d = d + _load_few(matrix, s * step + j) * inputs[u64(i + 3)]
            i += LANES
        for k, (block, total) in enumerate(
            ((p, a), (q, b), (r, c), (s, d))
        ):  # the last row may end the matrix
            last = _load_few_last(matrix, (block + 1) * step - outputs)
            store(out, (first + k) * outputs, total + last * inputs[u64(i + k)])
