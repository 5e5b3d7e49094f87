"""Bilinear samples, as `PackedImages.sample` defines them."""

import triton
import triton.language as tl
from torch import Tensor

from torchaam.backends.cuda.kernels.launching import launch
from torchaam.ops.images import PackedImages

_AT_ONCE = 512  # positions in one program: four for each thread


def sample(images: PackedImages, positions: Tensor, plane: int) -> Tensor:  # (N, M, 2) -> (N, M)
    out, count = positions.new_empty(positions.shape[:2]), positions.shape[1]
    grid = len(out), triton.cdiv(count, _AT_ONCE)
    source = images.pixels, images.table[:, plane], images.views
    launch(_sample, grid, out, *source, positions, count, AT_ONCE=_AT_ONCE)
    return out


@triton.jit(do_not_specialize=["pixels", "table", "views", "positions", "count"])
def _sample(
    out: tl.tensor,  # (N, M)
    pixels: tl.tensor,
    table: tl.tensor,  # (N, 4)
    views: tl.tensor,  # (N, 2, 2) or None
    positions: tl.tensor,  # (N, M, 2)
    count: tl.tensor,  # M
    AT_ONCE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    index = tl.program_id(1) * AT_ONCE + tl.arange(0, AT_ONCE)
    at, is_real = row * count + index, index < count
    x, y = load_pair(positions, at, is_real)
    x, y = viewed(views, row, x, y)
    tl.store(out + at, bilinear(image_of(pixels, table, row), x, y), is_real)


@triton.jit
def load_pair(pairs: tl.tensor, index: tl.tensor, mask: tl.tensor) -> tl.tuple:
    return tl.load(pairs + 2 * index, mask, 0.0), tl.load(pairs + 2 * index + 1, mask, 0.0)


@triton.jit
def image_of(pixels: tl.tensor, table: tl.tensor, row: tl.tensor) -> tl.tuple:
    """A pointer to its first pixel, and its height, width and row stride. Only the offset needs 64 bits."""
    entry = table + 4 * row
    height, width = tl.load(entry + 1).to(tl.int32), tl.load(entry + 2).to(tl.int32)
    return pixels + tl.load(entry), height, width, tl.load(entry + 3).to(tl.int32)


@triton.jit
def viewed(views: tl.tensor, row: tl.tensor, x: tl.tensor, y: tl.tensor) -> tl.tuple:
    if views is not None:
        view = views + 4 * row
        x, y = tl.load(view) * x + tl.load(view + 1) * y, tl.load(view + 2) * x + tl.load(view + 3) * y
    return x, y


@triton.jit
def bilinear(image: tl.tuple, x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """Any position, NaN included, is clamped into the image, so no load needs a mask."""
    first, height, width, stride = image
    x = tl.minimum(tl.where(x > 0, x, 0.0), (width - 1).to(tl.float32))
    y = tl.minimum(tl.where(y > 0, y, 0.0), (height - 1).to(tl.float32))
    left, top = tl.minimum(x.to(tl.int32), width - 2), tl.minimum(y.to(tl.int32), height - 2)
    index = top * stride + left  # no single image has 2³¹ pixels
    above, below = first + index, first + (index + stride)
    a, b = tl.load(above).to(tl.float32), tl.load(above + 1).to(tl.float32)
    c, d = tl.load(below).to(tl.float32), tl.load(below + 1).to(tl.float32)
    x, y = x - left.to(tl.float32), y - top.to(tl.float32)
    upper, lower = a + (b - a) * x, c + (d - c) * x
    return upper + (lower - upper) * y
