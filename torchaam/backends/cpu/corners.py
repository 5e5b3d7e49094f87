"""Reading the 2×2 pixels around a vector of positions, for each kind of image. Nothing here checks bounds."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from torchaam.backends.cpu.memory import intrinsic
from torchaam.backends.cpu.simd import FLOATS, I32, INTS, LANES, Vector, at, shuffle, splat
from torchaam.ops.colour import BYTE_LUMA

GREY_BYTES, GREY_FLOATS, RGB_BYTES, BGR_BYTES = range(4)  # the kinds of image
_I8, _I64 = ir.IntType(8), ir.IntType(64)
Corners = Callable[[Any, Any, Any, Any, list[Any]], list[Any]]  # of a builder, address, width, kind, offsets


@intrinsic
def store_offsets(_: Any, pointer: Any, index: Any, width: Any, x: Any, y: Any) -> Any:
    """Store the 32-bit place in the image of each pixel at whole numbers (x, y)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, index, width, x, y = args
        rows = builder.mul(builder.fptosi(y, INTS), splat(builder, builder.trunc(width, I32)))
        builder.store(builder.add(rows, builder.fptosi(x, INTS)), at(builder, pointer, index, INTS), align=4)

    return types.void(pointer, types.intp, types.int64, x, y), emit


def _gather(builder: Any, address: Any, offsets: list[Any], word: Any) -> Any:
    """A word from so many bytes on. Single loads beat the gather instruction on most processors."""
    base, words = builder.inttoptr(address, _I8.as_pointer()), ir.VectorType(word, LANES)(ir.Undefined)
    for lane, offset in enumerate(offsets):
        words = builder.insert_element(
            words, builder.load(at(builder, base, offset, word), align=1), I32(lane)
        )
    return words


def _pairs(builder: Any, address: Any, offsets: list[Any], size: int) -> list[Any]:
    """The two 32-bit words from each pixel on, where a pixel has `size` bytes."""
    words = _gather(builder, address, [builder.mul(each, _I64(size)) for each in offsets], _I64)
    halves = builder.bitcast(words, ir.VectorType(I32, 2 * LANES))
    return [shuffle(builder, halves, halves, [*range(side, 2 * LANES, 2)]) for side in (0, 1)]


def _byte(builder: Any, words: list[Any], index: int) -> Any:
    """That byte of consecutive 32-bit words, as a float."""
    shifted = builder.lshr(words[index // 4], INTS([8 * (index % 4)] * LANES))
    return builder.sitofp(builder.and_(shifted, INTS([255] * LANES)), FLOATS)


def _below(builder: Any, address: Any, width: Any, size: int, spare: int) -> Any:
    """The second row's address, less `spare` bytes: words that end on its pixels stay in the image."""
    return builder.add(address, builder.sub(builder.mul(width, _I64(size)), _I64(spare)))


def _grey_bytes(builder: Any, address: Any, width: Any, _: Any, offsets: list[Any]) -> list[Any]:
    words = [_gather(builder, row, offsets, I32) for row in (address, _below(builder, address, width, 1, 2))]
    return [_byte(builder, words, index) for index in (0, 1, 6, 7)]


def _grey_floats(builder: Any, address: Any, width: Any, _: Any, offsets: list[Any]) -> list[Any]:
    rows = address, _below(builder, address, width, 4, 0)
    return [builder.bitcast(word, FLOATS) for row in rows for word in _pairs(builder, row, offsets, 4)]


def _colour_bytes(builder: Any, address: Any, width: Any, kind: Any, offsets: list[Any]) -> list[Any]:
    """Each corner's grey, rounded as if the image had been converted."""
    is_reversed = builder.icmp_signed("==", kind, _I64(BGR_BYTES))
    weights = [
        builder.select(is_reversed, FLOATS([other] * LANES), FLOATS([own] * LANES))
        for own, other in zip(BYTE_LUMA, BYTE_LUMA[::-1])
    ]
    rows, corners = (address, _below(builder, address, width, 3, 2)), []
    words = [word for row in rows for word in _pairs(builder, row, offsets, 3)]
    for first in (0, 3, 10, 13):
        grey = FLOATS([0.5] * LANES)
        for index, weight in enumerate(weights, first):
            term = builder.fmul(_byte(builder, words, index), weight, flags=["contract"])
            grey = builder.fadd(grey, term, flags=["contract"])
        corners.append(builder.sitofp(builder.fptosi(grey, INTS), FLOATS))
    return corners


def _reader(corners: Corners) -> Any:
    """Make `read(address, width, kind, offsets, index)`: the pixels whose top left `store_offsets` gave."""

    def read(_: Any, address: Any, width: Any, kind: Any, pointer: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address, width, kind, pointer, index = args
            first = at(builder, pointer, index, I32)
            offsets = [builder.zext(builder.load(builder.gep(first, [_I64(k)])), _I64) for k in range(LANES)]
            values = corners(builder, address, width, kind, offsets)
            return context.make_tuple(builder, signature.return_type, values)

        return types.UniTuple(Vector(LANES), 4)(
            types.int64, types.int64, types.int64, pointer, types.intp
        ), emit

    return intrinsic(read)


read_grey_bytes, read_grey_floats, read_colour_bytes = map(
    _reader, (_grey_bytes, _grey_floats, _colour_bytes)
)
