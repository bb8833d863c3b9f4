"""Each cluster's mean and inertia, from sums that follow only the rows that change cluster.

Sums are taken about an anchor near the cluster, so offsets cost no digits. Rounding errors grow
with all that has been added and taken away: the cluster's *traffic*. Once that dwarfs what the
cluster now holds, it is summed afresh about its own heaviest row. That also makes the mean of
identical rows exactly that row.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Array, Floats, Indices
from cs233fast._core.blocks import row_blocks, run_blocks
from cs233fast._core.jit import inlined, kernel, reordered
from cs233fast._core.simd import prefetch

_MOST_TRAFFIC = 2.0**12  # times the cluster's content: at most 12 of 53 bits are lost
_LOOKAHEAD = 8
_BLOCK_VALUES = 1 << 22
_COUNT, _WEIGHT, _SQUARES, _WEIGHT_TRAFFIC, _SQUARES_TRAFFIC = range(5)


class _Totals(NamedTuple):
    anchors: Floats
    offsets: Floats  # weighted sums of row - anchor
    scalars: Floats  # a line per cluster; _SQUARES sums weight * |row - anchor|**2


class ClusterSums:
    def __init__(self, X: Array, weights: Floats, centres: Floats, n_threads: int) -> None:
        self._X, self._weights, self._n_threads = X, weights, n_threads
        scalars = np.zeros((len(centres), 5))
        self._totals = _Totals(centres.copy(), np.zeros_like(centres), scalars)
        self._labels = np.full(len(X), -1, np.int32)

    @property
    def weights(self) -> Floats:
        return self._totals.scalars[:, _WEIGHT]

    @property
    def occupied(self) -> Array:
        """Which clusters have a row of non-zero weight."""
        return self._totals.scalars[:, _COUNT] > 0

    def follow(self, labels: Array) -> None:
        """Bring the sums up to date with `labels`."""
        self._move(labels)
        anchors, offsets, scalars = self._totals
        with np.errstate(all="ignore"):
            pulls = np.einsum("ij,ij->i", offsets, offsets / self.weights[:, None])
            scatters = np.where(self.occupied, scalars[:, _SQUARES] - pulls, 0)
            sound = scalars[:, _SQUARES_TRAFFIC] <= _MOST_TRAFFIC * scatters
            sound &= scalars[:, _WEIGHT_TRAFFIC] <= _MOST_TRAFFIC * self.weights
        sound &= np.isfinite(scalars).all(axis=1)
        if sound.all():
            return
        rows = np.flatnonzero(~sound[labels] & (self._weights > 0))
        rows = rows[np.argsort(-self._weights[rows], kind="stable")]
        clusters, firsts = np.unique(labels[rows], return_index=True)
        offsets[~sound], scalars[~sound], anchors[clusters] = 0, 0, self._X[rows[firsts]]
        self._labels[rows] = -1
        self._move(labels)

    def means(self, fallback: Floats) -> Floats:
        """Return the means, with rows of `fallback` for the empty clusters."""
        anchors, offsets, _ = self._totals
        with np.errstate(all="ignore"):
            means: Floats = offsets / self.weights[:, None]
            means += anchors
        means[~self.occupied] = fallback[~self.occupied]
        return means

    def inertias(self, centres: Floats) -> Floats:
        """Return each cluster's weighted sum of squared distances to its row of `centres`."""
        anchors, offsets, scalars = self._totals
        with np.errstate(all="ignore"):
            gaps = centres - anchors
            change = self.weights * np.einsum("ij,ij->i", gaps, gaps)
            change -= 2 * np.einsum("ij,ij->i", gaps, offsets)
            return np.where(self.occupied, np.maximum(scalars[:, _SQUARES] + change, 0), 0)

    def _move(self, labels: Array) -> None:
        anchors, offsets, scalars = self._totals

        def work(block: slice) -> _Totals | None:
            rows = np.flatnonzero(labels[block] != self._labels[block]) + block.start
            if not len(rows):
                return None
            change = _Totals(anchors, np.zeros_like(offsets), np.zeros_like(scalars))
            _move(self._X, self._weights, rows, self._labels, labels, change)
            return change

        def merge(change: _Totals | None) -> None:
            if change is None:
                return
            with np.errstate(all="ignore"):  # a cluster that overflows is summed afresh
                np.add(offsets, change.offsets, out=offsets)
                np.add(scalars, change.scalars, out=scalars)

        size = max(_BLOCK_VALUES // (anchors.shape[1] + 24), 32 * len(anchors))
        run_blocks(work, row_blocks(len(labels), size), self._n_threads, merge)


@kernel
def _move(
    X: Array, weights: Floats, rows: Indices, before: Array, after: Array, change: _Totals
) -> None:
    for place, row in enumerate(rows):
        coming = rows[min(place + _LOOKAHEAD, len(rows) - 1)]  # moves are scattered through X
        prefetch(X, coming * X.shape[1])
        prefetch(weights, coming)
        weight = weights[row]
        if weight > 0.0:
            if before[row] >= 0:
                _count(change, before[row], X[row], weight, -1.0)
            _count(change, after[row], X[row], weight, 1.0)
        before[row] = after[row]


@inlined
def _count(change: _Totals, cluster: int, row: Array, weight: float, sign: float) -> None:
    squares = _add(row, sign * weight, change.anchors[cluster], change.offsets[cluster])
    scalars = change.scalars[cluster]
    scalars[_COUNT] += sign
    scalars[_WEIGHT] += sign * weight
    scalars[_SQUARES] += sign * weight * squares
    scalars[_WEIGHT_TRAFFIC] += weight
    scalars[_SQUARES_TRAFFIC] += weight * squares


@reordered
def _add(row: Array, weight: float, anchor: Floats, offsets: Floats) -> float:
    squares = 0.0
    for j in range(len(row)):
        offset = row[j] - anchor[j]
        offsets[j] += weight * offset
        squares += offset * offset
    return squares
