"""The search among sparse rows: estimate every rdist, and decide those that could matter."""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import implements, kernel
from cs233fast._core.data.arrays import Array, Floats1, Indices, Indices1
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.selection import replace_largest
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import checkpoint, row_blocks
from cs233fast._kernels.distance.metrics import Metric
from cs233fast._kernels.distance.postings import (
    Postings,
    deciding_rdist,
    error_bound,
    estimate_rdists,
)
from cs233fast._kernels.neighbors.heaps import Heaps, push
from cs233fast._kernels.neighbors.method import BlockSearch, Method
from cs233fast._kernels.neighbors.traversal import flush, visit


class _Scratch(NamedTuple):
    rdists: Floats1
    candidates: Indices1
    upper_bounds: Floats1  # the k smallest, the largest of them first


class InvertedIndex(Method):
    block_rows = 32

    def __init__(self, X: Sparse, metric: Metric) -> None:
        self._postings, self._n_rows = Postings.of(X, metric), len(X)

    def prepare(self, batch: Table, n_threads: int) -> tuple[Indices, BlockSearch]:
        postings, queries = self._postings, batch.for_kernels()

        def search(indices: Indices, heaps: Heaps) -> None:
            n_rows, k = self._n_rows, heaps.rdists.shape[1]
            scratch = _Scratch(np.empty(n_rows), np.empty(n_rows, np.int64), np.empty(k))
            for some in row_blocks(len(indices), postings.block_rows(batch)):
                checkpoint()
                _search(postings, queries, indices[: some.stop], some.start, scratch, heaps)

        return np.arange(len(batch), dtype=np.int64), search


@kernel
def _search(
    postings: Postings, X: Csr, indices: Indices1, first: int, scratch: _Scratch, heaps: Heaps
) -> None:
    """The queries are the rows of X at `indices[first:]`. As in `candidates`, it decides late."""
    rdists, candidates, upper_bounds = scratch
    for i in range(first, len(indices)):
        query, radius, count = indices[i], heaps.rdists[i, 0], 0
        norm, epsilon = estimate_rdists(postings, X, query, rdists)
        upper_bounds.fill(radius)
        for row in range(len(rdists)):
            rdist = rdists[row]
            error = error_bound(postings, norm, epsilon, row, rdist)
            low, high = rdist - error, rdist + error
            if low > radius:
                continue
            candidates[count], rdists[row], count = row, low, count + 1
            if high < radius and not heaps.by_radius:
                replace_largest(upper_bounds, high)
                radius = upper_bounds[0]
        for kept in candidates[:count]:
            if rdists[kept] > radius:
                continue
            if epsilon:  # otherwise the estimate is the deciding formula
                rdists[kept] = deciding_rdist(postings.metric, X, query, postings.rows, kept)
            push(heaps, i, rdists[kept], kept)


class SparseScorer(NamedTuple):
    """For condensing: a scorer that measures each pair that it visits. Its panels hold nothing."""

    metric: Metric
    X: Csr
    queries: Indices1
    heaps: Heaps


@implements(flush, SparseScorer)
def _flush(scorer: SparseScorer, query: int) -> None:
    """It keeps no candidates."""


@implements(visit, SparseScorer)
def _visit(
    scorer: SparseScorer, queries: Indices, panels: Array, order: Indices, first: int, stop: int
) -> None:
    for query in queries:
        for row in order[first * panels.shape[2] : stop * panels.shape[2]]:
            rdist = deciding_rdist(scorer.metric, scorer.X, scorer.queries[query], scorer.X, row)
            push(scorer.heaps, query, rdist, row)
