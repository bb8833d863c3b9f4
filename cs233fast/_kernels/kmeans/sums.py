"""Totals that follow only the rows that change cluster.

Rounding errors grow with all that has been added and taken away: the cluster's *traffic*. Once that
dwarfs what the cluster now holds, it is summed afresh about its own heaviest row. That also makes
the mean of identical rows exactly that row.
"""

import numpy as np

from cs233fast._core.arrays import Array, Floats, Indices, Table
from cs233fast._core.blocks import row_blocks, run_blocks
from cs233fast._core.jit import inlined, kernel, reordered
from cs233fast._core.simd import prefetch
from cs233fast._core.sparse import Csr, Sparse, next_pair
from cs233fast._core.tables import STREAMED_VALUES
from cs233fast._kernels.kmeans.totals import (
    COUNT,
    SQUARES,
    SQUARES_TRAFFIC,
    WEIGHT,
    WEIGHT_TRAFFIC,
    Totals,
)

_MOST_TRAFFIC = 2.0**12  # times the cluster's content: at most 12 of 53 bits are lost
_LOOKAHEAD = 8
_BLOCK_VALUES = 1 << 22
_BLOCK_WORK = 1 << 19  # labels compared and values moved: a few hundred microseconds
_LEAST_MOVED_SHARE = 0.01  # in case many more move than did last


class ClusterSums:
    def __init__(self, weights: Floats, anchors: Floats, n_threads: int) -> None:
        self._weights, self._n_threads = weights, n_threads
        self.totals = Totals(anchors.copy(), np.zeros(anchors.shape), np.zeros((len(anchors), 5)))
        self._labels = np.full(len(weights), -1, np.int32)
        self._anchor_rows = np.full(len(anchors), -1)
        self._moved_share = 1.0  # of the rows, in the last pass

    def follow(self, X: Table, labels: Array) -> None:
        """Bring the totals up to date with `labels`."""
        self._move(X, labels)
        anchors, offsets, scalars = self.totals
        sound = np.empty(len(anchors), np.bool_)
        if _mark_sound(self.totals, sound):
            return
        rows = np.flatnonzero(~sound[labels] & (self._weights > 0))
        rows = rows[np.argsort(-self._weights[rows], kind="stable")]
        clusters, firsts = np.unique(labels[rows], return_index=True)
        offsets[~sound], scalars[~sound], anchors[clusters] = 0, 0, X[rows[firsts]]
        self._labels[rows], self._anchor_rows[clusters] = -1, rows[firsts]
        self._moved_share = len(rows) / len(labels)
        self._move(X, labels)

    def _move(self, X: Table, labels: Array) -> None:
        (anchors, offsets, scalars), before, weights = self.totals, self._labels, self._weights
        counts: list[int] = []

        def work(block: slice) -> Totals | None:
            rows = self._moved(labels, block)
            counts.append(len(rows))
            if not len(rows):
                return None
            change = Totals(anchors, np.zeros(offsets.shape), np.zeros(scalars.shape))
            if isinstance(X, np.ndarray):
                _move(X, weights, rows, before, labels, change)
            else:
                for piece in row_blocks(len(rows), STREAMED_VALUES // X.shape[1]):
                    some, places = rows[piece], np.arange(piece.stop - piece.start)
                    _move(X[some], weights[some], places, before[some], labels[some], change)
            before[block] = labels[block]
            return change

        def merge(change: Totals | None) -> None:
            if change is None:
                return
            with np.errstate(all="ignore"):  # a cluster that overflows is summed afresh
                np.add(offsets, change.offsets, out=offsets)
                np.add(scalars, change.scalars, out=scalars)

        # As fewer rows move, blocks grow: on small ones, threads would mostly wait for the GIL.
        work_per_row = 1 + (anchors.shape[1] + 24) * max(self._moved_share, _LEAST_MOVED_SHARE)
        size = max(int(_BLOCK_WORK / work_per_row), 32 * len(anchors))
        run_blocks(work, row_blocks(len(labels), size), self._n_threads, merge)
        self._moved_share = sum(counts) / len(labels)

    def _moved(self, labels: Array, block: slice) -> Indices:
        return np.asarray((labels[block] != self._labels[block]).nonzero()[0] + block.start)


class SparseSums(ClusterSums):
    """An anchor is the origin or a row of X, so a row's offset from it is sparse too."""

    def __init__(self, weights: Floats, centres: Floats, n_threads: int) -> None:
        super().__init__(weights, np.zeros(centres.shape), n_threads)

    def _move(self, X: Table, labels: Array) -> None:
        assert isinstance(X, Sparse)
        for block in X.blocks(_BLOCK_VALUES):  # in place: merging would cost more than threads save
            rows, state = self._moved(labels, block), (self._anchor_rows, self.totals)
            _move_sparse(X.csr, self._weights, rows, self._labels, labels, *state)
            self._labels[block] = labels[block]


@kernel
def _mark_sound(totals: Totals, sound: Array) -> bool:
    """Mark the clusters whose traffic is in proportion. Return whether all are."""
    n_sound = 0
    for k in range(len(sound)):
        own, scatter = totals.scalars[k], 0.0
        if own[COUNT] > 0:
            scatter = own[SQUARES] - _pull(totals.offsets[k], 1 / own[WEIGHT])
        steady = own[WEIGHT_TRAFFIC] <= _MOST_TRAFFIC * own[WEIGHT]
        sound[k] = steady and np.inf > own[SQUARES_TRAFFIC] <= _MOST_TRAFFIC * scatter
        n_sound += sound[k]
    return n_sound == len(sound)


@inlined
def _pull(offsets: Floats, per_weight: float) -> float:
    """Not regrouped, since the squares alone could overflow."""
    total = 0.0
    for offset in offsets:
        total += offset * (offset * per_weight)
    return total


@kernel
def _move(
    X: Array, weights: Floats, rows: Indices, before: Array, after: Array, change: Totals
) -> None:
    for place, row in enumerate(rows):
        coming = rows[min(place + _LOOKAHEAD, len(rows) - 1)]  # moves are scattered through X
        prefetch(X, coming * X.shape[1])
        prefetch(weights, coming)
        for cluster, weight in ((before[row], -weights[row]), (after[row], weights[row])):
            if cluster >= 0 and weight != 0.0:
                squares = _add(X[row], weight, change.anchors[cluster], change.offsets[cluster])
                _count(change.scalars[cluster], weight, squares)


@kernel
def _move_sparse(
    X: Csr,
    weights: Floats,
    rows: Indices,
    before: Array,
    after: Array,
    anchor_rows: Indices,
    totals: Totals,
) -> None:
    for row in rows:
        for cluster, weight in ((before[row], -weights[row]), (after[row], weights[row])):
            if cluster >= 0 and weight != 0.0:
                squares = _add_sparse(X, row, weight, anchor_rows[cluster], totals.offsets[cluster])
                _count(totals.scalars[cluster], weight, squares)


@inlined
def _count(scalars: Floats, weight: float, squares: float) -> None:
    """A negative weight takes a row away."""
    scalars[COUNT] += 1.0 if weight > 0.0 else -1.0
    scalars[WEIGHT] += weight
    scalars[SQUARES] += weight * squares
    scalars[WEIGHT_TRAFFIC] += abs(weight)
    scalars[SQUARES_TRAFFIC] += abs(weight) * squares


@reordered
def _add(row: Array, weight: float, anchor: Floats, offsets: Floats) -> float:
    squares = 0.0
    for j in range(len(row)):
        offset = row[j] - anchor[j]
        offsets[j] += weight * offset
        squares += offset * offset
    return squares


@inlined
def _add_sparse(X: Csr, row: int, weight: float, anchor_row: int, offsets: Floats) -> float:
    a, a_stop, squares = X.starts[row], X.starts[row + 1], 0.0
    b, b_stop = X.starts[max(anchor_row, 0)], X.starts[anchor_row + 1]
    while a < a_stop or b < b_stop:
        column, x, y, a, b = next_pair(X, a, a_stop, X, b, b_stop)
        offsets[column] += weight * (x - y)
        squares += (x - y) * (x - y)
    return squares
