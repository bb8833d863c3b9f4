"""Neighbour queries among sparse rows: estimate every sum, and decide those that could matter."""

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
    deciding_sum,
    distance_in_range,
    doubt_of,
    estimate_sums,
)
from cs233fast._kernels.neighbors.best import Best, offer
from cs233fast._kernels.neighbors.scorer import conclude, visit
from cs233fast._kernels.neighbors.search import BLOCK_NEIGHBORS, Answer, Searcher, in_pieces

_DENSE_VALUES = 1 << 21  # of dense queries, made sparse together


class _Block(NamedTuple):
    queries: Sparse
    places: Indices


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
            places = np.arange(len(rows), dtype=np.int64)
            blocks = row_blocks(len(rows), min(size, -(-len(rows) // (4 * n_threads))))
            run_blocks(work, [places[block] for block in blocks], n_threads, advance)

    def _answer_block(self, answer: Answer, queries: Sparse, first: int, places: Indices) -> int:
        def search(best: Best) -> Array:
            _search(self._postings, queries.csr, places, np.empty(len(self.X)), best)
            return np.zeros(len(places), np.bool_)

        answer(first + places, _Block(queries, places), search)
        return len(places)

    def _take_roots(
        self,
        block: _Block,
        numbers: Indices,
        owners: Indices,
        skipped: Array,
        sums: Floats,
        rows: Indices,
    ) -> None:
        queries, places = block
        line, row = _take_roots(self._postings, queries.csr, places[owners], sums, rows)
        if row >= len(self.X):
            raise ValueError("The training matrix was changed after fit, and now holds NaN.")
        if row >= 0:
            pair = f"query row {numbers[owners[line]]} and training row {row}"
            query = queries[places[owners[[line]]]][0]
            raise metrics.range_error(self.metric, query, self.X[[row]][0], pair)


def searcher_for(X: Table, metric: Metric) -> Searcher:
    return SparseSearcher(X, metric) if isinstance(X, Sparse) else Searcher(X[:], metric)


@kernel
def _search(postings: Postings, queries: Csr, places: Indices1, sums: Floats1, best: Best) -> None:
    for number in range(len(places)):
        query, ceiling = places[number], best.sums[number, 0]
        size, rate = estimate_sums(postings, queries, query, sums)
        for row in range(len(sums)):
            total = sums[row]
            if total - doubt_of(postings, size, rate, row, total) > ceiling:
                continue
            if rate:
                total = deciding_sum(postings.metric, queries, query, postings.rows, row)
            offer(best, number, total, row)
            ceiling = best.sums[number, 0]


@kernel
def _take_roots(
    postings: Postings, queries: Csr, places: Indices1, sums: Floats2, rows: Indices2
) -> tuple[int, int]:
    """Return the line and row of the first pair that is out of range, or (-1, -1)."""
    for line in range(len(places)):
        for j in range(sums.shape[1]):
            row = rows[line, j]
            if row >= len(postings.own_sums):
                return line, row
            sums[line, j] = distance_in_range(
                postings.metric, sums[line, j], queries, places[line], postings.rows, row
            )
            if sums[line, j] == np.inf:
                return line, row
    return -1, -1


class Merging(NamedTuple):
    """A scorer that decides every pair of rows of X that it meets. Its panels hold nothing."""

    metric: Metric
    X: Csr
    queries: Indices1
    best: Best


@implements(conclude, Merging)
def _conclude(scorer: Merging, query: int) -> None:
    """Nothing is ever held back."""


@implements(visit, Merging)
def _visit(
    scorer: Merging, queries: Indices, panels: Array, order: Indices, first: int, stop: int
) -> None:
    for query in queries:
        for row in order[first * panels.shape[2] : stop * panels.shape[2]]:
            total = deciding_sum(scorer.metric, scorer.X, scorer.queries[query], scorer.X, row)
            offer(scorer.best, query, total, row)
