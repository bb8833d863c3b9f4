"""Each column ranked once, in the form that is quickest to search again and again.

A column with few distinct values gets a byte per row, and is searched through a histogram. The
others get their sorted order. Both are exact: no two values ever share a bin. A sparse column has
only its entries sorted, with one more that stands for all its zeros.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import (
    Array,
    Floats1,
    Indices,
    Indices1,
    ShortIndices1,
    converted,
)
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._kernels.tree.binning import BINS, LANES, Binned, Binner

_BLOCK_ENTRIES = 1 << 18


class Presorted(NamedTuple):
    column: int
    order: ShortIndices1  # of the rows; the last row of each value but the greatest is complemented


class SparseColumns(NamedTuple):
    """Sparse columns, each with its entries by value. Zeros have the row after the last."""

    columns: Indices1
    starts: Indices1
    rows: ShortIndices1
    values: Floats1


def rank_sparse_columns(X: Sparse, rows: Indices, n_threads: int) -> list[SparseColumns]:
    """Rank the columns of `X[rows]` that are not all zeros."""
    require_memory(48 * len(X.csr.values), "The ranks of X", "Use fewer rows or columns.")
    matrix = X.take(rows).transposed().matrix
    matrix.eliminate_zeros()
    by_column, parts = Sparse.from_matrix(matrix), list[SparseColumns]()
    starts, entry_rows, entry_values = by_column.csr

    def work(block: slice) -> SparseColumns:
        sizes = np.diff(starts[block.start : block.stop + 1])
        used, entries = np.flatnonzero(sizes), slice(starts[block.start], starts[block.stop])
        sizes, numbers = sizes[used], np.arange(len(used), dtype=np.min_scalar_type(len(used)))
        with_zeros = numbers[sizes < len(rows)]
        owners = np.concatenate([np.repeat(numbers, sizes), with_zeros])
        values = np.pad(entry_values[entries], (0, len(with_zeros)))
        positions = np.pad(entry_rows[entries], (0, len(with_zeros)), constant_values=len(rows))
        order = values.argsort()
        order = order[owners[order].argsort(kind="stable")]
        edges = np.pad(np.cumsum(sizes + (sizes < len(rows))), (1, 0))
        columns = block.start + used.astype(np.int64)
        return SparseColumns(columns, edges, positions[order].astype(np.int32), values[order])

    run_blocks(work, by_column.blocks(_BLOCK_ENTRIES), n_threads, parts.append)
    return [part for part in parts if len(part.columns)]


def rank_columns(X: Array, rows: Indices, n_threads: int) -> list[Binned | Presorted]:
    """Rank `X[rows]`. Rows are numbered by their index in `rows`."""
    require_memory((5 * len(rows) + 16 * BINS) * X.shape[1], "The ranks of X", "Use fewer columns.")
    parts: list[Binned | Presorted] = []

    def work(columns: slice) -> list[Binned | Presorted]:
        (binner := Binner(len(rows), columns.start)).add(X, columns.start, 0, rows)
        group = binner.finish()
        unbinned = np.flatnonzero(group.n_bins[: columns.stop - columns.start] == 0)
        values = converted(X[:, columns], X.dtype, rows).T if len(unbinned) else X[:0]
        ordered = [Presorted(columns.start + int(j), _order(values[j])) for j in unbinned]
        if not group.n_bins.any():
            return [*ordered]
        group.sort_bins()
        return [group, *ordered]

    run_blocks(work, row_blocks(X.shape[1], LANES), n_threads, parts.extend)
    return parts


def _order(values: Array) -> Array:
    checkpoint()
    values = np.ascontiguousarray(values)
    order: Array = values.argsort().astype(np.int32 if len(values) < 2**31 else np.int64)
    ranked = values[order]
    np.invert(order[:-1], out=order[:-1], where=ranked[:-1] != ranked[1:])
    return order
