"""The design matrix of a linear model: X shifted, scaled and weighted, with a column of ones.

Subtracting before multiplying is what keeps an offset harmless. The shift need not be the mean:
a median of a few rows is close enough to correct for afterwards.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Input2,
    ShortIndices1,
    Working2,
    allocate,
)
from cs233fast._core.data.entries import Csr, next_pair
from cs233fast._core.data.sparse import CALL_VALUES, Sparse
from cs233fast._core.data.tables import STREAMED_VALUES, Dense, Merge, Table
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import added, checkpoint, fold_blocks, row_blocks, run_blocks
from cs233fast._core.parallel.progress import silent
from cs233fast._core.simd import (
    keep_rolled,
    load_some,
    multiply,
    prefetch,
    splat,
    store_some,
    subtract,
)
from cs233fast._kernels.linear.blocks import CACHED_VALUES, Blocks, DenseBlocks, SparseBlock

_Summary = TypeVar("_Summary")
_Pass = TypeVar("_Pass", bound=Callable[..., Any])
_AHEAD = 512  # values of X
_FEW_COLUMNS = 7  # up to here, a block is filled by column
_SHORT_RUN = 64  # rows, which stay in the L1 cache while each column is filled
_FILLED_VALUES = 1 << 23  # in one kernel call
_NO_ROWS, _NO_WEIGHTS, _NO_TARGETS = np.empty(0, np.int64), np.empty(0), np.empty((0, 0))
_NO_TABLE = Dense(_NO_TARGETS)


class Design(NamedTuple):
    """Row i is `row_scales[i] * [1, (X[i] - shift) * scales, targets[i]]`. X is not copied.

    A row's weight is the square of its scale. `indices` selects rows. With `groups`, `targets` has
    a row for each group instead, and so may `shifts`. An empty array leaves its step out.
    Sparse X takes one shift, scales and row scales. It fills the columns whose shift is not 0.
    """

    X: Annotated[Table, Input2]
    shifts: Floats2
    scales: Floats1 = _NO_WEIGHTS
    indices: Indices1 = _NO_ROWS
    groups: Indices1 = _NO_ROWS
    row_scales: Floats1 = _NO_WEIGHTS
    targets: Floats2 = _NO_TARGETS

    @property
    def n_rows(self) -> int:
        return len(self.indices) or len(self.X)

    @property
    def width(self) -> int:
        return int(1 + self.X.shape[1] + self.targets.shape[1])

    def times(self, params: Floats, n_threads: int) -> Floats:
        """Return `design @ params.T`."""
        blocks = self.blocks(len(params), n_threads)
        return np.concatenate(blocks.total(self, lambda _, block: [block @ params.T]))

    def transposed_times(self, vectors: Floats, n_threads: int) -> Floats:
        """Return `vectors @ design`."""
        blocks = self.blocks(len(vectors), n_threads)
        return np.asarray(blocks.total(self, lambda rows, block: vectors[:, rows] @ block))

    def columns(self) -> Table:
        """Return a transposed copy, sparse if X is, for kernels to read through `entries`."""
        if self.X.is_sparse:
            return self.sparse_rows().transposed()
        return Dense(np.ascontiguousarray(self.block(slice(0, self.n_rows)).T))

    def table(self, constant: float | None) -> Table:
        """Return a copy, sparse if X is. `constant` replaces the first column; None drops it."""
        if self.X.is_sparse:
            rows = self.sparse_rows().stored()
            rows.data[rows.indptr[:-1]] = constant or 0
            return Sparse.from_matrix(rows[:, 1:] if constant is None else rows)
        rows = allocate((self.n_rows, self.width - (constant is None)), "values of a copy of X")
        for batch in row_blocks(self.n_rows, CACHED_VALUES // self.width):
            checkpoint()
            block = self.block(batch)
            block[:, 0] = constant or 0
            rows[batch] = block[:, constant is None :]
        return Dense(rows)

    def sparse_rows(self) -> Sparse:
        """Return a sparse copy, without the targets."""
        rows = _sparse_rows(self)
        return rows.take(self.indices) if len(self.indices) else rows

    def blocks(self, n_outputs: int, n_threads: int, share: float = 0.0) -> Blocks:
        """Prepare for products with `n_outputs` vectors. Dense blocks get a `share` of a cache."""
        if self.X.is_sparse:
            return SparseBlock(self.sparse_rows(), n_outputs, n_threads)
        return DenseBlocks(self, n_outputs, n_threads, share)

    def block(self, batch: slice, dtype: DTypeLike = np.float64) -> Array:
        return self.fill(batch, np.empty((batch.stop - batch.start, self.width), dtype))

    def fill(self, batch: slice, block: Array) -> Array:
        """Write some rows to a block, which may have columns to spare, and return it."""
        for design, first, piece in self.pieces(batch, _FILLED_VALUES // self.width):
            fill_rows(design, first, block[piece])
        return block

    def pieces(
        self, batch: slice, size: int, run: int = 1
    ) -> Iterator[tuple["Design", int, slice]]:
        """Yield a design that kernels can read, where to start in it, and its piece of `batch`.

        A streamed table has shorter pieces, but none ends within a `run` of rows.
        """
        direct = self.X.array_size > 0
        size = size if direct else min(size, max(STREAMED_VALUES // self.width // run, 1) * run)
        for piece in row_blocks(batch.stop - batch.start, size):
            first, stop = batch.start + piece.start, batch.start + piece.stop
            if direct:
                yield self._reading(self.X.dense()), first, piece
            else:
                rows = self.indices[first:stop] if len(self.indices) else slice(first, stop)
                yield self.take(rows)._reading(self.X.dense(rows)), 0, piece

    def _reading(self, rows: Any) -> "Design":
        """Kernels take a design whose X is a plain array."""
        return self._replace(X=rows)

    def of_shard(self, shard: slice, n_threads: int) -> "tuple[Design, int] | None":
        """Return a shard's partition of this design, or None if it has none of the rows."""
        indices = self.indices[(self.indices >= shard.start) & (self.indices < shard.stop)]
        if len(self.indices) and not len(indices):
            return None
        return self.take(shard)._replace(indices=indices - shard.start), n_threads

    def take(self, rows: slice | Indices) -> "Design":
        """Return the design of `X[rows]`, with X left for the caller to fill in."""
        groups = self.groups[rows] if len(self.groups) else self.groups
        weights = self.row_scales[rows] if len(self.row_scales) else self.row_scales
        targets = self.targets[rows] if len(self.targets) and not len(groups) else self.targets
        return Design(_NO_TABLE, self.shifts, self.scales, _NO_ROWS, groups, weights, targets)

    def for_each_block(
        self,
        work: Callable[[slice], _Summary],
        merge: Callable[[_Summary], object] | None,
        size: int,
        n_threads: int,
    ) -> None:
        with single_threaded_blas():
            run_blocks(work, row_blocks(self.n_rows, size), self._threads(n_threads, size), merge)

    def total(self, work: Callable[[slice], _Summary], size: int, n_threads: int) -> _Summary:
        """Add up the summaries of blocks of `size` rows."""
        blocks = row_blocks(self.n_rows, size)
        with single_threaded_blas():
            total: _Summary = fold_blocks(work, blocks, self._threads(n_threads, size), added)
        return total

    def _threads(self, n_threads: int, size: int) -> int:
        return self.X.threads_within_budget(n_threads, 24 * size * self.width)


def over_shards(merge: Merge = added) -> Callable[[_Pass], _Pass]:
    """Let a pass over `(design, n_threads, ...)` run at each shard of a table that has them."""

    def decorate(summarise: _Pass) -> _Pass:
        @functools.wraps(summarise)
        def on_any_table(design: Design, n_threads: int, *arguments: Any, **keywords: Any) -> Any:
            if not design.X.is_sharded:
                return summarise(design, n_threads, *arguments, **keywords)
            summary = design.X.executor(design.of_shard, n_threads).total(
                _at_shard, on_any_table, arguments, merge=merge
            )
            keywords.get("advance", silent)(design.n_rows)
            return summary

        return cast(_Pass, on_any_table)

    return decorate


def _at_shard(partition: tuple[Design, int], X: Table, summarise: Any, arguments: Any) -> Any:
    return summarise(partition[0]._replace(X=X), partition[1], *arguments)


@kernel
def fill_rows(design: Design, first: int, block: Working2) -> None:
    """Write the rows from `first` on. The block may have columns to spare."""
    X, shifts, _, indices, groups, row_scales, targets = design
    n_features = X.shape[1]
    if n_features <= _FEW_COLUMNS and not (len(indices) or len(groups)):
        for top in range(0, len(block), _SHORT_RUN):
            _fill_by_column(design, first + top, block[top : top + _SHORT_RUN])
        return
    n_whole, n_ahead = n_features - n_features % LANES64, _AHEAD // max(n_features, 1) + 1
    for out in range(len(block)):
        i = np.uint64(indices[np.uint64(first + out)] if len(indices) else first + out)
        group = groups[i] if len(groups) else 0
        block[out, 0] = row_scale = row_scales[i] if len(row_scales) else 1.0
        shift = group * n_features * (len(shifts) > 1)
        starts = np.int64(i) * n_features, shift, out * block.shape[1] + 1
        coming = starts[0] + max(_AHEAD, n_features)
        if len(indices):
            coming = indices[min(first + out + n_ahead, len(indices) - 1)] * n_features
        for j in range(0, n_whole, LANES64):
            prefetch(X, coming + j)
            _fill_vector(design, row_scale, block, starts, j, LANES64)
        if n_whole < n_features:
            _fill_vector(design, row_scale, block, starts, n_whole, n_features - n_whole)
        for j in range(targets.shape[1]):
            value = targets[np.uint64(group) if len(groups) else i, j]
            block[out, np.uint64(1 + n_features + j)] = value * row_scale


@inlined
def _fill_by_column(design: Any, first: int, block: Array) -> None:
    """On a few columns, starting on each row would take longer than its values do."""
    X, shifts, scales, _, _, row_scales, targets = design
    rows, n_features = slice(first, first + len(block)), X.shape[1]
    values, row_scales, targets = X[rows], row_scales[rows], targets[rows]
    for i in range(len(block)):
        block[i, 0] = row_scales[i] if len(row_scales) else 1.0
    for j in range(n_features):
        shift, scale = shifts[0, j], scales[j] if len(scales) else 1.0
        for i in range(len(block)):
            keep_rolled()
            row_scale = row_scales[i] if len(row_scales) else 1.0
            block[i, np.uint64(1 + j)] = (values[i, j] - shift) * scale * row_scale
    for j in range(targets.shape[1]):
        for i in range(len(block)):
            keep_rolled()
            row_scale = row_scales[i] if len(row_scales) else 1.0
            block[i, np.uint64(1 + n_features + j)] = targets[i, j] * row_scale


@inlined
def _fill_vector(
    design: Design, row_scale: float, block: Array, starts: tuple[Any, ...], j: int, count: int
) -> None:
    """On a short row, the compiler's own vector loop spends its time on starting and ending."""
    x, shift, to = starts
    moved = subtract(load_some(design.X, x + j, count), load_some(design.shifts, shift + j, count))
    if len(design.scales):
        moved = multiply(moved, load_some(design.scales, j, count))
    store_some(block, to + j, count, multiply(moved, splat(row_scale)))


def _sparse_rows(design: Design) -> Sparse:
    X, shift = Sparse.of(design.X), Sparse.from_matrix(design.shifts).csr
    scales = design.scales if len(design.scales) else np.ones(X.shape[1])
    room = len(X.csr.values) + len(X) * (1 + len(shift.values))
    starts, columns, values = np.zeros(len(X) + 1, np.int64), np.empty(room, "i4"), np.empty(room)
    for rows in X.blocks(CALL_VALUES):
        _fill_sparse(X.csr, rows.start, shift, scales, starts[: rows.stop + 1], columns, values)
    filled = Sparse(starts, columns[: starts[-1]], values[: starts[-1]], X.shape[1] + 1)
    return filled.scaled_rows(design.row_scales) if len(design.row_scales) else filled


@kernel
def _fill_sparse(
    X: Csr,
    first: int,
    shift: Csr,
    scales: Floats1,
    starts: Indices1,
    columns: ShortIndices1,
    values: Floats1,
) -> None:
    for row in range(first, len(starts) - 1):
        a, a_stop, b, entry = X.starts[row], X.starts[row + 1], 0, starts[row]
        columns[entry], values[entry] = 0, 1.0
        if not len(shift.values):  # as is usual
            for source in range(np.uint64(a), np.uint64(a_stop)):
                entry += 1
                columns[np.uint64(entry)] = X.columns[source] + 1
                values[np.uint64(entry)] = X.values[source] * scales[X.columns[source]]
            a = a_stop
        while a < a_stop or b < len(shift.values):
            column, x, centre, a, b = next_pair(X, a, a_stop, shift, b, len(shift.values))
            entry += 1
            columns[entry], values[entry] = column + 1, (x - centre) * scales[column]
        starts[row + 1] = entry + 1
