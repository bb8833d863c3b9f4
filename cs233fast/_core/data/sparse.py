"""Sparse tables, and their product with a dense one.

A row's entries are in column order, with no duplicates. Adding zero changes no sum, so a loop over
them alone gives the bits of the deciding formula on the dense row.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from cs233fast._core.compile.target import LANES64
from cs233fast._core.data import csr
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Indices,
    aligned_empty,
    allocate,
    clean,
    frozen,
)
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.products import count_finite_rows
from cs233fast._core.data.samples import column_medians
from cs233fast._core.data.tables import ALL, Dense, Rows, Table
from cs233fast._core.parallel.blocks import (
    checkpoint,
    fold_blocks,
    row_blocks,
    run_blocks,
)
from cs233fast._core.parallel.progress import Advance, silent

BLOCK_PRODUCTS = 1 << 20
CALL_VALUES = 16 * BLOCK_PRODUCTS  # for a kernel that runs on one thread
_ROW_COST = 4  # values that take as long as starting on a row
_TRANSPOSED_VALUES = 1 << 15  # at a time, so that both sides stay in the cache


class Sparse(Table):
    """Holds float64 values. `dtype` is that of its dense blocks, and of results that follow X's.

    SciPy checks every matrix that it makes, which is most of a small fit's time. So the common
    operations work on the three arrays, and `matrix` is made only for the others.
    """

    in_memory = is_sparse = True

    def __init__(
        self,
        starts: Array,
        columns: Array,
        values: Array,
        n_columns: int,
        dtype: DTypeLike = np.float64,
    ) -> None:
        super().__init__((len(starts) - 1, n_columns), dtype)
        self._starts, self._columns = clean(starts, np.int64), clean(columns, np.int32)
        self._values = clean(values, np.float64)
        self.csr = Csr(*map(frozen, (self._starts, self._columns.view(np.uint32), self._values)))
        self.row_length = len(values) // max(len(self), 1) + 1
        self._work = len(values) + _ROW_COST * len(self)
        self._blocks: dict[int, list[slice]] = {}

    @staticmethod
    def from_matrix(matrix: Any, dtype: DTypeLike = np.float64) -> "Sparse":
        """`matrix` is a dense array, or a sound SciPy matrix in the form described above."""
        if isinstance(matrix, np.ndarray):
            return Sparse(*_compressed(matrix), matrix.shape[1], dtype)
        matrix = matrix.tocsr()
        return Sparse(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1], dtype)

    @staticmethod
    def of(X: Table) -> "Sparse":
        return X if isinstance(X, Sparse) else Sparse.from_matrix(X.dense())

    @cached_property
    def matrix(self) -> Any:
        is_short = len(self._values) < 2**31  # long starts would make SciPy widen the columns
        starts = self._starts.astype(np.int32) if is_short else self._starts
        return scipy.sparse.csr_array((self._values, self._columns, starts), self.shape)

    def is_canonical(self) -> bool:
        """Return whether arrays of any content are in the form described above."""
        if not (
            self._starts[0] == 0 and self._starts[-1] == len(self._columns) == len(self._values)
        ):
            return False
        blocks = row_blocks(len(self), CALL_VALUES // self.row_length)
        return all(csr.is_canonical(self.csr, b.start, b.stop, self.shape[1]) for b in blocks)

    def dense(self, rows: Rows = ALL) -> Array:
        part = self.take(rows)
        block = np.zeros(part.shape, self.dtype)
        csr.fill_dense(part.csr, 0, block)
        return frozen(block)

    def take(self, rows: Rows) -> "Sparse":
        if isinstance(rows, slice) and rows.step is None:
            first, stop, _ = rows.indices(len(self))
            return self if stop - first == len(self) else self._run(first, max(first, stop))
        sources = np.array(self._starts[:-1][rows])
        starts = np.zeros(len(sources) + 1, np.int64)
        np.cumsum(self._starts[1:][rows] - sources, out=starts[1:])
        columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
        for some in row_blocks(len(sources), CALL_VALUES // self.row_length):
            csr.copy_rows(self.csr, sources[some], starts[some.start :], columns.view("u4"), values)
        return Sparse(starts, columns, values, self.shape[1], self.dtype)

    def _run(self, first: int, stop: int) -> "Sparse":
        starts = self._starts[first : stop + 1]
        entries = slice(starts[0], starts[-1])
        parts = starts - starts[0], self._columns[entries], self._values[entries]
        return Sparse(*parts, self.shape[1], self.dtype)

    def alike(self, other: Table, rows: slice = ALL) -> "Sparse":
        return Sparse.of(other.take(rows))

    def stored(self) -> Any:
        return self.matrix

    def for_kernels(self) -> Csr:
        return self.csr

    def dense_columns(self, columns: Indices) -> Array:
        if self.size <= _TRANSPOSED_VALUES:
            return self.dense()[:, columns].astype(np.float64, copy=False)
        return np.asarray(self.matrix[:, columns].toarray())

    def without_unused_columns(self) -> "Sparse":
        if len(used := self.used_columns()) == self.shape[1]:
            return self
        numbers = np.empty(self.shape[1], np.int32)
        numbers[used] = np.arange(len(used), dtype=np.int32)
        return Sparse(self._starts, numbers[self._columns], self._values, len(used), self.dtype)

    def with_rows(self, more: Floats) -> "Sparse":
        both = scipy.sparse.vstack([self.matrix, Sparse.from_matrix(more).matrix])
        return Sparse.from_matrix(both, self.dtype)

    def unit_rows(self) -> "Sparse":
        lengths = np.sqrt(self.squared_norms(1))
        divisors = np.repeat(np.where(lengths > 0, lengths, 1), np.diff(self.csr.starts))
        return self.with_values(self.csr.values / divisors)

    def with_values(self, values: Floats) -> "Sparse":
        return Sparse(self._starts, self._columns, values, self.shape[1])

    def transposed(self) -> "Sparse":
        starts = np.zeros(self.shape[1] + 1, np.int64)
        np.cumsum(self.column_counts(), out=starts[1:])
        ends, rows, values = starts.copy(), np.empty(starts[-1], np.int32), np.empty(starts[-1])
        for block in self.blocks(CALL_VALUES // 4):
            checkpoint()
            csr.transpose(self.csr, block.start, block.stop, ends, rows.view(np.uint32), values)
        return Sparse(starts, rows, values, len(self))

    def column_counts(self) -> Indices:
        counts = np.zeros(self.shape[1], np.int64)
        for run in row_blocks(len(self._values), CALL_VALUES):
            csr.count_by_column(self.csr.columns[run], counts)
        return counts

    def zero_rows(self, n_threads: int) -> Array:
        return np.asarray(abs(self.matrix) @ np.ones(self.shape[1]) == 0)

    def squared_norms(self, n_threads: int) -> Floats:
        norms = np.empty(len(self))
        for rows in self.blocks(CALL_VALUES):
            csr.squared_norms(self.csr, rows.start, norms[rows])
        return norms

    def first_peak(self) -> float:
        return float(np.abs(self.csr.values[: self.csr.starts[1]]).max(initial=0))

    def sample_median(self) -> Floats:
        """That is 0, unless a column is mostly filled."""
        sample, medians = Sparse.of(self.sample()), np.zeros(self.shape[1])
        if len(filled := np.flatnonzero(2 * sample.column_counts() >= len(sample))):
            medians[filled] = column_medians(sample.dense_columns(filled))
        return medians

    def used_columns(self) -> Indices:
        return np.flatnonzero(self.column_counts())

    def column_ranges(self, n_threads: int) -> tuple[Floats, Floats]:
        tallies = np.tile([np.inf, -np.inf, 0], (self.shape[1], 1))
        for run in row_blocks(len(self.csr.values), CALL_VALUES):
            csr.tally(self.csr.columns[run], self.csr.values[run], tallies)
        lows, highs, counts = tallies.T
        has_zero = counts < len(self)
        return np.where(has_zero & (lows > 0), 0, lows), np.where(has_zero & (highs < 0), 0, highs)

    def blocks(self, n_values: int | None = None) -> list[slice]:
        """A row counts as a few values more. By default, a block repays a dense summary."""
        n_values = max(BLOCK_PRODUCTS, self.shape[1]) if n_values is None else max(n_values, 1)
        if self._work <= n_values:
            return row_blocks(len(self), len(self))
        if n_values not in self._blocks:
            work = self._starts + _ROW_COST * np.arange(len(self) + 1, dtype=np.int64)
            cuts = work.searchsorted(np.arange(0, work[-1], n_values, dtype=np.int64)).tolist()
            ends = zip(cuts, [*cuts[1:], len(self)], strict=True)
            self._blocks[n_values] = [slice(a, b) for a, b in ends if a < b]
        return self._blocks[n_values]

    def distances(self, centre: Floats, columns: slice | Indices = ALL) -> "Sparse":
        part = self if columns is ALL else Sparse.from_matrix(self.matrix[:, columns])
        if not centre.any():
            return part.with_values(np.abs(part.csr.values))
        ones, row = (scipy.sparse.csr_array(a) for a in (np.ones((len(self), 1)), [centre]))
        return Sparse.from_matrix(abs(part.matrix - ones @ row))

    def entries(self) -> tuple[Array, Array]:
        return self.csr.values, self._columns

    def column_sums(self, terms: Array) -> Floats:
        return np.asarray(np.bincount(self._columns, terms, self.shape[1]), np.float64)

    def column_maxima(self, terms: Array) -> Floats:
        maxima = np.zeros(self.shape[1])
        np.maximum.at(maxima, self._columns, terms)
        return maxima

    def row_maxima(self, factors: Floats) -> Floats:
        scaled = self.with_values(self.csr.values * factors[self._columns])
        return np.asarray(scaled.matrix.max(axis=1).toarray()).ravel()

    def row_counts(self, mask: Array) -> Indices:
        return np.diff(np.append(0, mask.cumsum(dtype=np.int64))[self.csr.starts])

    def scores(
        self, coef: Floats, intercept: Floats, n_threads: int, advance: Advance = silent
    ) -> Floats:
        with np.errstate(all="ignore"):
            scores = self.times(coef, n_threads)
            scores += intercept
        advance(count_finite_rows(scores))
        return scores

    def times(self, coef: Floats, n_threads: int, by_output: bool = False) -> Floats:
        """Return `X @ coef.T`, or its transpose. Terms are added left to right, and not fused."""
        shape = len(self), len(coef)
        products = allocate(shape[::-1] if by_output else shape, "scores")
        if len(coef) == 1:
            vector, flat = frozen(clean(coef[0], np.float64)), products.reshape(-1)

            def of_vector(rows: slice) -> None:
                csr.times_vector(self.csr, rows.start, vector, flat[rows])

            run_blocks(of_vector, self.blocks(BLOCK_PRODUCTS // 4), n_threads)
            return products
        panel = as_panel(coef, n_threads)

        def work(rows: slice) -> None:
            block = np.empty((rows.stop - rows.start, len(coef))) if by_output else products[rows]
            self.multiply(rows, panel, block)
            if by_output:
                products[:, rows] = block.T

        run_blocks(work, self.blocks(BLOCK_PRODUCTS // (len(coef) // 4 + 1)), n_threads)
        return products

    def total(
        self, add: Callable[[slice, Floats], object], shape: tuple[int, ...], n_threads: int
    ) -> Floats:
        """Return the sum of what `add` adds to zeros for each block. A block repays its zeros."""

        def work(rows: slice) -> Floats:
            add(rows, part := np.zeros(shape))
            return part

        if self._work <= BLOCK_PRODUCTS // 4:  # an iteration on so few would be mostly Python
            return work(slice(0, len(self)))
        blocks = self.blocks(max(BLOCK_PRODUCTS // 4, 8 * math.prod(shape)))
        return fold_blocks(work, blocks, n_threads, lambda a, b: np.add(a, b, out=a))

    def weighted_sum(self, weights: Floats, n_threads: int, squared: bool = False) -> Floats:
        """Return `weights @ X`, or the same of X's squares."""
        weights = frozen(np.ascontiguousarray(weights))

        def add(rows: slice, total: Floats) -> None:
            csr.scatter(self.csr, rows.start, weights[rows], squared, total)

        return self.total(add, self.shape[1:], n_threads)

    def gram_times(
        self, weights: Floats, vector: Floats, n_threads: int, least: float = 0.0
    ) -> Floats:
        """Return `(weights * (X @ vector)) @ X` in one pass. Factors up to `least` count as 0."""
        weights, vector = (frozen(clean(each, np.float64)) for each in (weights, vector))

        def add(rows: slice, total: Floats) -> None:
            csr.add_gram_product(self.csr, rows.start, weights[rows], vector, least, total)

        return self.total(add, self.shape[1:], n_threads)

    def scaled_rows(self, factors: Floats) -> "Sparse":
        return self.with_values(self._values * np.repeat(factors, np.diff(self._starts)))

    def dense_product(self, right: "Sparse") -> Floats:
        """Return `X @ right`. Terms are added left to right, and not fused."""
        products = np.zeros((len(self), right.shape[1]))
        csr.add_products(self.csr, right.csr, products)
        return products

    def multiply(self, rows: slice, panel: Floats, products: Floats) -> None:
        """Write some rows' products with coefficients that have been through `as_panel`."""
        csr.times_panel(self.csr, rows.start, panel, np.empty(panel.shape[1]), products)


def _compressed(matrix: Array) -> tuple[Array, Array, Array]:
    rows = frozen(clean(matrix, np.float32 if matrix.dtype == np.float32 else np.float64))
    starts = np.zeros(len(rows) + 1, np.int64)
    blocks = row_blocks(len(rows), CALL_VALUES // max(rows.shape[1], 1))
    for some in blocks:
        csr.count_nonzero(rows[some], starts[1:][some])
    np.cumsum(starts, out=starts)
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    for some in blocks:
        csr.compress(rows[some], starts[some.start :], columns.view(np.uint32), values)
    return starts, columns, values


def table_of(matrix: Any) -> Table:
    """Return the table of a float array or a sound SciPy matrix, as `stored` gives them."""
    if scipy.sparse.issparse(matrix):
        return Sparse.from_matrix(matrix)
    return Dense(np.ascontiguousarray(matrix))


def as_panel(coef: Floats, n_threads: int) -> Floats:
    """Transpose coefficients, so that an entry finds its column's weights in whole vectors."""
    n_outputs, n_features = coef.shape
    panel = aligned_empty((n_features, -(-n_outputs // LANES64) * LANES64), np.float64)

    def fill(columns: slice) -> None:
        panel[columns, :n_outputs], panel[columns, n_outputs:] = coef[:, columns].T, 0

    run_blocks(fill, row_blocks(n_features, _TRANSPOSED_VALUES // n_outputs), n_threads)
    return panel
