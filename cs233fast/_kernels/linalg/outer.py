"""The Gram matrix A'A in register tiles: BLAS's syrk, fused with the shifting and scaling.

Both operands of `block.T @ block` run along the rows, so nothing has to be transposed, and one
packed copy serves both. The rows are shifted on their way into that copy, a few at a time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.compile.target import LANES64, TALL, VECTOR_BITS, VECTORS_PER_LINE
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices1,
    Working2,
    Working3,
    aligned_empty,
)
from cs233fast._core.simd.tile import Offsets
from cs233fast._kernels.linear.design import Design, fill_rows

RUN = 256  # rows that are summed in registers, before the float64 total takes them
_STAGED_BYTES = 12 << 10  # of rows, which are packed from the L1 cache
BAND_BYTES = 512 << 10  # of panels, which stay in the L2 cache while every column goes by
_AHEAD = 8  # rows
_MIRRORED = 32  # the side of a square that is transposed within the cache


class Scratch(NamedTuple):
    """For one thread. Panel p holds a run of rows' pth line of columns."""

    staged: Working2
    panels: Working3
    columns: Indices1  # of each column in the panels
    sums: Working2

    @classmethod
    def zeros(cls, width: int, most_rows: int, dtype: DTypeLike) -> "Scratch":
        per_line = VECTORS_PER_LINE * VECTOR_BITS // 8 // np.dtype(dtype).itemsize
        numbers, lanes = np.divmod(np.arange(width, dtype=np.int64), per_line)
        # An odd height keeps the panels from falling on the same cache sets.
        panels = aligned_empty((numbers[-1] + 1, min(most_rows, RUN) | 1, per_line), dtype)
        height = max(_STAGED_BYTES // panels[:, 0].nbytes, 1)
        staged = aligned_empty((height, len(panels) * per_line), dtype)
        panels[-1] = staged[:] = 0
        sums = aligned_empty((TALL, per_line), dtype)
        return cls(staged, panels, numbers * panels[0].size + lanes, sums)


class Sums(NamedTuple):
    gram: Floats2  # only the upper triangle counts
    squares: Floats1  # the diagonal again, wholly in float64; empty if it is not wanted

    @classmethod
    def zeros(cls, width: int, with_squares: bool) -> "Sums":
        squares = np.zeros(-(-width // LANES64) * LANES64 * with_squares)
        return cls(np.zeros((width, width)), squares)


@kernel
def add_products(design: Design, first: int, count: int, scratch: Scratch, sums: Sums) -> None:
    width, per_line = len(sums.gram), scratch.panels.shape[2]
    band = max(BAND_BYTES // scratch.panels.strides[0], 1) * per_line
    for start in range(first, first + count, RUN):
        n_rows = min(RUN, first + count - start)
        _pack(design, start, n_rows, scratch, sums.squares)
        for edge in range(0, width, band):
            stop = min(edge + band, width)
            for top in range(0, stop, TALL):
                for left in range(max(edge, top - top % per_line), stop, per_line):
                    _add_tile(scratch, n_rows, top, left, sums.gram)


@kernel
def move_sums(part: Sums, total: Sums) -> None:
    """Leave zeros in what counts of the part, for its next use."""
    for i in range(len(part.gram)):
        _move(part.gram[i, i:], total.gram[i, i:])
    _move(part.squares, total.squares)


@kernel
def mirror_upper(matrix: Floats2) -> None:
    for top in range(0, len(matrix), _MIRRORED):
        for left in range(0, top + 1, _MIRRORED):
            for i in range(top, min(top + _MIRRORED, len(matrix))):
                for j in range(left, min(left + _MIRRORED, i)):
                    matrix[i, j] = matrix[j, i]


@inlined
def _move(terms: Floats, totals: Floats) -> None:
    for j in range(len(terms)):
        totals[j], terms[j] = totals[j] + terms[j], 0.0


@helper
def _pack(design: Design, first: int, n_rows: int, scratch: Scratch, squares: Floats) -> None:
    staged, panels = scratch.staged, scratch.panels
    for top in range(0, n_rows, len(staged)):
        count = min(len(staged), n_rows - top)
        block = staged[:count] if len(panels) > 1 else panels[0, top : top + count]
        fill_rows(design, first + top, block)
        for p in range(len(panels) if len(panels) > 1 else 0):
            for i in range(count):
                values = simd.line(staged, i * len(panels) + p, panels)
                simd.store(panels[p], (top + i) * panels.shape[2], 0, values)
        for v in range(len(squares) // LANES64):
            total = simd.vector(squares, v)
            for i in range(count):
                values = simd.load_some(block, i * block.shape[1] + v * LANES64, LANES64)
                total = simd.multiply_add(values, values, total)
            simd.store(squares, v * LANES64, 0, total)


@inlined
def _add_tile(scratch: Scratch, n_rows: int, top: int, left: int, total: Floats) -> None:
    _, panels, columns, sums = scratch
    width, per_line = len(total), panels.shape[2]
    panel, right = panels[left // per_line], min(left + per_line, width)
    offsets, lanes = simd.offsets_of(columns, top, width, 1, TALL), per_line // VECTORS_PER_LINE
    low, high = max(top - left, 0) // lanes, (right - left - 1) // lanes + 1
    for i in range(top, min(top + TALL, right)):
        for j in range(left, right + 7, 8):
            simd.prefetch(total, i * width + j)
    if high - low == VECTORS_PER_LINE:
        zero = simd.zeros(panels, offsets, VECTORS_PER_LINE)
        simd.store(sums, 0, per_line, _tile(panels, offsets, panel, n_rows, 0, 1, zero))
    else:  # on the diagonal or the edge
        for v in range(low, high):
            narrow = simd.zeros(panels, offsets, 1)
            narrow = _tile(panels, offsets, panel, n_rows, v, VECTORS_PER_LINE, narrow)
            simd.store(sums, v * lanes, per_line, narrow)
    for i in range(top, min(top + TALL, right)):
        for j in range(left + low * lanes, right, LANES64):
            part = simd.load_some(sums, (i - top) * per_line + j - left, LANES64)
            index, count = i * width + j, right - j
            simd.store_some(
                total, index, count, simd.add(simd.load_some(total, index, count), part)
            )


@inlined
def _tile(
    panels: Array,
    offsets: Offsets,
    panel: Array,
    n_rows: int,
    first: int,
    step: int,
    total: simd.Block,
) -> simd.Block:
    per_line = step * simd.width_of(total)  # a constant, or each column would need its own counter
    for i in range(n_rows):
        simd.prefetch(panels, offsets[0] + (i + _AHEAD) * per_line)
        lanes = simd.line(panel, first + i * step, total)
        total = simd.multiply_add(simd.column(panels, offsets, i * per_line), lanes, total)
    return total
