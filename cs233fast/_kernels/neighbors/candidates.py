"""Filter and refine: candidate rows are kept with bounds on their rdist, and decided late.

A search finds about k log(n / k) rows that are among the nearest so far, and only k stay. The k-th
smallest upper bound already serves as a pruning radius, as in the VA-file (Weber, Schek and Blott).
So the slow deciding formula runs only on rows whose lower bound is within the final radius.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2, Indices1, Indices2, Input2
from cs233fast._core.data.selection import replace_largest
from cs233fast._kernels.distance.metrics import Metric, estimated_rdist, tolerance
from cs233fast._kernels.distance.vectorised import deciding_rdists
from cs233fast._kernels.neighbors.heaps import Heaps, push


class Candidates(NamedTuple):
    """The undecided rows of a block of queries, and what it takes to decide them."""

    metric: Metric
    X: Input2
    queries: Floats2
    heaps: Heaps
    radii: Floats1  # from here on, per query: the pruning radius, an rdist that no result exceeds
    upper_bounds: Floats2  # the k smallest upper bounds, the largest of them first
    lower_bounds: Floats2  # the lower bounds of the first `counts` of `rows`
    rows: Indices2
    counts: Indices1
    n_rejected: Indices1  # rows that were decided in vain, or by radius, where tiles are quicker

    @classmethod
    def start(cls, metric: Metric, X: Array, queries: Floats, heaps: Heaps) -> "Candidates":
        n_queries, k = heaps.rdists.shape
        shape = n_queries, 2 * k + 32
        pending = np.empty(shape), np.empty(shape, np.int64), np.zeros(n_queries, np.int64)
        radii, upper_bounds = heaps.rdists[:, 0].copy(), heaps.rdists[:, :1].repeat(k, axis=1)
        return cls(
            metric, X, queries, heaps, radii, upper_bounds, *pending, np.zeros_like(pending[2])
        )


@inlined
def estimate(candidates: Candidates, query: int, row: int) -> tuple[float, float]:
    """Return tight lower and upper bounds on a pair's rdist, from a float64 estimate."""
    rdist = estimated_rdist(candidates.metric, candidates.queries[query], candidates.X[row])
    return bounds(candidates, rdist)


@inlined
def bounds(candidates: Candidates, rdist: float) -> tuple[float, float]:
    error = tolerance(candidates.metric, candidates.X.shape[1], min(rdist, 1e308))
    return rdist - error, rdist + error


@inlined
def add_candidate(candidates: Candidates, query: int, row: int, low: float, high: float) -> None:
    """Add a row whose rdist lies in [low, high]. No row may be added to a query twice."""
    count, upper_bounds = candidates.counts[query], candidates.upper_bounds[query]
    candidates.lower_bounds[query, count], candidates.rows[query, count] = low, row
    candidates.counts[query] = count + 1
    if high < upper_bounds[0] and not candidates.heaps.by_radius:
        replace_largest(upper_bounds, high)
        candidates.radii[query] = min(candidates.radii[query], upper_bounds[0])
    if count + 1 == candidates.lower_bounds.shape[1] and _prune(candidates, query) > 3 * count // 4:
        refine(candidates, query)  # the list is full of near-ties


@helper
def refine(candidates: Candidates, query: int) -> None:
    """Run the deciding formula on the candidates within the radius, and push them to the heap."""
    rows = candidates.rows[query, : _prune(candidates, query)]
    rdists = candidates.lower_bounds[query]
    deciding_rdists(candidates.metric, candidates.queries[query], candidates.X, rows, rdists)
    for i in range(len(rows)):
        is_kept = push(candidates.heaps, query, rdists[i], rows[i])
        candidates.n_rejected[query] += not is_kept or candidates.heaps.by_radius
    candidates.radii[query] = min(candidates.radii[query], candidates.heaps.rdists[query, 0])
    candidates.counts[query] = 0


@inlined
def _prune(candidates: Candidates, query: int) -> int:
    """Drop the candidates whose lower bound is beyond the radius. Return how many are left."""
    lower_bounds, rows, count = candidates.lower_bounds[query], candidates.rows[query], 0
    for i in range(candidates.counts[query]):
        low = lower_bounds[i]
        lower_bounds[count], rows[count] = low, rows[i]
        count += low <= candidates.radii[query]
    candidates.counts[query] = count
    return count
