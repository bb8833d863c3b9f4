"""A `Design` as blocks of rows, dense or sparse, for the repeated products of an iteration."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.sparse import Sparse

if TYPE_CHECKING:
    from cs233fast._kernels.linear.design import Design

CACHED_VALUES = 1 << 16  # in a block that is read twice
_MOST_KEPT_BYTES = 128 << 20  # of blocks, over all the shards
_FEWEST_ROWS = 256  # in a block: its summary is as large as a row for each output
_MOST_UNTHREADED = 6  # cached blocks: on so few, threads would mostly wait for the GIL

Summarise = Callable[[slice, Any], Any]  # of some rows, and their block


class DenseBlocks:
    def __init__(self, design: "Design", n_outputs: int, n_threads: int, share: float) -> None:
        X, n_rows, width = design.X, design.n_rows, design.width + n_outputs
        least = max(CACHED_VALUES // width, _FEWEST_ROWS)
        self._size = min(max(n_rows // 16, least), 8 * least)  # fewer blocks need the GIL less
        if n_rows * width <= _MOST_UNTHREADED * CACHED_VALUES:
            self._size = n_rows
        self._keeps = 12 * X.size <= min(_MOST_KEPT_BYTES * share, X.spare_bytes() / 2)
        self._n_threads, self._kept = n_threads, dict[tuple[int, DTypeLike], Array]()

    def total(self, design: "Design", summarise: Summarise, dtype: DTypeLike = np.float64) -> Any:
        def work(rows: slice) -> Any:
            if not self._keeps:
                return summarise(rows, design.block(rows, dtype))
            if (rows.start, dtype) not in self._kept:
                self._kept[rows.start, dtype] = design.block(rows, dtype)
            return summarise(rows, self._kept[rows.start, dtype])

        return design.total(work, self._size, self._n_threads)


class SparseBlock:
    """One block of all the rows, whose products are threaded.

    With several outputs, a dense total for each thread would not fit its cache. Sums over the rows
    then read a copy of the entries that goes by column.
    """

    __array_ufunc__ = None  # so that `array @ self` comes here
    dtype, _squared = np.dtype(np.float64), False

    def __init__(self, rows: Sparse, n_outputs: int, n_threads: int) -> None:
        self.rows, self._n_threads = rows, n_threads
        if n_outputs > 1:
            self._columns = rows.transposed()
            self._squares = self._columns.with_values(np.square(self._columns.csr.values))

    def total(self, design: "Design", summarise: Summarise, dtype: DTypeLike = np.float64) -> Any:
        return summarise(slice(0, design.n_rows), self)

    def __pow__(self, _: Literal[2]) -> "SparseBlock":
        squares = copy.copy(self)
        squares._squared = True
        return squares

    def __matmul__(self, right: Floats) -> Floats:
        return self.rows.times(right.T, self._n_threads)

    def __rmatmul__(self, left: Floats) -> Floats:
        if len(left) == 1:
            return self.rows.weighted_sum(left[0], self._n_threads, self._squared)[np.newaxis]
        return (self._squares if self._squared else self._columns).times(
            left, self._n_threads, True
        )


# `total` adds up `summarise(rows, block)`. A block has `block @ a`, `a @ block` and `a @ block**2`.
Blocks = DenseBlocks | SparseBlock
