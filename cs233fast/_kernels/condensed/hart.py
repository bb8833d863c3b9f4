"""Hart's condensing scan, batched and threaded without changing a decision.

Each row remembers its nearest prototype and how many it has met, so it meets each only once. The
rows of a batch first meet the earlier prototypes in parallel. Only those added within the batch
are left for the sequential step.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import declare, inlined, kernel
from cs233fast._core.compile.target import TALL, WIDTH32, WIDTH64
from cs233fast._core.data.arrays import (
    WORKING,
    Array,
    Floats,
    FrozenWorking2,
    Indices,
    Indices1,
    Table,
    Working3,
    aligned_empty,
    frozen,
)
from cs233fast._core.data.entries import row_length
from cs233fast._core.data.shards import zero_rows
from cs233fast._core.data.sparse import Sparse, subset, unwrapped
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.metrics import COSINE, Metric
from cs233fast._kernels.neighbors.best import NO_ROW, Best
from cs233fast._kernels.neighbors.direct import Direct, cosine_norms
from cs233fast._kernels.neighbors.filtered import Filter, has_filter
from cs233fast._kernels.neighbors.projection import find_projection, projection_may_pay
from cs233fast._kernels.neighbors.scorer import SCORER, conclude, visit
from cs233fast._kernels.neighbors.shortlist import Shortlist
from cs233fast._kernels.neighbors.sketch import Frame, Sketcher
from cs233fast._kernels.neighbors.sparse import Merging, searcher_for

_BLOCK_TERMS = 1 << 18
_BLOCKS_PER_BATCH = 8
_LEAST_FILTERED_TERMS = 1 << 24  # among all pairs; with fewer, setting up costs what it saves
_MERGING_SLOWNESS = 32
_CHUNK_BYTES = 1 << 19  # of prototypes, met by a whole block while they are in the cache

# Makes the scorer of a block, given its rows and their Best.
_StartScorer = Callable[[Indices, Best], Any]


class Condensed(NamedTuple):
    prototypes: Indices  # ascending
    n_passes: int
    n_conflicting: int  # rows at distance 0 from a row of another label
    n_misclassified: int


class _Prototypes(NamedTuple):
    cargo: FrozenWorking2  # what a panel holds for each row of X
    panels: Working3
    rows: Indices1  # in the order of their adding; a count says how many there are


class _Block(NamedTuple):
    scorer: Annotated[Any, SCORER]
    best: Best
    rows: Indices1
    n_met: Indices1
    places: Indices1  # of the rows that are still absorbed


def condense(
    X: Table, labels: Indices, order: Indices, metric: Metric, n_threads: int, advance: Advance
) -> Condensed:
    """Scan the rows in `order` until a pass adds no prototype."""
    scan = _Scan(X, labels, metric, int(order[0]), n_threads)
    run = scan.run_in_one_block if 1 < len(X) <= scan.block_rows else scan.run_in_batches
    n_passes = run(order[1:], advance)
    prototypes = np.sort(scan.prototypes.rows[: scan.count])
    _check_range(X, metric, order[1:], scan.sums, scan.nearest)
    conflicts = _count_conflicts(X, labels, metric, prototypes, scan.sums, n_threads)
    return Condensed(prototypes, n_passes, *conflicts)


class _Scan:
    """The prototypes so far, and each row's nearest among those that it has met."""

    def __init__(
        self, X: Table, labels: Indices, metric: Metric, first_row: int, n_threads: int
    ) -> None:
        self._X, self._labels, self._n_threads = X, labels, n_threads
        cargo, width, self._start_scorer = _choose_scorer(X, metric, n_threads)
        panels = aligned_empty((-(-len(X) // width), cargo.shape[1], width), cargo.dtype)
        self.prototypes = _Prototypes(frozen(cargo), panels, np.empty(len(X), np.int64))
        self.prototypes.rows[0], self.count = first_row, 1
        panels[0] = cargo[first_row, :, None]
        self.sums, self.nearest = np.full(len(X), np.inf), np.full(len(X), NO_ROW, np.int64)
        self._n_met = np.zeros(len(X), np.int64)
        slowness = metrics.work_per_term(metric) // 2
        slowness *= _MERGING_SLOWNESS if isinstance(X, Sparse) else 1
        self.block_rows = max(_BLOCK_TERMS // (row_length(X) + 48) // slowness, 4 * TALL)
        panel_bytes = 12 * X.mean_length * width if isinstance(X, Sparse) else panels[0].nbytes
        self._chunk = max(_CHUNK_BYTES // panel_bytes, 1) * width

    def run_in_batches(self, waiting: Indices, advance: Advance) -> int:
        """Return the number of passes."""
        n_passes, n_before = 0, 0
        while self.count > n_before:
            n_before, n_passes = self.count, n_passes + 1
            for batch in row_blocks(len(waiting), _BLOCKS_PER_BATCH * self.block_rows):
                self._take(waiting[batch])
                advance(batch.stop - batch.start)
            waiting = waiting[self._labels[self.nearest[waiting]] == self._labels[waiting]]
        return n_passes

    def run_in_one_block(self, waiting: Indices, advance: Advance) -> int:
        """So few rows can keep their scorer from pass to pass."""
        block, n_passes, n_before = self._catch_up(waiting), 0, 0
        while self.count > n_before:
            n_before, n_passes = self.count, n_passes + 1
            self.count = _meet(block, self.prototypes, self.count, self._labels, True)
            advance(len(block.places))
            block = block._replace(places=block.places[: len(block.places) - self.count + n_before])
        self._record(block)
        return n_passes

    def _take(self, batch: Indices) -> None:
        blocks: list[_Block] = []
        pieces = [batch[rows] for rows in row_blocks(len(batch), self.block_rows)]
        run_blocks(self._catch_up, pieces, self._n_threads, blocks.append)
        for block in blocks:
            self.count = _meet(block, self.prototypes, self.count, self._labels, True)
            self._record(block)

    def _record(self, block: _Block) -> None:
        self.sums[block.rows] = block.best.sums[:, 0]
        self.nearest[block.rows] = block.best.rows[:, 0]
        self._n_met[block.rows] = block.n_met

    def _catch_up(self, rows: Indices) -> _Block:
        best = Best.nearest(len(rows), 1)
        best.sums[:, 0], best.rows[:, 0] = self.sums[rows], self.nearest[rows]
        scorer = self._start_scorer(rows, best)
        block = _Block(scorer, best, rows, self._n_met[rows], np.arange(len(rows), dtype=np.int64))
        for n_met in range(block.n_met[0], self.count, self._chunk):
            checkpoint()
            _meet(block, self.prototypes, min(n_met + self._chunk, self.count), self._labels, False)
        return block


def _choose_scorer(table: Table, metric: Metric, n_threads: int) -> tuple[Array, int, _StartScorer]:
    """Return the rows as panels hold them, the panels' width, and how to start a scorer."""
    if isinstance(table, Sparse):
        return np.empty((len(table), 1)), 1, functools.partial(Merging, metric, table.csr)
    X = table[:]

    def queries(rows: Indices) -> Floats:
        return np.asarray(X.take(rows, 0), np.float64)

    if not has_filter(metric, X.shape[1]) or len(X) * X.size < _LEAST_FILTERED_TERMS:
        norms = cosine_norms(X, metric, n_threads)

        def start_direct(rows: Indices, best: Best) -> Direct:
            return Direct.start(metric, norms, norms, rows, queries(rows), best)

        return X, WIDTH64, start_direct

    frame, projection = Frame.around(X, metric.kind == COSINE), None
    n_expected = len(X) // 4  # prototypes, which each row meets as it would meet queries
    if projection_may_pay(X, n_expected):
        projection = find_projection(X, frame, 1, n_expected)
    sketcher = projection or Sketcher(frame)
    sketches = sketcher(X, n_threads, keep_points=False)

    def start_filter(rows: Indices, best: Best) -> Filter:
        shortlist = Shortlist.start(metric, X, queries(rows), best)
        return Filter.start(shortlist, sketcher, sketches.margins, sketches, rows)

    return sketches.words, WIDTH32, start_filter


@kernel
def _meet(block: _Block, prototypes: _Prototypes, count: int, labels: Indices1, adds: bool) -> int:
    """Have a block meet the first `count` prototypes, adding to them if `adds`. Return the count.

    The rows that stay absorbed are moved to the front of `places`. With one neighbour it does no
    harm to meet a prototype twice, so visits start at a whole panel.
    """
    places, n_met, width = block.places, block.n_met, prototypes.panels.shape[2]
    first = n_absorbed = 0
    while first < len(places):
        # Earlier rows have met no more than later ones, so the first speaks for the tile.
        stop, met = min(first // TALL * TALL + TALL, len(places)), n_met[places[first]]
        if met < count:
            queries, order = places[first:stop], prototypes.rows[:count]
            visit(block.scorer, queries, prototypes.panels, order, met // width, -(-count // width))
        for place in places[first:stop]:
            n_met[place] = max(n_met[place], count)
        while first < stop and n_met[places[first]] >= count:
            place, first = places[first], first + 1
            conclude(block.scorer, place)
            if adds and labels[block.best.rows[place, 0]] != labels[block.rows[place]]:
                _add(prototypes, count, block.rows[place])
                count += 1
            else:
                places[n_absorbed] = place
                n_absorbed += 1
    return count


declare(_meet, {SCORER: Filter, WORKING: np.float32}, {SCORER: Direct})
declare(_meet, {SCORER: Merging, WORKING: np.float64})


@inlined
def _add(prototypes: _Prototypes, count: int, row: int) -> None:
    prototypes.rows[count] = row
    number, lane = divmod(count, prototypes.panels.shape[2])
    panel = prototypes.panels[number]
    # A new panel's spare lanes are filled too: a NaN left in one would hide its neighbours' scores.
    stop = lane + 1 if lane else panel.shape[1]
    for j in range(len(panel)):
        for place in range(lane, stop):
            panel[j, place] = prototypes.cargo[row, j]


def _check_range(X: Table, metric: Metric, rows: Indices, sums: Floats, nearest: Indices) -> None:
    """Refuse the result if a decision rested on a sum that overflowed or underflowed."""
    if metric.kind == COSINE:
        return
    extreme = rows[(sums[rows] < metrics.SMALLEST_SUM) | np.isinf(sums[rows])]
    for block in row_blocks(len(extreme), _BLOCK_TERMS // row_length(X)):
        suspects, values = extreme[block], unwrapped(X)
        differing, _ = (values[suspects] != values[nearest[suspects]]).nonzero()
        for row in suspects[differing[:1]]:
            pair = f"rows {row} and {nearest[row]} of X"
            raise metrics.range_error(metric, X[[row]][0], X[nearest[[row]]][0], pair)


def _count_conflicts(
    X: Table, labels: Indices, metric: Metric, prototypes: Indices, sums: Floats, n_threads: int
) -> tuple[int, int]:
    """Count the rows that no choice of prototypes can tell apart, and those then misclassified.

    Of two equal prototypes, the later was at distance 0 when it was added, so usually no search
    is needed. Under cosine, a zero row is not at distance 0 even from itself.
    """
    suspect = sums == 0
    if metric.kind == COSINE:
        suspect[prototypes] |= zero_rows(subset(X, prototypes), n_threads)
    if not suspect[prototypes].any():
        return 0, 0
    suspect[prototypes] = True
    rows = np.flatnonzero(suspect)
    searcher = searcher_for(subset(X, prototypes), metric)
    distances, found = searcher.nearest(subset(X, rows), 1, n_threads)
    nearest = found[:, 0]
    wrong = labels[prototypes[nearest]] != labels[rows]
    copies = distances[:, 0] == 0
    return int((wrong | copies & np.isin(nearest, nearest[wrong & copies])).sum()), int(wrong.sum())
