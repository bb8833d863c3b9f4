"""Operations across the lanes, most of which turn a block into one number."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types

from cs233fast._core.compile.numba_hooks import cgutils
from cs233fast._core.simd.block import (
    INT32,
    INT64,
    BlockType,
    each_cell,
    larger,
    operation,
    transposed,
)


def _at_most(builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered("<=", a, b)


@operation
def any_reaches(_: Any, block: Any, floors: Any) -> Any:
    """Return whether any number of a block is at least its row's entry in the column `floors`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        reached = []
        for row in range(block.rows):
            vectors = (block.cell(builder, values[0], row, v) for v in range(block.vectors))
            largest = reduce(lambda a, b: larger(builder, a, b), vectors)
            reached.append(_at_most(builder, floors.cell(builder, values[1], row, 0), largest))
        lanes = builder.bitcast(reduce(builder.or_, reached), ir.IntType(block.lanes))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return types.boolean(block, floors), generate


def _fold_vector(combine: Callable[..., Any], builder: Any, lanes: Any) -> Any:
    step = count = lanes.type.count
    while step := step // 2:
        partners = ir.VectorType(INT32, count)([lane ^ step for lane in range(count)])
        lanes = combine(builder, lanes, builder.shuffle_vector(lanes, lanes, partners))
    return builder.extract_element(lanes, INT32(0))


def _fold(combine: Callable[..., Any], a: BlockType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = (a.cell(builder, values[0], *cell) for cell in a.cells())
        return _fold_vector(combine, builder, reduce(lambda x, y: combine(builder, x, y), vectors))

    return a.dtype(a), generate


@operation
def largest_lane(_: Any, a: Any) -> Any:
    """Return the largest number in a block."""
    return _fold(larger, a)


@operation
def sum_of_lanes(_: Any, a: Any) -> Any:
    return _fold(ir.IRBuilder.fadd, a)


@operation
def sums_by_row(_: Any, a: Any) -> Any:
    """Return a tuple of each row's sum, for a block that is one vector wide."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = (a.cell(builder, values[0], row, 0) for row in range(a.rows))
        return cgutils.pack_array(
            builder, [_fold_vector(ir.IRBuilder.fadd, builder, row) for row in rows]
        )

    return types.UniTuple(a.dtype, a.rows)(a), generate


@operation
def add_along_rows(_: Any, totals: Any, square: Any) -> Any:
    """Add row i of a square block, from left to right, to lane i of the vector `totals`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [square.cell(builder, values[1], row, 0) for row in range(square.rows)]
        total = reduce(
            builder.fadd, transposed(builder, rows), totals.cell(builder, values[0], 0, 0)
        )
        return cgutils.pack_array(builder, [total])

    return totals(totals, square), generate


@operation
def lanes_at_most(_: Any, a: Any, b: Any) -> Any:
    """Compare two blocks of one row. Return an integer whose bit i says that a[i] <= b[i]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = INT64(0)
        for vector, flags in enumerate(each_cell(_at_most, builder, (a, b), values)):
            bits = builder.zext(builder.bitcast(flags, ir.IntType(a.lanes)), INT64)
            mask = builder.or_(mask, builder.shl(bits, INT64(vector * a.lanes)))
        return mask

    return types.int64(a, b), generate


@operation
def lowest_lane(_: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit of a mask that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate
