"""Tables of numbers, and the operations that let an algorithm be written once for all of them.

`Dense` is a clean array: C-ordered float32 or float64. `Streamed` is any array, read where it lies.
`sparse.Sparse` and `shards.Sharded` are the other two kinds. An algorithm asks which kind it holds
only to choose among methods. No table can be indexed, so making rows dense is an explicit call.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.data import products
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Indices,
    allocate,
    clean,
    converted,
    frozen,
    is_clean,
)
from cs233fast._core.data.memory import free_memory, memory_limit, require_memory
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, column_medians, sample_rows
from cs233fast._core.parallel.blocks import added, fold_blocks, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance, silent

STREAMED_VALUES = 1 << 18  # in a block that is converted for one use
STREAMED_SPARE = 64 << 20
ALL = slice(None)
_BLOCK_BUDGET = 128 << 20  # for all the threads' blocks of a streamed table
_FOLDED_VALUES = 256

_Summary = TypeVar("_Summary")
Rows = slice | Indices | list[int]
Change = Callable[[Array], Floats]
Merge = Callable[[Any, Any], Any]
# Given a shard's rows and threads, returns its partition; or None, to leave that shard out.
PartitionFor = Callable[[slice, int], Any]


class Executor(Protocol):
    def total(
        self, work: Callable[..., _Summary], *arguments: Any, merge: Merge = added
    ) -> _Summary:
        """Call `work(partition, rows, *arguments)` at each shard, and merge in row order."""


class Table:
    """A subclass supplies `dense`. It overrides the other operations where it can do better."""

    in_memory = False  # kernels can read any row in place, through `for_kernels`
    is_sparse = False
    is_sharded = False
    array_size = 0  # its values, if they are one clean array, which methods may copy whole

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.size, self.dtype = shape, shape[0] * shape[1], np.dtype(dtype)
        self.row_length = shape[1]  # the values that a pass reads for each row

    def __len__(self) -> int:
        return self.shape[0]

    # Taking rows

    def dense(self, rows: Rows = ALL) -> Array:
        """Return some rows as a clean, read-only array."""
        raise NotImplementedError

    def take(self, rows: Rows) -> "Table":
        """Return some rows in memory, sparse if these are."""
        return Dense(self.dense(rows))

    def alike(self, other: "Table", rows: slice = ALL) -> "Table":
        """Return some rows of another table in memory, sparse if this one is."""
        return other if rows is ALL and other.array_size else Dense(other.dense(rows))

    def stored(self) -> Any:
        """Return the array or SciPy matrix that holds the values, with no copy."""
        return self.dense()

    def for_kernels(self) -> Any:
        """Return all the rows in the form that `entries` reads."""
        return self.dense()

    def in_place(self) -> "Table":
        """Return a table that is `in_memory`, if that takes no copy. Otherwise return this one."""
        return self

    def gather(self, rows: Indices) -> Iterator[tuple[Any, Indices, Indices]]:
        """Yield values for kernels, positions in those, and the rows that stand there."""
        if self.in_memory:
            yield self.for_kernels(), rows, rows
            return
        for piece in row_blocks(len(rows), STREAMED_VALUES // self.shape[1]):
            some = rows[piece]
            yield self.dense(some), np.arange(len(some), dtype=np.int64), some

    def dense_columns(self, columns: Indices) -> Array:
        return self.dense()[:, columns]

    def without_unused_columns(self) -> "Table":
        """Return only the `used_columns`."""
        return self

    def with_rows(self, more: Floats) -> "Table":
        """Return these rows and some more, in memory."""
        return Dense(np.concatenate([self.dense(), more]))

    def sample(self) -> "Table":
        """Return a few rows, the same on every call."""
        rows = sample_rows(len(self), CENTRE_SAMPLE_ROWS)
        require_memory(
            16 * len(rows) * self.row_length, "A sample of the rows", "Use fewer columns."
        )
        return self.take(rows)

    def changed(self, change: Change) -> "Table":
        """Return a table that applies `change` to each block of rows as it is read."""
        return Streamed(self.stored(), np.float64, change=change)

    def unit_rows(self) -> "Table":
        """Return the rows at unit length. Zero rows stay so."""
        return self.changed(unit_rows)

    # Map and reduce

    def blocks(self, n_values: int = STREAMED_VALUES) -> list[slice]:
        """Cut the rows into blocks that store about so many values."""
        return row_blocks(len(self), n_values // self.shape[1])

    def executor(self, partition_for: PartitionFor, n_threads: int) -> Executor:
        """Return what runs a pass on every shard. A table that is in one place is one shard."""
        return _LocalExecutor(partition_for(slice(0, len(self)), n_threads), self)

    def reduce(
        self, work: Callable[["Table"], _Summary], n_threads: int, merge: Merge = added
    ) -> _Summary:
        """Merge the summaries of all blocks, in row order. For shards, `work` must pickle."""
        blocks = self.blocks()
        total: _Summary = fold_blocks(lambda rows: work(self.take(rows)), blocks, n_threads, merge)
        return total

    def map_rows(
        self, measure: Callable[[Any], Array], n_threads: int, *, as_stored: bool = False
    ) -> Array:
        """Join the results of `measure`, which has an entry for each row of a dense block."""
        work = functools.partial(_of_stored if as_stored else _of_dense, measure)
        return np.concatenate(self.reduce(work, n_threads))

    # Statistics

    def column_ranges(self, n_threads: int) -> tuple[Array, Array]:
        """Return each column's least and greatest value."""
        return self.reduce(_column_ranges, n_threads, _widest)

    def sample_median(self) -> Floats:
        """Return a centre that outliers cannot drag away: the medians of a sample."""
        is_small = len(self) <= CENTRE_SAMPLE_ROWS and self.array_size
        return column_medians((self if is_small else self.sample()).dense())

    def used_columns(self) -> Indices:
        """Return the columns that store any value."""
        return np.arange(self.shape[1], dtype=np.int64)

    def zero_rows(self, n_threads: int) -> Array:
        """Return whether each row is all zeros."""
        return self.map_rows(_zero_rows, n_threads)

    def squared_norms(self, n_threads: int) -> Floats:
        """Return each row's sum of squares, added from left to right in float64."""
        return self.map_rows(_squared_norms, n_threads)

    def first_peak(self) -> float:
        """Return the largest magnitude in the first row."""
        return float(np.abs(self.dense(slice(1))).max())

    # Entries, of a table in memory

    def distances(self, centre: Floats, columns: slice | Indices = ALL) -> "Table":
        """Return `abs(X[:, columns] - centre)`, sparse if X is. The columns must be in order."""
        return Dense(np.abs(self.dense()[:, columns] - centre))

    def entries(self) -> tuple[Array, slice | Array]:
        """Return the stored values, and an index that gives each one its column's entry."""
        return self.dense(), ALL

    def column_sums(self, terms: Array) -> Floats:
        """Add up, by column, a term for each of the `entries`."""
        return np.asarray(terms.sum(axis=0))

    def column_maxima(self, terms: Array) -> Floats:
        """Return the largest, by column, of 0 and a term for each of the `entries`."""
        return np.asarray(terms.max(axis=0, initial=0))

    def row_maxima(self, factors: Floats) -> Floats:
        """Return the largest of `x * factors` for each row x."""
        return np.asarray((self.dense() * factors).max(axis=1))

    def row_counts(self, mask: Array) -> Indices:
        """Count, by row, those of the `entries` for which the mask is true."""
        return np.asarray(mask.sum(axis=1, dtype=np.int64))

    # Products

    def scores(
        self, coef: Floats, intercept: Floats, n_threads: int, advance: Advance = silent
    ) -> Floats:
        """Return `X @ coef.T + intercept`, with the signs that the deciding formula gives."""
        scores = allocate((len(self), len(coef)), "scores")
        params = products.Coefficients.of(coef, intercept)

        def work(rows: slice) -> int:
            params.write_scores(self.dense(rows), scores[rows])
            return products.count_finite_rows(scores[rows])

        blocks = row_blocks(len(self), products.DENSE_PRODUCTS // params.values.size)
        run_blocks(work, blocks, n_threads, advance)
        return scores

    # Memory

    def spare_bytes(self) -> float:
        """Return what a fit may keep, for speed's sake, beyond a few numbers per row."""
        free = free_memory() / 2 if self.size > STREAMED_VALUES else math.inf
        return min(memory_limit() / 4, free)

    def threads_within_budget(self, n_threads: int, bytes_each: int) -> int:
        """Return how many threads may each hold so much."""
        return n_threads


class Dense(Table):
    in_memory = True

    def __init__(self, array: Array) -> None:
        """A query of one row makes one of these, so it does as little as it can."""
        self.shape, self.dtype, self.row_length = array.shape, array.dtype, array.shape[1]
        self.size = self.array_size = array.size
        self._array = frozen(array) if array.flags.writeable else array

    def dense(self, rows: Rows = ALL) -> Array:
        return self._array if rows is ALL else frozen(self._array[rows])

    def unit_rows(self) -> Table:
        return Dense(unit_rows(self._array))


class Streamed(Table):
    """Rows that stay where they lie, in any dtype and order. `change` is applied to each block."""

    def __init__(
        self,
        source: Array,
        dtype: DTypeLike,
        spare: float = STREAMED_SPARE,
        change: Change | None = None,
    ) -> None:
        super().__init__(source.shape, dtype)
        self._source, self._spare, self._change = source, spare, change

    def dense(self, rows: Rows = ALL) -> Array:
        block = self._source[rows]
        block = clean(block.toarray() if hasattr(block, "toarray") else block, self.dtype)
        return frozen(block if self._change is None else clean(self._change(block), self.dtype))

    def stored(self) -> Any:
        return self._source

    def changed(self, change: Change) -> Table:
        assert self._change is None
        return Streamed(self._source, np.float64, self._spare, change)

    def in_place(self) -> Table:
        is_plain = self._change is None and isinstance(self._source, np.ndarray)
        return Dense(self._source) if is_plain and is_clean(self._source, self.dtype) else self

    def spare_bytes(self) -> float:
        return self._spare

    def threads_within_budget(self, n_threads: int, bytes_each: int) -> int:
        return max(min(n_threads, _BLOCK_BUDGET // bytes_each), 1)


class _LocalExecutor(NamedTuple):
    partition: Any
    X: Table

    def total(
        self, work: Callable[..., _Summary], *arguments: Any, merge: Merge = added
    ) -> _Summary:
        return work(self.partition, self.X, *arguments)


def short_blocks(X: Array | Table) -> list[slice]:
    """Cut the rows into blocks that are small even when dense."""
    return row_blocks(len(X), STREAMED_VALUES // X.shape[1])


def unit_rows(X: Array) -> Floats:
    """Return a copy with the rows at unit length. Zero rows stay so."""
    units = converted(X, np.float64)
    for rows in short_blocks(X):
        lengths = np.sqrt(np.square(units[rows]).sum(axis=1, keepdims=True))
        units[rows] /= np.where(lengths > 0, lengths, 1)
    return units


def _widest(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


def _of_stored(measure: Callable[[Any], Array], block: Table) -> list[Array]:
    return [measure(block.stored())]


def _of_dense(measure: Callable[[Array], Array], block: Table) -> list[Array]:
    pieces = row_blocks(len(block), STREAMED_VALUES // block.shape[1])
    return [measure(block.dense(rows)) for rows in pieces]


def _column_ranges(X: Table) -> tuple[Array, Array]:
    block, fold = X.dense(), _FOLDED_VALUES // X.shape[1]
    if 1 < fold < len(block) // 4:  # NumPy is slow to reduce short rows, so several make one
        long = block[: len(block) // fold * fold].reshape(-1, fold * X.shape[1])
        ends = (each.reshape(fold, -1) for each in (long.min(axis=0), long.max(axis=0)))
        block = np.concatenate([*ends, block[-fold:]])
    return block.min(axis=0), block.max(axis=0)


def _zero_rows(block: Array) -> Array:
    return np.asarray(~block.any(axis=1))


def _squared_norms(block: Array) -> Floats:
    norms = np.empty(len(block))
    products.squared_norms(block, norms)
    return norms
