"""Linear scan: brute force on the training rows in place. For a few queries, and any metric."""

from typing import Any

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.compile.target import LANES64, SHORT
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.simd.tile import Offsets
from cs233fast._kernels.distance.metrics import Metric
from cs233fast._kernels.neighbors.candidates import (
    Candidates,
    add_candidate,
    bounds,
    estimate,
    refine,
)
from cs233fast._kernels.neighbors.heaps import Heaps, merge_heaps
from cs233fast._kernels.neighbors.method import CALL_WORK, BlockSearch, Method, in_float64

_FEWEST_TILED_COLUMNS = 16  # shorter rows spend their time on adding up the lanes
_CACHED_VALUES = 1 << 14  # of X, read by all the queries while they are in the cache
_VALUES_PER_THREAD = 1 << 20  # the least work that justifies another thread


def has_tiles(metric: Metric, n_features: int) -> bool:
    return metric.has_tiled_estimates and n_features >= _FEWEST_TILED_COLUMNS


class Scan(Method):
    block_rows = 24

    def __init__(self, X: Array, metric: Metric) -> None:
        self._X, self._metric = X, metric

    def prepare(self, batch: Table, n_threads: int) -> tuple[Indices, BlockSearch]:
        queries = batch.dense()
        # A lone block of queries cannot keep the threads busy, so they share out the rows.
        n_stripes = min(n_threads, self._X.size * len(queries) // _VALUES_PER_THREAD)
        striped = n_stripes > 1 and len(queries) <= self.block_rows

        def search(indices: Indices, heaps: Heaps) -> None:
            block = in_float64(queries, indices)
            if striped and not heaps.by_radius:
                self._search_stripes(block, heaps, n_stripes)
            else:
                self._search(block, heaps, slice(0, len(self._X)))

        return np.arange(len(queries), dtype=np.int64), search

    def _search_stripes(self, queries: Floats, heaps: Heaps, n_stripes: int) -> None:
        run_blocks(
            lambda stripe: self._search(queries, Heaps.nearest(*heaps.rdists.shape), stripe),
            row_blocks(len(self._X), -(-len(self._X) // n_stripes)),
            n_stripes,
            lambda part: merge_heaps(heaps, part.rdists, part.rows),
        )

    def _search(self, queries: Floats, heaps: Heaps, stripe: slice) -> Heaps:
        candidates = Candidates.start(self._metric, self._X, queries, heaps)
        work_per_row = 8 * (queries.size + 32 * len(queries)) * self._metric.cost
        step = max(CALL_WORK // work_per_row, 1)
        is_tiled = has_tiles(self._metric, queries.shape[1])
        n_tiled = is_tiled * (len(queries) - (len(queries) % SHORT == 1))  # one is quicker alone
        for first in range(stripe.start, stripe.stop, step):
            checkpoint()
            _scan(candidates, first, min(first + step, stripe.stop), n_tiled)
        return heaps


@kernel
def _scan(candidates: Candidates, first: int, stop: int, n_tiled: int) -> None:
    step = max(_CACHED_VALUES // candidates.X.shape[1], 1)
    for start in range(first, stop, step):
        for top in range(0, n_tiled, SHORT):
            _scan_tiles(candidates, top, start, min(start + step, stop))
        for query in range(n_tiled, len(candidates.queries)):
            for row in range(start, min(start + step, stop)):
                low, high = estimate(candidates, query, row)
                if low <= candidates.radii[query]:
                    add_candidate(candidates, query, row, low, high)
    for query in range(len(candidates.queries)):
        refine(candidates, query)


@inlined
def _scan_tiles(candidates: Candidates, top: int, first: int, stop: int) -> None:
    """Take up to SHORT queries against two rows at a time."""
    for row in range(first, stop, 2):
        rdists = _estimated_tile(candidates.queries, top, candidates.X, row, min(row + 1, stop - 1))
        for j in range(min(2, stop - row)):
            for i in range(min(SHORT, len(candidates.queries) - top)):
                low, high = bounds(candidates, rdists[j][i])
                if low <= candidates.radii[top + i]:
                    add_candidate(candidates, top + i, row + j, low, high)


@inlined
def _estimated_tile(queries: Floats, top: int, X: Array, row: int, other: int) -> Any:
    """Estimate the squared distances of SHORT queries from `top` on, for each of two rows."""
    width, last = queries.shape[1], len(queries) - 1
    b, c, d = min(top + 1, last), min(top + 2, last), min(top + 3, last)
    offsets, rows = (top * width, b * width, c * width, d * width), (row * width, other * width)
    zero, n_whole = simd.zeros(queries, offsets, 1), width // LANES64 * LANES64
    sums = zero, zero
    for j in range(0, n_whole, LANES64):  # a constant count needs no mask
        sums = _add_squared_gaps(queries, offsets, X, rows, j, LANES64, sums)
    if n_whole < width:
        sums = _add_squared_gaps(queries, offsets, X, rows, n_whole, width - n_whole, sums)
    return simd.sums_by_row(sums[0]), simd.sums_by_row(sums[1])


@inlined
def _add_squared_gaps(
    queries: Floats,
    offsets: Offsets,
    X: Array,
    rows: Offsets,
    j: int,
    count: int,
    sums: Any,
) -> Any:
    values = simd.load_rows(queries, offsets, j, count)
    a = simd.subtract(values, simd.load_some(X, rows[0] + j, count))
    first = simd.multiply_add(a, a, sums[0])
    b = simd.subtract(values, simd.load_some(X, rows[1] + j, count))
    return first, simd.multiply_add(b, b, sums[1])
