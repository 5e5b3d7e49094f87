"""The kernel's bilinear sampling. It stands in for `Images.sample`.

An image is four integers: its address, height and width, and its kind.
"""

from torchaam.backends.cpu import corners, simd
from torchaam.backends.cpu.compiling import inner
from torchaam.backends.cpu.memory import Floats, Integers
from torchaam.backends.cpu.simd import LANES, Vector, fill, load, maximum, minimum, store


@inner
def locate(
    height: int, width: int, x: Vector, y: Vector, xs: Floats, ys: Floats, out: Floats, i: int
) -> None:
    """Store at `i` where each position's pixels begin (`out`), and its fractions. Any position is clamped.

    Finding the pixels and reading them are separate loops, so that the reads need not wait.
    """
    right, bottom = fill(width - 1), fill(height - 1)
    x, y = minimum(maximum(x, 0), right), minimum(maximum(y, 0), bottom)
    left, top = minimum(simd.floor(x), right - 1), minimum(simd.floor(y), bottom - 1)
    corners.store_offsets(out, i, width, left, top)
    store(xs, i, x - left)
    store(ys, i, y - top)


@inner
def read(image: Integers, xs: Floats, ys: Floats, count: int, out: Floats) -> None:
    """Replace what `locate` left in `out` by the intensities, up to a whole vector."""
    address, width, kind = image[0], image[2], image[3]
    for i in range(0, count, LANES):
        if kind == corners.GREY_BYTES:
            a, b, c, d = corners.read_grey_bytes(address, width, kind, out, i)
        elif kind == corners.GREY_FLOATS:
            a, b, c, d = corners.read_grey_floats(address, width, kind, out, i)
        else:
            a, b, c, d = corners.read_colour_bytes(address, width, kind, out, i)
        x = load(xs, i)
        upper, lower = a + (b - a) * x, c + (d - c) * x
        store(out, i, upper + (lower - upper) * load(ys, i))


@inner
def interpolate(image: Integers, xs: Floats, ys: Floats, count: int, out: Floats) -> None:
    """Fill `out` up to a whole vector, and spoil `xs` and `ys`."""
    height, width = image[1], image[2]
    for i in range(0, count, LANES):
        locate(height, width, load(xs, i), load(ys, i), xs, ys, out, i)
    read(image, xs, ys, count, out)
