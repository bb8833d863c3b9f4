"""Distances to sparse rows through an inverted index: for each column, the rows that use it.

A pair's rdist is estimated as the sum of the two rows' rdists to the origin, corrected on the
columns that they share. That can cancel, so the estimate has an error bound. Where the bound is too
wide, the deciding formula runs on the rows' merged entries. Cosine needs only the shared columns.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import Array, Floats, Floats1, Working2, allocate
from cs233fast._core.data.entries import Csr, next_pair
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.metrics import RELATIVE_ERROR, Metric

_BLOCK_WORK = 1 << 27
_LEAST_WORK = 1 << 15  # pairs and shared columns in a block, to repay a hand-off


class Postings(NamedTuple):
    metric: Metric
    rows: Csr
    by_column: Csr
    reduced_norms: Floats1  # each row's rdist to the origin; for cosine, its squared length
    longest: int  # the most entries in a row

    @classmethod
    def of(cls, X: Sparse, metric: Metric) -> "Postings":
        require_memory(16 * X.shape[1], "The list of columns", "Use fewer columns.")
        longest = int(np.diff(X.csr.starts).max())
        norms = np.empty(len(X))
        for rows in X.blocks(_BLOCK_WORK // 4 // metric.cost):
            _reduced_norms(metric, X.csr, rows.start, norms[rows])
        return cls(metric, X.csr, X.transposed().csr, norms, longest)

    def block_rows(self, queries: Table) -> int:
        """Return how many queries one kernel call may take, were it to decide every pair."""
        work = len(self.rows.values) + len(self.reduced_norms) * (queries.row_length + 4)
        return max(_BLOCK_WORK // (work * self.metric.cost // 2), 1)


def sparse_pairwise(
    X: Table, Y: Table, postings: Postings, dtype: DTypeLike, n_threads: int
) -> Array:
    """Return the distances from the rows of X to those of Y, whose postings these are."""
    distances = allocate((len(X), len(Y)), "distances", dtype)

    def work(rows: slice) -> None:
        i, j = _fill(postings, X.for_kernels(), rows.start, np.empty(len(Y)), distances[rows])
        if i >= 0:
            pair = f"row {i} of X and row {j} of Y"
            raise metrics.range_error(
                postings.metric, X.dense([i])[0], Y.dense([j])[0], pair, dtype
            )

    least = _LEAST_WORK // (len(Y) + len(postings.rows.values) * X.row_length // X.shape[1])
    share = max(-(-len(X) // (4 * n_threads)), least) if n_threads > 1 else len(X)
    run_blocks(work, row_blocks(len(X), min(postings.block_rows(X), share)), n_threads)
    return distances


@kernel
def _reduced_norms(metric: Metric, X: Csr, first: int, norms: Floats1) -> None:
    for i in range(len(norms)):
        norms[i] = _reduced_norm(metric, X, first + i)


@inlined
def _reduced_norm(metric: Metric, X: Csr, row: int) -> float:
    total = 0.0
    for entry in range(X.starts[row], X.starts[row + 1]):
        value = X.values[entry]
        if metric.uses_dot_products:
            total += value * value
        else:
            total = metrics.add_difference(metric, total, value)
    return total


@helper
def estimate_rdists(postings: Postings, X: Csr, query: int, out: Floats) -> tuple[float, float]:
    """Write the rdist from row `query` of X to every row. Return `error_bound`'s arguments."""
    metric, by_column, norms = postings.metric, postings.by_column, postings.reduced_norms
    first, stop = X.starts[query], X.starts[query + 1]
    for row in range(len(out)):
        out[row] = 0.0
    if not metric.has_inverted_index:
        return 1.0, math.inf  # so that every pair is decided
    for entry in range(first, stop):
        a, column = X.values[entry], np.int64(X.columns[entry])
        start, end = by_column.starts[column], by_column.starts[column + 1]
        rows, values = by_column.columns[start:end], by_column.values[start:end]
        metrics.add_shared_column(metric, a, rows, values, out)
    norm = _reduced_norm(metric, X, query)
    if metric.on_unit_rows:
        for row in range(len(out)):
            out[row] = metrics.cosine_distance(out[row], norm, norms[row])
        return norm, 0.0
    factor = -2.0 if metric.uses_dot_products else 1.0
    for row in range(len(out)):
        out[row] = (norm + norms[row]) + factor * out[row]
    return norm, (stop - first + postings.longest + 8) * 2.0**-50


@inlined
def error_bound(postings: Postings, norm: float, epsilon: float, row: int, rdist: float) -> float:
    """Bound an estimate's error from the deciding rdist. After an overflow it may be NaN."""
    return float(epsilon * (norm + postings.reduced_norms[row] + abs(rdist) + 1e-280))


@helper
def deciding_rdist(metric: Metric, A: Csr, i: int, B: Csr, j: int) -> float:
    """Run the deciding formula on two sparse rows."""
    a, a_stop, b, b_stop = A.starts[i], A.starts[i + 1], B.starts[j], B.starts[j + 1]
    sums = 0.0, 0.0, 0.0
    while a < a_stop or b < b_stop:
        column, x, y, a, b = next_pair(A, a, a_stop, B, b, b_stop)
        sums = metrics.add_column(metric, sums, column, x, y)
    return metrics.finish(metric, sums)


@kernel
def _fill(
    postings: Postings, queries: Csr, first: int, rdists: Floats1, distances: Working2
) -> tuple[int, int]:
    """Return the first pair that is out of range, or (-1, -1)."""
    metric = postings.metric
    for i in range(len(distances)):
        query, line = first + i, distances[i]
        norm, epsilon = estimate_rdists(postings, queries, query, rdists)
        for row in range(len(rdists)):
            rdist = rdists[row]
            error = error_bound(postings, norm, epsilon, row, rdist)
            if not error <= RELATIVE_ERROR * rdist < math.inf:
                rdist = deciding_rdist(metric, queries, query, postings.rows, row)
            line[row] = distance = metrics.distance_from(metric, rdist)
            usual = rdist >= metrics.SMALLEST_SUM and distance > 0.0
            if line[row] == math.inf or (
                not usual
                and metrics.is_out_of_range(metric, rdist, queries, query, postings.rows, row)
            ):
                return query, row
    return -1, -1
