"""The Gram matrix X'X of sparse rows, from the products of their entries."""

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats, Floats2, FrozenFloats1, frozen
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.sparse import BLOCK_PRODUCTS, Sparse
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import added, even_blocks, fold_blocks, run_blocks

_ENTRY_COST, _FILL_COST = 24, 100  # in dense products: of a sparse one; of making a value dense
_MOST_CACHED = 512  # columns


def has_sparse_gram(X: Table) -> bool:
    """Return whether `upper_gram` applies, and is quicker than the products of dense blocks."""
    return X.is_sparse and _ENTRY_COST * X.row_length**2 < X.shape[1] * (X.shape[1] + _FILL_COST)


def upper_gram(X: Sparse, row_scales: Floats | None, n_threads: int) -> Floats:
    """Return the scaled rows' Gram matrix. Only its upper triangle counts."""
    width = X.shape[1]
    if width > _MOST_CACHED:
        return _by_columns(X if row_scales is None else X.scaled_rows(row_scales), n_threads)
    scales = frozen(np.ones(len(X)) if row_scales is None else row_scales)

    def work(rows: slice) -> Floats:
        _add_outer_products(X.csr, rows.start, scales[rows], part := np.zeros((width, width)))
        return part

    blocks = X.blocks(max(2 * BLOCK_PRODUCTS, 16 * width**2) // X.row_length) or [slice(0, 0)]
    with np.errstate(all="ignore"):  # the caller checks the total
        return fold_blocks(work, blocks, n_threads, added)


def _by_columns(X: Sparse, n_threads: int) -> Floats:
    """Each line is written by one thread, from the rows that use its column."""
    columns, gram = X.transposed(), np.zeros((X.shape[1], X.shape[1]))

    def work(some: slice) -> None:
        _fill_upper_lines(columns.csr, X.csr, some.start, gram[some])

    run_blocks(work, even_blocks(len(gram), 32), n_threads)
    return gram


@kernel
def _fill_upper_lines(columns: Csr, X: Csr, first: int, lines: Floats2) -> None:
    for j in range(first, first + len(lines)):
        line = lines[j - first]
        for entry in range(columns.starts[j], columns.starts[j + 1]):
            # The row's columns increase and include j, which ends the walk back from the last.
            b, factor = X.starts[columns.columns[entry] + 1] - 1, columns.values[entry]
            while X.columns[np.uint64(b)] > j:
                line[X.columns[np.uint64(b)]] += factor * X.values[np.uint64(b)]
                b -= 1
            line[j] += factor * factor


@kernel
def _add_outer_products(X: Csr, first: int, row_scales: FrozenFloats1, gram: Floats2) -> None:
    for i in range(len(row_scales)):
        scale, stop = row_scales[i], np.uint64(X.starts[first + i + 1])
        for a in range(np.uint64(X.starts[first + i]), stop if scale else np.uint64(0)):
            line, factor = gram[X.columns[a]], scale * X.values[a]
            for b in range(a, stop):
                line[X.columns[b]] += factor * (scale * X.values[b])
