"""Tiles: a few rows against one panel, with the sums held in registers.

A panel is a transposed run of rows: line j holds coordinate j of each. Lanes therefore belong to
different rows, and every lane adds its terms left to right, as a scalar loop would. The rows on
the other side are read in place, through a tuple of offsets whose length is the tile's height.
"""

import numpy as np

from cs233fast._core.compile.jit import inlined
from cs233fast._core.compile.target import LANES64, VECTORS_PER_LINE
from cs233fast._core.data.arrays import Array, Indices
from cs233fast._core.simd import (
    Block,
    add,
    add_byte_gaps,
    add_scaled_gap,
    add_squared_gap,
    column,
    copy_transposed,
    from_integers,
    keep_rolled,
    larger_gap,
    line,
    multiply,
    multiply_add,
    offsets_of,
    pair_multiply_add,
    prefetch,
    quad_multiply_add,
    splat,
    stretch,
    zeros,
)

Offsets = tuple[int, ...]


@inlined
def pack_panel(points: Array, rows: Indices, first: int, panel: Array) -> None:
    """Transpose the points listed in `rows` from `first` on; spare lanes repeat the last one."""
    n_features, width = panel.shape
    for lane in range(0, width, LANES64):
        offsets = offsets_of(rows, first + lane, len(rows), n_features, LANES64)
        for j in range(0, n_features, LANES64):
            copy_transposed(points, offsets, j, panel, lane)


@inlined
def fused_products(
    rows: Array, offsets: Offsets, panel: Array, first: int, stop: int, total: Block
) -> Block:
    """Add the dot products over coordinates first..stop to `total`, at the CPU's peak rate."""
    for j in range(first, stop):
        lanes = line(panel, j, total)
        total = multiply_add(column(rows, offsets, j), lanes, total)
    return total


@inlined
def rolled_products(rows: Array, offsets: Offsets, panel: Array, zero: Block) -> Block:
    """The same over all the coordinates, for a caller whose own values crowd the registers."""
    total = zero
    for j in range(len(panel)):
        keep_rolled()  # two steps at once would spill their sums
        lanes = line(panel, j, zero)
        total = multiply_add(column(rows, offsets, j), lanes, total)
    return total


@inlined
def integer_products(rows: Array, offsets: Offsets, panel: Array, zero: Block) -> Block:
    """Return the dot products of rows whose float64 each carry four int16. They must fit int32."""
    total = zero
    for j in range(len(panel)):
        keep_rolled()
        total = pair_multiply_add(column(rows, offsets, j), line(panel, j, zero), total)
    return from_integers(total)


@inlined
def byte_products(rows: Array, offsets: Offsets, panel: Array, zero: Block) -> Block:
    """The same for eight unsigned bytes, by `quad_multiply_add`.

    A row's last two float64 are terms to add: one if it is in `rows`, and one if in the panel.
    """
    total, n_words = zero, len(panel) - 2
    for j in range(n_words):
        keep_rolled()
        total = quad_multiply_add(column(rows, offsets, j), line(panel, j, zero), total)
    products = add(from_integers(total), column(rows, offsets, n_words))
    return add(products, line(panel, n_words + 1, zero))


@inlined
def byte_differences(rows: Array, offsets: Offsets, panel: Array, zero: Block) -> Block:
    """Return `absolute_differences` of rows whose float64 each carry eight unsigned bytes."""
    total = zero
    for j in range(len(panel)):
        keep_rolled()
        total = add_byte_gaps(column(rows, offsets, j), line(panel, j, zero), total)
    return from_integers(total)


@inlined
def sketch_scores(
    packed: Array, offsets: Offsets, panel: Array, quantised: bool, zero: Block, initial: Block
) -> Block:
    """Return the dot products of sketches plus `initial`, in the shape of `zero`.

    A sketch's last entry is its score's initial value. If quantised, the one before is its step
    size, and the others each hold two int16 coordinates, which multiply at twice the rate.
    """
    last = packed.shape[1] - 1
    if not quantised:
        return fused_products(packed, offsets, panel, 0, last, stretch(initial, zero))
    total = zero
    for j in range(last - 1):
        total = pair_multiply_add(column(packed, offsets, j), line(panel, j, zero), total)
    return _rescale(total, packed, offsets, panel, initial)


@inlined
def streamed_scores(
    packed: Array, offsets: Offsets, coming: Indices, panel: Array, zero: Block, initial: Block
) -> Block:
    """Return quantised `sketch_scores`, and meanwhile fetch as many rows from `coming`."""
    total, height, width = zero, len(offsets), packed.shape[1]
    for j in range(width - 2):
        turn = np.uint64(j) % np.uint64(height)
        prefetch(packed, coming[turn] * width + j)
        total = pair_multiply_add(column(packed, offsets, j), line(panel, j, zero), total)
    return _rescale(total, packed, offsets, panel, initial)


@inlined
def _rescale(total: Block, packed: Array, offsets: Offsets, panel: Array, initial: Block) -> Block:
    steps = packed.shape[1] - 2
    total = multiply(from_integers(total), line(panel, steps, total))
    return multiply_add(total, column(packed, offsets, steps), initial)


@inlined
def products(rows: Array, offsets: Offsets, panel: Array) -> Block:
    total = zeros(rows, offsets, VECTORS_PER_LINE)
    for j in range(len(panel)):
        total = add(total, multiply(column(rows, offsets, j), line(panel, j, rows)))
    return total


@inlined
def squared_differences(rows: Array, offsets: Offsets, panel: Array) -> Block:
    total = zeros(rows, offsets, VECTORS_PER_LINE)
    for j in range(len(panel)):
        total = add_squared_gap(column(rows, offsets, j), line(panel, j, rows), total)
    return total


@inlined
def absolute_differences(rows: Array, offsets: Offsets, panel: Array, one: float) -> Block:
    """Multiplying by `one` is exact, and moves the addition to the otherwise idle FMA units.

    It is an argument so that LLVM cannot fold it away.
    """
    total = zeros(rows, offsets, VECTORS_PER_LINE)
    for j in range(len(panel)):
        keep_rolled()  # two steps at once would spill their sums
        total = add_scaled_gap(column(rows, offsets, j), line(panel, j, rows), splat(one), total)
    return total


@inlined
def largest_differences(rows: Array, offsets: Offsets, panel: Array) -> Block:
    largest = zeros(rows, offsets, VECTORS_PER_LINE)
    for j in range(len(panel)):
        largest = larger_gap(column(rows, offsets, j), line(panel, j, rows), largest)
    return largest
