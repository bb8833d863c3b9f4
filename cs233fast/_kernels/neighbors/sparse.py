"""Neighbour queries among sparse rows: estimate every rdist, and decide those that could matter."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import implements, kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices,
    Indices1,
    Indices2,
    Table,
)
from cs233fast._core.data.sparse import Csr, Sparse
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.metrics import Metric
from cs233fast._kernels.distance.postings import (
    Postings,
    deciding_rdist,
    distance_in_range,
    error_bound,
    estimate_rdists,
)
from cs233fast._kernels.neighbors.heaps import Heaps, push
from cs233fast._kernels.neighbors.search import BLOCK_NEIGHBORS, Answer, Searcher, in_pieces
from cs233fast._kernels.neighbors.traversal import flush, visit

_DENSE_VALUES = 1 << 21  # of dense queries, made sparse together


class _Block(NamedTuple):
    queries: Sparse
    indices: Indices


class SparseSearcher(Searcher):
    _takes_lone_queries = False

    def __init__(self, X: Sparse, metric: Metric) -> None:
        self.X, self.metric, self._postings = X, metric, Postings.of(X, metric)

    def _run(
        self,
        queries: Table,
        k: int,
        answer: Answer,
        n_threads: int,
        advance: Advance,
        at_a_time: Callable[[], int] | None = None,
    ) -> None:
        self._check_columns(queries)
        height = len(queries) if isinstance(queries, Sparse) else _DENSE_VALUES // queries.shape[1]
        for batch in row_blocks(len(queries), height):
            rows = queries if isinstance(queries, Sparse) else Sparse(queries[batch])
            work: Any = functools.partial(self._answer_block, answer, rows, batch.start)
            work = work if at_a_time is None else functools.partial(in_pieces, work, at_a_time)
            size = min(self._postings.block_rows(rows), BLOCK_NEIGHBORS // k)
            indices = np.arange(len(rows), dtype=np.int64)
            blocks = row_blocks(len(rows), min(size, -(-len(rows) // (4 * n_threads))))
            run_blocks(work, [indices[block] for block in blocks], n_threads, advance)

    def _answer_block(self, answer: Answer, queries: Sparse, first: int, indices: Indices) -> int:
        def search(heaps: Heaps) -> Array:
            _search(self._postings, queries.csr, indices, np.empty(len(self.X)), heaps)
            return np.zeros(len(indices), np.bool_)

        answer(first + indices, _Block(queries, indices), search)
        return len(indices)

    def _take_roots(
        self,
        block: _Block,
        ids: Indices,
        positions: Indices,
        skipped: Array,
        rdists: Floats,
        rows: Indices,
    ) -> None:
        queries, indices = block
        i, row = _take_roots(self._postings, queries.csr, indices[positions], rdists, rows)
        if row >= len(self.X):
            raise ValueError("The training matrix was changed after fit, and now holds NaN.")
        if row >= 0:
            pair = f"query row {ids[positions[i]]} and training row {row}"
            query = queries[indices[positions[[i]]]][0]
            raise metrics.range_error(self.metric, query, self.X[[row]][0], pair)


def searcher_for(X: Table, metric: Metric) -> Searcher:
    return SparseSearcher(X, metric) if isinstance(X, Sparse) else Searcher(X[:], metric)


@kernel
def _search(postings: Postings, X: Csr, indices: Indices1, rdists: Floats1, heaps: Heaps) -> None:
    """The queries are the rows of X at `indices`."""
    for i in range(len(indices)):
        query, radius = indices[i], heaps.rdists[i, 0]
        norm, epsilon = estimate_rdists(postings, X, query, rdists)
        for row in range(len(rdists)):
            rdist = rdists[row]
            if rdist - error_bound(postings, norm, epsilon, row, rdist) > radius:
                continue
            if epsilon:  # otherwise the estimate is the deciding formula
                rdist = deciding_rdist(postings.metric, X, query, postings.rows, row)
            push(heaps, i, rdist, row)
            radius = heaps.rdists[i, 0]


@kernel
def _take_roots(
    postings: Postings, queries: Csr, indices: Indices1, rdists: Floats2, rows: Indices2
) -> tuple[int, int]:
    """Return the index in `rows` and the row of the first pair out of range, or (-1, -1)."""
    for i in range(len(indices)):
        for j in range(rdists.shape[1]):
            row = rows[i, j]
            if row >= len(postings.reduced_norms):
                return i, row
            rdists[i, j] = distance_in_range(
                postings.metric, rdists[i, j], queries, indices[i], postings.rows, row
            )
            if rdists[i, j] == np.inf:
                return i, row
    return -1, -1


class SparseScorer(NamedTuple):
    """A scorer that decides every pair of rows of X that it visits. Its panels hold nothing."""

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
