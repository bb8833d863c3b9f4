"""All distances between two sets of rows.

Euclidean and cosine distances come from float64 dot products, the fastest tile there is. Each
result is held against its error bound, and the few that cancellation may have spoiled are redone
from differences. The other metrics run the deciding formula itself.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core import tile
from cs233fast._core.arrays import (
    Array,
    Floats,
    Indices,
    aligned_empty,
    require_memory,
    sample_median,
)
from cs233fast._core.blocks import row_blocks, run_blocks
from cs233fast._core.jit import helper, inlined, kernel
from cs233fast._core.simd import offsets_of, store, zeros
from cs233fast._core.target import SHORT, TALL, VECTORS_PER_LINE, WIDTH64
from cs233fast._kernels import metrics
from cs233fast._kernels.metrics import COSINE, SMALLEST_SUM, SQUARES, Metric

_RELATIVE_ERROR = 5e-10  # of a sum: half of what is promised
_FEWEST_COLUMNS_FOR_PRODUCTS = 8  # below this, differences are as fast
_STRIP_BYTES = 32 << 20  # of Y, packed at a time
_CHUNK_BYTES = 256 << 10  # of panels, reused from the L2 cache
_CHUNK_PANELS = 12  # at most, so that their sums stay in the L1 cache
_BLOCK_ROWS = 192  # a whole number of tiles and of panels at every vector width
_BLOCK_WORK = 1 << 30  # products per kernel call: a few hundredths of a second
_NO_FAULT = (-1, -1)


class _Strip(NamedTuple):
    """A run of rows of Y as panels, with their squared norms, both taken about `centre`."""

    rows: Array
    centre: Floats
    panels: Floats
    norms: Floats


class _Queries(NamedTuple):
    """A block of rows of X in float64: as given, and about the centre with their squared norms."""

    rows: Floats
    centred: Floats
    norms: Floats
    places: Indices

    @classmethod
    def about(cls, centre: Floats, rows: Array) -> "_Queries":
        centred, norms = np.empty(rows.shape), np.empty(len(rows))
        _centre_rows(rows, centre, centred, norms)
        return cls(rows.astype(np.float64), centred, norms, np.arange(len(rows)))


def pairwise(X: Array, Y: Array | None, metric: Metric, dtype: DTypeLike, n_threads: int) -> Array:
    """Return the distances from the rows of X to those of Y, or among themselves."""
    symmetric, Y = Y is None, X if Y is None else Y
    depth = X.shape[1]
    require_memory(
        len(X) * len(Y) * np.dtype(dtype).itemsize, f"A {len(X):,} x {len(Y):,} distance matrix"
    )
    distances = np.empty((len(X), len(Y)), dtype)
    expand = metric.kind == SQUARES and depth >= _FEWEST_COLUMNS_FOR_PRODUCTS
    centre = sample_median(Y) if expand else np.zeros(depth)
    strip_rows = max(_STRIP_BYTES // (8 * depth * _BLOCK_ROWS), 1) * _BLOCK_ROWS
    for columns in row_blocks(len(Y), strip_rows):
        strip = _pack_strip(Y[columns], centre, n_threads)
        by_products = expand or metric.kind == COSINE
        _fill_columns(X, strip, columns, metric, by_products, symmetric, distances, n_threads)
    return distances


def _pack_strip(rows: Array, centre: Floats, n_threads: int) -> _Strip:
    n_panels, depth = -(-len(rows) // WIDTH64), len(centre)
    panels = aligned_empty((n_panels, depth, WIDTH64), np.float64)
    strip = _Strip(rows, centre, panels, np.empty(len(rows)))

    def pack(block: slice) -> None:
        source = slice(block.start * WIDTH64, block.stop * WIDTH64)
        centred = np.empty(rows[source].shape)
        _centre_rows(rows[source], centre, centred, strip.norms[source])
        _pack_panels(centred, np.arange(len(centred)), panels[block])

    run_blocks(pack, row_blocks(n_panels, 2 * _CHUNK_BYTES // panels[0].nbytes), n_threads)
    return strip


def _fill_columns(
    X: Array,
    strip: _Strip,
    columns: slice,
    metric: Metric,
    by_products: bool,
    symmetric: bool,
    distances: Array,
    n_threads: int,
) -> None:
    depth, origin = X.shape[1], columns.start
    chunk = min(max(_CHUNK_BYTES // strip.panels[0].nbytes, 2), _CHUNK_PANELS) * WIDTH64
    work_per_column = _BLOCK_ROWS * (depth + 32) * metrics.work_per_term(metric)
    span = max(2 * _BLOCK_WORK // work_per_column // WIDTH64, 1) * WIDTH64

    def fill(block: tuple[slice, int]) -> None:
        rows, first = block
        stop = min(first + span, columns.stop)
        queries, sums = _Queries.about(strip.centre, X[rows]), np.empty((TALL, chunk))
        i, j = _fill_block(
            metric, by_products, queries, strip, first - origin, stop - origin, sums,
            distances[rows], origin,
        )  # fmt: skip
        if (i, j) != _NO_FAULT:
            pair = f"row {rows.start + i} of X and row {origin + j} of Y"
            raise metrics.range_error(metric, queries.rows[i], strip.rows[j], pair, distances.dtype)
        if symmetric and stop > rows.stop:
            beyond = slice(max(first, rows.stop), stop)
            distances[beyond, rows] = distances[rows, beyond].T

    blocks = [
        (rows, first)
        for rows in row_blocks(len(X), _BLOCK_ROWS)
        for first in range(max(origin, rows.start) if symmetric else origin, columns.stop, span)
    ]
    run_blocks(fill, blocks, n_threads)


@kernel
def _centre_rows(rows: Array, centre: Floats, centred: Floats, norms: Floats) -> None:
    for i in range(len(rows)):
        for j in range(len(centre)):
            centred[i, j] = rows[i, j] - centre[j]
        norms[i] = metrics.estimated_squares(centred[i])


@kernel
def _pack_panels(rows: Floats, places: Indices, panels: Floats) -> None:
    for number in range(len(panels)):
        tile.pack_panel(rows, places, number * WIDTH64, panels[number])


@kernel
def _fill_block(
    metric: Metric,
    by_products: bool,
    block: _Queries,
    strip: _Strip,
    first: int,
    stop: int,
    sums: Floats,
    distances: Array,
    origin: int,
) -> tuple[int, int]:
    """Fill in strip rows first..stop. Return the first pair that is out of range, if any."""
    queries, centred, norms, places = block
    height = TALL if by_products else SHORT
    for left in range(first, stop, sums.shape[1]):
        right = min(left + sums.shape[1], stop)
        panels = strip.panels[left // WIDTH64 : -(-right // WIDTH64)]
        rows = strip.rows[left:right]
        for top in range(0, len(queries), height):
            if by_products:
                _product_tiles(centred, places, top, panels, sums)
            else:
                _deciding_tiles(metric, queries, places, top, panels, sums)
            for i in range(top, min(top + height, len(queries))):
                line = sums[i - top, : len(rows)]
                if by_products:
                    _sums_from_products(
                        metric, queries[i], norms[i], rows, strip.norms[left:right], line
                    )
                results = distances[i, origin + left : origin + right]
                j = _write_distances(metric, queries[i], rows, line, results)
                if j >= 0:
                    return i, left + j
    return _NO_FAULT


@helper
def _product_tiles(rows: Floats, places: Indices, top: int, panels: Floats, sums: Floats) -> None:
    depth = rows.shape[1]
    offsets = offsets_of(places, top, len(places), depth, TALL)
    zero = zeros(rows, offsets, VECTORS_PER_LINE)
    for number in range(len(panels)):
        dots = tile.fused_products(rows, offsets, panels[number], 0, depth, zero)
        store(sums, number * WIDTH64, sums.shape[1], dots)


@helper
def _deciding_tiles(
    metric: Metric, rows: Floats, places: Indices, top: int, panels: Floats, sums: Floats
) -> None:
    offsets = offsets_of(places, top, len(places), rows.shape[1], SHORT)
    for number in range(len(panels)):
        metrics.deciding_tile(metric, rows, offsets, panels[number], sums, number * WIDTH64)


@inlined
def _sums_from_products(
    metric: Metric, query: Floats, norm: float, rows: Array, norms: Floats, line: Floats
) -> None:
    error = (len(query) + 8) * 2.0**-52  # per unit of the two squared norms
    if metric.kind == COSINE:
        for j in range(len(line)):
            line[j] = metrics.cosine_sum(line[j], norm, norms[j])
        for j in range(len(line)):
            if line[j] <= 4 * error:  # equal rows must give exactly 0
                line[j] = metrics.deciding_sum(metric, query, rows[j])
        return
    n_doubtful, share = 0, error / _RELATIVE_ERROR
    for j in range(len(line)):
        line[j] = (norm + norms[j]) - 2.0 * line[j]
        n_doubtful += line[j] < share * (norm + norms[j]) + 1e-280
    for j in range(len(line) if n_doubtful else 0):
        if line[j] < share * (norm + norms[j]) + 1e-280:
            line[j] = metrics.estimated_sum(metric, query, rows[j])


@inlined
def _write_distances(
    metric: Metric, query: Floats, rows: Array, sums: Floats, distances: Array
) -> int:
    """Take the roots. Return the place of the first pair that is out of range, or -1."""
    if metric.root == 2.0:  # apart, so that the common cases vectorise
        for j in range(len(sums)):
            distances[j] = math.sqrt(sums[j])
    elif metric.root == 1.0:
        for j in range(len(sums)):
            distances[j] = sums[j]
    else:
        for j in range(len(sums)):
            distances[j] = metrics.distance_from(metric, sums[j])
    n_extreme = 0
    for j in range(len(sums)):
        n_extreme += (sums[j] < SMALLEST_SUM) | (distances[j] == math.inf) | (distances[j] == 0)
    for j in range(len(sums) if n_extreme else 0):
        if distances[j] == math.inf or (
            (sums[j] < SMALLEST_SUM or distances[j] == 0)
            and metrics.is_out_of_range(metric, sums[j], query, rows[j])
        ):
            return j
    return -1
