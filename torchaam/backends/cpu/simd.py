"""A float32 vector type for numba, which LLVM lowers to AVX-512, AVX2 or NEON.

The auto-vectoriser gives up on loops with gathers and many accumulators, so the
fused kernel spells out its vectors. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = numba.extending.intrinsic  # its stubs do not know that callers omit the first argument

LANES = 16
f32, u64 = np.float32, np.uint64  # an unsigned index spares numba's test for negative ones
_F32, _I32, _I8 = ir.FloatType(), ir.IntType(32), ir.IntType(8)
_INTS = ir.VectorType(_I32, LANES)
_FLOATS = ir.VectorType(_F32, LANES)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_F32, kind.width))


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(order))(order))


def _splat(builder: Any, scalar: Any, width: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _I32(0))
    return _shuffle(builder, one, one, [0] * width)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _element(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    pointer = builder.gep(data, [args[1]])
    return builder.bitcast(pointer, ir.VectorType(_F32, width).as_pointer())


def loader(width: int) -> Any:
    """Make `load(array, index)`, which reads `width` floats from a flat index on."""

    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_element(context, builder, signature, args, width), align=4)

        return Vector(width)(array, types.intp), emit

    return intrinsic(load)


def end_loader(width: int) -> Any:
    """Make `load(array, index)` for the end of an array: what lies past it is not read, and counts as 0."""

    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            left = builder.sub(
                context.make_array(signature.args[0])(context, builder, args[0]).nitems, args[1]
            )
            lanes = ir.VectorType(left.type, width)(list(range(width)))
            inside = builder.icmp_signed("<", lanes, _splat(builder, left, width))
            zeros = ir.VectorType(_F32, width)([0.0] * width)
            pointer = _element(context, builder, signature, args, width)
            return _call(
                builder, f"llvm.masked.load.v{width}f32.p0", zeros.type, pointer, _I32(4), inside, zeros
            )

        return Vector(width)(array, types.intp), emit

    return intrinsic(load)


def filler(width: int) -> Any:
    """Make `fill(value)`, which repeats a number `width` times."""

    def fill(_: Any, value: Any) -> Any:
        return Vector(width)(types.float32), lambda c, builder, s, args: _splat(builder, args[0], width)

    return intrinsic(fill)


load, fill = loader(LANES), filler(LANES)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _element(context, builder, signature, args, vector.width), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def join(_: Any, first: Any, second: Any) -> Any:
    order = list(range(2 * first.width))
    return Vector(len(order))(first, second), lambda c, builder, s, args: _shuffle(
        builder, args[0], args[1], order
    )


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on a vector and a second vector or a number."""

    def operation(_: Any, left: Any, right: Any) -> Any:
        scalar = not isinstance(right, Vector)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return build(builder, args[0], _splat(builder, args[1], left.width) if scalar else args[1])

        return left(left, types.float32 if scalar else right), emit

    return intrinsic(operation)


def _unary(name: str) -> Any:
    def operation(_: Any, vector: Any) -> Any:
        symbol = f"llvm.{name}.v{vector.width}f32"
        return vector(vector), lambda c, builder, s, args: _call(builder, symbol, args[0].type, args[0])

    return intrinsic(operation)


def _define_operator(symbol: Any, instruction: str) -> None:
    operation = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    @overload(symbol)  # unannotated, as numba wants the same signature as the lambda's
    def _(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return (lambda left, right: operation(left, right)) if isinstance(left, Vector) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

# Both give their second argument for NaN, which is what keeps reads inside the image.
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
sqrt, floor, absolute = _unary("sqrt"), _unary("floor"), _unary("fabs")


def _gather_words(builder: Any, address: Any, offsets: Any, unit: Any) -> Any:
    """32 bits from each of `address + offsets`, the offsets counting items of type `unit`."""
    base = builder.inttoptr(address, unit.as_pointer())
    words = _INTS(ir.Undefined)
    for lane in map(_I32, range(LANES)):
        offset = builder.zext(builder.extract_element(offsets, lane), ir.IntType(64))
        pointer = builder.bitcast(builder.gep(base, [offset]), _I32.as_pointer())
        words = builder.insert_element(words, builder.load(pointer, align=1), lane)
    return words


def _corner_reader(floats: bool) -> Any:
    """Make `read(address, width, x, y)`: the 2×2 pixels whose top left is at whole numbers (x, y)."""

    def read(_: Any, address: Any, width: Any, x: Any, y: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address, width, x, y = args
            rows = builder.mul(builder.fptosi(y, _INTS), _splat(builder, builder.trunc(width, _I32), LANES))
            offsets = builder.add(rows, builder.fptosi(x, _INTS))
            one, two = width.type(1), width.type(2)
            if floats:
                steps = [width.type(0), one, width, builder.add(width, one)]
                starts = [builder.add(address, builder.shl(step, two)) for step in steps]
                pixels = [
                    builder.bitcast(_gather_words(builder, at, offsets, _F32), _FLOATS) for at in starts
                ]
            else:
                # One word holds both neighbours. The lower word ends on them, so it stays in the image.
                upper = _gather_words(builder, address, offsets, _I8)
                lower = _gather_words(builder, builder.add(address, builder.sub(width, two)), offsets, _I8)
                words = [upper, upper, lower, lower]
                shifted = [builder.lshr(word, _INTS([8 * byte] * LANES)) for byte, word in enumerate(words)]
                pixels = [
                    builder.sitofp(builder.and_(word, _INTS([255] * LANES)), _FLOATS) for word in shifted
                ]
            return context.make_tuple(builder, signature.return_type, pixels)

        return types.UniTuple(x, 4)(types.int64, types.int64, x, y), emit

    return intrinsic(read)


read_byte_corners, read_float_corners = _corner_reader(floats=False), _corner_reader(floats=True)
