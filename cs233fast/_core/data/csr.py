"""Kernels on compressed sparse rows, for `sparse`. Each takes a run of rows, from `first` on."""

from typing import Annotated

import numpy as np

from cs233fast._core import simd
from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import (
    Floats,
    Floats1,
    Floats2,
    FrozenFloats1,
    Indices1,
    Input2,
    Layout,
    Working2,
)
from cs233fast._core.data.entries import Columns, Csr, add_row, deciding_product, quick_product

_GROUP = 6  # vectors of sums that share each entry
_AHEAD = 12  # entries

NewColumns = Annotated[Columns, Layout(np.uint32, 1)]


@kernel
def is_canonical(X: Csr, first: int, stop: int, n_columns: int) -> bool:
    """Return whether each row lies within the entries, and has rising columns below `n_columns`."""
    for row in range(first, stop):
        start, end, least = X.starts[row], X.starts[row + 1], np.int64(0)
        if not 0 <= start <= end <= len(X.columns):
            return False
        for entry in range(np.uint64(start), np.uint64(end)):
            if X.columns[entry] < least:
                return False
            least = np.int64(X.columns[entry]) + 1
        if least > n_columns:
            return False
    return True


@kernel
def copy_rows(
    X: Csr, sources: Indices1, starts: Indices1, columns: NewColumns, values: Floats1
) -> None:
    """Fill rows that have these `starts` with the entries from their `sources` on."""
    for i in range(len(sources)):
        entry = np.uint64(sources[i])
        for target in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            columns[target], values[target] = X.columns[entry], X.values[entry]
            entry += np.uint64(1)


@kernel
def count_by_column(columns: Columns, counts: Indices1) -> None:
    for column in columns:
        counts[column] += 1


@kernel
def transpose(
    X: Csr, first: int, stop: int, ends: Indices1, rows: NewColumns, values: Floats1
) -> None:
    """Append each entry to its column's run, which so far `ends` there."""
    for row in range(first, stop):
        for entry in range(np.uint64(X.starts[row]), np.uint64(X.starts[row + 1])):
            target = ends[X.columns[entry]]
            rows[np.uint64(target)], values[np.uint64(target)] = row, X.values[entry]
            ends[X.columns[entry]] = target + 1


@kernel
def count_nonzero(X: Input2, counts: Indices1) -> None:
    for i in range(len(X)):
        row, count = X[i], 0
        for j in range(len(row)):
            count += row[j] != 0
        counts[i] = count


@kernel
def compress(X: Input2, starts: Indices1, columns: NewColumns, values: Floats1) -> None:
    """Write the entries of dense rows that have these `starts`. A zero is written over."""
    for i in range(len(X)):
        row, entry, stop = X[i], np.uint64(starts[i]), np.uint64(starts[i + 1])
        for j in range(len(row)):
            if entry == stop:
                break
            columns[entry], values[entry] = j, row[j]
            entry += np.uint64(row[j] != 0)


@kernel
def fill_dense(X: Csr, first: int, block: Working2) -> None:
    for i in range(len(block)):
        add_row(X, first + i, 1.0, block[i])


@kernel
def tally(columns: Columns, values: FrozenFloats1, tallies: Floats2) -> None:
    """Keep each column's least and greatest entry, and count them."""
    for entry in range(len(values)):
        own, value = tallies[columns[entry]], values[entry]
        own[0], own[1], own[2] = min(own[0], value), max(own[1], value), own[2] + 1


@kernel
def squared_norms(X: Csr, first: int, norms: Floats1) -> None:
    for i in range(len(norms)):
        total = 0.0
        for value in X.values[X.starts[first + i] : X.starts[first + i + 1]]:
            total += value * value
        norms[i] = total


@kernel
def scatter(X: Csr, first: int, weights: FrozenFloats1, squared: bool, total: Floats1) -> None:
    for i in range(len(weights)):
        weight = weights[i]
        for entry in range(np.uint64(X.starts[first + i]), np.uint64(X.starts[first + i + 1])):
            term = weight * X.values[entry]
            total[X.columns[entry]] += term * X.values[entry] if squared else term


@kernel
def add_gram_product(
    X: Csr, first: int, weights: FrozenFloats1, vector: FrozenFloats1, least: float, total: Floats1
) -> None:
    for i in range(len(weights)):
        factor = quick_product(X, first + i, vector) * weights[i] if weights[i] else 0.0
        if not abs(factor) <= least:
            add_row(X, first + i, factor, total)


@kernel
def add_products(left: Csr, right: Csr, products: Floats2) -> None:
    for i in range(len(products)):
        for entry in range(left.starts[i], left.starts[i + 1]):
            add_row(right, int(left.columns[entry]), left.values[entry], products[i])


@kernel
def times_vector(X: Csr, first: int, vector: FrozenFloats1, products: Floats1) -> None:
    for i in range(len(products)):
        products[i] = deciding_product(X, first + i, vector)


@kernel
def times_panel(X: Csr, first: int, panel: Floats2, line: Floats1, products: Floats2) -> None:
    width = panel.shape[1]
    for i in range(len(products)):
        if width == LANES64:
            _sum_vectors(X, first + i, panel, (0,), line)
        elif width <= 3 * LANES64:
            _sum_vectors(X, first + i, panel, (0, LANES64, width - LANES64), line)
        else:
            for left in range(0, width, _GROUP * LANES64):
                _sum_vectors(X, first + i, panel, _group_from(left, width - LANES64), line)
        for k in range(products.shape[1]):
            products[i, k] = line[k]


@inlined
def _sum_vectors(X: Csr, row: int, panel: Floats, offsets: tuple[int, ...], line: Floats) -> None:
    totals, last = simd.zeros(panel, offsets, 1), np.uint64(len(X.columns) - 1)
    for entry in range(np.uint64(X.starts[row]), np.uint64(X.starts[row + 1])):
        coming = X.columns[min(entry + np.uint64(_AHEAD), last)]
        for number in range(0, len(offsets), 8 // LANES64):  # each line of the cache
            simd.prefetch(panel, np.int64(coming) * panel.shape[1] + offsets[number])
        weights = simd.vectors_at(panel, offsets, np.int64(X.columns[entry]) * panel.shape[1])
        totals = simd.add(totals, simd.multiply(simd.splat(X.values[entry]), weights))
    simd.store_at(line, offsets, 0, totals)


@inlined
def _group_from(first: int, last: int) -> tuple[int, ...]:
    """Return where each of a group's vectors starts. Spare ones repeat the last."""
    b, c, d = first + LANES64, first + 2 * LANES64, first + 3 * LANES64
    e, f = first + 4 * LANES64, first + 5 * LANES64
    return first, min(b, last), min(c, last), min(d, last), min(e, last), min(f, last)
