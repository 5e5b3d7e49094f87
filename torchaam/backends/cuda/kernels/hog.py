"""From images and blocks to HOG features in one kernel, as `HOG` and `ops.gradients` define them.

One program takes one object, since its blocks are normalised together. A thread walks down one column of a
block, so a warp reads neighbouring pixels, and samples and gradients never leave the registers.
"""

import triton
import triton.language as tl
from torch import Tensor

from torchaam.backends.cuda.kernels.launching import WARP, launch
from torchaam.backends.cuda.kernels.sampling import bilinear, image_of, load_pair, viewed
from torchaam.model.features import HOG
from torchaam.ops import gradients
from torchaam.ops.images import BlockGrid, PackedImages

THREADS = 4 * WARP
_LEAST_COLUMNS = 16  # that `tl.dot` sums over
_SPAN = 64  # blocks in one program, where each is normalised alone, as in a scan
_MOST_SPANS = 65535  # CUDA's limit on the second axis of a grid

_DIRECTIONS, _TINY = tl.constexpr(gradients.DIRECTIONS), tl.constexpr(gradients.TINY)
_LEAST_SHARE, _ON_EDGE = tl.constexpr(gradients.LEAST_SHARE), tl.constexpr(gradients.ON_EDGE)
_KEEP_NAN = tl.constexpr(tl.PropagateNan.ALL)


def describe(images: PackedImages, hog: HOG, grid: BlockGrid) -> Tensor:  # (N, B, F)
    rows, count = grid.blocks.shape[:2]
    out = grid.blocks.new_empty(rows, count, hog.size)
    span = max(count, 1) if hog.floor else max(_SPAN, triton.cdiv(count, _MOST_SPANS))
    columns, area = triton.next_power_of_2(hog.samples), triton.next_power_of_2(hog.cells**2)
    launch(
        _describe,
        (rows, triton.cdiv(count, span)),
        out,
        *(images.pixels, images.table, images.table.shape[1], images.views),
        *(grid.blocks, count, span, hog.pooling, hog.usual, float(hog.floor)),
        SAMPLES=grid.samples,
        CELLS=hog.cells,
        THREADS=THREADS,
        COLUMNS=max(columns, _LEAST_COLUMNS),
        SIDE=triton.next_power_of_2(hog.cells),
        AREA=area,
    )
    return out


@triton.jit(
    do_not_specialize=["pixels", "table", "planes", "views", "blocks", "count", "span", "pooling", "usual"]
)
def _describe(
    out: tl.tensor,  # (N, B, F)
    pixels: tl.tensor,
    table: tl.tensor,  # (N, planes, 4)
    planes: tl.tensor,
    views: tl.tensor,  # (N, 2, 2) or None
    blocks: tl.tensor,  # (N, B, 3, 2)
    count: tl.tensor,  # B
    span: tl.tensor,  # of the blocks, that one program takes
    pooling: tl.tensor,  # (CELLS, SAMPLES - 1)
    usual: tl.tensor,  # (B, F) or None
    floor: tl.tensor,
    SAMPLES: tl.constexpr,
    CELLS: tl.constexpr,
    THREADS: tl.constexpr,
    COLUMNS: tl.constexpr,  # SAMPLES, CELLS and CELLS² as powers of two, which Triton's tensors need
    SIDE: tl.constexpr,
    AREA: tl.constexpr,
) -> None:
    SIZE: tl.constexpr = CELLS * CELLS * _DIRECTIONS
    row, first = tl.program_id(0).to(tl.int64), tl.program_id(1) * span
    stop = tl.minimum(first + span, count)
    out, blocks = out + row * count * SIZE, blocks + row * count * 6
    image = image_of(pixels, table, row * planes)
    for start in range(first, stop, THREADS // COLUMNS):
        _pool(out, image, views, row, blocks, start, stop, pooling, SAMPLES, CELLS, THREADS, COLUMNS, SIDE)
    tl.debug_barrier()  # other threads read what these have stored

    # Now a thread holds one cell of a block.
    GROUP: tl.constexpr = THREADS // AREA
    energies, shares = tl.zeros((GROUP,), tl.float32), tl.zeros((GROUP,), tl.float32)
    for start in range(first, stop, GROUP):
        block = start + tl.arange(0, GROUP)
        in_view = _in_view(image, views, row, blocks, block, stop, usual, CELLS, AREA)
        at, is_real = _places(block, stop, CELLS, AREA)
        energy, share = _energy(tl.load(out + at, is_real, 0.0), in_view, CELLS)
        energies, shares = energies + energy, shares + tl.where(block < stop, share, 0.0)
    least = floor * (tl.sum(energies, 0) / tl.sum(shares, 0))

    for start in range(first, stop, GROUP):
        block = start + tl.arange(0, GROUP)
        in_view = _in_view(image, views, row, blocks, block, stop, usual, CELLS, AREA)
        at, is_real = _places(block, stop, CELLS, AREA)
        pooled = tl.load(out + at, is_real, 0.0)
        energy, share = _energy(pooled, in_view, CELLS)
        gain = SIZE / (energy / share + least + _TINY)
        features = tl.sqrt(tl.minimum(pooled * gain[:, None, None], SIZE, _KEEP_NAN))
        if usual is not None:
            seen = in_view[:, :, None]
            features = features * seen + tl.load(usual + at, is_real, 0.0) * (1 - seen)
        tl.debug_barrier()  # no thread may store over what another has yet to load
        tl.store(out + at, features, is_real)


@triton.jit
def _pool(
    out: tl.tensor,
    image: tl.tuple,
    views: tl.tensor,
    row: tl.tensor,
    blocks: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    pooling: tl.tensor,
    SAMPLES: tl.constexpr,
    CELLS: tl.constexpr,
    THREADS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """Store the pooled gradients of the blocks from `start` on. Spare threads repeat the last sample."""
    GROUP: tl.constexpr = THREADS // COLUMNS
    STEPS: tl.constexpr = SAMPLES - 1
    thread = tl.arange(0, THREADS)  # on two axes, Triton 3.6 would spread a warp over many blocks
    block, column = tl.minimum(start + thread // COLUMNS, stop - 1), tl.minimum(thread % COLUMNS, STEPS)
    right = tl.reshape(tl.minimum(column + 1, STEPS), (GROUP, COLUMNS))
    x, y, across_x, across_y, down_x, down_y = _frame(views, row, blocks, block)
    along = column * (1 / STEPS) - 0.5
    x, y = x + across_x * along, y + across_y * along
    side, gradient = tl.arange(0, SIDE)[None, :], tl.arange(0, COLUMNS)[:, None]
    sideways = tl.load(pooling + side * STEPS + gradient, (side < CELLS) & (gradient < STEPS), 0.0)

    # A gradient lies between the centres of two rows of cells, and only these two have a share in it.
    # The loops stay rolled: unrolled, they run a quarter fewer instructions but compile ten times slower.
    above = tl.reshape(bilinear(image, x - 0.5 * down_x, y - 0.5 * down_y), (GROUP, COLUMNS))
    above_right = tl.gather(above, right, 1)
    upper = tl.zeros((GROUP, COLUMNS, _DIRECTIONS), tl.float32)
    for cell in range(CELLS - 1):
        # `begin` is not carried over from the last round: Triton 3.6 and 3.7 may keep an inner loop's bound
        # at its first value (https://github.com/triton-lang/triton/pull/9036).
        lower, begin = tl.zeros_like(upper), _first_step(cell, STEPS, CELLS)
        for offset in range(_first_step(cell + 1, STEPS, CELLS) - begin):
            step = begin + offset
            down = (step + 1) * (1 / STEPS) - 0.5
            below = tl.reshape(bilinear(image, x + down_x * down, y + down_y * down), (GROUP, COLUMNS))
            below_right = tl.gather(below, right, 1)
            channels = _directions(below_right - above, above_right - below)
            upper += channels * tl.load(pooling + cell * STEPS + step)
            lower += channels * tl.load(pooling + cell * STEPS + step + STEPS)
            above, above_right = below, below_right
        _store_cells(out + cell * CELLS * _DIRECTIONS, upper, sideways, start, stop, CELLS)
        upper = lower
    _store_cells(out + (CELLS - 1) * CELLS * _DIRECTIONS, upper, sideways, start, stop, CELLS)


@triton.jit
def _first_step(cell: tl.tensor, STEPS: tl.constexpr, CELLS: tl.constexpr) -> tl.tensor:
    """The first row of gradients past the centre of this row of cells; for an outer one, the edge."""
    centre = ((2 * cell + 1) * STEPS + CELLS - 1) // (2 * CELLS)
    return tl.where(cell == 0, 0, tl.where(cell == CELLS - 1, STEPS, centre))


@triton.jit
def _store_cells(
    out: tl.tensor,  # where this row of cells lies in the object's first block
    columns: tl.tensor,  # (G, COLUMNS, 8): the sums down each column
    sideways: tl.tensor,  # (COLUMNS, SIDE): each column's share in each cell
    start: tl.tensor,
    stop: tl.tensor,
    CELLS: tl.constexpr,
) -> None:
    CHANNELS: tl.constexpr = columns.shape[0] * _DIRECTIONS
    by_channel = tl.reshape(tl.permute(columns, (0, 2, 1)), (CHANNELS, columns.shape[1]))
    pooled = tl.dot(by_channel, sideways, input_precision="ieee")  # TF32 would keep only three digits
    channel, cell = tl.arange(0, CHANNELS)[:, None], tl.arange(0, sideways.shape[1])[None, :]
    block, direction = start + channel // _DIRECTIONS, channel % _DIRECTIONS
    at = (block * CELLS * CELLS + cell) * _DIRECTIONS + direction
    tl.store(out + at, pooled * tl.where(direction % 2 == 1, 2**0.5, 1.0), (block < stop) & (cell < CELLS))


@triton.jit
def _frame(views: tl.tensor, row: tl.tensor, blocks: tl.tensor, block: tl.tensor) -> tl.tuple:
    """The x and y of the blocks' centres, and of the vectors along their width and height, in the image."""
    x, y = load_pair(blocks, 3 * block, True)
    across_x, across_y = load_pair(blocks, 3 * block + 1, True)
    down_x, down_y = load_pair(blocks, 3 * block + 2, True)
    x, y = viewed(views, row, x, y)
    across_x, across_y = viewed(views, row, across_x, across_y)
    down_x, down_y = viewed(views, row, down_x, down_y)
    return x, y, across_x, across_y, down_x, down_y


@triton.jit
def _directions(u: tl.tensor, v: tl.tensor) -> tl.tensor:  # (G, C), (G, C) -> (G, C, 8)
    """The odd directions still lack their factor of √2. `tl.join` keeps all eight in one thread."""
    straight = tl.join(tl.join(u - tl.abs(v), -u - tl.abs(v)), tl.join(v - tl.abs(u), -v - tl.abs(u)))
    oblique = tl.join(
        tl.join(tl.minimum(u, v), tl.minimum(-u, -v)), tl.join(tl.minimum(v, -u), tl.minimum(-v, u))
    )
    channels = tl.maximum(tl.join(straight, oblique), 0.0, _KEEP_NAN)
    return tl.reshape(channels, (u.shape[0], u.shape[1], _DIRECTIONS))


@triton.jit
def _places(block: tl.tensor, stop: tl.tensor, CELLS: tl.constexpr, AREA: tl.constexpr) -> tl.tuple:
    """(G, AREA, 8): where the features of the blocks lie among an object's, and which of them exist."""
    block, cell = block[:, None, None], tl.arange(0, AREA)[None, :, None]
    at = (block * CELLS * CELLS + cell) * _DIRECTIONS + tl.arange(0, _DIRECTIONS)[None, None, :]
    return at, (block < stop) & (cell < CELLS * CELLS)


@triton.jit
def _in_view(
    image: tl.tuple,
    views: tl.tensor,
    row: tl.tensor,
    blocks: tl.tensor,
    block: tl.tensor,  # (G,)
    stop: tl.tensor,
    usual: tl.tensor,
    CELLS: tl.constexpr,
    AREA: tl.constexpr,
) -> tl.tensor:
    """(G, AREA): the share of each cell that lies in the image. Without `usual`, all count as whole."""
    cell = tl.arange(0, AREA)[None, :]
    shares = tl.full((block.shape[0], AREA), 1.0, tl.float32)
    if usual is not None:
        _, height, width, _ = image
        block = tl.minimum(block, stop - 1)[:, None]
        x, y, across_x, across_y, down_x, down_y = _frame(views, row, blocks, block)
        along = ((cell % CELLS).to(tl.float32) + 0.5) / CELLS - 0.5
        down = ((cell // CELLS).to(tl.float32) + 0.5) / CELLS - 0.5
        x, y = x + down_x * down + across_x * along, y + down_y * down + across_y * along
        inset = tl.minimum(tl.minimum(x, width - 1 - x), tl.minimum(y, height - 1 - y), _KEEP_NAN)
        side_x, side_y = load_pair(blocks, 3 * block + 1, True)
        shares = inset * (CELLS * tl.rsqrt(side_x * side_x + side_y * side_y)) + _ON_EDGE
        shares = tl.minimum(tl.where(shares > 0, shares, 0.0), 1.0)
    return tl.where(cell < CELLS * CELLS, shares, 0.0)


@triton.jit
def _energy(pooled: tl.tensor, in_view: tl.tensor, CELLS: tl.constexpr) -> tl.tuple:
    """(G,) each: the gradient energy that is in view, and the share of the block that is."""
    share = tl.maximum(tl.sum(in_view, 1) / (CELLS * CELLS), _LEAST_SHARE)
    return tl.sum(tl.sum(pooled, 2) * in_view, 1), share
