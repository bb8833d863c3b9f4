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
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Input2,
    Table,
    Working2,
)
from cs233fast._core.data.shards import Merge, Sharded, added
from cs233fast._core.data.tables import STREAMED_VALUES, threads_within_budget
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import fold_blocks, row_blocks, run_blocks
from cs233fast._core.parallel.progress import silent
from cs233fast._core.simd import load_some, multiply, prefetch, splat, store_some, subtract

_Summary = TypeVar("_Summary")
_Pass = TypeVar("_Pass", bound=Callable[..., Any])
CACHED_VALUES = 1 << 16  # in a block that is read twice
_AHEAD = 512  # values of X
_FILLED_VALUES = 1 << 23  # in one kernel call
_NO_ROWS, _NO_WEIGHTS, _NO_TARGETS = np.empty(0, np.int64), np.empty(0), np.empty((0, 0))


class Design(NamedTuple):
    """Row i is `row_scales[i] * [1, (X[i] - shift) * scales, targets[i]]`. X is not copied.

    A row's weight is the square of its scale. `indices` selects rows. With `groups`, `targets` has
    a row for each group instead, and so may `shifts`. An empty array leaves its step out.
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

    def block(self, batch: slice, dtype: DTypeLike = np.float64) -> Array:
        block = np.empty((batch.stop - batch.start, self.width), dtype)
        for design, first, piece in self.pieces(batch, _FILLED_VALUES // self.width):
            fill_rows(design, first, block[piece])
        return block

    def pieces(
        self, batch: slice, size: int, run: int = 1
    ) -> Iterator[tuple["Design", int, slice]]:
        """Yield a design that kernels can read, where to start in it, and its piece of `batch`.

        A streamed table has shorter pieces, but none ends within a `run` of rows.
        """
        direct = isinstance(self.X, np.ndarray)
        size = size if direct else min(size, max(STREAMED_VALUES // self.width // run, 1) * run)
        for piece in row_blocks(batch.stop - batch.start, size):
            first, stop = batch.start + piece.start, batch.start + piece.stop
            if direct:
                yield self, first, piece
            else:
                rows = self.indices[first:stop] if len(self.indices) else slice(first, stop)
                yield self._take(rows)._replace(X=self.X[rows]), 0, piece

    def of_shard(self, shard: slice, n_threads: int) -> "tuple[Design, int] | None":
        """Return a shard's partition of this design, which lacks X."""
        indices = self.indices[(self.indices >= shard.start) & (self.indices < shard.stop)]
        if len(self.indices) and not len(indices):
            return None
        return self._take(shard)._replace(X=_NO_TARGETS, indices=indices - shard.start), n_threads

    def _take(self, rows: slice | Indices) -> "Design":
        groups = self.groups[rows] if len(self.groups) else self.groups
        row_scales = self.row_scales[rows] if len(self.row_scales) else self.row_scales
        targets = self.targets[rows] if len(self.targets) and not len(groups) else self.targets
        return self._replace(
            indices=_NO_ROWS, groups=groups, row_scales=row_scales, targets=targets
        )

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
        return threads_within_budget(self.X, n_threads, 24 * size * self.width)


def over_shards(merge: Merge = added) -> Callable[[_Pass], _Pass]:
    """Let a pass over `(design, n_threads, ...)` run at each shard of a table that has them."""

    def decorate(summarise: _Pass) -> _Pass:
        @functools.wraps(summarise)
        def on_any_table(design: Design, n_threads: int, *arguments: Any, **keywords: Any) -> Any:
            if not isinstance(design.X, Sharded):
                return summarise(design, n_threads, *arguments, **keywords)
            summary = design.X.executor(design.of_shard).total(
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
    n_whole = n_features - n_features % LANES64
    for out in range(len(block)):
        i = np.uint64(indices[np.uint64(first + out)] if len(indices) else first + out)
        group = groups[i] if len(groups) else 0
        block[out, 0] = row_scale = row_scales[i] if len(row_scales) else 1.0
        starts = (
            np.int64(i) * n_features,
            group * n_features * (len(shifts) > 1),
            out * block.shape[1] + 1,
        )
        for j in range(0, n_whole, LANES64):
            prefetch(X, starts[0] + j + max(_AHEAD, n_features))
            _fill_vector(design, row_scale, block, starts, j, LANES64)
        if n_whole < n_features:
            _fill_vector(design, row_scale, block, starts, n_whole, n_features - n_whole)
        for j in range(targets.shape[1]):
            value = targets[np.uint64(group) if len(groups) else i, j]
            block[out, np.uint64(1 + n_features + j)] = value * row_scale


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
