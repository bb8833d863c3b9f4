"""Where each column's values lie, and how far each row is from the rest.

A column's spread is a typical distance from its centre: the power mean, of order -1/2, of those
that are not 0. Far values cannot raise it by much, however far they are.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cs233fast._core.arrays import Floats, Indices, Table
from cs233fast._core.blocks import fold_blocks, run_blocks
from cs233fast._core.samples import CENTRE_SAMPLE_ROWS, sample_median, sample_rows
from cs233fast._core.shards import added, column_ranges, joined, team_for
from cs233fast._core.sparse import BLOCK_PRODUCTS, Sparse
from cs233fast._core.tables import short_blocks

FAR = 1e4  # spreads: Newton's method needs no help with rows that are nearer
_LEAST_SPREAD = 1e-150  # so that no distance in spreads overflows
_FEWEST_DISTINCT = 5  # values in a sample, for it to show a column's spread


class Columns(NamedTuple):
    shift: Floats
    reach: Floats  # the greatest distance from the shift
    spreads: Floats | None = None  # only if some row is far

    @classmethod
    def of(cls, X: Table, fit_intercept: bool, n_threads: int) -> "Columns":
        """Measure columns that have no far rows."""
        return cls._about(_median(X) * fit_intercept, *column_ranges(X, n_threads))

    @classmethod
    def robust(
        cls, X: Table, weights: Floats, C: float, fit_intercept: bool, n_threads: int
    ) -> "Columns":
        """Also look for far rows. That takes a pass only if the ranges and a sample leave doubt."""
        lows, highs = column_ranges(X, n_threads)
        plain = cls._about(_median(X) * fit_intercept, lows, highs)
        least = max(C**-0.5, _LEAST_SPREAD)  # the penalty keeps smaller values from mattering
        suspects = np.flatnonzero(plain.reach > FAR * least)
        # If most rows hold a placeholder, that is the median, and subtracting it erases the rest.
        centres = np.array([plain.shift, np.clip(0.0, lows, highs) * fit_intercept])
        spreads = np.maximum(plain.reach / FAR, least)
        if len(suspects):
            suspects = suspects[~_cleared(X, weights, suspects, centres, spreads)]
        if not len(suspects):
            return plain
        measure, shift = partial(spreads_among, X, weights > 0, n_threads), plain.shift.copy()
        found = measure(suspects, shift)
        moved = centres[0, suspects] != centres[1, suspects]
        other = np.full(len(suspects), np.inf)
        other[moved] = measure(suspects[moved], centres[1]) if moved.any() else np.inf
        better = FAR * np.maximum(other, least) < found
        shift[suspects[better]] = centres[1, suspects[better]]
        found = np.where(better, other, found)
        spreads[suspects] = np.where(found < np.inf, np.maximum(found, least), least)
        columns = cls._about(shift, lows, highs)
        far = columns.reach / spreads > 2 * FAR
        spreads = np.where(far, spreads, np.maximum(columns.reach, least))
        return columns._replace(spreads=spreads) if far.any() else plain

    @classmethod
    def _about(cls, shift: Floats, lows: Floats, highs: Floats) -> "Columns":
        return cls(shift, np.maximum(highs - shift, shift - lows))


def spreads_among(
    X: Table,
    counted: Any,
    n_threads: int,
    columns: Indices,
    shift: Floats,
    beyond: Floats | None = None,
) -> Floats:
    """Return some columns' spreads over the counted rows, and over distances `beyond` these."""
    team = team_for(X, n_threads, lambda rows, n_threads: (counted[rows], n_threads))
    floors = np.zeros(len(columns)) if beyond is None else beyond
    return _power_mean(*team.total(_tally_shard, columns, shift[columns], floors))


def largest_distances(X: Table, shift: Floats, factors: Floats, n_threads: int) -> Floats:
    """Return each row's largest distance from the shift in any column, times its factor."""
    team = team_for(X, n_threads, lambda _, n_threads: n_threads)
    return np.asarray(team.total(_largest_in_shard, shift, factors, merge=joined))


def _median(X: Table) -> Floats:
    return X.sample_median() if isinstance(X, Sparse) else sample_median(X)


def _cleared(X: Table, weights: Floats, columns: Indices, centres: Floats, enough: Floats) -> Any:
    """Return whether a sample shows each of these columns to have enough spread."""
    rows = sample_rows(len(X), CENTRE_SAMPLE_ROWS)
    rows = rows[weights[rows] > 0]
    if isinstance(X, Sparse) or len(rows) < _FEWEST_DISTINCT:
        return np.zeros(len(columns), np.bool_)
    sample = np.sort(X[rows][:, columns], axis=0)
    cleared = np.count_nonzero(np.diff(sample, axis=0), axis=0) + 1 >= _FEWEST_DISTINCT
    for centre in centres[:, columns]:
        tallies = _tally(np.abs(sample - centre), np.zeros(len(columns)))
        cleared &= _power_mean(*tallies) >= enough[columns]
    return cleared


def _power_mean(counts: Floats, sums: Floats) -> Floats:
    return np.square(np.divide(counts, sums, out=np.full(len(sums), np.inf), where=sums > 0))


def _tally(distances: Any, floors: Floats) -> tuple[Floats, Floats]:
    """Count each column's distances above its floor, and add up their inverse roots."""
    if isinstance(distances, np.ndarray):
        above = distances > floors
        return above.sum(axis=0), (above / np.sqrt(np.maximum(distances, 5e-324))).sum(axis=0)
    above = distances.data > floors[distances.indices]
    count = partial(np.bincount, distances.indices[above], minlength=len(floors))
    return count(), count(1 / np.sqrt(distances.data[above]))


def _tally_shard(
    part: tuple[Any, int], X: Table, columns: Indices, shift: Floats, floors: Floats
) -> tuple[Floats, Floats]:
    def work(rows: slice) -> tuple[Floats, Floats]:
        return _tally(_distances(_block(X, rows)[:, columns][part[0][rows]], shift), floors)

    tallies: tuple[Floats, Floats] = fold_blocks(work, _blocks(X), part[1], added)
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
