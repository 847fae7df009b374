"""Dot products of descriptors in integers, a tile at a time, with the processor's own instruction.

A descriptor is 16 words of four bytes, each below 128. Every instruction here adds to each 32-bit lane the four
products of that lane's bytes, and none can round or overflow, so all give the same numbers.

The instruction is chosen while compiling, from the processor features that numba also files its cache under. Nothing
else depends on it, so a cache or a library can move between machines.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types, uintp
from numba.core import cgutils
from numba.extending import intrinsic

from anatsim.images.features import DESCRIPTOR_LENGTH
from anatsim.images.kernel import helper

WORDS = DESCRIPTOR_LENGTH // 4
ROWS = 4
"""How many descriptors are multiplied at once with all the columns."""

PANEL = 32
"""Columns are stored in panels, (WORDS, PANEL) each, so that one load takes the same word of many."""

_BYTE, _SHORT, _INT = ir.IntType(8), ir.IntType(16), ir.IntType(32)


class Instruction(NamedTuple):
    """``add(builder, name, sums, a, b)`` gives the new sums. All are vectors of `lanes` 32-bit integers."""

    feature: str
    lanes: int
    add: Callable[..., ir.Value]
    name: Any


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)


def _bytes(builder: ir.IRBuilder, *vectors: ir.Value) -> list[ir.Value]:
    return [builder.bitcast(vector, ir.VectorType(_BYTE, 4 * vector.type.count)) for vector in vectors]


def _vnni(builder: ir.IRBuilder, name: str, sums: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return _call(builder, name, sums.type, sums, a, b)


def _udot(builder: ir.IRBuilder, name: str, sums: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return _call(builder, name, sums.type, sums, *_bytes(builder, a, b))


def _by_pairs(builder: ir.IRBuilder, names: tuple[str, str], sums: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    shorts = ir.VectorType(_SHORT, 2 * sums.type.count)
    pairs = _call(builder, names[0], shorts, *_bytes(builder, a, b))
    return builder.add(sums, _call(builder, names[1], sums.type, pairs, shorts([1] * shorts.count)))


def _plain(builder: ir.IRBuilder, _name: None, sums: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    """The even bytes and then the odd ones, as 16-bit numbers. Each lane's two halves are added last."""
    shorts = ir.VectorType(_SHORT, 2 * sums.type.count)
    a, b = builder.bitcast(a, shorts), builder.bitcast(b, shorts)
    even = builder.mul(builder.and_(a, _all(shorts, 0xFF)), builder.and_(b, _all(shorts, 0xFF)))
    odd = builder.mul(builder.lshr(a, _all(shorts, 8)), builder.lshr(b, _all(shorts, 8)))
    halves = builder.bitcast(builder.add(even, odd), sums.type)
    low, high = builder.and_(halves, _all(sums.type, 0xFFFF)), builder.lshr(halves, _all(sums.type, 16))
    return builder.add(sums, builder.add(low, high))


def _all(vector: ir.VectorType, value: int) -> ir.Constant:
    return vector([value] * vector.count)


INSTRUCTIONS = [
    Instruction("+avx512vnni", 16, _vnni, "x86.avx512.vpdpbusd.512"),
    Instruction("+avxvnni", 8, _vnni, "x86.avx512.vpdpbusd.256"),
    Instruction("+avx2", 8, _by_pairs, ("x86.avx2.pmadd.ub.sw", "x86.avx2.pmadd.wd")),
    Instruction("+ssse3", 4, _by_pairs, ("x86.ssse3.pmadd.ub.sw.128", "x86.sse2.pmadd.wd")),
    Instruction("+dotprod", 4, _udot, "aarch64.neon.udot.v4i32.v16i8"),
    Instruction("", 4, _plain, None),
]
"""The quickest first. The last needs no feature."""


def instruction_for(features: str) -> Instruction:
    """The quickest for a processor whose features are listed as LLVM does, such as "+avx2,-avx512f"."""
    return next(each for each in INSTRUCTIONS if each.feature in ["", *features.split(",")])


def write_tile(builder: ir.IRBuilder, instruction: Instruction, rows: ir.Value, panel: ir.Value, dots: list) -> None:
    """Write the code that multiplies ROWS descriptors with a panel. The values point to words."""
    vector = ir.VectorType(_INT, instruction.lanes)

    def vector_at(words: ir.Value, *offsets: ir.Value) -> ir.Value:
        for offset in offsets:
            words = builder.gep(words, [offset])
        return builder.bitcast(words, vector.as_pointer())

    # Two vectors of columns at a time: their eight sums and the operands fit the 16 registers of any processor.
    sides = (0, instruction.lanes)
    with cgutils.for_range_slice(builder, _INT(0), _INT(PANEL), _INT(2 * instruction.lanes), _INT) as (first, _):
        sums = {(row, side): _all(vector, 0) for row in range(ROWS) for side in sides}
        for word in range(WORDS):
            columns = {
                side: builder.load(vector_at(panel, first, _INT(word * PANEL + side)), align=4) for side in sides
            }
            for row in range(ROWS):
                value = builder.load(builder.gep(rows, [_INT(row * WORDS + word)]))
                spread = builder.insert_element(_all(vector, 0), value, _INT(0))
                spread = builder.shuffle_vector(spread, spread, _all(vector, 0))
                for side in sides:
                    sums[row, side] = instruction.add(builder, instruction.name, sums[row, side], columns[side], spread)
        for (row, side), total in sums.items():
            builder.store(total, vector_at(dots[row], first, _INT(side)), align=4)


@intrinsic
def _tile(_typing: Any, rows: Any, panel: Any, dots: Any, column: Any) -> Any:
    def write(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> None:
        rows, panel, dots = (context.make_array(signature.args[n])(context, builder, values[n]) for n in range(3))
        width, first = builder.extract_value(dots.shape, 1), builder.gep(dots.data, [values[3]])
        starts = [builder.gep(first, [builder.mul(width, width.type(row))]) for row in range(ROWS)]
        _, _, features = context.codegen().magic_tuple()
        write_tile(builder, instruction_for(features), rows.data, panel.data, starts)

    return types.void(rows, panel, dots, types.intp), write


@helper
def multiply(rows: np.ndarray, panels: np.ndarray, dots: np.ndarray) -> None:
    """Fill `dots` (ROWS, at least the panels' columns) with the products of the first ROWS of `rows` (n, WORDS).

    All three are contiguous int32 arrays, and nothing checks their bounds.
    """
    for panel in range(len(panels)):
        _tile(rows, panels[panel], dots, panel * PANEL)  # type: ignore[call-arg]


@helper
def gather(words: np.ndarray, chosen: np.ndarray, rows: np.ndarray) -> None:
    """Copy some descriptors to the start of `rows`. A loop this short lets the processor fetch many at once."""
    for i in range(len(chosen)):
        for word in range(WORDS):
            rows[i, word] = words[uintp(chosen[i]), word]


def empty(*shape: int) -> np.ndarray:
    """An int32 array that starts on a cache line. A vector that straddles two takes twice as long to load."""
    size = math.prod(shape)
    room = np.empty(size + 16, np.int32)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


def panels_of(descriptors: np.ndarray) -> np.ndarray:
    """(..., n, 64) uint8 as (..., panels, WORDS, PANEL) int32, filled up with zeros."""
    *outer, count, _ = descriptors.shape
    padded = np.zeros((*outer, count + -count % PANEL, DESCRIPTOR_LENGTH), np.uint8)
    padded[..., :count, :] = descriptors
    turned = padded.view(np.int32).reshape(*outer, -1, PANEL, WORDS).swapaxes(-1, -2)
    panels = empty(*turned.shape)
    panels[...] = turned
    return panels
