"""The matrix of distances between two sets of rows.

Euclidean and cosine distances come from float64 dot products, by |a|^2 + |b|^2 - 2 a.b for the
former. The few that cancellation may have spoiled are computed again, pair by pair. The other
metrics run the deciding formula itself, but for a general power, which is estimated.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core import simd
from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.compile.target import LANES64, SHORT, TALL, WIDTH64
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Indices1,
    Input2,
    Working2,
    allocate,
)
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Dense, Table, short_blocks
from cs233fast._core.parallel.blocks import run_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.encoding import BYTES, Encoding, for_differences, for_products
from cs233fast._kernels.distance.metrics import SMALLEST_SUM, Metric
from cs233fast._kernels.distance.postings import Postings, sparse_pairwise
from cs233fast._kernels.distance.products import (
    Patch,
    Queries,
    Strip,
    byte_distance_tiles,
    fill_matrix,
    product_tiles,
    squared_distance_tiles,
)
from cs233fast._kernels.distance.vectorised import deciding_rdists, deciding_tiles

_FEWEST_COLUMNS_FOR_PRODUCTS = 8  # below this, differences are as fast
_MOST_UNPACKED = 2  # rows on the shorter side
_NO_PAIR = (-1, -1)


def pairwise(
    X: Table,
    Y: Table | None,
    metric: Metric,
    dtype: DTypeLike,
    n_threads: int,
    advance: Advance = silent,
) -> Array:
    """Return the distances from the rows of X to those of Y, or among themselves."""
    right = X if Y is None else Y
    if not (X.is_sparse or right.is_sparse):
        others = None if Y is None else Y.dense()
        return _dense_pairwise(X.dense(), others, metric, dtype, n_threads, advance)
    left, right = Sparse.of(X), Sparse.of(right)
    matrix = sparse_pairwise(left, right, Postings.of(right, metric), dtype, n_threads)
    advance(len(X))
    return matrix


def _dense_pairwise(
    X: Array, Y: Array | None, metric: Metric, dtype: DTypeLike, n_threads: int, advance: Advance
) -> Array:
    if Y is not None and min(len(X), len(Y)) <= _MOST_UNPACKED and metric.has_lanes:
        return _unpacked_pairwise(X, Y, metric, dtype, n_threads, advance)
    euclidean = metric.uses_dot_products and not metric.on_unit_rows
    expand = euclidean and X.shape[1] >= _FEWEST_COLUMNS_FOR_PRODUCTS
    centre = Dense(X if Y is None else Y).sample_median() if expand else np.zeros(X.shape[1])
    uses_dot_products, encoding = expand or metric.on_unit_rows, Encoding(centre)
    if uses_dot_products:
        encoding = for_products(centre, X, Y, n_threads)
    elif metric.has_byte_tiles:
        encoding = for_differences(X, Y, n_threads)

    def fill(patch: Patch) -> None:
        queries, strip, first, stop, out, top, origin = patch
        work = strip.scratch()
        i, j = _fill_block(
            metric, uses_dot_products, queries, strip, first, stop, work, out, origin
        )
        if (i, j) != _NO_PAIR:
            pair = f"row {top + i} of X and row {origin + j} of Y"
            raise metrics.range_error(metric, queries.rows[i], strip.rows[j], pair, dtype)
        if origin + stop == out.shape[1]:
            advance(len(out))

    return fill_matrix(X, Y, encoding, dtype, fill, metric.cost, n_threads)


def _unpacked_pairwise(
    X: Array, Y: Array, metric: Metric, dtype: DTypeLike, n_threads: int, advance: Advance
) -> Array:
    """For a row or two on either side, which would not repay packing the other."""
    matrix, swapped = allocate((len(X), len(Y)), "distances", dtype), len(Y) < len(X)
    few, many = (Y.astype(np.float64), X) if swapped else (X.astype(np.float64), Y)

    def work(block: slice) -> None:
        rows = many[block]
        distances = np.empty((len(few), len(rows)), dtype)
        numbers = np.arange(len(rows), dtype=np.int64)
        i, j = _fill_unpacked(metric, few, rows, numbers, np.empty(len(rows)), distances)
        if (i, j) != _NO_PAIR:
            pair = "row {} of X and row {} of Y".format(
                *(i, block.start + j)[:: -1 if swapped else 1]
            )
            raise metrics.range_error(metric, few[i], rows[j], pair, dtype)
        (matrix.T if swapped else matrix)[:, block] = distances

    run_blocks(work, short_blocks(many), n_threads)
    advance(len(X))
    return matrix


@kernel
def _fill_unpacked(
    metric: Metric,
    few: Floats2,
    rows: Input2,
    numbers: Indices1,
    rdists: Floats1,
    distances: Working2,
) -> tuple[int, int]:
    for i in range(len(few)):
        deciding_rdists(metric, few[i], rows, numbers, rdists)
        j = _write_distances(metric, few, i, rows, rdists, distances[i])
        if j >= 0:
            return i, j
    return _NO_PAIR


@kernel
def _fill_block(
    metric: Metric,
    uses_dot_products: bool,
    block: Queries,
    strip: Strip,
    first: int,
    stop: int,
    rdists: Floats2,
    distances: Working2,
    origin: int,
) -> tuple[int, int]:
    """Fill in strip rows first..stop. Return the first pair that is out of range, if any."""
    queries, _, norms, indices = block
    in_bytes = strip.encoding.per_word == BYTES and not uses_dot_products
    height, no_limits = TALL if uses_dot_products or in_bytes else SHORT, rdists[:0]
    for left in range(first, stop, rdists.shape[1]):
        right = min(left + rdists.shape[1], stop)
        panels = strip.panels[left // WIDTH64 : -(-right // WIDTH64)]
        rows, row_norms = strip.rows[left:right], strip.norms[left:right]
        for top in range(0, len(queries), height):
            if uses_dot_products and not metric.on_unit_rows:
                squared_distance_tiles(block, top, strip, left, right, rdists)
            elif uses_dot_products:
                product_tiles(block, top, strip.encoding, panels, rdists)
            elif in_bytes:
                byte_distance_tiles(block, top, strip.encoding.step, panels, rdists)
            else:
                deciding_tiles(metric, queries, indices, top, panels, no_limits, rdists)
            for i in range(top, min(top + height, len(queries))):
                line = rdists[i - top, : len(rows)]
                if metric.on_unit_rows:
                    _cosines_from_products(metric, queries[i], norms[i], rows, row_norms, line)
                results = distances[i, origin + left : origin + right]
                j = _write_distances(metric, queries, i, rows, line, results)
                if j >= 0:
                    return i, left + j
    return _NO_PAIR


@inlined
def _cosines_from_products(
    metric: Metric, query: Floats, norm: float, rows: Array, norms: Floats, line: Floats
) -> None:
    for j in range(len(line)):
        line[j] = metrics.cosine_distance(line[j], norm, norms[j])
    for j in range(len(line)):
        if line[j] <= (len(query) + 8) * 2.0**-50:  # equal rows must give exactly 0
            line[j] = metrics.deciding_rdist(metric, query, rows[j])


@inlined
def _write_distances(
    metric: Metric, queries: Floats, i: int, rows: Array, rdists: Floats, distances: Array
) -> int:
    """Take the roots. Return the index of the first pair that is out of range, or -1."""
    if not _write_usual(metric.root, rdists, distances):
        for j in range(len(rdists)):
            distances[j] = metrics.distance_from(metric, rdists[j])
            if distances[j] == math.inf or (
                (rdists[j] < SMALLEST_SUM or distances[j] == 0)
                and metrics.is_out_of_range(metric, rdists[j], queries, i, rows, j)
            ):
                return j
    return -1


@inlined
def _write_usual(root: float, rdists: Floats, distances: Array) -> bool:
    """Return False unless that is done, and all are well within the range of their dtype.

    On a line this short, the compiler's own vector loop spends its time on starting and ending.
    """
    if len(rdists) < LANES64 or not (root == 1.0 or root == 2.0):
        return False
    least = largest = simd.vector(rdists, 0)
    for j in range(0, len(rdists), LANES64):
        at = min(j, len(rdists) - LANES64)
        values = simd.vector_at(rdists, at)
        least, largest = simd.minimum(least, values), simd.maximum(largest, values)
        simd.store_some(distances, at, LANES64, simd.square_root(values) if root == 2.0 else values)
    most = 1e37 if distances.itemsize == 4 else 1e299
    return not simd.lanes_at_most(least, simd.splat(1 / most)) and simd.largest_lane(largest) < most
