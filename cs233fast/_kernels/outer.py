"""The sum of rows' outer products, in register tiles.

Both operands of `block.T @ block` run along the rows, so nothing has to be transposed, and one
packed copy serves both. That matches BLAS on long rows, and is twice as fast on short ones.
"""

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.arrays import Array, Floats, Indices, aligned_empty
from cs233fast._core.jit import helper, inlined, kernel
from cs233fast._core.simd import (
    Block,
    column,
    line,
    load_some,
    multiply_add,
    offsets_of,
    prefetch,
    store,
    store_some,
    zeros,
)
from cs233fast._core.target import LANES64, TALL, VECTOR_BITS, VECTORS_PER_LINE
from cs233fast._core.tile import Offsets

RUN = 256  # rows that are summed in registers, before the float64 total takes them
_MIRRORED = 32  # the side of a square that is transposed within the cache


class OuterProducts:
    """Scratch space for one thread. Panel p holds a run of rows' pth line of columns."""

    def __init__(self, width: int, most_rows: int, dtype: DTypeLike) -> None:
        per_line = VECTORS_PER_LINE * VECTOR_BITS // 8 // np.dtype(dtype).itemsize
        panels, lanes = np.divmod(np.arange(width), per_line)
        # An odd height keeps the panels from falling on the same cache sets.
        self._panels = aligned_empty((panels[-1] + 1, min(most_rows, RUN) | 1, per_line), dtype)
        self._panels[-1] = 0
        self._places = panels * self._panels[0].size + lanes
        self._sums = aligned_empty((TALL, per_line), dtype)

    def add(self, block: Array, total: Floats) -> None:
        """Add to the upper triangle of `total`. Some entries below it are spoiled."""
        _add_runs(block, self._panels, self._places, self._sums, total)


@kernel
def mirror_upper(matrix: Floats) -> None:
    for top in range(0, len(matrix), _MIRRORED):
        for left in range(0, top + 1, _MIRRORED):
            for i in range(top, min(top + _MIRRORED, len(matrix))):
                for j in range(left, min(left + _MIRRORED, i)):
                    matrix[i, j] = matrix[j, i]


@kernel
def _add_runs(block: Array, panels: Array, places: Indices, sums: Array, total: Floats) -> None:
    width, per_line = block.shape[1], panels.shape[2]
    lanes = per_line // VECTORS_PER_LINE
    for first in range(0, len(block), RUN):
        n_rows = min(RUN, len(block) - first)
        _pack(block[first : first + n_rows], panels)
        for left in range(0, width, per_line):
            panel, right = panels[left // per_line], min(left + per_line, width)
            for top in range(0, right, TALL):
                offsets = offsets_of(places, top, width, 1, TALL)
                low, high = max(top - left, 0) // lanes, (right - left - 1) // lanes + 1
                for i in range(top, min(top + TALL, right)):
                    for j in range(left, right + 7, 8):
                        prefetch(total, i * width + min(j, right - 1))
                if high - low == VECTORS_PER_LINE:
                    zero = zeros(panels, offsets, VECTORS_PER_LINE)
                    store(sums, 0, per_line, _tile(panels, offsets, panel, n_rows, 0, 1, zero))
                else:  # on the diagonal or the edge
                    for v in range(low, high):
                        thin = zeros(panels, offsets, 1)
                        thin = _tile(panels, offsets, panel, n_rows, v, VECTORS_PER_LINE, thin)
                        store(sums, v * lanes, per_line, thin)
                for i in range(top, min(top + TALL, right)):
                    targets = total[i, left + low * lanes : right]
                    parts = sums[i - top, low * lanes :]
                    for j in range(len(targets)):
                        targets[j] += parts[j]


@helper
def _pack(rows: Array, panels: Array) -> None:
    per_line = panels.shape[2]
    n_whole = rows.shape[1] // per_line
    for i in range(len(rows)):
        for p in range(n_whole):
            store(panels[p], i * per_line, 0, line(rows[i], p, panels))
        rest = rows[i, n_whole * per_line :]
        for j in range(0, len(rest), LANES64):
            store_some(panels[-1, i], j, len(rest) - j, load_some(rest, j, len(rest) - j))


@inlined
def _tile(
    panels: Array, offsets: Offsets, panel: Array, n_rows: int, first: int, step: int, total: Block
) -> Block:
    for i in range(n_rows):
        lanes = line(panel, first + i * step, total)
        total = multiply_add(column(panels, offsets, i * panel.shape[1]), lanes, total)
    return total
