"""Each column replaced by its ranks, once for all the trees.

Dense ranks are packed by row, each in as few bytes as its column needs. A missing value has the
rank after the greatest. A category's rank is its code. Random thresholds need the values
themselves: a short table gives those of a column with few, and otherwise X stands for the ranks.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    FrozenFloats1,
    Indices,
    Indices1,
    Layout,
    allocate,
    frozen,
    is_clean,
)
from cs233fast._core.data.entries import Csr
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import STREAMED_VALUES, Table
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._kernels.tree.binning import BINS, LANES, Binned, Binner, Bytes2

# `missing` is the rank of a missing number, or infinity. `table` is where its values start.
COLUMN = np.dtype(
    [(name, np.int64) for name in ("number", "offset", "mask", "n_ranks", "table", "direction")]
    + [("is_categorical", np.int64), ("missing", np.float64)],
    align=True,
)
Columns = Annotated[Array, Layout(COLUMN, 1)]
MISSING_VALUE = 1e300  # beyond any that X may hold
_BLOCK_ENTRIES = 1 << 18
_SORTED_VALUES = 1 << 16  # short columns are ranked together, to spare calls


class DenseRanks(NamedTuple):
    columns: Columns
    packed: Annotated[Array, Layout(np.uint8, 1)]
    row_bytes: int
    values: Floats1
    singles: Annotated[Array, Layout(np.float32, 1, writable=False)]  # X, if it stands for ranks
    doubles: FrozenFloats1
    row_step: int  # in those


class SparseRanks(NamedTuple):
    """`offset` is the rank of a column's zeros."""

    columns: Columns
    by_row: Csr
    by_column: Csr
    ranks: Annotated[Array, Layout(np.uint32, 1)]  # of the entries by column


Ranks = DenseRanks | SparseRanks


def rank(
    X: Table, n_categories: Indices, directions: Indices, is_random: bool, n_threads: int
) -> Ranks:
    """`n_categories` is 0 for a column of numbers. `directions` are the monotonic constraints."""
    columns = np.zeros(X.shape[1], COLUMN)
    columns["number"], columns["missing"] = np.arange(len(columns), dtype=np.int64), math.inf
    columns["direction"], columns["is_categorical"] = directions, n_categories > 0
    if isinstance(X, Sparse):
        return _rank_sparse(X, columns, n_threads)
    return _rank_dense(X, columns, n_categories, is_random, n_threads)


def _rank_dense(
    X: Table, columns: Array, n_categories: Indices, is_random: bool, n_threads: int
) -> DenseRanks:
    array, (n_rows, n_columns), groups = X.stored(), X.shape, list[Binned]()
    require_memory(n_rows * (n_columns + 2 * LANES), "The ranks of X", "Use fewer rows or columns.")
    run_blocks(lambda some: _bin(X, some), row_blocks(n_columns, LANES), n_threads, groups.append)
    n_bins = np.concatenate([group.n_bins for group in groups])[:n_columns]
    unused = [frozen(np.empty(0, dtype)) for dtype in (np.float32, np.float64)]
    if is_random and not n_bins.all():
        columns["n_ranks"] = n_categories + 1
        columns["missing"] = np.where(n_categories, math.inf, MISSING_VALUE)
        is_by_column = is_clean(array.T, X.dtype)  # as a frame's values are
        flat = frozen((array.T if is_by_column else X.dense()).reshape(-1))
        columns["offset"] = columns["number"] * (n_rows if is_by_column else 1)
        singles, doubles = (flat if X.dtype == each.dtype else each for each in unused)
        step = 1 if is_by_column else n_columns
        return DenseRanks(columns, np.empty(0, np.uint8), 0, np.empty(0), singles, doubles, step)
    most = np.where(n_categories, n_categories + 1, np.where(n_bins, n_bins, n_rows))
    widths = 1 + (most > 1 << 8).astype(np.int64) + (most > 1 << 16) + (most > 1 << 24)
    columns["offset"], columns["mask"] = widths.cumsum() - widths, (1 << 8 * widths) - 1
    columns["table"] = BINS * columns["number"]
    packed = allocate((n_rows * int(widths.sum()) + 3,), "bytes of ranks", np.uint8)
    by_row, is_binned = packed[:-3].reshape(n_rows, -1), (n_bins > 0) & (n_categories == 0)

    def write_binned(group: Binned) -> None:
        some = slice(group.first, group.first + LANES)
        group.write_ranks(np.where(is_binned[some], columns["offset"][some], -1), by_row)

    def write_sorted(some: Indices) -> None:
        values, described = np.array([array[:, j] for j in some], np.float64), columns[some]
        ranks = _rank_columns(values, n_categories[some], described)
        columns[some] = described
        _pack_ranks(ranks, columns["offset"][some], widths[some], by_row)

    run_blocks(write_binned, [group for group in groups if group.n_bins.any()], n_threads)
    values = np.concatenate([np.sort(group.bin_values) for group in groups])[:n_columns]
    groups.clear()
    has_missing = is_binned & (values[columns["number"], n_bins - 1] == math.inf)
    columns["n_ranks"], columns["missing"][has_missing] = n_bins, n_bins[has_missing] - 1
    left = np.flatnonzero(~is_binned)
    groups_left = [left[some] for some in row_blocks(len(left), _SORTED_VALUES // n_rows)]
    run_blocks(write_sorted, groups_left, n_threads)
    table = values.ravel() if is_random else np.empty(0)
    return DenseRanks(columns, packed, by_row.shape[1], table, unused[0], unused[1], 0)


def _bin(X: Table, columns: slice) -> Binned:
    """X is converted a piece at a time, so that a frame or an array of bytes is never copied."""
    array, binner = X.stored(), Binner(len(X), columns.start)
    for rows in row_blocks(len(X), STREAMED_VALUES // LANES):
        checkpoint()
        if is_clean(array, X.dtype):
            is_open = binner.add(frozen(array[rows]), columns.start, rows.start)
        else:
            is_open = binner.add(
                frozen(np.array(array[rows, columns], X.dtype, order="C")), 0, rows.start
            )
        if not is_open:
            break
    return binner.finish()


def _rank_columns(values: Floats, n_categories: Indices, columns: Array) -> Array:
    """`values` has a line for each column. Also record its number of ranks, and that of NaN."""
    is_missing, has_codes = np.isnan(values), n_categories > 0
    np.copyto(values, np.where(has_codes, n_categories, MISSING_VALUE)[:, None], where=is_missing)
    ranks = np.empty(values.shape, np.uint32)
    if not has_codes.all():
        (order, ordered), running = _sorted(values), np.zeros(values.shape, np.uint32)
        np.cumsum(ordered[:, 1:] != ordered[:, :-1], 1, np.uint32, running[:, 1:])
        ranks.reshape(-1)[order], columns["n_ranks"] = running, running[:, -1] + 1
        columns["missing"] = np.where(is_missing.any(axis=1) & ~has_codes, running[:, -1], math.inf)
    ranks[has_codes], columns["n_ranks"][has_codes] = values[has_codes], n_categories[has_codes] + 1
    return ranks


def _sorted(values: Floats) -> tuple[Indices, Floats]:
    """Return each line's order, as indices into all the values, and its sorted values.

    A sort is several times faster than an argsort, so each value's last bits carry its index.
    """
    mask = (1 << values.size.bit_length()) - 1
    order = values.view(np.int64) & ~mask
    order |= np.arange(values.size, dtype=np.int64).reshape(values.shape)
    order.view(np.float64).sort()
    order &= mask
    values = values.take(order)
    for line in np.flatnonzero((values[:, 1:] < values[:, :-1]).any(axis=1)):
        again = values[line].argsort(kind="stable")  # some differ in those bits alone
        order[line], values[line] = order[line, again], values[line, again]
    return order, values


@kernel
def _pack_ranks(
    ranks: Annotated[Array, Layout(np.uint32, 2)], offsets: Indices1, widths: Indices1, rows: Bytes2
) -> None:
    for i in range(len(rows)):
        for j in range(len(ranks)):
            for byte in range(widths[j]):
                rows[i, np.uint64(offsets[j] + byte)] = ranks[j, i] >> 8 * byte


def _rank_sparse(X: Sparse, columns: Array, n_threads: int) -> SparseRanks:
    require_memory(20 * len(X.csr.values), "The ranks of X", "Use fewer rows or columns.")
    by_column = X.transposed()
    starts, _, all_values = by_column.csr
    ranks = np.empty(len(all_values), np.uint32)

    def work(block: slice) -> None:
        entries = slice(starts[block.start], starts[block.stop])
        sizes = np.diff(starts[block.start : block.stop + 1])
        numbers = np.arange(len(sizes), dtype=np.int64)
        owners = np.concatenate([np.repeat(numbers, sizes), numbers])  # with a zero for each
        values = np.pad(all_values[entries], (0, len(sizes)))
        order, found = np.lexsort((values, owners)), np.empty(len(values), np.int64)
        running = np.cumsum(np.diff(values[order], prepend=0) != 0)
        lasts = np.cumsum(sizes + 1) - 1
        firsts = running[lasts - sizes]
        found[order] = running - firsts[owners[order]]
        ranks[entries], columns["offset"][block] = np.split(found, [-len(sizes)])
        columns["n_ranks"][block] = running[lasts] - firsts + 1

    run_blocks(work, by_column.blocks(_BLOCK_ENTRIES), n_threads)
    return SparseRanks(columns, X.csr, by_column.csr, ranks)
