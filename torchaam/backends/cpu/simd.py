"""A float32 vector type for numba, which LLVM lowers to AVX-512, AVX2 or NEON.

The auto-vectoriser gives up on loops with gathers and many accumulators, so the
fused kernel spells out its vectors. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from torchaam.backends.cpu.memory import intrinsic

_FORCED = config.CPU_FEATURES  # type: ignore[attr-defined]  # by NUMBA_CPU_FEATURES
# Eight sums and their operands must fit in the registers: 32 of 16 floats, 16 of 8, or NEON's 32 of 4.
LANES = 16 if "+avx512f" in (get_host_cpu_features() if _FORCED is None else _FORCED) else 8
_F32, I32 = ir.FloatType(), ir.IntType(32)
INTS, FLOATS = ir.VectorType(I32, LANES), ir.VectorType(_F32, LANES)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_F32, kind.width))


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(order))(order))


def splat(builder: Any, scalar: Any, width: int = LANES) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, one, one, [0] * width)


def at(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def loader(width: int) -> Any:
    """Make `load(pointer, index)`, which reads `width` floats from that index on."""

    def load(_: Any, pointer: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(at(builder, args[0], args[1], ir.VectorType(_F32, width)), align=4)

        return Vector(width)(pointer, types.intp), emit

    return intrinsic(load)


def filler(width: int) -> Any:
    """Make `fill(value)`, which repeats a number `width` times."""

    def fill(_: Any, value: Any) -> Any:
        return Vector(width)(types.float32), lambda c, builder, s, args: splat(builder, args[0], width)

    return intrinsic(fill)


load, fill = loader(LANES), filler(LANES)


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], at(builder, args[0], args[1], args[2].type), align=4)

    return types.void(pointer, types.intp, vector), emit


def _define(symbol: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    """Give an operator its meaning for a vector and a second vector or a number."""

    @type_callable(symbol)
    def _(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(symbol, Vector, Vector)
    @lower_builtin(symbol, Vector, types.Number)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (left, right), kind = args, signature.args[1]
        if not isinstance(kind, Vector):
            right = splat(builder, context.cast(builder, right, kind, types.float32), left.type.count)
        return build(builder, left, right)


def _arithmetic(instruction: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _choice(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def maximum(left: Any, right: Any) -> Any:
    """The second for NaN, which is what keeps reads inside the image."""


def minimum(left: Any, right: Any) -> Any:
    """The second for NaN."""


def at_most(value: Any, bound: Any) -> Any:
    """`minimum` for a bound from 0 up. It compares the bits as integers, beside the busy float units."""


def _at_most(builder: Any, a: Any, b: Any) -> Any:
    a, b = builder.bitcast(a, INTS), builder.bitcast(b, INTS)
    return builder.bitcast(builder.select(builder.icmp_signed("<", a, b), a, b), FLOATS)


_define(operator.add, _arithmetic("fadd"))
_define(operator.sub, _arithmetic("fsub"))
_define(operator.mul, _arithmetic("fmul"))
_define(operator.truediv, _arithmetic("fdiv"))
_define(maximum, _choice(">"))
_define(minimum, _choice("<"))
_define(at_most, _at_most)


def _unary(name: str) -> Any:
    def operation(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind, symbol = ir.FunctionType(args[0].type, [args[0].type]), f"llvm.{name}.v{vector.width}f32"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), args)

        return vector(vector), emit

    return intrinsic(operation)


sqrt, floor, absolute = _unary("sqrt"), _unary("floor"), _unary("fabs")


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        while (half := sums.type.count // 2) > 0:
            sums = builder.fadd(*(shuffle(builder, sums, sums, [*range(k, k + half)]) for k in (0, half)))
        return builder.extract_element(sums, I32(0))

    return types.float32(vector), emit
