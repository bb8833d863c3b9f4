"""Map and reduce over a table whose rows are split into shards, as a Dask array's are.

An algorithm makes a partition for each shard: an object with that shard's labels, weights or state,
but not its rows. The executor calls a function on each partition and its rows, and merges
the results. A lost partition is made again, so its state must only be a cache. Any other table
is a single shard.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices, Table
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Indirect, short_blocks
from cs233fast._core.parallel.blocks import fold_blocks, run_blocks

_Summary = TypeVar("_Summary")
_Partition = TypeVar("_Partition")

_FOLDED_VALUES = 256

# Given a shard's rows and threads, returns its partition; or None, to leave that shard out.
PartitionFor = Callable[[slice, int], Any]
Merge = Callable[[Any, Any], Any]


def added(a: Any, b: Any) -> Any:
    """Add two summaries: numbers, arrays, or plain tuples of those."""
    with np.errstate(all="ignore"):  # the driver checks the total
        return tuple(map(added, a, b)) if isinstance(a, tuple) else a + b


def joined(a: Array, b: Array) -> Array:
    return np.concatenate([a, b])


class Executor(Protocol):
    def total(
        self, work: Callable[..., _Summary], *arguments: Any, merge: Merge = added
    ) -> _Summary:
        """Call `work(partition, rows, *arguments)` at each shard, and merge in row order."""


class Sharded(Indirect):
    """Indexing it by a list of rows fetches those, so it is for small samples only."""

    first_peak: float  # the largest magnitude in the first row

    def executor(self, partition_for: PartitionFor) -> Executor:
        raise NotImplementedError

    def changed(self, change: Callable[[Array], Floats]) -> "Sharded":
        """Return a table that applies `change` to each block."""
        raise NotImplementedError

    def __getitem__(self, rows: Indices) -> Array:
        order = np.argsort(rows, kind="stable")
        ascending = np.asarray(rows)[order]

        def wanted(shard: slice, _: int) -> Indices | None:
            first, stop = ascending.searchsorted([shard.start, shard.stop])
            return ascending[first:stop] - shard.start if stop > first else None

        return self.executor(wanted).total(_take, merge=joined)[np.argsort(order)]


class _LocalExecutor(NamedTuple, Generic[_Partition]):
    partition: _Partition
    X: Table

    def total(
        self, work: Callable[..., _Summary], *arguments: Any, merge: Merge = added
    ) -> _Summary:
        return work(self.partition, self.X, *arguments)


def executor_for(X: Table, n_threads: int, partition_for: PartitionFor) -> Executor:
    if isinstance(X, Sharded):
        return X.executor(partition_for)
    return _LocalExecutor(partition_for(slice(0, len(X)), n_threads), X)


def column_ranges(X: Table, n_threads: int) -> tuple[Array, Array]:
    """Return each column's least and greatest value."""
    return executor_for(X, n_threads, _threads).total(_column_ranges, merge=_widest)


def zero_rows(X: Table, n_threads: int) -> Array:
    """Return whether each row is all zeros."""
    return executor_for(X, n_threads, _threads).total(_zero_rows, merge=joined)


def _threads(_: slice, n_threads: int) -> int:
    return n_threads


def _take(rows: Indices, X: Table) -> Array:
    return np.asarray(X[rows])


def _column_ranges(n_threads: int, X: Table) -> tuple[Array, Array]:
    if isinstance(X, Sparse):
        return X.column_ranges()

    def work(rows: slice) -> tuple[Array, Array]:
        block, fold = X[rows], _FOLDED_VALUES // X.shape[1]
        if 1 < fold < len(block) // 4:  # NumPy is slow to reduce short rows, so several make one
            long = block[: len(block) // fold * fold].reshape(-1, fold * X.shape[1])
            ends = (each.reshape(fold, -1) for each in (long.min(axis=0), long.max(axis=0)))
            block = np.concatenate([*ends, block[-fold:]])
        return block.min(axis=0), block.max(axis=0)

    return fold_blocks(work, short_blocks(X), n_threads, _widest)


def _widest(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


def _zero_rows(n_threads: int, X: Table) -> Array:
    if isinstance(X, Sparse):
        return np.asarray(X.row_sums(np.abs(X.csr.values)) == 0)
    found: list[Array] = []
    run_blocks(lambda rows: ~X[rows].any(axis=1), short_blocks(X), n_threads, found.append)
    return np.concatenate(found)
