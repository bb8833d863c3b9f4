"""The rows as the parameters see them: with a 1 in front, shifted and scaled, a block at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Array, Floats, Floats1, Indices1, ShortIndices1, Table
from cs233fast._core.data.sparse import BLOCK_PRODUCTS, Csr, Sparse, next_pair
from cs233fast._core.data.tables import spare_bytes
from cs233fast._kernels.linear.design import CACHED_VALUES, Design

_MOST_KEPT_BYTES = 128 << 20  # of blocks, over all the shards
_FEWEST_ROWS = 256  # in a block: its summary is as large as a row for each score
_MOST_UNTHREADED = 6  # cached blocks: on so few, threads would mostly wait for the GIL

Summarise = Callable[[slice, Any], Any]


class Frame(NamedTuple):
    shift: Floats
    scales: Floats
    n_scores: int
    n_threads: int
    share: float  # of all the rows, that are in this shard
    row_scales: Floats  # a factor for each of its rows, 1 in front included; or empty

    def rows(self, X: Table) -> Design:
        return Design(X, self.shift[np.newaxis], self.scales, row_scales=self.row_scales)

    def total(self, X: Table, work: Callable[[slice], Any], size: int) -> Any:
        """Add up the summaries of blocks of `size` rows."""
        return self.rows(X).total(work, size, self.n_threads)


class DenseDesign:
    def __init__(self, X: Table, frame: Frame) -> None:
        least = max(CACHED_VALUES // (X.shape[1] + 1 + frame.n_scores), _FEWEST_ROWS)
        self._size = min(max(len(X) // 16, least), 8 * least)  # fewer blocks need the GIL less
        if len(X) * (X.shape[1] + 1 + frame.n_scores) <= _MOST_UNTHREADED * CACHED_VALUES:
            self._size = len(X)
        keeps = 12 * X.size <= min(_MOST_KEPT_BYTES * frame.share, spare_bytes(X) / 2)
        self._blocks: dict[tuple[int, type], Array] | None = {} if keeps else None
        self._frame = frame

    def total(self, X: Table, summarise: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        """Add up `summarise(batch, block)` over the blocks."""
        rows, kept = self._frame.rows(X), self._blocks

        def work(batch: slice) -> Any:
            if kept is None:
                return summarise(batch, rows.block(batch, dtype))
            if (batch.start, dtype) not in kept:
                kept[batch.start, dtype] = rows.block(batch, dtype)
            return summarise(batch, kept[batch.start, dtype])

        return self._frame.total(X, work, self._size)


class SparseDesign:
    """One block of all the rows, whose products are threaded.

    With several scores, a dense total for each thread would not fit its cache. Sums over the rows
    then read a copy of the entries that goes by column.
    """

    __array_ufunc__ = None  # so that `array @ self` comes here
    dtype = np.dtype(np.float64)

    def __init__(self, X: Sparse, frame: Frame) -> None:
        self._by_row, self._n_threads = _framed(X, frame), frame.n_threads
        if frame.n_scores > 1:
            self._by_column = self._by_row.transposed()
            self._squares = self._by_column.with_values(np.square(self._by_column.csr.values))

    def total(self, X: Table, summarise: Summarise, dtype: type[np.floating] = np.float64) -> Any:
        return summarise(slice(0, len(X)), self)

    def __matmul__(self, columns: Floats) -> Floats:
        product = self._by_row.times(np.atleast_2d(columns.T), self._n_threads)
        return product.reshape(len(product), *columns.shape[1:])

    def __rmatmul__(self, lines: Floats) -> Floats:
        return self.weighted_sums(np.atleast_2d(lines)).reshape(*lines.shape[:-1], -1)

    def weighted_sums(self, lines: Floats, squared: bool = False) -> Floats:
        if len(lines) == 1:
            return self._by_row.weighted_sum(lines[0], self._n_threads, squared)[np.newaxis]
        entries = self._squares if squared else self._by_column
        return entries.times(lines, self._n_threads, by_plane=True)


def _framed(X: Sparse, frame: Frame) -> Sparse:
    """Only columns that are mostly filled have a shift, so few entries are added."""
    shift = Sparse(frame.shift[np.newaxis]).csr
    room = len(X.csr.values) + len(X) * (1 + len(shift.values))
    starts, columns, values = np.zeros(len(X) + 1, np.int64), np.empty(room, "i4"), np.empty(room)
    for rows in X.blocks(16 * BLOCK_PRODUCTS):
        _frame(X.csr, rows.start, rows.stop, shift, frame.scales, starts, columns, values)
    if len(frame.row_scales):
        values[: starts[-1]] *= np.repeat(frame.row_scales, np.diff(starts))
    starts = starts.astype(np.int32 if room < 2**31 else np.int64)  # else SciPy widens the columns
    return Sparse(scipy.sparse.csr_array((values, columns, starts), (len(X), X.shape[1] + 1)))


@kernel
def _frame(
    X: Csr,
    first: int,
    stop: int,
    shift: Csr,
    scales: Floats1,
    starts: Indices1,
    columns: ShortIndices1,
    values: Floats1,
) -> None:
    for row in range(first, stop):
        a, a_stop, b, entry = X.starts[row], X.starts[row + 1], 0, starts[row]
        columns[entry], values[entry] = 0, 1.0
        while a < a_stop or b < len(shift.values):
            column, x, centre, a, b = next_pair(X, a, a_stop, shift, b, len(shift.values))
            entry += 1
            columns[entry], values[entry] = column + 1, (x - centre) * scales[column]
        starts[row + 1] = entry + 1
