"""Blocks whose rows start at any flat offset, for matrices that share one array."""

from typing import Any

from numba import types

from cs233fast._core.compile.numba_hooks import cgutils
from cs233fast._core.simd.block import (
    INT64,
    BlockType,
    operation,
    pointer,
    transposed,
    vector_pointer,
)


def _pointers(context: Any, builder: Any, kind: Any, array: Any, starts: Any, block: Any) -> Any:
    """Return a pointer to each vector of a block, given where each of its rows starts."""
    firsts = [pointer(context, builder, kind, array, start, block.width) for start in starts]
    return [
        vector_pointer(builder, first, vector * block.lanes, block.lanes, block.vector.element)
        for first in firsts
        for vector in range(block.vectors)
    ]


def _strided(builder: Any, offset: Any, stride: Any, n_rows: int) -> list[Any]:
    return [builder.add(offset, builder.mul(stride, INT64(row))) for row in range(n_rows)]


def _shifted(builder: Any, offsets: Any, shift: Any) -> list[Any]:
    return [builder.add(offset, shift) for offset in cgutils.unpack_tuple(builder, offsets)]


def _loaded(builder: Any, pointers: list[Any]) -> Any:
    return cgutils.pack_array(builder, [builder.load(each, align=1) for each in pointers])


@operation
def load(_: Any, array: Any, offset: Any, stride: Any, like: Any) -> Any:
    """Undo `store`: load a block in the shape of `like`, from lines `stride` apart."""
    if array.dtype != like.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = _strided(builder, values[1], values[2], like.rows)
        return _loaded(builder, _pointers(context, builder, array, values[0], starts, like))

    return like(array, types.int64, types.int64, like), generate


@operation
def vector_at(_: Any, array: Any, offset: Any) -> Any:
    block = BlockType(array.dtype, 1, 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _loaded(builder, _pointers(context, builder, array, values[0], values[1:], block))

    return block(array, types.int64), generate


@operation
def vectors_at(_: Any, array: Any, offsets: Any, shift: Any) -> Any:
    """Load the vectors at each of `offsets` plus `shift`, one to a row."""
    block = BlockType(array.dtype, len(offsets), 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = _shifted(builder, values[1], values[2])
        return _loaded(builder, _pointers(context, builder, array, values[0], starts, block))

    return block(array, offsets, types.int64), generate


@operation
def store_at(_: Any, array: Any, offsets: Any, shift: Any, block: Any) -> Any:
    """Store a block's lines at each of `offsets` plus `shift`."""
    if array.dtype != block.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = _shifted(builder, values[1], values[2])
        pointers = _pointers(context, builder, array, values[0], starts, block)
        for cell, each in zip(block.cells(), pointers, strict=True):
            builder.store(block.cell(builder, values[3], *cell), each, align=1)
        return context.get_dummy_value()

    return types.none(array, offsets, types.int64, block), generate


@operation
def transpose_square(
    _: Any, array: Any, source: Any, source_stride: Any, target: Any, target_stride: Any
) -> Any:
    """Copy a square whose side is one vector from one offset to another, transposed."""
    block = BlockType(array.dtype, 1, 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def rows(offset: Any, stride: Any) -> Any:
            starts = _strided(builder, offset, stride, block.lanes)
            return _pointers(context, builder, array, values[0], starts, block)

        vectors = [builder.load(each, align=1) for each in rows(*values[1:3])]
        for vector, each in zip(transposed(builder, vectors), rows(*values[3:]), strict=True):
            builder.store(vector, each, align=1)
        return context.get_dummy_value()

    return types.none(array, *[types.int64] * 4), generate
