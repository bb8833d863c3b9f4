"""The rows about a nearby point, a block at a time, with no copy of X.

Subtracting before multiplying is what keeps an offset harmless. The point need not be the mean:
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


class Rows(NamedTuple):
    """A view whose rows are `root * [1, (x - shift) * scale, extra]`, with `root**2` the weight.

    An empty array stands for: no scaling, every row in order, no groups, no weights, and no extra
    columns. `groups`, `roots` and `extra` go by the row numbers of X. With groups, `extra` has a
    line for each group instead, and so may `shifts`.
    """

    X: Annotated[Table, Input2]
    shifts: Floats2
    scales: Floats1 = _NO_WEIGHTS
    chosen: Indices1 = _NO_ROWS
    groups: Indices1 = _NO_ROWS
    roots: Floats1 = _NO_WEIGHTS
    extra: Floats2 = _NO_TARGETS

    @property
    def n_rows(self) -> int:
        return len(self.chosen) or len(self.X)

    @property
    def width(self) -> int:
        return int(1 + self.X.shape[1] + self.extra.shape[1])

    def block(self, places: slice, dtype: DTypeLike = np.float64) -> Array:
        block = np.empty((places.stop - places.start, self.width), dtype)
        for rows, first, piece in self.readable(places, _FILLED_VALUES // self.width):
            fill_rows(rows, first, block[piece])
        return block

    def readable(
        self, places: slice, size: int, run: int = 1
    ) -> Iterator[tuple["Rows", int, slice]]:
        """Yield a view that kernels can read, where to start in it, and its piece of `places`.

        A streamed table has shorter pieces, but none ends within a `run` of rows.
        """
        direct = isinstance(self.X, np.ndarray)
        size = size if direct else min(size, max(STREAMED_VALUES // self.width // run, 1) * run)
        for piece in row_blocks(places.stop - places.start, size):
            first, stop = places.start + piece.start, places.start + piece.stop
            if direct:
                yield self, first, piece
            else:
                rows = self.chosen[first:stop] if len(self.chosen) else slice(first, stop)
                yield self._among(rows)._replace(X=self.X[rows]), 0, piece

    def of_shard(self, shard: slice, n_threads: int) -> "tuple[Rows, int] | None":
        """Return a shard's partition of this view, which lacks X."""
        chosen = self.chosen[(self.chosen >= shard.start) & (self.chosen < shard.stop)]
        if len(self.chosen) and not len(chosen):
            return None
        return self._among(shard)._replace(X=_NO_TARGETS, chosen=chosen - shard.start), n_threads

    def _among(self, rows: slice | Indices) -> "Rows":
        groups = self.groups[rows] if len(self.groups) else self.groups
        roots = self.roots[rows] if len(self.roots) else self.roots
        extra = self.extra[rows] if len(self.extra) and not len(groups) else self.extra
        return self._replace(chosen=_NO_ROWS, groups=groups, roots=roots, extra=extra)

    def sweep(
        self,
        work: Callable[[slice], _Summary],
        merge: Callable[[_Summary], object] | None,
        size: int,
        n_threads: int,
    ) -> None:
        with single_threaded_blas():
            run_blocks(work, row_blocks(self.n_rows, size), self._afford(n_threads, size), merge)

    def total(self, work: Callable[[slice], _Summary], size: int, n_threads: int) -> _Summary:
        """Add up the summaries of blocks of `size` rows."""
        blocks = row_blocks(self.n_rows, size)
        with single_threaded_blas():
            total: _Summary = fold_blocks(work, blocks, self._afford(n_threads, size), added)
        return total

    def _afford(self, n_threads: int, size: int) -> int:
        return threads_within_budget(self.X, n_threads, 24 * size * self.width)


def over_shards(merge: Merge = added) -> Callable[[_Pass], _Pass]:
    """Let a pass over `(rows, n_threads, ...)` run at each shard of a table that has them."""

    def decorate(summarise: _Pass) -> _Pass:
        @functools.wraps(summarise)
        def anywhere(rows: Rows, n_threads: int, *arguments: Any, **keywords: Any) -> Any:
            if not isinstance(rows.X, Sharded):
                return summarise(rows, n_threads, *arguments, **keywords)
            summary = rows.X.executor(rows.of_shard).total(
                _at_shard, anywhere, arguments, merge=merge
            )
            keywords.get("advance", silent)(rows.n_rows)
            return summary

        return cast(_Pass, anywhere)

    return decorate


def _at_shard(partition: tuple[Rows, int], X: Table, summarise: Any, arguments: Any) -> Any:
    return summarise(partition[0]._replace(X=X), partition[1], *arguments)


@kernel
def fill_rows(rows: Rows, first: int, block: Working2) -> None:
    """Write the view's rows from `first` on. The block may have columns to spare."""
    X, shifts, _, chosen, groups, roots, extra = rows
    depth = X.shape[1]
    n_whole = depth - depth % LANES64
    for place in range(len(block)):
        i = np.uint64(chosen[np.uint64(first + place)] if len(chosen) else first + place)
        group = groups[i] if len(groups) else 0
        block[place, 0] = root = roots[i] if len(roots) else 1.0
        starts = np.int64(i) * depth, group * depth * (len(shifts) > 1), place * block.shape[1] + 1
        for j in range(0, n_whole, LANES64):
            prefetch(X, starts[0] + j + max(_AHEAD, depth))
            _fill_vector(rows, root, block, starts, j, LANES64)
        if n_whole < depth:
            _fill_vector(rows, root, block, starts, n_whole, depth - n_whole)
        for j in range(extra.shape[1]):
            value = extra[np.uint64(group) if len(groups) else i, j]
            block[place, np.uint64(1 + depth + j)] = value * root


@inlined
def _fill_vector(
    rows: Rows, root: float, block: Array, starts: tuple[Any, ...], j: int, count: int
) -> None:
    """On a short row, the compiler's own vector loop spends its time on starting and ending."""
    x, shift, out = starts
    moved = subtract(load_some(rows.X, x + j, count), load_some(rows.shifts, shift + j, count))
    if len(rows.scales):
        moved = multiply(moved, load_some(rows.scales, j, count))
    store_some(block, out + j, count, multiply(moved, splat(root)))
