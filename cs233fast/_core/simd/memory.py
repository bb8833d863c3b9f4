"""Making, loading and storing blocks. Offsets are flat, into C-ordered arrays.

They are bounds-checked only under NUMBA_BOUNDSCHECK=1.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from cs233fast._core.compile.numba_hooks import cgutils
from cs233fast._core.compile.target import VECTOR_BITS, VECTORS_PER_LINE
from cs233fast._core.simd.block import (
    INT32,
    INT64,
    BlockType,
    operation,
    pointer,
    transposed,
    vector_pointer,
)


@operation
def offsets_of(_: Any, rows: Any, first: Any, stop: Any, stride: Any, height: Any) -> Any:
    """Return `height` of `rows` from `first` on, times `stride`, repeating the last before `stop`.

    `height` must be a constant: it sets the number of rows in the blocks that follow.
    """
    if not isinstance(height, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, start, end, step, _ = values
        last = builder.sub(end, INT64(1))
        offsets = []
        for row in range(height.literal_value):
            position = builder.add(start, INT64(row))
            position = builder.select(builder.icmp_signed("<", position, last), position, last)
            number = builder.load(pointer(context, builder, rows, array, position))
            offsets.append(builder.mul(number, step))
        return cgutils.pack_array(builder, offsets)

    result = types.UniTuple(types.int64, height.literal_value)
    return result(rows, types.int64, types.int64, types.int64, height), generate


@operation
def zeros(_: Any, like: Any, offsets: Any, vectors: Any) -> Any:
    """Return a zero block with the dtype of `like`: a row per offset, of a constant `vectors`."""
    if not isinstance(vectors, types.IntegerLiteral):
        return None
    block = BlockType(like.dtype, len(offsets), vectors.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant_null(block)

    return block(like, offsets, vectors), generate


def _load(block: BlockType, array: Any) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offset = builder.mul(values[1], INT64(block.width))
        first = pointer(context, builder, array, values[0], offset, block.width)
        stored = context.get_data_type(array.dtype)
        vectors = []
        for vector in range(block.vectors):
            address = vector_pointer(builder, first, vector * block.lanes, block.lanes, stored)
            vectors.append(builder.fpext(builder.load(address, align=1), block.vector))
        return cgutils.pack_array(builder, vectors)

    return generate


@operation
def line(_: Any, array: Any, number: Any, like: Any) -> Any:
    """Load line `number` of an array of lines, with the dtype and width of the block `like`.

    If `like` is an array, the line has its dtype and the full width.
    """
    block = BlockType(like.dtype, 1, getattr(like, "vectors", VECTORS_PER_LINE))
    return block(array, types.int64, like), _load(block, array)


@operation
def vector(_: Any, array: Any, number: Any) -> Any:
    """Load vector `number` of an array of vectors."""
    block = BlockType(array.dtype, 1, 1)
    return block(array, types.int64), _load(block, array)


@operation
def column(_: Any, array: Any, offsets: Any, shift: Any) -> Any:
    """Load the numbers at each of `offsets` plus `shift`, one to a row."""
    block = BlockType(array.dtype, len(offsets), 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for offset in cgutils.unpack_tuple(builder, values[1]):
            address = pointer(context, builder, array, values[0], builder.add(offset, values[2]))
            vectors.append(block.spread(builder, builder.load(address)))
        return cgutils.pack_array(builder, vectors)

    return block(array, offsets, types.int64), generate


@operation
def splat(_: Any, number: Any) -> Any:
    """Return a block that broadcasts one number against any other."""
    block = BlockType(number, 1, 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, [block.spread(builder, values[0])])

    return block(number), generate


@operation
def store(_: Any, array: Any, offset: Any, stride: Any, block: Any) -> Any:
    """Store a block's lines `stride` apart, from `offset` on."""
    if array.dtype != block.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for row, vector in block.cells():
            start = builder.add(values[1], builder.mul(values[2], INT64(row)))
            first = pointer(context, builder, array, values[0], start, block.width)
            lanes, scalar = block.lanes, block.vector.element
            address = vector_pointer(builder, first, vector * lanes, lanes, scalar)
            builder.store(block.cell(builder, values[3], row, vector), address, align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64, block), generate


def _masked(context: Any, builder: Any, array: Any, values: Any, stored: Any = None) -> Any:
    """Emit a masked load, or a store of `stored`. `values` are an array, offset and count."""
    lanes, count = VECTOR_BITS // 64, values[2]
    vector = ir.VectorType(context.get_data_type(array.dtype), lanes)
    counts = ir.VectorType(INT32, lanes)
    count = builder.select(builder.icmp_signed("<", count, INT64(lanes)), count, INT64(lanes))
    if context.enable_boundscheck:
        last = builder.add(values[1], builder.sub(count, INT64(1)))
        pointer(context, builder, array, values[0], last)
    address = builder.bitcast(pointer(context, builder, array, *values[:2]), vector.as_pointer())
    limit = builder.insert_element(counts(None), builder.trunc(count, INT32), INT32(0))
    limits = builder.shuffle_vector(limit, limit, counts(None))
    position = [address, INT32(1), builder.icmp_signed("<", counts(list(range(lanes))), limits)]
    if stored is None:
        name, result, arguments = "load", vector, [*position, vector(None)]
    else:
        name = "store"
        result = ir.VoidType()
        arguments = [builder.fptrunc(stored, vector), *position]
    symbol = f"llvm.masked.{name}.v{lanes}{vector.element.intrinsic_name}.p0"
    function_type = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, symbol), arguments
    )


@operation
def load_some(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Load a float64 vector from `offset` on. Lanes from `count` on are 0, and are not read."""
    block = BlockType(types.float64, 1, 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = _masked(context, builder, array, values)
        return cgutils.pack_array(builder, [builder.fpext(loaded, block.vector)])

    return block(array, types.int64, types.int64), generate


@operation
def load_rows(_: Any, array: Any, offsets: Any, shift: Any, count: Any) -> Any:
    """Do `load_some` at each of `offsets` plus `shift`, one to a row."""
    block = BlockType(types.float64, len(offsets), 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for offset in cgutils.unpack_tuple(builder, values[1]):
            position = values[0], builder.add(offset, values[2]), values[3]
            vectors.append(builder.fpext(_masked(context, builder, array, position), block.vector))
        return cgutils.pack_array(builder, vectors)

    return block(array, offsets, types.int64, types.int64), generate


@operation
def store_some(_: Any, array: Any, offset: Any, count: Any, block: Any) -> Any:
    """Store the first `count` lanes of a float64 vector, rounded to the array's dtype."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored, whole = block.cell(builder, values[3], 0, 0), INT64(block.lanes)
        # A masked store is several times slower on AMD, so a constant mask lets LLVM drop it.
        with builder.if_else(builder.icmp_signed(">=", values[2], whole), True) as (full, partial):
            with full:
                _masked(context, builder, array, (*values[:2], whole), stored)
            with partial:
                _masked(context, builder, array, values, stored)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64, block), generate


@operation
def copy_transposed(_: Any, source: Any, offsets: Any, shift: Any, target: Any, lane: Any) -> Any:
    """Copy the bits of a square with a side of LANES64, or as much as lies in the source's rows.

    The square starts at column `shift` of the rows at `offsets`. It goes to the same lines of the
    panel `target`, from `lane` on.
    """
    if source.dtype != target.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, starts, first, panel, left = values
        shape = context.make_array(target)(context, builder, panel).shape
        n_features, width = cgutils.unpack_tuple(builder, shape)
        count = builder.sub(n_features, first)
        vectors = [
            _masked(context, builder, source, (rows, builder.add(start, first), count))
            for start in cgutils.unpack_tuple(builder, starts)
        ]
        for j, vector in enumerate(transposed(builder, vectors)):
            with builder.if_then(builder.icmp_signed("<", INT64(j), count), likely=True):
                position = builder.add(builder.mul(builder.add(first, INT64(j)), width), left)
                address = pointer(context, builder, target, panel, position, len(vectors))
                builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(source, offsets, types.int64, target, types.int64), generate


def _word(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    address = pointer(context, builder, array_type, array, offset, 4)
    return builder.load(builder.bitcast(address, INT32.as_pointer()), align=1)


@operation
def word_at(_: Any, array: Any, offset: Any) -> Any:
    """Load the four bytes from `offset` on, as a little-endian integer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(_word(context, builder, array, *values), INT64)

    return types.int64(array, types.int64), generate


@operation
def masked_words(_: Any, array: Any, offsets: Any, shift: Any, masks: Any) -> Any:
    """Return a float64 vector of `word_at` each of `offsets` plus `shift`, under its mask."""
    block = BlockType(types.float64, 1, 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = bits = ir.VectorType(INT32, block.lanes)(ir.Undefined)
        for lane in range(block.lanes):
            offset, mask = (builder.extract_value(values[i], lane) for i in (1, 3))
            word = _word(context, builder, array, values[0], builder.add(offset, values[2]))
            words = builder.insert_element(words, word, INT32(lane))
            bits = builder.insert_element(bits, builder.trunc(mask, INT32), INT32(lane))
        return cgutils.pack_array(
            builder, [builder.sitofp(builder.and_(words, bits), block.vector)]
        )

    return block(array, offsets, types.int64, masks), generate


@operation
def bytes_at(_: Any, array: Any, offset: Any) -> Any:
    """Return a float64 vector of the unsigned bytes from `offset` on."""
    block = BlockType(types.float64, 1, 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = pointer(context, builder, array, values[0], values[1], block.lanes)
        loaded = builder.load(
            vector_pointer(builder, first, 0, block.lanes, ir.IntType(8)), align=1
        )
        return cgutils.pack_array(builder, [builder.uitofp(loaded, block.vector)])

    return block(array, types.int64), generate


@operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching the cache line at `offset`, so that a later read need not wait for it.

    A prefetch cannot fault, so the offset may lie outside the array.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, INT32(0), INT32(3), INT32(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.none(array, types.int64), generate
