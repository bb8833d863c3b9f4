"""Operations on each number of a block."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from cs233fast._core.compile.numba_hooks import cgutils
from cs233fast._core.simd.block import (
    INT64,
    elementwise,
    larger,
    operation,
)


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *vectors: Any) -> Any:
        vector = vectors[0].type
        symbol = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        function_type = ir.FunctionType(vector, [vector] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
        return builder.call(function, vectors)

    return call


@operation
def add(_: Any, a: Any, b: Any) -> Any:
    return elementwise(ir.IRBuilder.fadd, a, b)


@operation
def subtract(_: Any, a: Any, b: Any) -> Any:
    return elementwise(ir.IRBuilder.fsub, a, b)


@operation
def multiply(_: Any, a: Any, b: Any) -> Any:
    return elementwise(ir.IRBuilder.fmul, a, b)


@operation
def divide(_: Any, a: Any, b: Any) -> Any:
    return elementwise(ir.IRBuilder.fdiv, a, b)


@operation
def low_bits_as_exponent(_: Any, a: Any) -> Any:
    """Return the float64 powers of two whose exponent fields are the lowest bits of a's lanes."""

    def emit(builder: Any, x: Any) -> Any:
        words = ir.VectorType(INT64, a.lanes)
        shifted = builder.shl(builder.bitcast(x, words), words([52] * a.lanes))
        return builder.bitcast(shifted, a.vector)

    return elementwise(emit, a)


@operation
def exponent_field(_: Any, a: Any) -> Any:
    """Return 2**52 plus the biased exponent of each float64 that is not negative."""

    def emit(builder: Any, x: Any) -> Any:
        words = ir.VectorType(INT64, a.lanes)
        field = builder.lshr(builder.bitcast(x, words), words([52] * a.lanes))
        return builder.bitcast(builder.or_(field, words([0x433 << 52] * a.lanes)), a.vector)

    return elementwise(emit, a)


@operation
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused where the CPU can."""
    return elementwise(_llvm("fmuladd"), a, b, c)


@operation
def add_squared_gap(_: Any, a: Any, b: Any, total: Any) -> Any:
    """Return total + (a - b)**2, unfused.

    Like the next two, it finishes one vector before the next. As separate operations, a tile's
    differences would all be held at once, which sixteen registers cannot do.
    """

    def emit(builder: Any, x: Any, y: Any, so_far: Any) -> Any:
        gap = builder.fsub(x, y)
        return builder.fadd(so_far, builder.fmul(gap, gap))

    return elementwise(emit, a, b, total)


@operation
def add_scaled_gap(_: Any, a: Any, b: Any, factor: Any, total: Any) -> Any:
    """Return total + factor * abs(a - b)."""

    def emit(builder: Any, x: Any, y: Any, by: Any, so_far: Any) -> Any:
        return _llvm("fmuladd")(builder, _llvm("fabs")(builder, builder.fsub(x, y)), by, so_far)

    return elementwise(emit, a, b, factor, total)


@operation
def larger_gap(_: Any, a: Any, b: Any, largest: Any) -> Any:
    """Return max(largest, abs(a - b))."""

    def emit(builder: Any, x: Any, y: Any, so_far: Any) -> Any:
        return larger(builder, so_far, _llvm("fabs")(builder, builder.fsub(x, y)))

    return elementwise(emit, a, b, largest)


@operation
def stretch(_: Any, a: Any, like: Any) -> Any:
    """Broadcast a block to the shape of another."""
    return elementwise(lambda builder, x, y: x, a, like)


@operation
def where_above(_: Any, a: Any, b: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any, first: Any, second: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", x, y), first, second)

    return elementwise(emit, a, b, chosen, otherwise)


@operation
def minimum(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), x, y)

    return elementwise(emit, a, b)


@operation
def magnitude(_: Any, a: Any) -> Any:
    return elementwise(_llvm("fabs"), a)


@operation
def square_root(_: Any, a: Any) -> Any:
    return elementwise(_llvm("sqrt"), a)


@operation
def maximum(_: Any, a: Any, b: Any) -> Any:
    return elementwise(larger, a, b)
