"""Where each column's values lie, and how far each row is from the rest.

A column's spread is a typical distance from its centre: the power mean, of order -1/2, of those
that are not 0. Far values cannot raise it by much, however far they are.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Array, Floats, Indices, Table
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, sample_median, sample_rows
from cs233fast._core.data.shards import added, column_ranges, executor_for, joined
from cs233fast._core.data.sparse import BLOCK_PRODUCTS, Sparse, subset
from cs233fast._core.data.tables import short_blocks
from cs233fast._core.parallel.blocks import fold_blocks, run_blocks

FAR = 1e4  # spreads: Newton's method needs no help with rows that are nearer
_LEAST_SPREAD = 1e-150  # so that no distance in spreads overflows
_FEWEST_DISTINCT = 5  # values in a sample, for it to show a column's spread


class ColumnStats(NamedTuple):
    shift: Floats
    extents: Floats  # the greatest distance from the shift
    spreads: Floats | None = None  # only if some row is far

    @classmethod
    def of(cls, X: Table, weights: Floats, fit_intercept: bool, n_threads: int) -> "ColumnStats":
        """Measure columns that have no far rows."""
        shift = _median(_sample(X, weights)) * fit_intercept
        return cls._about(shift, *column_ranges(X, n_threads))

    @classmethod
    def robust(
        cls, X: Table, weights: Floats, C: float, fit_intercept: bool, n_threads: int
    ) -> "ColumnStats":
        """Also look for far rows. That takes a pass only if the ranges and a sample cannot tell."""
        sample, (lows, highs) = _sample(X, weights), column_ranges(X, n_threads)
        plain = cls._about(_median(sample) * fit_intercept, lows, highs)
        least = max(C**-0.5, _LEAST_SPREAD)  # the penalty keeps smaller values from mattering
        suspects = np.flatnonzero(plain.extents > FAR * least)
        if not len(suspects):
            return plain
        shift, other = plain.shift.copy(), plain.shift.copy()
        if fit_intercept:
            movable = suspects[shift[suspects] != 0] if isinstance(X, Sparse) else suspects
            nearest_zero = np.clip(0.0, lows[movable], highs[movable])
            other[movable] = _other_centres(_dense(sample, movable), shift[movable], nearest_zero)
            other[(shift == 0) & ((other == lows) | (other == highs))] = 0  # as in an indicator
        if not isinstance(X, Sparse):
            centres = shift[suspects], other[suspects]
            least_seen = _sample_spreads(_dense(sample, suspects), centres)
            suspects = suspects[FAR * least_seen < plain.extents[suspects]]

        measure = partial(spreads_among, X, weights > 0, n_threads)
        spreads, moved = plain.extents.copy(), suspects[other[suspects] != shift[suspects]]
        spreads[suspects], about_other = measure(suspects, shift), measure(moved, other)
        better = FAR * about_other.clip(least) < spreads[moved]
        shift[moved[better]], spreads[moved[better]] = other[moved[better]], about_other[better]
        columns = cls._about(shift, lows, highs)
        spreads = np.where(spreads < np.inf, spreads, 0).clip(least)
        far = columns.extents > FAR * spreads
        spreads = np.where(far, spreads, columns.extents.clip(least))
        return columns._replace(spreads=spreads) if far.any() else plain

    @classmethod
    def _about(cls, shift: Floats, lows: Floats, highs: Floats) -> "ColumnStats":
        return cls(shift, np.maximum(highs - shift, shift - lows))


def spreads_among(
    X: Table,
    counted: Array,
    n_threads: int,
    columns: Indices,
    shift: Floats,
    beyond: Floats | None = None,
) -> Floats:
    """Return some columns' spreads over the counted rows, and over distances `beyond` these."""
    if not len(columns):
        return np.empty(0)
    executor = executor_for(X, n_threads, lambda rows, n_threads: (counted[rows], n_threads))
    thresholds = np.zeros(len(columns)) if beyond is None else beyond
    return _power_mean(*executor.total(_tally_shard, columns, shift[columns], thresholds))


def largest_distances(X: Table, shift: Floats, factors: Floats, n_threads: int) -> Floats:
    """Return each row's largest distance from the shift in any column, times its factor."""
    executor = executor_for(X, n_threads, lambda _, n_threads: n_threads)
    return np.asarray(executor.total(_largest_in_shard, shift, factors, merge=joined))


def _sample(X: Table, weights: Floats) -> Table:
    if weights.all():
        return subset(X, sample_rows(len(X), CENTRE_SAMPLE_ROWS))
    counted = np.flatnonzero(weights)
    return subset(X, counted[sample_rows(len(counted), CENTRE_SAMPLE_ROWS)])


def _median(sample: Table) -> Floats:
    return sample.sample_median() if isinstance(sample, Sparse) else sample_median(sample)


def _dense(sample: Table, columns: Indices) -> Floats:
    """Return the sorted values of these columns."""
    part = sample.matrix[:, columns].toarray() if isinstance(sample, Sparse) else sample[:, columns]
    return np.sort(part.astype(np.float64), axis=0)


def _other_centres(sample: Floats, medians: Floats, otherwise: Floats) -> Floats:
    """Return the median of the values that differ from the median.

    If most rows hold a placeholder, that is the median, and subtracting it would erase the rest.
    """
    differs = sample != medians
    counts = differs.cumsum(axis=0)
    middles = np.take_along_axis(sample, (2 * counts > counts[-1]).argmax(axis=0)[np.newaxis], 0)
    return np.where(counts[-1] > 0, middles[0], otherwise)


def _sample_spreads(sample: Floats, centres: tuple[Floats, ...]) -> Floats:
    """Return the least spread about any of the centres, or 0 if the sample cannot tell."""
    spreads = [_power_mean(*_tally(np.abs(sample - each), 0 * each)) for each in centres]
    n_distinct = 1 + np.count_nonzero(np.diff(sample, axis=0), axis=0)
    return np.where(n_distinct >= _FEWEST_DISTINCT, np.min(spreads, axis=0), 0)


def _power_mean(counts: Floats, sums: Floats) -> Floats:
    roots: Floats = np.divide(counts, sums, out=np.full(len(sums), np.inf), where=sums > 0)
    return roots * roots


def _tally(distances: Any, thresholds: Floats) -> tuple[Array, Array]:
    """Count each column's distances above its threshold, and add up their inverse roots."""
    if isinstance(distances, np.ndarray):
        above = distances > thresholds
        return above.sum(axis=0), (above / np.sqrt(distances + ~above)).sum(axis=0)
    above = distances.data > thresholds[distances.indices]
    count = partial(np.bincount, distances.indices[above], minlength=len(thresholds))
    return count(), count(1 / np.sqrt(distances.data[above]))


def _tally_shard(
    partition: tuple[Array, int], X: Table, columns: Indices, shift: Floats, thresholds: Floats
) -> tuple[Floats, Floats]:
    def work(rows: slice) -> tuple[Floats, Floats]:
        block, counted = _block(X, rows), partition[0][rows]
        block = block if len(columns) == X.shape[1] else block[:, columns]
        return _tally(_distances(block if counted.all() else block[counted], shift), thresholds)

    tallies: tuple[Floats, Floats] = fold_blocks(work, _blocks(X), partition[1], added)
    return tallies


def _largest_in_shard(n_threads: int, X: Table, shift: Floats, factors: Floats) -> Floats:
    def work(rows: slice) -> Floats:
        distances = _distances(_block(X, rows), shift)
        if isinstance(distances, np.ndarray):
            return np.asarray((distances * factors).max(axis=1))
        distances.data *= factors[distances.indices]
        return np.asarray(distances.max(axis=1).toarray()).ravel()

    parts: list[Floats] = []
    run_blocks(work, _blocks(X), n_threads, parts.append)
    return np.concatenate(parts)


def _blocks(X: Table) -> list[slice]:
    return X.blocks(max(BLOCK_PRODUCTS, X.shape[1])) if isinstance(X, Sparse) else short_blocks(X)


def _block(X: Table, rows: slice) -> Any:
    return X.matrix[rows] if isinstance(X, Sparse) else X[rows]


def _distances(block: Any, shift: Floats) -> Any:
    if isinstance(block, np.ndarray):
        return np.abs(block - shift)
    ones = scipy.sparse.csr_array(np.ones((block.shape[0], 1)))
    return abs(block - ones @ scipy.sparse.csr_array(shift[np.newaxis]))
