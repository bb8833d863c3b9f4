"""The type of a block, and what all its operations share."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from cs233fast._core.compile.numba_hooks import cgutils
from cs233fast._core.compile.target import VECTOR_BITS

Block = Any  # a value of BlockType; it exists only inside compiled code

INT32, INT64 = ir.IntType(32), ir.IntType(64)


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
        vector = builder.insert_element(self.vector(ir.Undefined), number, INT32(0))
        return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, self.lanes)(None))


class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: BlockType) -> None:
        super().__init__(manager, block, ir.ArrayType(block.vector, block.rows * block.vectors))


register_model(BlockType)(_BlockModel)


def operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(definition)
    return compiled


@operation
def width_of(_: Any, block: Any) -> Any:
    """Return how many numbers a block has in each row, as a constant."""
    return types.int64(block), lambda *_: INT64(block.width)


@operation
def keep_rolled(_: Any) -> Any:
    """Keep the enclosing loop from being unrolled, by a convergent call that emits no code."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        nothing = ir.FunctionType(ir.VoidType(), [])
        marker = cgutils.get_or_insert_function(builder.module, nothing, "llvm.sideeffect")
        builder.call(marker, [], attrs=["convergent"])

    return types.none(), generate


def larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def broadcast(*blocks: BlockType) -> BlockType:
    rows, vectors = max(b.rows for b in blocks), max(b.vectors for b in blocks)
    return BlockType(blocks[0].dtype, rows, vectors)


def each_cell(emit: Callable[..., Any], builder: Any, blocks: Any, values: Any) -> list[Any]:
    operands = list(zip(blocks, values, strict=True))
    return [
        emit(builder, *(block.cell(builder, value, *cell) for block, value in operands))
        for cell in broadcast(*blocks).cells()
    ]


def elementwise(emit: Callable[..., Any], *blocks: BlockType) -> Any:
    """Define an operation by what it emits for one vector of each operand."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, each_cell(emit, builder, blocks, values))

    return broadcast(*blocks)(*blocks), generate


def transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose as many vectors as each has lanes, by rounds of perfect shuffles."""
    lanes, half = len(rows), len(rows) // 2

    def woven(a: Any, b: Any, first: int) -> Any:
        positions = [first + lane // 2 + lane % 2 * lanes for lane in range(lanes)]
        return builder.shuffle_vector(a, b, ir.VectorType(INT32, lanes)(positions))

    for _ in range(half.bit_length()):
        rows = [woven(rows[i], rows[i + half], first) for i in range(half) for first in (0, half)]
    return rows


def pointer(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, length: int = 1
) -> Any:
    """Return a pointer to `length` elements of an array, from a flat offset on."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (offset, builder.add(offset, INT64(length - 1))):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.gep(fields.data, [offset], inbounds=True)


def vector_pointer(builder: Any, first: Any, offset: int, lanes: int, scalar: Any) -> Any:
    address = builder.gep(first, [INT64(offset)], inbounds=True)
    return builder.bitcast(address, ir.VectorType(scalar, lanes).as_pointer())
