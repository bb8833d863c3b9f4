"""Distances to sparse rows, through the list of rows that use each column.

A sum is the two rows' own sums, corrected on the columns that they share. Only those are visited.
That can cancel, so the result comes with a bound, and a pair in doubt is decided by merging its
entries. For cosine the shared columns give the deciding formula itself.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.data.arrays import Array, Floats, Floats1, Working2, allocate
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.sparse import Csr, Sparse, next_pair
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.metrics import (
    ABSOLUTES,
    COSINE,
    LARGEST,
    POWERS,
    RELATIVE_ERROR,
    SQUARES,
    Metric,
)

_BLOCK_WORK = 1 << 27


class Postings(NamedTuple):
    metric: Metric
    rows: Csr
    by_column: Csr
    own_sums: Floats1  # from each row to the origin; for cosine, its squared length
    longest: int

    @classmethod
    def of(cls, X: Sparse, metric: Metric) -> "Postings":
        require_memory(16 * X.shape[1], "The list of columns", "Use fewer columns.")
        longest = int(np.diff(X.csr.starts).max())
        return cls(metric, X.csr, X.transposed().csr, own_sums(X, metric), longest)

    def block_rows(self, queries: Sparse) -> int:
        """Return how many queries one kernel call may take, were it to decide every pair."""
        work = len(self.rows.values) + len(self.own_sums) * (queries.mean_length + 4)
        return max(_BLOCK_WORK // (work * metrics.work_per_term(self.metric) // 2), 1)


def own_sums(X: Sparse, metric: Metric) -> Floats:
    sums = np.empty(len(X))
    for rows in X.blocks(_BLOCK_WORK // 4 // metrics.work_per_term(metric)):
        _own_sums(metric, X.csr, rows.start, sums[rows])
    return sums


def sparse_pairwise(
    X: Sparse, Y: Sparse, postings: Postings, dtype: DTypeLike, n_threads: int
) -> Array:
    """Return the distances from the rows of X to those of Y, whose postings these are."""
    distances = allocate((len(X), len(Y)), "distances", dtype)

    def work(rows: slice) -> None:
        i, j = _fill(postings, X.csr, rows.start, np.empty(len(Y)), distances[rows])
        if i >= 0:
            pair = f"row {i} of X and row {j} of Y"
            raise metrics.range_error(postings.metric, X[[i]][0], Y[[j]][0], pair, dtype)

    share = -(-len(X) // (4 * n_threads))
    run_blocks(work, row_blocks(len(X), min(postings.block_rows(X), share)), n_threads)
    return distances


@kernel
def _own_sums(metric: Metric, X: Csr, first: int, sums: Floats1) -> None:
    for place in range(len(sums)):
        sums[place] = _own_sum(metric, X, first + place)


@inlined
def _own_sum(metric: Metric, X: Csr, row: int) -> float:
    total = 0.0
    for entry in range(X.starts[row], X.starts[row + 1]):
        value = X.values[entry]
        if metric.kind == COSINE:
            total += value * value
        else:
            total = metrics.add_term(metric, total, value)
    return total


@helper
def estimate_sums(
    postings: Postings, queries: Csr, query: int, sums: Floats
) -> tuple[float, float]:
    """Write a query's sum to every row. Return what `doubt_of` needs to know."""
    metric, lists, own = postings.metric, postings.by_column, postings.own_sums
    first, stop = queries.starts[query], queries.starts[query + 1]
    for row in range(len(sums)):
        sums[row] = 0.0
    if metric.kind == LARGEST:  # a maximum cannot be corrected
        return 1.0, math.inf
    for entry in range(first, stop):
        a, column = queries.values[entry], np.int64(queries.columns[entry])
        start, end = lists.starts[column], lists.starts[column + 1]
        rows, values = lists.columns[start:end], lists.values[start:end]
        if metric.kind == ABSOLUTES:
            for k in range(len(rows)):
                sums[rows[k]] += abs(a - values[k]) - abs(a) - abs(values[k])
        elif metric.kind == POWERS:
            alone = math.pow(abs(a), metric.p)
            for k in range(len(rows)):
                apart = alone + math.pow(abs(values[k]), metric.p)
                sums[rows[k]] += math.pow(abs(a - values[k]), metric.p) - apart
        else:
            for k in range(len(rows)):
                sums[rows[k]] += a * values[k]
    size = _own_sum(metric, queries, query)
    if metric.kind == COSINE:
        for row in range(len(sums)):
            sums[row] = metrics.cosine_sum(sums[row], size, own[row])
        return size, 0.0
    factor = -2.0 if metric.kind == SQUARES else 1.0
    for row in range(len(sums)):
        sums[row] = (size + own[row]) + factor * sums[row]
    return size, (stop - first + postings.longest + 8) * 2.0**-50


@inlined
def doubt_of(postings: Postings, size: float, rate: float, row: int, estimate: float) -> float:
    """Bound the gap from an estimate to the deciding sum. After an overflow it may be NaN."""
    return float(rate * (size + postings.own_sums[row] + abs(estimate) + 1e-280))


@helper
def deciding_sum(metric: Metric, A: Csr, i: int, B: Csr, j: int) -> float:
    """Run the deciding formula on two sparse rows."""
    a, a_stop, b, b_stop = A.starts[i], A.starts[i + 1], B.starts[j], B.starts[j + 1]
    total = aa = bb = 0.0
    while a < a_stop or b < b_stop:
        _, x, y, a, b = next_pair(A, a, a_stop, B, b, b_stop)
        if metric.kind == COSINE:
            total, aa, bb = total + x * y, aa + x * x, bb + y * y
        else:
            total = metrics.add_term(metric, total, x - y)
    return metrics.cosine_sum(total, aa, bb) if metric.kind == COSINE else total


@inlined
def distance_in_range(metric: Metric, total: float, A: Csr, i: int, B: Csr, j: int) -> float:
    """Return a sum's root; or infinity, if it overflowed or underflowed though the rows differ."""
    distance = metrics.distance_from(metric, total)
    if total >= metrics.SMALLEST_SUM:
        return distance if distance > 0.0 else math.inf
    if metric.kind == COSINE or deciding_sum(Metric(LARGEST, 1.0, 1.0), A, i, B, j) == 0.0:
        return distance
    return math.inf


@kernel
def _fill(
    postings: Postings, queries: Csr, first: int, sums: Floats1, distances: Working2
) -> tuple[int, int]:
    """Return the first pair that is out of range, or (-1, -1)."""
    metric = postings.metric
    for place in range(len(distances)):
        query, line = first + place, distances[place]
        size, rate = estimate_sums(postings, queries, query, sums)
        for row in range(len(sums)):
            total = sums[row]
            if not doubt_of(postings, size, rate, row, total) <= RELATIVE_ERROR * total < math.inf:
                total = deciding_sum(metric, queries, query, postings.rows, row)
            line[row] = distance_in_range(metric, total, queries, query, postings.rows, row)
            if line[row] == math.inf:
                return query, row
    return -1, -1
