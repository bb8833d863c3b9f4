"""k-NN and radius queries: cut them into blocks, search each on a thread, and take the roots."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, cast

import numpy as np

from cs233fast._core.compile.jit import declare, kernel
from cs233fast._core.compile.target import TALL
from cs233fast._core.data.arrays import (
    Array,
    Choice,
    Floats,
    Floats2,
    FrozenWorking2,
    Indices,
    Indices1,
    Indices2,
    Input2,
    Mask1,
)
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.tables import ALL, Table
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.metrics import Metric
from cs233fast._kernels.neighbors.heaps import NO_ROW, Heaps, sort_heaps
from cs233fast._kernels.neighbors.method import CALL_WORK, BlockSearch, Method
from cs233fast._kernels.neighbors.planner import MethodName, Planner
from cs233fast._kernels.neighbors.radius import PairBuffers, Pairs, Visit

_BATCH_VALUES = 1 << 24  # of the queries, sketched and sorted together
_BLOCK_TERMS = 1 << 25  # a term is one column of one pair of rows
_UNSHARED_WORK = 1 << 22  # terms times their cost: less does not repay another thread
_LEAF_COST = 1024  # the time for a leaf of the tree, as a number of rows measured
_BLOCK_NEIGHBORS = 1 << 17  # queries times k in one block

_TRAINING, _QUERIES = Choice(), Choice()


class _Block(NamedTuple):
    batch: Table  # of queries, sparse if the training rows are
    indices: Indices  # in the batch
    ids: Indices  # in the whole call
    search_block: BlockSearch

    def search(self, heaps: Heaps) -> Array:
        """Return the mask of queries that the method left unanswered."""
        mask = self.search_block(self.indices, heaps)
        return np.zeros(len(self.indices), np.bool_) if mask is None else mask


class Searcher:
    """Exact search among the rows of X, which must be in memory."""

    def __init__(self, X: Table, metric: Metric) -> None:
        self.X, self.metric, self.planner = X, metric, Planner(X, metric)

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
        if queries.shape[0] == 1 and rdists is None:
            found = self._nearest_to_one(queries, k, n_threads)
            advance(1)
            return found
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(block: _Block) -> Array:
            ids, heaps = block.ids, Heaps.nearest(len(block.ids), k)
            unanswered = block.search(heaps)
            sort_heaps(heaps.rdists, heaps.rows)
            if rdists is not None:
                rdists[ids] = heaps.rdists
            positions = np.arange(len(ids), dtype=np.int64)
            self._to_distances(block, positions, unanswered, heaps.rdists, heaps.rows)
            distances[ids], rows[ids] = heaps.rdists, heaps.rows
            return unanswered

        self._run(queries, k, answer, n_threads, advance)
        return distances, rows

    def pairs(
        self, queries: Table, radius: float, visit: Visit, n_threads: int, advance: Advance
    ) -> None:
        with np.errstate(over="ignore", under="ignore"):  # a little wide; the roots then decide
            power = float(np.float64(radius * (1 + 1e-9)) ** self.metric.root)
        buffers = PairBuffers(power * (1 + 1e-9) + metrics.SMALLEST_SUM)

        def answer(block: _Block) -> Array:
            if (found := buffers.find(len(block.ids), block.search)) is None:
                checkpoint()
                halves = zip(
                    *(np.array_split(a, 2) for a in (block.indices, block.ids)), strict=True
                )
                return np.concatenate([answer(block._replace(indices=i, ids=j)) for i, j in halves])
            heaps, unanswered = found
            positions, rows = heaps.pair_indices
            distances = self._pair_distances(block, unanswered, heaps)
            pairs = Pairs(block.ids, positions, rows, heaps.pair_rdists, distances)
            if unanswered.any():
                pairs = pairs.where(~unanswered[positions])
                numbers = np.cumsum(~unanswered, dtype=np.int64) - 1
                pairs = pairs._replace(ids=block.ids[~unanswered], queries=numbers[pairs.queries])
            visit(pairs.where(pairs.distances <= radius))
            return unanswered

        self._run(queries, 1, answer, n_threads, advance, buffers.queries_at_a_time)

    def _nearest_to_one(self, queries: Table, k: int, n_threads: int) -> tuple[Floats, Indices]:
        """Batches and blocks would take longer to set up than this search does."""
        self._check_columns(queries)
        query, first, name = self.X.alike(queries), np.zeros(1, np.int64), None
        while True:
            name, method = self.planner.choose(1, k, n_threads, failed=name)
            block = _Block(query, first, first, method.prepare(query, n_threads)[1])
            unanswered = block.search(heaps := Heaps.nearest(1, k))
            if not unanswered[0]:
                break
        sort_heaps(heaps.rdists, heaps.rows)
        self._to_distances(block, first, unanswered, heaps.rdists, heaps.rows)
        return heaps.rdists, heaps.rows

    def _run(
        self,
        queries: Table,
        k: int,
        answer: Callable[[_Block], Array],
        n_threads: int,
        advance: Advance,
        at_a_time: Callable[[], int] | None = None,
    ) -> None:
        """Answer every block, and retry the unanswered queries with the planner's next method.

        `answer` returns their mask. `at_a_time` cuts the blocks further, by the results so far.
        """
        self._check_columns(queries)
        in_place = queries.in_memory and queries.is_sparse == self.X.is_sparse
        # A batch that must be converted is a copy, so it is kept smaller.
        most = _BATCH_VALUES // (queries.row_length if in_place else 8 * queries.shape[1])
        for rows in row_blocks(len(queries), most):
            ids = np.arange(rows.start, rows.stop, dtype=np.int64)
            batch = self.X.alike(queries, rows)
            name: MethodName | None = None
            while True:
                name, method = self.planner.choose(len(ids), k, n_threads, name, bool(at_a_time))
                order, search = method.prepare(batch, n_threads)
                size = self._block_rows(method, len(order), k, n_threads)
                unanswered = np.zeros(len(order), np.bool_)
                work = partial(_answer_block, answer, search, batch, ids, unanswered)
                work = work if at_a_time is None else partial(_in_pieces, work, at_a_time)
                blocks = [order[block] for block in row_blocks(len(order), size)]
                run_blocks(work, blocks, n_threads, advance)
                if not len(left := np.flatnonzero(unanswered)):
                    break
                ids, batch = ids[left], batch.take(left)

    def _check_columns(self, queries: Table) -> None:
        if queries.shape[1] != self.X.shape[1]:
            raise ValueError(f"The model's own rows have {self.X.shape[1]} columns, unlike X.")

    def _block_rows(self, method: Method, n_queries: int, k: int, n_threads: int) -> int:
        """Size blocks so that the threads finish together. The answers do not depend on it."""
        if method.splits_rows:
            return min(method.block_rows, _BLOCK_NEIGHBORS // k)
        # Against few training rows, small blocks would spend their time waiting for the GIL.
        wanted = max(
            method.block_rows, min(_BLOCK_TERMS // (len(self.X) * self.X.row_length), 2048)
        )
        is_quick = n_queries * len(self.X) * self.X.row_length * self.metric.cost < _UNSHARED_WORK
        share = n_queries if is_quick else -(-n_queries // (4 * n_threads))
        if not self.X.is_sparse:  # the dense methods need several whole tiles of queries
            share = max(-(-share // TALL), 4) * TALL
        # A kernel call processes at least one whole leaf, and may have to measure all its rows.
        leaf_work = _LEAF_COST * self.X.row_length * self.metric.cost
        most = max(CALL_WORK // leaf_work // TALL, 1) * TALL
        return min(wanted, _BLOCK_NEIGHBORS // k, share, most)

    def _pair_distances(self, block: _Block, skipped: Array, heaps: Heaps) -> Floats:
        """Square roots are taken in vectors. Only rdists near the ends of the range are checked."""
        (positions, rows), rdists = heaps.pair_indices, heaps.pair_rdists
        distances, left = np.empty(len(rdists)), cast(Any, ALL)
        if self.metric.root in (1.0, 2.0):
            distances = np.sqrt(rdists) if self.metric.root == 2.0 else rdists.copy()
            left = np.flatnonzero(~((rdists >= metrics.SMALLEST_SUM) & (rdists < np.inf)))
        checked = rdists[left, np.newaxis].copy()
        self._to_distances(block, positions[left], skipped, checked, rows[left, np.newaxis])
        distances[left] = checked[:, 0]
        return distances

    def _to_distances(
        self, block: _Block, positions: Indices, skipped: Array, rdists: Floats, rows: Indices
    ) -> None:
        """Turn rdists into distances in place, and refuse any that is out of range.

        `rdists[i]` belongs to the block's query number `positions[i]`.
        """
        tables = self.X.for_kernels(), block.batch.for_kernels()
        i, row = _to_distances(
            self.metric, *tables, block.indices, positions, skipped, rdists, rows
        )
        if row == NO_ROW:
            raise ValueError("The training array was changed after fit, and now holds NaN.")
        if row >= 0:
            pair = f"query row {block.ids[i]} and training row {row}"
            query = block.batch.dense(block.indices[[i]])[0]
            raise metrics.range_error(self.metric, query, self.X.dense([row])[0], pair)


def _in_pieces(work: Callable[[Indices], int], size: Callable[[], int], indices: Indices) -> int:
    n_answered = 0
    while len(indices):
        checkpoint()
        piece, indices = np.split(indices, [size()])
        n_answered += work(piece)
    return n_answered


def _answer_block(
    answer: Callable[[_Block], Array],
    search: BlockSearch,
    batch: Table,
    ids: Indices,
    unanswered: Array,
    indices: Indices,
) -> int:
    mask = unanswered[indices] = answer(_Block(batch, indices, ids[indices], search))
    return len(indices) - int(np.count_nonzero(mask))


@kernel
def _to_distances(
    metric: Metric,
    X: Annotated[Any, _TRAINING],
    queries: Annotated[Any, _QUERIES],
    indices: Indices1,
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
            if row == NO_ROW:
                return query, row
            usual = rdist >= metrics.SMALLEST_SUM and 0.0 < rdists[i, j] < np.inf
            if not usual and metrics.is_out_of_range(
                metric, rdist, queries, indices[query], X, row
            ):
                return query, row
    return -1, -1


declare(
    _to_distances, {_TRAINING: Input2, _QUERIES: FrozenWorking2}, {_TRAINING: Csr, _QUERIES: Csr}
)
