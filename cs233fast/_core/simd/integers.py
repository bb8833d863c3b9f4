"""Operations on small integers. A block keeps its float type, and only carries their bits.

The products need a target that `HAS_INTEGER_TILES`. On any other they compile, and do nothing.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from cs233fast._core.compile.numba_hooks import cgutils
from cs233fast._core.compile.target import BYTE_DIFFERENCES, PAIR_PRODUCT, QUAD_PRODUCT, VECTOR_BITS
from cs233fast._core.simd.block import INT32, elementwise, operation


def _vector_of(bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), VECTOR_BITS // bits)


def _call(builder: Any, instruction: str, operand_bits: int, sum_bits: int, *values: Any) -> Any:
    operands = _vector_of(operand_bits)
    signature = ir.FunctionType(_vector_of(sum_bits), [operands] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{instruction}")
    return builder.call(function, [builder.bitcast(each, operands) for each in values])


def _accumulating(instruction: str | None, operand_bits: int, sum_bits: int) -> Callable[..., Any]:
    def emit(builder: Any, x: Any, y: Any, total: Any) -> Any:
        if instruction is None:
            return total
        terms = _call(builder, instruction, operand_bits, sum_bits, x, y)
        return builder.bitcast(builder.add(builder.bitcast(total, terms.type), terms), total.type)

    return emit


_add_pairs = _accumulating(PAIR_PRODUCT, 16, 32)


@operation
def pair_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Read each 32 bits of a and b as two int16, and add both products to the int32 in c.

    With VNNI, LLVM fuses the two instructions.
    """
    return elementwise(_add_pairs, a, b, c)


@operation
def quad_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Read each 32 bits of a and b as four unsigned bytes, and add each `a * (b - 128)` to c.

    VNNI wants one side signed, hence the 128. Without VNNI the sums are the same, but no faster
    than those of int16.
    """
    shorts = _vector_of(16)

    def emit(builder: Any, x: Any, y: Any, total: Any) -> Any:
        x, y = builder.bitcast(x, shorts), builder.xor(builder.bitcast(y, shorts), shorts(0x8080))
        if QUAD_PRODUCT:
            return builder.bitcast(_call(builder, QUAD_PRODUCT, 32, 32, total, x, y), total.type)
        eight = shorts(8)
        for left, right in (x, y), (builder.shl(x, eight), builder.shl(y, eight)):
            total = _add_pairs(
                builder, builder.lshr(left, eight), builder.ashr(right, eight), total
            )
        return total

    return elementwise(emit, a, b, c)


@operation
def add_byte_gaps(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Read each 64 bits of a and b as unsigned bytes, and add their eight distances to c."""
    return elementwise(_accumulating(BYTE_DIFFERENCES, 8, 64), a, b, c)


def _choosing(comparison: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        left, right = (builder.bitcast(each, _vector_of(16)) for each in (x, y))
        chosen = builder.select(builder.icmp_signed(comparison, left, right), left, right)
        return builder.bitcast(chosen, x.type)

    return emit


@operation
def short_minimum(_: Any, a: Any, b: Any) -> Any:
    return elementwise(_choosing("<"), a, b)


@operation
def short_maximum(_: Any, a: Any, b: Any) -> Any:
    return elementwise(_choosing(">"), a, b)


@operation
def interleave_bytes(_: Any, a: Any, b: Any, lows: Any) -> Any:
    """Put the int16 of `a - lows` and of `b - lows`, which must fit bytes, side by side."""

    def emit(builder: Any, *vectors: Any) -> Any:
        x, y, low = (builder.bitcast(each, _vector_of(16)) for each in vectors)
        upper = builder.shl(builder.sub(y, low), low.type(8))
        return builder.bitcast(builder.or_(builder.sub(x, low), upper), vectors[0].type)

    return elementwise(emit, a, b, lows)


@operation
def from_integers(_: Any, a: Any) -> Any:
    """Convert int32 sums to the block's dtype. A float64 lane holds two, which are added."""

    def emit(builder: Any, bits: Any) -> Any:
        words = builder.bitcast(bits, _vector_of(32))
        if a.lanes == words.type.count:
            return builder.sitofp(words, a.vector)
        # Shuffles would become vphaddd, which confines a tile's sums to 16 of AVX-512's registers.
        pairs = builder.bitcast(bits, _vector_of(64))
        sums = builder.add(pairs, builder.lshr(pairs, pairs.type(32)))
        return builder.sitofp(builder.trunc(sums, ir.VectorType(INT32, a.lanes)), a.vector)

    return elementwise(emit, a)
