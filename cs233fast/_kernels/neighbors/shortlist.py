"""Rows known only to within an interval, held back until they must be decided.

A search meets about k log(n / k) rows that are the best so far, and only k stay. The upper ends of
their intervals tighten the search just as well as their sums would, so the slow deciding formula
runs only on those that are still in contention at the end.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices1,
    Indices2,
    Input2,
)
from cs233fast._kernels.distance.metrics import (
    SQUARES,
    Metric,
    deciding_squares,
    deciding_sum,
    estimated_sum,
    tolerance,
)
from cs233fast._kernels.neighbors.best import Best, offer


class Shortlist(NamedTuple):
    """The undecided rows of a block of queries, and what it takes to decide them."""

    metric: Metric
    X: Input2
    queries: Floats2
    best: Best
    ceilings: Floats1  # per query: no row of its answer has a larger sum
    highs: Floats2  # per query: a heap of the k least upper ends
    lows: Floats2
    rows: Indices2
    counts: Indices1
    n_rejected: Indices1  # per query: rows decided in vain

    @classmethod
    def start(cls, metric: Metric, X: Array, queries: Floats, best: Best) -> "Shortlist":
        n_queries, k = best.sums.shape
        shape = n_queries, 2 * k + 32
        pending = np.empty(shape), np.empty(shape, np.int64), np.zeros(n_queries, np.int64)
        ceilings, highs = best.sums[:, 0].copy(), best.sums.copy()
        return cls(metric, X, queries, best, ceilings, highs, *pending, np.zeros_like(pending[2]))


@inlined
def estimate(shortlist: Shortlist, query: int, row: int) -> tuple[float, float]:
    """Return a narrow interval around a pair's sum."""
    total = estimated_sum(shortlist.metric, shortlist.queries[query], shortlist.X[row])
    gap = tolerance(shortlist.metric, shortlist.X.shape[1], min(total, 1e308))
    return total - gap, total + gap


@inlined
def propose(shortlist: Shortlist, query: int, row: int, low: float, high: float) -> None:
    """Note a row whose sum lies in [low, high]. No row may be proposed to a query twice."""
    count = shortlist.counts[query]
    shortlist.lows[query, count], shortlist.rows[query, count] = low, row
    shortlist.counts[query] = count + 1
    if high < shortlist.highs[query, 0] and not shortlist.best.by_radius:
        _replace_largest(shortlist.highs[query], high)
        shortlist.ceilings[query] = min(shortlist.ceilings[query], shortlist.highs[query, 0])
    if count + 1 == shortlist.lows.shape[1] and _drop_beaten(shortlist, query) > 3 * count // 4:
        settle(shortlist, query)  # near-ties, which only the deciding formula can tell apart


@helper
def settle(shortlist: Shortlist, query: int) -> None:
    """Decide the rows that are still in contention."""
    rows, sums = shortlist.rows[query, : _drop_beaten(shortlist, query)], shortlist.lows[query]
    together = shortlist.metric.kind == SQUARES and len(rows) > 1
    if together:
        deciding_squares(shortlist.queries[query], shortlist.X, rows, sums)
    for i in range(len(rows)):
        if not together:
            sums[i] = deciding_sum(shortlist.metric, shortlist.queries[query], shortlist.X[rows[i]])
        shortlist.n_rejected[query] += not offer(shortlist.best, query, sums[i], rows[i])
    shortlist.ceilings[query] = min(shortlist.ceilings[query], shortlist.best.sums[query, 0])
    shortlist.counts[query] = 0


@inlined
def _drop_beaten(shortlist: Shortlist, query: int) -> int:
    """Forget the rows that the ceiling has fallen below, and return how many are left."""
    lows, rows, count = shortlist.lows[query], shortlist.rows[query], 0
    for place in range(shortlist.counts[query]):
        low = lows[place]
        lows[count], rows[count] = low, rows[place]
        count += low <= shortlist.ceilings[query]
    shortlist.counts[query] = count
    return count


@inlined
def _replace_largest(heap: Floats, value: float) -> None:
    place = 0
    while 2 * place + 1 < len(heap):
        child, sibling = 2 * place + 1, min(2 * place + 2, len(heap) - 1)
        child += heap[child] < heap[sibling]
        if value >= heap[child]:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = value
