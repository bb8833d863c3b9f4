"""Neighbour queries: blocks of queries in, ranked neighbours out."""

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
from cs233fast._kernels.neighbors.best import Best, sort_heaps
from cs233fast._kernels.neighbors.method import CALL_WORK, BlockSearch, Method
from cs233fast._kernels.neighbors.planner import MethodName, Planner
from cs233fast._kernels.neighbors.radius import Gatherer, Neighborhoods

_BATCH_VALUES = 1 << 24  # of the queries, sketched and sorted together
_BLOCK_TERMS = 1 << 25
_LEAF_COST = 1024  # in rows of a tile
BLOCK_NEIGHBORS = 1 << 17  # queries times k in one block

# Answers a block, given its queries' numbers and rows and a function that searches for them.
# Returns the mask of queries that the method gave up on.
Answer = Callable[[Indices, Any, Callable[[Best], Array]], Array]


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
        sums: Floats | None = None,
    ) -> tuple[Floats, Indices]:
        """Return the distances and rows of each query's k nearest, by (sum, row).

        The sums behind the distances are written to `sums`, if it is given.
        """
        if self._takes_lone_queries and len(queries) == 1 and sums is None:
            found = self._nearest_to_one(queries, k, n_threads)
            advance(1)
            return found
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(numbers: Indices, block: Any, search: Callable[[Best], Array]) -> Array:
            best = Best.nearest(len(numbers), k)
            given_up = search(best)
            sort_heaps(best.sums, best.rows)
            if sums is not None:
                sums[numbers] = best.sums
            owners = np.arange(len(numbers), dtype=np.int64)
            self._take_roots(block, numbers, owners, given_up, best.sums, best.rows)
            distances[numbers], rows[numbers] = best.sums, best.rows
            return given_up

        self._run(queries, k, answer, n_threads, advance)
        return distances, rows

    def within(
        self, queries: Table, radius: float, nearest_first: bool, n_threads: int, advance: Advance
    ) -> Neighborhoods:
        """Return the rows whose distance is at most `radius`, by (sum, row) or by row."""
        gatherer = Gatherer(self.metric, radius, len(queries))

        def answer(numbers: Indices, block: Any, search: Callable[[Best], Array]) -> Array:
            given_up, owners, rows, sums = gatherer.find(len(numbers), search)
            distances = sums.copy()
            self._take_roots(block, numbers, owners, given_up, distances[:, None], rows[:, None])
            order = np.flatnonzero(distances <= radius)
            if nearest_first:
                order = order[np.lexsort((sums[order], owners[order]))]
            gatherer.keep(numbers, owners[order], distances[order], rows[order])
            return given_up

        self._run(queries, 1, answer, n_threads, advance, gatherer.queries_at_a_time)
        return gatherer.join()

    def _nearest_to_one(self, queries: Table, k: int, n_threads: int) -> tuple[Floats, Indices]:
        """Batches and blocks would take longer to set up than this search does."""
        self._check_columns(queries)
        query, first = frozen(queries[:1]), np.zeros(1, np.int64)
        block, name = query.astype(np.float64), None
        while True:
            name, method = self.planner.choose(1, k, n_threads, failed=name)
            best = Best.nearest(1, k)
            given_up = method.prepare(query, n_threads)[1](first, block, best)
            if given_up is None or not given_up[0]:
                break
        sort_heaps(best.sums, best.rows)
        self._take_roots(block, first, first, np.zeros(1, np.bool_), best.sums, best.rows)
        return best.sums, best.rows

    def _run(
        self,
        queries: Table,
        k: int,
        answer: Answer,
        n_threads: int,
        advance: Advance,
        at_a_time: Callable[[], int] | None = None,
    ) -> None:
        """`at_a_time` cuts the blocks further, by what has been found so far."""
        self._check_columns(queries)
        most = _BATCH_VALUES if isinstance(queries, np.ndarray) else _BATCH_VALUES // 4
        for batch in row_blocks(len(queries), most // queries.shape[1]):
            numbers, rows = np.arange(batch.start, batch.stop, dtype=np.int64), queries[batch]
            name: MethodName | None = None
            while len(numbers):
                name, method = self.planner.choose(len(numbers), k, n_threads, failed=name)
                order, search = method.prepare(frozen(rows), n_threads)
                size = self._block_rows(method, len(order), k, n_threads)
                given_up = np.zeros(len(order), np.bool_)
                work = functools.partial(_answer_block, answer, search, rows, numbers, given_up)
                work = work if at_a_time is None else functools.partial(in_pieces, work, at_a_time)
                blocks = [order[block] for block in row_blocks(len(order), size)]
                run_blocks(work, blocks, n_threads, advance)
                numbers, rows = numbers[given_up], rows[given_up]

    def _check_columns(self, queries: Table) -> None:
        if queries.shape[1] != self.X.shape[1]:
            raise ValueError(f"The model's own rows have {self.X.shape[1]} columns, unlike X.")

    def _block_rows(self, method: Method, n_queries: int, k: int, n_threads: int) -> int:
        """Size blocks so that the threads finish together. The answers do not depend on it."""
        # Against few training rows, small blocks would spend their time waiting for the GIL.
        wanted = max(method.block_rows, min(_BLOCK_TERMS // self.X.size, 2048))
        share = -(-n_queries // (4 * n_threads * TALL)) * TALL
        # A kernel call cannot meet less than a leaf, and may have to measure every row of it.
        leaf_work = _LEAF_COST * self.X.shape[1] * metrics.work_per_term(self.metric)
        most = max(CALL_WORK // leaf_work // TALL, 1) * TALL
        return min(wanted, BLOCK_NEIGHBORS // k, max(share, 4 * TALL), most)

    def _take_roots(
        self,
        block: Any,
        numbers: Indices,
        owners: Indices,
        skipped: Array,
        sums: Floats,
        rows: Indices,
    ) -> None:
        """Turn sums into distances. Line i of `sums` and `rows` belongs to query `owners[i]`."""
        owner, row = _take_roots(self.metric, self.X, block, owners, skipped, sums, rows)
        if row >= len(self.X):
            raise ValueError("The training array was changed after fit, and now holds NaN.")
        if row >= 0:
            pair = f"query row {numbers[owner]} and training row {row}"
            raise metrics.range_error(self.metric, block[owner], self.X[row], pair)


def in_pieces(work: Callable[[Indices], int], size: Callable[[], int], places: Indices) -> int:
    n_answered = 0
    while len(places):
        checkpoint()
        piece, places = np.split(places, [size()])
        n_answered += work(piece)
    return n_answered


def _answer_block(
    answer: Answer,
    search: BlockSearch,
    rows: Array,
    numbers: Indices,
    given_up: Array,
    places: Indices,
) -> int:
    block = rows.take(places, 0).astype(np.float64, copy=False)
    none = np.zeros(len(places), np.bool_)

    def search_block(best: Best) -> Array:
        mask = search(places, block, best)
        return none if mask is None else mask

    mask = given_up[places] = answer(numbers[places], block, search_block)
    return len(places) - int(np.count_nonzero(mask))


@kernel
def _take_roots(
    metric: Metric,
    X: Annotated[Table, Input2],
    queries: Floats2,
    owners: Indices1,
    skipped: Mask1,
    sums: Floats2,
    rows: Indices2,
) -> tuple[int, int]:
    """Return the first pair that is out of range, or (-1, -1)."""
    for i, owner in enumerate(owners):
        for j in range(0 if skipped[owner] else sums.shape[1]):
            total, row = sums[i, j], rows[i, j]
            sums[i, j] = metrics.distance_from(metric, total)
            if row >= len(X):
                return owner, row
            usual = total >= metrics.SMALLEST_SUM and 0.0 < sums[i, j] < np.inf
            if not usual and metrics.is_out_of_range(metric, total, queries[owner], X[row]):
                return owner, row
    return -1, -1
