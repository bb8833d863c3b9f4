"""k-NN and radius queries: cut them into blocks, search each on a thread, and take the roots."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.compile.target import TALL
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats2,
    Indices,
    Indices1,
    Indices2,
    Input2,
    Mask1,
    Table,
    frozen,
)
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.metrics import Metric
from cs233fast._kernels.neighbors.heaps import Heaps, sort_heaps
from cs233fast._kernels.neighbors.method import CALL_WORK, BlockSearch, Method
from cs233fast._kernels.neighbors.planner import MethodName, Planner
from cs233fast._kernels.neighbors.radius import Neighborhoods, RadiusResults

_BATCH_VALUES = 1 << 24  # of the queries, sketched and sorted together
_BLOCK_TERMS = 1 << 25
_LEAF_COST = 1024  # in rows of a tile
BLOCK_NEIGHBORS = 1 << 17  # queries times k in one block

# Answers a block, given its queries' `ids` (indices in the whole call), their rows and a function
# that searches. Returns the mask of queries that the method left unanswered.
Answer = Callable[[Indices, Any, Callable[[Heaps], Array]], Array]


class Searcher:
    """Exact search among the rows of X, which must be C-ordered float32 or float64."""

    _takes_lone_queries = True

    def __init__(self, X: Array, metric: Metric) -> None:
        self.X: Table = frozen(X)
        self.metric, self.planner = metric, Planner(frozen(X), metric)

    def nearest(
        self,
        queries: Table,
        k: int,
        n_threads: int,
        advance: Advance = silent,
        rdists: Floats | None = None,
    ) -> tuple[Floats, Indices]:
        """Return the distances and rows of each query's k nearest, by (rdist, row).

        The reduced distances are written to `rdists`, if it is given.
        """
        if self._takes_lone_queries and len(queries) == 1 and rdists is None:
            found = self._nearest_to_one(queries, k, n_threads)
            advance(1)
            return found
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(ids: Indices, block: Any, search: Callable[[Heaps], Array]) -> Array:
            heaps = Heaps.nearest(len(ids), k)
            unanswered = search(heaps)
            sort_heaps(heaps.rdists, heaps.rows)
            if rdists is not None:
                rdists[ids] = heaps.rdists
            positions = np.arange(len(ids), dtype=np.int64)
            self._take_roots(block, ids, positions, unanswered, heaps.rdists, heaps.rows)
            distances[ids], rows[ids] = heaps.rdists, heaps.rows
            return unanswered

        self._run(queries, k, answer, n_threads, advance)
        return distances, rows

    def within(
        self, queries: Table, radius: float, nearest_first: bool, n_threads: int, advance: Advance
    ) -> Neighborhoods:
        """Return the rows whose distance is at most `radius`, by (rdist, row) or by row."""
        results = RadiusResults(self.metric, radius, len(queries))

        def answer(ids: Indices, block: Any, search: Callable[[Heaps], Array]) -> Array:
            unanswered, positions, rows, rdists = results.find(len(ids), search)
            distances = rdists.copy()
            self._take_roots(block, ids, positions, unanswered, distances[:, None], rows[:, None])
            order = np.flatnonzero(distances <= radius)
            if nearest_first:
                order = order[np.lexsort((rdists[order], positions[order]))]
            results.keep(ids, positions[order], distances[order], rows[order])
            return unanswered

        self._run(queries, 1, answer, n_threads, advance, results.queries_at_a_time)
        return results.join()

    def _nearest_to_one(self, queries: Table, k: int, n_threads: int) -> tuple[Floats, Indices]:
        """Batches and blocks would take longer to set up than this search does."""
        self._check_columns(queries)
        query, first = frozen(queries[:1]), np.zeros(1, np.int64)
        block, name = query.astype(np.float64), None
        while True:
            name, method = self.planner.choose(1, k, n_threads, failed=name)
            heaps = Heaps.nearest(1, k)
            unanswered = method.prepare(query, n_threads)[1](first, block, heaps)
            if unanswered is None or not unanswered[0]:
                break
        sort_heaps(heaps.rdists, heaps.rows)
        self._take_roots(block, first, first, np.zeros(1, np.bool_), heaps.rdists, heaps.rows)
        return heaps.rdists, heaps.rows

    def _run(
        self,
        queries: Table,
        k: int,
        answer: Answer,
        n_threads: int,
        advance: Advance,
        at_a_time: Callable[[], int] | None = None,
    ) -> None:
        """Answer every block, and retry the unanswered queries with the planner's next method.

        `at_a_time` cuts the blocks further, by what has been found so far.
        """
        self._check_columns(queries)
        most = _BATCH_VALUES if isinstance(queries, np.ndarray) else _BATCH_VALUES // 4
        for batch in row_blocks(len(queries), most // queries.shape[1]):
            ids, rows = np.arange(batch.start, batch.stop, dtype=np.int64), queries[batch]
            name: MethodName | None = None
            while len(ids):
                name, method = self.planner.choose(len(ids), k, n_threads, failed=name)
                order, search = method.prepare(frozen(rows), n_threads)
                size = self._block_rows(method, len(order), k, n_threads)
                unanswered = np.zeros(len(order), np.bool_)
                work = functools.partial(_answer_block, answer, search, rows, ids, unanswered)
                work = work if at_a_time is None else functools.partial(in_pieces, work, at_a_time)
                blocks = [order[block] for block in row_blocks(len(order), size)]
                run_blocks(work, blocks, n_threads, advance)
                ids, rows = ids[unanswered], rows[unanswered]

    def _check_columns(self, queries: Table) -> None:
        if queries.shape[1] != self.X.shape[1]:
            raise ValueError(f"The model's own rows have {self.X.shape[1]} columns, unlike X.")

    def _block_rows(self, method: Method, n_queries: int, k: int, n_threads: int) -> int:
        """Size blocks so that the threads finish together. The answers do not depend on it."""
        # Against few training rows, small blocks would spend their time waiting for the GIL.
        wanted = max(method.block_rows, min(_BLOCK_TERMS // self.X.size, 2048))
        share = -(-n_queries // (4 * n_threads * TALL)) * TALL
        # A kernel call cannot take less than a leaf, and may have to measure every row of it.
        leaf_work = _LEAF_COST * self.X.shape[1] * self.metric.cost
        most = max(CALL_WORK // leaf_work // TALL, 1) * TALL
        return min(wanted, BLOCK_NEIGHBORS // k, max(share, 4 * TALL), most)

    def _take_roots(
        self,
        block: Any,
        ids: Indices,
        positions: Indices,
        skipped: Array,
        rdists: Floats,
        rows: Indices,
    ) -> None:
        """Turn rdists into distances in place. `rdists[i]` belongs to `block[positions[i]]`."""
        query, row = _take_roots(self.metric, self.X, block, positions, skipped, rdists, rows)
        if row >= len(self.X):
            raise ValueError("The training array was changed after fit, and now holds NaN.")
        if row >= 0:
            pair = f"query row {ids[query]} and training row {row}"
            raise metrics.range_error(self.metric, block[query], self.X[row], pair)


def in_pieces(work: Callable[[Indices], int], size: Callable[[], int], indices: Indices) -> int:
    n_answered = 0
    while len(indices):
        checkpoint()
        piece, indices = np.split(indices, [size()])
        n_answered += work(piece)
    return n_answered


def _answer_block(
    answer: Answer,
    search: BlockSearch,
    rows: Array,
    ids: Indices,
    unanswered: Array,
    indices: Indices,
) -> int:
    block = rows.take(indices, 0).astype(np.float64, copy=False)
    none = np.zeros(len(indices), np.bool_)

    def search_block(heaps: Heaps) -> Array:
        mask = search(indices, block, heaps)
        return none if mask is None else mask

    mask = unanswered[indices] = answer(ids[indices], block, search_block)
    return len(indices) - int(np.count_nonzero(mask))


@kernel
def _take_roots(
    metric: Metric,
    X: Annotated[Table, Input2],
    queries: Floats2,
    positions: Indices1,
    skipped: Mask1,
    rdists: Floats2,
    rows: Indices2,
) -> tuple[int, int]:
    """Return the first pair that is out of range, or (-1, -1)."""
    for i, query in enumerate(positions):
        for j in range(0 if skipped[query] else rdists.shape[1]):
            rdist, row = rdists[i, j], rows[i, j]
            rdists[i, j] = metrics.distance_from(metric, rdist)
            if row >= len(X):
                return query, row
            usual = rdist >= metrics.SMALLEST_SUM and 0.0 < rdists[i, j] < np.inf
            if not usual and metrics.is_out_of_range(metric, rdist, queries[query], X[row]):
                return query, row
    return -1, -1
