"""A design matrix by its columns, for coordinate descent. Column 0 is the column of ones.

Dense X is read where it lies, and only the columns that are asked for are copied. Sparse X is
transposed once. Of the design, only X, one shift and the scales count.
"""

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import inlined, kernel, reordered
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2, Indices, Indices1, Input2
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.parallel.blocks import added, even_blocks, fold_blocks, run_blocks
from cs233fast._kernels.linear.design import Design

_GROUP = 8  # rows that share each load of the shift and the sums, or a line of a copied column
_LEAST_VALUES, _MOST_VALUES = 1 << 19, 1 << 23  # in a block
_GATHERED_VALUES = 1 << 16


class DenseColumns:
    def __init__(self, design: Design) -> None:
        self._X, self._shift = design.X.dense(), np.ascontiguousarray(design.shifts[0])
        self._scales = design.scales if len(design.scales) else np.ones(len(self._shift))
        self.width, self.n_values = 1 + len(self._shift), self._X.size

    def products(self, vector: Floats, n_threads: int, squared: bool = False) -> Floats:
        """Return `vector @ design` as a row. `squared` adds `vector @ design**2` as another."""
        rows, n_features = np.flatnonzero(vector != 0), self.width - 1  # quicker than on floats

        def work(block: slice) -> Floats:
            sums = np.zeros((1 + squared, -(-n_features // LANES64) * LANES64))
            _add_rows(self._X, self._shift, rows[block], vector, sums)
            return sums

        n_values = min(max(self.n_values // 4, _LEAST_VALUES), _MOST_VALUES)
        blocks = even_blocks(len(rows), max(n_values // n_features, 2 * _GROUP)) or [slice(0)]
        sums = fold_blocks(work, blocks, n_threads, added)
        products = np.full((1 + squared, self.width), vector.sum())
        np.multiply(sums[:, :n_features], self._scales, out=products[:, 1:])
        products[1:, 1:] *= self._scales
        return products

    def times(self, params: Floats, n_threads: int) -> Floats:
        """Return `design @ params`, reading only the columns that are in use."""
        used, scores = np.flatnonzero(params[1:]), np.empty(len(self._X))
        terms = used, self._shift[used], (params[1:] * self._scales)[used]

        def work(rows: slice) -> None:
            _combine(self._X[rows], *terms, scores[rows])

        run_blocks(work, even_blocks(len(scores), _LEAST_VALUES // (len(used) + 1)), n_threads)
        return np.asarray(scores + params[0])

    def gather(
        self,
        columns: Indices,
        rows: Indices,
        means: Floats,
        row_scales: Floats,
        out: Floats,
        slots: Indices,
        n_threads: int,
    ) -> None:
        """Set `out[slots]` to `(design[rows, columns] - means[columns]).T * row_scales`."""
        source = self._X, self._shift, self._scales, means

        def work(block: slice) -> None:
            _gather(*source, columns, rows[block], row_scales[block], out, slots, block.start)

        size = max(_GATHERED_VALUES // max(len(columns), 1), 4 * _GROUP)
        run_blocks(work, even_blocks(len(rows), size), n_threads)


class SparseColumns:
    def __init__(self, design: Design) -> None:
        self.transposed = Sparse.of(design.columns())
        self.width, self.n_values = len(self.transposed), 3 * len(self.transposed.csr.values)
        self._blocks = self.transposed.blocks(_LEAST_VALUES // 2)

    def products(self, vector: Floats, n_threads: int, squared: bool = False) -> Floats:
        products = np.empty((1 + squared, self.width))

        def work(block: slice) -> None:
            _sparse_products(self.transposed.csr, block.start, block.stop, vector, products)

        run_blocks(work, self._blocks, n_threads)
        return products

    def times(self, params: Floats, n_threads: int) -> Floats:
        used = np.flatnonzero(params)
        return self.transposed.take(used).weighted_sum(params[used], n_threads)


Columns = DenseColumns | SparseColumns


def columns_of(design: Design) -> Columns:
    """X must be in memory. The result never changes, so threads may share it."""
    return SparseColumns(design) if design.X.is_sparse else DenseColumns(design)


@kernel
def _add_rows(X: Input2, shift: Floats1, rows: Indices1, vector: Floats1, sums: Floats2) -> None:
    n_whole = len(rows) - len(rows) % _GROUP
    for top in range(0, n_whole, _GROUP):
        starts = simd.offsets_of(rows, top, len(rows), X.shape[1], _GROUP)
        _add_group(X, shift, starts, simd.offsets_of(rows, top, len(rows), 1, _GROUP), vector, sums)
    for row in rows[n_whole:]:
        _add_group(X, shift, (row * X.shape[1],), (row,), vector, sums)


_Group = tuple[int, ...]


@inlined
def _add_group(
    X: Array, shift: Floats, starts: _Group, rows: _Group, vector: Floats, sums: Floats
) -> None:
    n_whole = X.shape[1] - X.shape[1] % LANES64
    for j in range(0, n_whole, LANES64):
        _add_vector(X, shift, starts, rows, vector, sums, j, LANES64)
    if n_whole < X.shape[1]:
        _add_vector(X, shift, starts, rows, vector, sums, n_whole, X.shape[1] - n_whole)


@inlined
def _add_vector(
    X: Array,
    shift: Floats,
    starts: _Group,
    rows: _Group,
    vector: Floats,
    sums: Floats,
    j: int,
    count: int,
) -> None:
    centre, total = simd.load_some(shift, j, count), simd.load_some(sums, j, LANES64)
    for k in range(len(rows)):
        x = simd.subtract(simd.load_some(X, starts[k] + j, count), centre)
        total = simd.multiply_add(x, simd.splat(vector[np.uint64(rows[k])]), total)
    simd.store(sums, j, 0, total)
    if len(sums) > 1:
        total = simd.load_some(sums, sums.shape[1] + j, LANES64)
        for k in range(len(rows)):
            x = simd.subtract(simd.load_some(X, starts[k] + j, count), centre)
            weighted = simd.multiply(x, simd.splat(vector[np.uint64(rows[k])]))
            total = simd.multiply_add(x, weighted, total)
        simd.store(sums, sums.shape[1] + j, 0, total)


@kernel
def _combine(X: Input2, columns: Indices1, shift: Floats1, coef: Floats1, scores: Floats1) -> None:
    for i in range(len(X)):
        scores[i] = _shifted_product(X[i], columns, shift, coef)


@reordered
def _shifted_product(x: Array, columns: Indices, shift: Floats, coef: Floats) -> float:
    total = 0.0
    for k in range(len(columns)):
        total += (x[np.uint64(columns[k])] - shift[k]) * coef[k]
    return total


@kernel
def _gather(
    X: Input2,
    shift: Floats1,
    scales: Floats1,
    means: Floats1,
    columns: Indices1,
    rows: Indices1,
    row_scales: Floats1,
    out: Floats2,
    slots: Indices1,
    first: int,
) -> None:
    for top in range(0, len(rows), 2 * _GROUP):
        for k in range(len(columns)):
            j, line, mean = columns[k] - 1, out[slots[k], first:], means[columns[k]]
            for i in range(np.uint64(top), np.uint64(min(top + 2 * _GROUP, len(rows)))):
                x = (X[np.uint64(rows[i]), j] - shift[j]) * scales[j] if j >= 0 else 1.0
                line[i] = (x - mean) * row_scales[i]


@kernel
def _sparse_products(A: Csr, first: int, stop: int, vector: Floats1, products: Floats2) -> None:
    for j in range(first, stop):
        total = squares = 0.0
        for entry in range(np.uint64(A.starts[j]), np.uint64(A.starts[j + 1])):
            term = vector[A.columns[entry]] * A.values[entry]
            total += term
            squares += term * A.values[entry]
        products[-1, j] = squares
        products[0, j] = total
