"""A byte for each value of the columns that have few, by hashing. No two values share a bin."""

from typing import Annotated, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Array, Floats2, Indices, Indices1, Indices2, Input2, Layout
from cs233fast._core.simd import prefetch

LANES = 16  # columns binned together, so that repeats in one do not stall
BINS = 256
_SLOTS = 4 * BINS
Bytes2 = Annotated[Array, Layout(np.uint8, 2)]


class Binned(NamedTuple):
    """Neighbouring columns, of which those with many values have no bins. NaN is infinity."""

    first: int
    bins: Bytes2  # by row and lane
    n_bins: Indices1
    bin_values: Floats2  # by lane and bin
    bin_of: Indices2  # by lane and rank

    def write_ranks(self, offsets: Indices, ranks: Array) -> None:
        """Write each lane's ranks to the column at its offset, unless that is negative."""
        _write_ranks(self, np.empty((LANES, BINS), np.uint8), offsets, ranks)

    def sort_bins(self) -> None:
        """Renumber the bins, so that each one's number is its rank."""
        self.write_ranks(np.arange(LANES, dtype=np.int64), self.bins)
        self.bin_values[:] = np.take_along_axis(self.bin_values, self.bin_of, axis=1)
        self.bin_of[:] = np.arange(BINS, dtype=np.int64)


class Binner:
    def __init__(self, n_rows: int, first: int) -> None:
        bins, values = np.zeros((n_rows, LANES), np.uint8), np.full((LANES, BINS), np.inf)
        order = np.empty(values.shape, np.int64)
        self._group = Binned(first, bins, np.zeros(LANES, np.int64), values, order)
        self._slots = np.full((LANES, _SLOTS), -1, np.int16)

    def add(self, X: Array, left: int, top: int, rows: Indices | None = None) -> bool:
        """Bin X's `rows`, from column `left` on, as rows `top` on. Say if any column has few."""
        rows = np.arange(len(X), dtype=np.int64) if rows is None else rows
        part = self._group._replace(first=left, bins=self._group.bins[top:])
        return _hash_values(X, rows, self._slots, part)

    def finish(self) -> Binned:
        _, bins, counts, values, order = group = self._group
        counts[counts > BINS], order[:] = 0, np.arange(BINS, dtype=np.int64)
        n_used = counts.max()
        # A stable sort is slow. So NaN's bin gets a key above any value, yet below the unused bins.
        is_used = order[:, :n_used] < counts[:, np.newaxis]
        keys = np.where(is_used, np.minimum(values[:, :n_used], np.finfo(float).max), np.inf)
        order[:, :n_used] = keys.argsort(axis=1)
        return group if counts.any() else group._replace(bins=bins[:0].copy())


@kernel
def _hash_values(
    X: Input2, rows: Indices1, slots: Annotated[Array, Layout(np.int16, 2)], group: Binned
) -> bool:
    """Number each column's values as they appear. A count above BINS means too many."""
    first, bins, counts, bin_values, _ = group
    stop, n_open = min(first + LANES, X.shape[1]), 0
    for count in counts[: stop - first]:
        n_open += count <= BINS
    for position in range(len(rows)):
        x = X[rows[position], first:stop]
        ahead = rows[min(position + 12, len(rows) - 1)] * X.shape[1]
        for column in (first, (first + stop) // 2, stop - 1):
            prefetch(X, ahead + column)
        for lane in range(len(x)):
            if counts[lane] > BINS:
                continue
            # The two zeros are one value.
            value = np.float64(x[lane] + 0.0) if x[lane] == x[lane] else np.inf
            bits = np.float64(value).view(np.uint64)
            slot = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(54)
            while slots[lane, slot] >= 0 and bin_values[lane, np.uint8(slots[lane, slot])] != value:
                slot = (slot + np.uint64(1)) % np.uint64(_SLOTS)
            if slots[lane, slot] < 0:
                if counts[lane] < BINS:
                    slots[lane, slot], bin_values[lane, counts[lane]] = counts[lane], value
                counts[lane] += 1
                n_open -= counts[lane] > BINS
            bins[position, lane] = slots[lane, slot]
        if n_open == 0:
            break
    return n_open > 0


@kernel
def _write_ranks(group: Binned, rank_of: Bytes2, offsets: Indices1, ranks: Bytes2) -> None:
    bins = group.bins
    for lane in range(LANES):
        for rank in range(BINS):
            rank_of[lane, group.bin_of[lane, rank]] = rank
    for row in range(len(bins)):
        prefetch(ranks, (row + 16) * ranks.shape[1] + offsets[0])
        for lane in range(len(offsets)):
            if offsets[lane] >= 0:
                ranks[row, np.uint64(offsets[lane])] = rank_of[lane, bins[row, lane]]
