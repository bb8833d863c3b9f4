"""Operations on small integers. A block keeps its float type, and only carries their bits.

The products need a target that `HAS_INTEGER_TILES`. On any other they compile, and do nothing.
"""

from typing import Any

from llvmlite import ir

from cs233fast._core.compile.numba_hooks import cgutils
from cs233fast._core.compile.target import BYTE_DIFFERENCES, PAIR_PRODUCT, VECTOR_BITS
from cs233fast._core.simd.block import elementwise, operation


def _vector_of(bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), VECTOR_BITS // bits)


def _accumulating(instruction: str | None, operand_bits: int, sum_bits: int, *blocks: Any) -> Any:
    operands, sums = _vector_of(operand_bits), _vector_of(sum_bits)

    def emit(builder: Any, x: Any, y: Any, total: Any) -> Any:
        if instruction is None:
            return total
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(sums, [operands] * 2), f"llvm.x86.{instruction}"
        )
        terms = builder.call(function, [builder.bitcast(each, operands) for each in (x, y)])
        return builder.bitcast(builder.add(builder.bitcast(total, sums), terms), total.type)

    return elementwise(emit, *blocks)


@operation
def pair_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Read each 32 bits of a and b as two int16, and add both products to the int32 in c.

    With VNNI, LLVM fuses the two instructions.
    """
    return _accumulating(PAIR_PRODUCT, 16, 32, a, b, c)


@operation
def add_byte_gaps(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Read each 64 bits of a and b as unsigned bytes, and add their eight distances to c."""
    return _accumulating(BYTE_DIFFERENCES, 8, 64, a, b, c)


@operation
def from_integers(_: Any, a: Any) -> Any:
    """Convert int32 sums to the block's dtype. A float64 lane holds two, which are added."""

    def emit(builder: Any, bits: Any) -> Any:
        words = builder.bitcast(bits, _vector_of(32))
        if a.lanes == words.type.count:
            return builder.sitofp(words, a.vector)
        positions = ir.VectorType(ir.IntType(32), a.lanes)
        halves = (positions(list(range(first, 2 * a.lanes, 2))) for first in (0, 1))
        low, high = (builder.shuffle_vector(words, words, half) for half in halves)
        return builder.sitofp(builder.add(low, high), a.vector)

    return elementwise(emit, a)
