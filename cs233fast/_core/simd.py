"""A thin vector layer: small matrices that live in registers.

A block is a grid of native vectors. A *line* is one row of them, read from consecutive memory; a
*column* holds one number per row, repeated across the lanes. Operations broadcast lines against
columns as NumPy does, so a tile is written once for every vector width.

Explicit vector types are needed because LLVM's auto-vectoriser stops at 256 bits. This is the only
module that emits LLVM. Its loads and stores take flat offsets into C-ordered arrays, and are
bounds-checked only under NUMBA_BOUNDSCHECK=1.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from cs233fast._core.target import PAIR_PRODUCT, VECTOR_BITS, VECTORS_PER_LINE

Block = Any  # a value of BlockType; it exists only inside compiled code

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class BlockType(types.Type):
    def __init__(self, dtype: Any, rows: int, vectors: int) -> None:
        self.dtype, self.rows, self.vectors = dtype, rows, vectors
        self.lanes = VECTOR_BITS // dtype.bitwidth
        self.width = vectors * self.lanes
        scalar = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.vector = ir.VectorType(scalar, self.lanes)
        super().__init__(f"Block({dtype}, {rows}, {vectors})")

    def cells(self) -> list[tuple[int, int]]:
        return [(row, vector) for row in range(self.rows) for vector in range(self.vectors)]

    def cell(self, builder: Any, block: Any, row: int, vector: int) -> Any:
        """Return one vector of a block. The remainders broadcast an axis of length one."""
        return builder.extract_value(block, row % self.rows * self.vectors + vector % self.vectors)

    def spread(self, builder: Any, number: Any) -> Any:
        """Return a vector with `number` in every lane."""
        vector = builder.insert_element(self.vector(ir.Undefined), number, _INT32(0))
        return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, self.lanes)(None))


class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: BlockType) -> None:
        super().__init__(manager, block, ir.ArrayType(block.vector, block.rows * block.vectors))


register_model(BlockType)(_BlockModel)


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(definition)
    return compiled


def _address(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, length: int = 1
) -> Any:
    """Return a pointer to `length` elements of an array, from a flat offset on."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (offset, builder.add(offset, _INT64(length - 1))):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.gep(fields.data, [offset], inbounds=True)


def _vector_address(builder: Any, first: Any, offset: int, lanes: int, scalar: Any) -> Any:
    address = builder.gep(first, [_INT64(offset)], inbounds=True)
    return builder.bitcast(address, ir.VectorType(scalar, lanes).as_pointer())


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *vectors: Any) -> Any:
        vector = vectors[0].type
        symbol = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        function_type = ir.FunctionType(vector, [vector] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
        return builder.call(function, vectors)

    return call


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _broadcast(*blocks: BlockType) -> BlockType:
    rows, vectors = max(b.rows for b in blocks), max(b.vectors for b in blocks)
    return BlockType(blocks[0].dtype, rows, vectors)


def _each_cell(emit: Callable[..., Any], builder: Any, blocks: Any, values: Any) -> list[Any]:
    operands = list(zip(blocks, values, strict=True))
    return [
        emit(builder, *(block.cell(builder, value, *cell) for block, value in operands))
        for cell in _broadcast(*blocks).cells()
    ]


def _elementwise(emit: Callable[..., Any], *blocks: BlockType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, _each_cell(emit, builder, blocks, values))

    return _broadcast(*blocks)(*blocks), generate


@_intrinsic
def offsets_of(_: Any, rows: Any, first: Any, stop: Any, stride: Any, height: Any) -> Any:
    """Return `height` of `rows` from `first` on, times `stride`, repeating the last before `stop`.

    `height` must be a constant: it sets the number of rows in the blocks that follow.
    """
    if not isinstance(height, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, start, end, step, _ = values
        last = builder.sub(end, _INT64(1))
        offsets = []
        for row in range(height.literal_value):
            place = builder.add(start, _INT64(row))
            place = builder.select(builder.icmp_signed("<", place, last), place, last)
            number = builder.load(_address(context, builder, rows, array, place))
            offsets.append(builder.mul(number, step))
        return cgutils.pack_array(builder, offsets)

    result = types.UniTuple(types.int64, height.literal_value)
    return result(rows, types.int64, types.int64, types.int64, height), generate


@_intrinsic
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
        offset = builder.mul(values[1], _INT64(block.width))
        first = _address(context, builder, array, values[0], offset, block.width)
        stored = context.get_data_type(array.dtype)
        vectors = []
        for vector in range(block.vectors):
            address = _vector_address(builder, first, vector * block.lanes, block.lanes, stored)
            vectors.append(builder.fpext(builder.load(address, align=1), block.vector))
        return cgutils.pack_array(builder, vectors)

    return generate


@_intrinsic
def line(_: Any, array: Any, number: Any, like: Any) -> Any:
    """Load line `number` of an array of lines, with the dtype and width of the block `like`.

    If `like` is an array, the line has its dtype and the full width.
    """
    block = BlockType(like.dtype, 1, getattr(like, "vectors", VECTORS_PER_LINE))
    return block(array, types.int64, like), _load(block, array)


@_intrinsic
def vector(_: Any, array: Any, number: Any) -> Any:
    """Load vector `number` of an array of vectors."""
    block = BlockType(array.dtype, 1, 1)
    return block(array, types.int64), _load(block, array)


@_intrinsic
def column(_: Any, array: Any, offsets: Any, shift: Any) -> Any:
    """Load the numbers at each of `offsets` plus `shift`, one to a row."""
    block = BlockType(array.dtype, len(offsets), 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for offset in cgutils.unpack_tuple(builder, values[1]):
            address = _address(context, builder, array, values[0], builder.add(offset, values[2]))
            vectors.append(block.spread(builder, builder.load(address)))
        return cgutils.pack_array(builder, vectors)

    return block(array, offsets, types.int64), generate


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    """Return a block that broadcasts one number against any other."""
    block = BlockType(number, 1, 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, [block.spread(builder, values[0])])

    return block(number), generate


@_intrinsic
def store(_: Any, array: Any, offset: Any, stride: Any, block: Any) -> Any:
    """Store a block's lines `stride` apart, from `offset` on."""
    if array.dtype != block.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for row, vector in block.cells():
            start = builder.add(values[1], builder.mul(values[2], _INT64(row)))
            first = _address(context, builder, array, values[0], start, block.width)
            lanes, scalar = block.lanes, block.vector.element
            address = _vector_address(builder, first, vector * lanes, lanes, scalar)
            builder.store(block.cell(builder, values[3], row, vector), address, align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64, block), generate


def _masked(context: Any, builder: Any, array: Any, values: Any, stored: Any = None) -> Any:
    """Emit a masked load, or a store of `stored`. `values` are an array, offset and count."""
    lanes, count = VECTOR_BITS // 64, values[2]
    vector, counts = (
        ir.VectorType(context.get_data_type(array.dtype), lanes),
        ir.VectorType(_INT32, lanes),
    )
    count = builder.select(builder.icmp_signed("<", count, _INT64(lanes)), count, _INT64(lanes))
    if context.enable_boundscheck:
        _address(
            context,
            builder,
            array,
            values[0],
            builder.add(values[1], builder.sub(count, _INT64(1))),
        )
    address = builder.bitcast(_address(context, builder, array, *values[:2]), vector.as_pointer())
    limit = builder.insert_element(counts(None), builder.trunc(count, _INT32), _INT32(0))
    limits = builder.shuffle_vector(limit, limit, counts(None))
    place = [address, _INT32(1), builder.icmp_signed("<", counts(list(range(lanes))), limits)]
    if stored is None:
        name, result, arguments = "load", vector, [*place, vector(None)]
    else:
        name, result, arguments = "store", ir.VoidType(), [builder.fptrunc(stored, vector), *place]
    symbol = f"llvm.masked.{name}.v{lanes}{vector.element.intrinsic_name}.p0"
    function_type = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, symbol), arguments
    )


@_intrinsic
def load_some(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Load a float64 vector from `offset` on. Lanes from `count` on are 0, and are not read."""
    block = BlockType(types.float64, 1, 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = _masked(context, builder, array, values)
        return cgutils.pack_array(builder, [builder.fpext(loaded, block.vector)])

    return block(array, types.int64, types.int64), generate


@_intrinsic
def store_some(_: Any, array: Any, offset: Any, count: Any, block: Any) -> Any:
    """Store the first `count` lanes of a float64 vector, rounded to the array's dtype."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _masked(context, builder, array, values, block.cell(builder, values[3], 0, 0))
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64, block), generate


@_intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(ir.IRBuilder.fadd, a, b)


@_intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(ir.IRBuilder.fsub, a, b)


@_intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(ir.IRBuilder.fmul, a, b)


@_intrinsic
def divide(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(ir.IRBuilder.fdiv, a, b)


@_intrinsic
def low_bits_as_exponent(_: Any, a: Any) -> Any:
    """Return the float64 powers of two whose exponent fields are the lowest bits of a's lanes."""

    def emit(builder: Any, x: Any) -> Any:
        words = ir.VectorType(_INT64, a.lanes)
        shifted = builder.shl(builder.bitcast(x, words), words([52] * a.lanes))
        return builder.bitcast(shifted, a.vector)

    return _elementwise(emit, a)


@_intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching the cache line at `offset`, so that a later read need not wait for it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused where the CPU can."""
    return _elementwise(_llvm("fmuladd"), a, b, c)


@_intrinsic
def pair_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Read each lane of a and b as two int16, and add both products to the int32 in c.

    The lanes keep their float32 type and only carry the bits. Needs the target's PAIR_PRODUCT.
    """

    def emit(builder: Any, x: Any, y: Any, total: Any) -> Any:
        if PAIR_PRODUCT is None:  # never reached at run time, but it must compile
            return total
        words, halves = ir.VectorType(_INT32, a.lanes), ir.VectorType(ir.IntType(16), 2 * a.lanes)
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(words, [halves] * 2), f"llvm.x86.{PAIR_PRODUCT}"
        )
        sums = builder.call(function, [builder.bitcast(x, halves), builder.bitcast(y, halves)])
        # With VNNI, LLVM fuses the two instructions.
        return builder.bitcast(builder.add(builder.bitcast(total, words), sums), a.vector)

    return _elementwise(emit, a, b, c)


@_intrinsic
def from_integers(_: Any, a: Any) -> Any:
    """Convert the int32 sums of `pair_multiply_add` to float32."""

    def emit(builder: Any, bits: Any) -> Any:
        return builder.sitofp(builder.bitcast(bits, ir.VectorType(_INT32, a.lanes)), a.vector)

    return _elementwise(emit, a)


@_intrinsic
def stretch(_: Any, a: Any, like: Any) -> Any:
    """Broadcast a block to the shape of another."""
    return _elementwise(lambda builder, x, y: x, a, like)


@_intrinsic
def where_above(_: Any, a: Any, b: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any, first: Any, second: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", x, y), first, second)

    return _elementwise(emit, a, b, chosen, otherwise)


@_intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), x, y)

    return _elementwise(emit, a, b)


@_intrinsic
def magnitude(_: Any, a: Any) -> Any:
    return _elementwise(_llvm("fabs"), a)


@_intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(_larger, a, b)


def _at_most(builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered("<=", a, b)


@_intrinsic
def any_reaches(_: Any, block: Any, floors: Any) -> Any:
    """Return whether any number of a block is at least its row's entry in the column `floors`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        reached = []
        for row in range(block.rows):
            vectors = (block.cell(builder, values[0], row, v) for v in range(block.vectors))
            largest = reduce(lambda a, b: _larger(builder, a, b), vectors)
            reached.append(_at_most(builder, floors.cell(builder, values[1], row, 0), largest))
        lanes = builder.bitcast(reduce(builder.or_, reached), ir.IntType(block.lanes))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return types.boolean(block, floors), generate


def _fold(combine: Callable[..., Any], a: BlockType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = (a.cell(builder, values[0], *cell) for cell in a.cells())
        lanes, step = reduce(lambda x, y: combine(builder, x, y), vectors), a.lanes
        while step := step // 2:
            partners = ir.VectorType(_INT32, a.lanes)([lane ^ step for lane in range(a.lanes)])
            lanes = combine(builder, lanes, builder.shuffle_vector(lanes, lanes, partners))
        return builder.extract_element(lanes, _INT32(0))

    return a.dtype(a), generate


@_intrinsic
def largest_lane(_: Any, a: Any) -> Any:
    """Return the largest number in a block."""
    return _fold(_larger, a)


@_intrinsic
def sum_of_lanes(_: Any, a: Any) -> Any:
    return _fold(ir.IRBuilder.fadd, a)


@_intrinsic
def lanes_at_most(_: Any, a: Any, b: Any) -> Any:
    """Compare two blocks of one row. Return an integer whose bit i says that a[i] <= b[i]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = _INT64(0)
        for vector, flags in enumerate(_each_cell(_at_most, builder, (a, b), values)):
            bits = builder.zext(builder.bitcast(flags, ir.IntType(a.lanes)), _INT64)
            mask = builder.or_(mask, builder.shl(bits, _INT64(vector * a.lanes)))
        return mask

    return types.int64(a, b), generate


@_intrinsic
def lowest_lane(_: Any, mask: Any) -> Any:
    """Return the place of the lowest set bit of a mask that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate
