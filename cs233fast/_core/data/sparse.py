"""Sparse tables, and their product with a dense one.

A row's entries are in column order, with no duplicates. Adding zero changes no sum, so a loop over
them alone gives the bits of the deciding formula on the dense row.
"""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from cs233fast._core import simd
from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    FrozenFloats1,
    Indices,
    aligned_empty,
    allocate,
    frozen,
)
from cs233fast._core.data.entries import Columns, Csr, add_row
from cs233fast._core.data.products import count_finite_rows
from cs233fast._core.data.tables import ALL, Dense, Rows, Table
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance, silent

BLOCK_PRODUCTS = 1 << 20
_GROUP = 6  # vectors of sums: they take no longer than one, which waits for each addition
_AHEAD = 12  # entries
_TRANSPOSED_VALUES = 1 << 15  # at a time, so that both sides stay in the cache


class Sparse(Table):
    """Holds float64 values. `dtype` is that of its dense blocks, and of results that follow X's."""

    in_memory = is_sparse = True

    def __init__(self, matrix: Any, dtype: DTypeLike = np.float64) -> None:
        """`matrix` is a dense array, or a sound SciPy matrix in the form described above."""
        super().__init__(matrix.shape, dtype)
        self.matrix = matrix = scipy.sparse.csr_array(matrix, dtype=np.float64)
        columns = np.require(matrix.indices, np.int32, ["C", "A"]).view(np.uint32)
        values = np.require(matrix.data, None, ["C", "A"])
        self.csr = Csr(*map(frozen, (matrix.indptr.astype(np.int64), columns, values)))
        self.row_length = matrix.nnz // max(len(self), 1) + 1

    @staticmethod
    def of(X: Table) -> "Sparse":
        return X if isinstance(X, Sparse) else Sparse(X.dense())

    def dense(self, rows: Rows = ALL) -> Array:
        return frozen(self.matrix[rows].toarray().astype(self.dtype, copy=False))

    def take(self, rows: Rows) -> "Sparse":
        whole = isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1)
        return self if whole else Sparse(self.matrix[rows], self.dtype)

    def alike(self, other: Table, rows: slice = ALL) -> "Sparse":
        return Sparse.of(other.take(rows))

    def stored(self) -> Any:
        return self.matrix

    def for_kernels(self) -> Csr:
        return self.csr

    def dense_columns(self, columns: Indices) -> Array:
        return np.asarray(self.matrix[:, columns].toarray())

    def without_unused_columns(self) -> "Sparse":
        return Sparse(self.matrix[:, self.used_columns()], self.dtype)

    def with_rows(self, more: Floats) -> "Sparse":
        return Sparse(scipy.sparse.vstack([self.matrix, Sparse(more).matrix]), self.dtype)

    def unit_rows(self) -> "Sparse":
        lengths = np.sqrt(self.squared_norms(1))
        divisors = np.repeat(np.where(lengths > 0, lengths, 1), np.diff(self.csr.starts))
        return self.with_values(self.csr.values / divisors)

    def with_values(self, values: Floats) -> "Sparse":
        parts = values, self.matrix.indices, self.matrix.indptr
        return Sparse(scipy.sparse.csr_array(parts, self.shape))

    def transposed(self) -> "Sparse":
        return Sparse(self.matrix.T.tocsr())

    def zero_rows(self, n_threads: int) -> Array:
        return np.asarray(abs(self.matrix) @ np.ones(self.shape[1]) == 0)

    def squared_norms(self, n_threads: int) -> Floats:
        norms = np.empty(len(self))
        for rows in self.blocks(16 * BLOCK_PRODUCTS):
            _squared_norms(self.csr, rows.start, norms[rows])
        return norms

    def first_peak(self) -> float:
        return float(np.abs(self.csr.values[: self.csr.starts[1]]).max(initial=0))

    def sample_median(self) -> Floats:
        """That is 0, unless a column is mostly filled."""
        sample = self.sample().stored()
        counts, medians = np.bincount(sample.indices), np.zeros(self.shape[1])
        filled = np.flatnonzero(2 * counts >= sample.shape[0])
        medians[filled] = np.sort(sample[:, filled].toarray(), axis=0)[sample.shape[0] // 2]
        return medians

    def used_columns(self) -> Indices:
        used = np.zeros(self.shape[1], np.bool_)
        used[self.matrix.indices] = True
        return np.flatnonzero(used)

    def column_ranges(self, n_threads: int) -> tuple[Floats, Floats]:
        tallies = np.tile([np.inf, -np.inf, 0], (self.shape[1], 1))
        for run in row_blocks(len(self.csr.values), 16 * BLOCK_PRODUCTS):
            _tally(self.csr.columns[run], self.csr.values[run], tallies)
        lows, highs, counts = tallies.T
        has_zero = counts < len(self)
        return np.where(has_zero & (lows > 0), 0, lows), np.where(has_zero & (highs < 0), 0, highs)

    def blocks(self, n_values: int | None = None) -> list[slice]:
        """A row counts as a few values more. By default, a block repays a dense summary."""
        n_values = max(BLOCK_PRODUCTS, self.shape[1]) if n_values is None else max(n_values, 1)
        work = self.csr.starts + 4 * np.arange(len(self) + 1, dtype=np.int64)
        cuts = np.unique(
            work.searchsorted(np.arange(0, work[-1], n_values, dtype=np.int64))
        ).tolist()
        return [slice(a, b) for a, b in zip(cuts, [*cuts[1:], len(self)], strict=True) if a < b]

    def distances(self, centre: Floats, columns: slice | Indices = ALL) -> "Sparse":
        ones, row = (scipy.sparse.csr_array(a) for a in (np.ones((len(self), 1)), [centre]))
        return Sparse(abs(self.matrix[:, columns] - ones @ row))

    def entries(self) -> tuple[Array, Array]:
        return self.csr.values, self.matrix.indices

    def column_sums(self, terms: Array) -> Floats:
        return np.asarray(np.bincount(self.matrix.indices, terms, self.shape[1]), np.float64)

    def column_maxima(self, terms: Array) -> Floats:
        maxima = np.zeros(self.shape[1])
        np.maximum.at(maxima, self.matrix.indices, terms)
        return maxima

    def row_maxima(self, factors: Floats) -> Floats:
        scaled = self.with_values(self.csr.values * factors[self.matrix.indices])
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
        panel = as_panel(coef, n_threads)

        def work(rows: slice) -> None:
            block = np.empty((rows.stop - rows.start, len(coef)))
            self.multiply(rows, panel, block)
            (products.T if by_output else products)[rows] = block

        run_blocks(work, self.blocks(BLOCK_PRODUCTS // (len(coef) // 4 + 1)), n_threads)
        return products

    def weighted_sum(self, weights: Floats, n_threads: int, squared: bool = False) -> Floats:
        """Return `weights @ X`, or the same of X's squares. Each block has a dense total."""
        total, weights = np.zeros(self.shape[1]), frozen(np.ascontiguousarray(weights))

        def work(rows: slice) -> Floats:
            part = np.zeros(len(total))
            _scatter(self.csr, rows.start, weights[rows], squared, part)
            return part

        blocks = self.blocks(max(BLOCK_PRODUCTS, 8 * len(total)))
        run_blocks(work, blocks, n_threads, lambda part: np.add(total, part, out=total))
        return total

    def dense_product(self, right: "Sparse", rows: slice = ALL) -> Floats:
        """Return `X[rows] @ right`. Terms are added left to right, and not fused."""
        first, stop, _ = rows.indices(len(self))
        products = np.zeros((stop - first, right.shape[1]))
        _add_products(self.csr, right.csr, first, products)
        return products

    def multiply(self, rows: slice, panel: Floats, products: Floats) -> None:
        """Write some rows' products with coefficients that have been through `as_panel`."""
        _multiply(self.csr, rows.start, panel, np.empty(panel.shape[1]), products)


def table_of(matrix: Any) -> Table:
    """Return the table of a float array or a sound SciPy matrix, as `stored` gives them."""
    return Sparse(matrix) if scipy.sparse.issparse(matrix) else Dense(np.ascontiguousarray(matrix))


def as_panel(coef: Floats, n_threads: int) -> Floats:
    """Transpose coefficients, so that an entry finds its column's weights in whole vectors."""
    n_outputs, n_features = coef.shape
    if n_outputs == 1:
        return np.array(coef.T, np.float64, order="C")
    panel = aligned_empty((n_features, -(-n_outputs // LANES64) * LANES64), np.float64)

    def fill(columns: slice) -> None:
        panel[columns, :n_outputs], panel[columns, n_outputs:] = coef[:, columns].T, 0

    run_blocks(fill, row_blocks(n_features, _TRANSPOSED_VALUES // n_outputs), n_threads)
    return panel


@kernel
def _tally(columns: Columns, values: FrozenFloats1, tallies: Floats2) -> None:
    """Keep each column's least and greatest entry, and count them."""
    for entry in range(len(values)):
        tally, value = tallies[columns[entry]], values[entry]
        tally[0], tally[1], tally[2] = min(tally[0], value), max(tally[1], value), tally[2] + 1


@kernel
def _squared_norms(X: Csr, first: int, norms: Floats1) -> None:
    for i in range(len(norms)):
        total = 0.0
        for value in X.values[X.starts[first + i] : X.starts[first + i + 1]]:
            total += value * value
        norms[i] = total


@kernel
def _scatter(X: Csr, first: int, weights: FrozenFloats1, squared: bool, total: Floats1) -> None:
    for i in range(len(weights)):
        start, stop = X.starts[first + i], X.starts[first + i + 1]
        columns, values, weight = X.columns[start:stop], X.values[start:stop], weights[i]
        for entry in range(len(values)):
            term = weight * values[entry]
            total[columns[entry]] += term * values[entry] if squared else term


@kernel
def _add_products(left: Csr, right: Csr, first: int, products: Floats2) -> None:
    for i in range(len(products)):
        for entry in range(left.starts[first + i], left.starts[first + i + 1]):
            add_row(right, int(left.columns[entry]), left.values[entry], products[i])


@kernel
def _multiply(X: Csr, first: int, panel: Floats2, line: Floats1, products: Floats2) -> None:
    n_vectors, last = panel.shape[1] // LANES64, np.uint64(len(X.columns) - 1)
    for i in range(len(products)):
        start, stop = X.starts[first + i], X.starts[first + i + 1]
        columns, values = X.columns[start:stop], X.values[start:stop]
        if n_vectors == 0:
            total, coef = 0.0, panel.flat
            for entry in range(len(values)):
                total += values[entry] * coef[columns[entry]]
            line[0] = total
        for left in range(0, panel.shape[1] * (n_vectors > 0), _GROUP * LANES64):
            offsets = _group_from(left, panel.shape[1] - LANES64)
            totals = simd.zeros(panel, offsets, 1)
            for entry in range(np.uint64(start), np.uint64(stop)):
                coming = X.columns[min(entry + np.uint64(_AHEAD), last)]
                for number in range(0, _GROUP, 8 // LANES64):  # each line of the cache
                    simd.prefetch(panel, np.int64(coming) * panel.shape[1] + offsets[number])
                weights = simd.vectors_at(
                    panel, offsets, np.int64(X.columns[entry]) * panel.shape[1]
                )
                totals = simd.add(totals, simd.multiply(simd.splat(X.values[entry]), weights))
            simd.store_at(line, offsets, 0, totals)
        for k in range(products.shape[1]):
            products[i, k] = line[k]


@inlined
def _group_from(first: int, last: int) -> tuple[int, ...]:
    """Return where each of a group's vectors starts. Spare ones repeat the last."""
    b, c, d = first + LANES64, first + 2 * LANES64, first + 3 * LANES64
    e, f = first + 4 * LANES64, first + 5 * LANES64
    return first, min(b, last), min(c, last), min(d, last), min(e, last), min(f, last)
