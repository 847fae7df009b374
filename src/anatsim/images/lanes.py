"""Arithmetic on 64 neighbouring voxels at once, for kernels. LLVM turns it into any processor's vector instructions.

Numba vectorises a plain loop only if the loops within it have a fixed length, so each blur would be compiled by itself.
Written with `Lanes`, one short loop serves them all. Nothing here checks an index.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 64

_intrinsic: Any = extending.intrinsic  # its annotations overlook that callers give no `typing`
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_BITS = ir.IntType(LANES)


class Lanes(types.Type):
    """`LANES` float32 values. They have +, - and *, max and min, and > gives a uint64 with a bit for each lane."""


_LANES = Lanes("Lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(function: Any, result: Any, build: Any) -> None:
    type_callable(function)(lambda context: lambda a, b: result if a == b == _LANES else None)
    lower_builtin(function, Lanes, Lanes)(lambda context, builder, signature, values: build(builder, *values))


_define(operator.add, _LANES, ir.IRBuilder.fadd)
_define(operator.sub, _LANES, ir.IRBuilder.fsub)
_define(operator.mul, _LANES, ir.IRBuilder.fmul)
_define(max, _LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(min, _LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(operator.gt, types.uint64, lambda builder, a, b: builder.bitcast(builder.fcmp_ordered(">", a, b), _BITS))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of the lanes that a call's first two arguments name: an array, and an index."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


@_intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """``array[at : at + LANES]`` of a contiguous float32 array, taken as flat."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _LANES(array, types.intp), build


@_intrinsic
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """``array[at : at + LANES] = lanes``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.none(array, types.intp, _LANES), build


@_intrinsic
def repeat(typing: Any, value: Any) -> Any:
    """One value in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(types.float32), build


@_intrinsic
def add_product(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """``total + a * b``, rounded only once where the processor can."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(builder.module.declare_intrinsic(f"llvm.fmuladd.v{LANES}f32", fnty=kind), values[::-1])

    return _LANES(_LANES, _LANES, _LANES), build


@_intrinsic
def first_lane(typing: Any, bits: Any) -> Any:
    """The first lane for which a comparison holds. There must be one."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.uint64), build


def _prefetcher(lines: int) -> Any:
    @_intrinsic
    def prefetch(typing: Any, array: Any, at: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            start = builder.bitcast(_address(context, builder, signature, values), ir.IntType(8).as_pointer())
            number = ir.IntType(32)
            kind = ir.FunctionType(ir.VoidType(), [start.type, number, number, number])
            fetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
            to_read, often, as_data = number(0), number(2), number(1)
            for line in range(lines):
                builder.call(fetch, [builder.gep(start, [number(64 * line)]), to_read, often, as_data])

        return types.none(array, types.intp), build

    return prefetch


prefetch = _prefetcher(LANES // 16)
"""``prefetch(array, at)`` starts to fetch what `load` would give into the cache. It may lie beyond the array."""

prefetch_voxel = _prefetcher(1)
"""The same for one value."""
