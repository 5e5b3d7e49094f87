"""Plain pointers for numba. Nothing here checks bounds.

The kernel takes pointers and not arrays: an array is passed as seven numbers or more, and its indexing is
what numba takes longest to compile.
"""

from typing import Any, TypeAlias

import numba
import numpy as np
from numba import types

intrinsic: Any = numba.extending.intrinsic  # its stubs do not know that callers omit the first argument

Floats: TypeAlias = Any  # a pointer to float32, which is indexed as an array is
Integers: TypeAlias = Any  # to int64
f32 = np.float32
_LINE = 16  # floats in a cache line


def _caster(item: Any) -> Any:
    """Make `cast(address)`, which gives a pointer to such items."""

    def cast(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(item)(types.int64), emit

    return intrinsic(cast)


floats, integers, octets = _caster(types.float32), _caster(types.int64), _caster(types.uint8)


@intrinsic
def data(_: Any, array: Any) -> Any:
    """A pointer to the first item of a C-contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return (types.CPointer(array.dtype)(array), emit) if array.layout == "C" else None


@intrinsic
def ahead(_: Any, pointer: Any, items: Any) -> Any:
    """The pointer, so many items further on."""
    return pointer(pointer, types.intp), lambda c, builder, s, args: builder.gep(args[0], [args[1]])


def _chooser(comparison: str) -> Any:
    """Make `choose(a, b)` for numbers of the type of `a`. It gives `b` if either is NaN."""

    def choose(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = builder.fcmp_ordered if isinstance(kind, types.Float) else builder.icmp_signed
            return builder.select(compare(comparison, *args), *args)

        kind = types.unliteral(a)
        return kind(kind, kind), emit

    return intrinsic(choose)


# numba's own min and max are compiled anew for each pair of types.
smaller, larger = _chooser("<"), _chooser(">")


@intrinsic
def within(_: Any, index: Any, count: Any) -> Any:
    """The index if it is from 0 and under `count`, and else 0: a damaged model reads no stray memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.icmp_unsigned("<", *args), args[0], args[0].type(0))

    return types.int64(types.int64, types.int64), emit


@intrinsic
def remainder(_: Any, index: Any, count: Any) -> Any:
    """`index % count` for small numbers from 0, without the checks that Python's rules need."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        short = context.get_value_type(types.uint32)
        return builder.zext(builder.urem(*(builder.trunc(each, short) for each in args)), args[0].type)

    return types.int64(types.int64, types.int64), emit


def working_memory(rows: int, room: int) -> np.ndarray:
    """Rows of at least `room` floats, which lie whole cache lines apart. The kernel takes it by `aligned`."""
    return np.empty((rows, (room // _LINE + 2) * _LINE), f32)


@intrinsic
def aligned(_: Any, memory: Any) -> Any:
    """A pointer to the first whole cache line of `working_memory`, so that no vector straddles two."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = context.make_array(memory)(context, builder, args[0]).data
        address = builder.ptrtoint(first, context.get_value_type(types.intp))
        past = builder.add(address, address.type(4 * _LINE - 1))
        return builder.inttoptr(builder.and_(past, address.type(-4 * _LINE)), first.type)

    return types.CPointer(memory.dtype)(memory), emit
