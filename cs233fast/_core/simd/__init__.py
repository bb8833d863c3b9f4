"""A thin vector layer: small matrices that live in registers.

A block is a grid of native vectors. A *line* is one row of them, read from consecutive memory; a
*column* holds one number per row, repeated across the lanes. Operations broadcast lines against
columns as NumPy does, so a tile is written once for every vector width.

Explicit vector types are needed because LLVM's auto-vectoriser stops at 256 bits. This is the only
package that emits LLVM.
"""

from cs233fast._core.simd.arithmetic import (
    add,
    add_scaled_gap,
    add_squared_gap,
    divide,
    exponent_field,
    larger_gap,
    low_bits_as_exponent,
    magnitude,
    maximum,
    minimum,
    multiply,
    multiply_add,
    square_root,
    stretch,
    subtract,
    where_above,
)
from cs233fast._core.simd.block import Block, keep_rolled, width_of
from cs233fast._core.simd.integers import add_byte_gaps, from_integers, pair_multiply_add
from cs233fast._core.simd.lanes import (
    add_along_rows,
    any_reaches,
    lanes_at_most,
    largest_lane,
    lowest_lane,
    sum_of_lanes,
    sums_by_row,
)
from cs233fast._core.simd.memory import (
    bytes_at,
    column,
    copy_transposed,
    line,
    load_rows,
    load_some,
    masked_words,
    offsets_of,
    prefetch,
    splat,
    store,
    store_some,
    vector,
    word_at,
    zeros,
)
from cs233fast._core.simd.unaligned import load, store_at, transpose_square, vector_at, vectors_at

__all__ = [
    "Block",
    "add",
    "add_along_rows",
    "add_byte_gaps",
    "add_scaled_gap",
    "add_squared_gap",
    "any_reaches",
    "bytes_at",
    "column",
    "copy_transposed",
    "divide",
    "exponent_field",
    "from_integers",
    "keep_rolled",
    "lanes_at_most",
    "larger_gap",
    "largest_lane",
    "line",
    "load",
    "load_rows",
    "load_some",
    "low_bits_as_exponent",
    "lowest_lane",
    "magnitude",
    "masked_words",
    "maximum",
    "minimum",
    "multiply",
    "multiply_add",
    "offsets_of",
    "pair_multiply_add",
    "prefetch",
    "splat",
    "square_root",
    "store",
    "store_at",
    "store_some",
    "stretch",
    "subtract",
    "sum_of_lanes",
    "sums_by_row",
    "transpose_square",
    "vector",
    "vector_at",
    "vectors_at",
    "where_above",
    "width_of",
    "word_at",
    "zeros",
]
