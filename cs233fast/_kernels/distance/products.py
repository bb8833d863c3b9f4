"""A blocked matrix product (Goto and van de Geijn), for distances and kernels.

One side is packed into panels (see `simd.tile`). Both are first shifted by a centre, so that an
offset costs a squared distance no digits. A product's bits depend on its rows and their
`Encoding` alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.compile.jit import helper, kernel
from cs233fast._core.compile.target import TALL, VECTORS_PER_LINE, WIDTH64
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Floats3,
    Indices1,
    Input2,
    Working2,
    Working3,
    aligned_empty,
)
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.simd import (
    add,
    any_reaches,
    column,
    line,
    load,
    multiply,
    multiply_add,
    offsets_of,
    splat,
    store,
    tile,
    zeros,
)
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.encoding import FLOATS, SHORTS, Encoding, encode_rows
from cs233fast._kernels.distance.metrics import SQUARED

BLOCK_ROWS = 192  # a whole number of tiles and of panels at every vector width
_STRIP_BYTES = 32 << 20  # of Y, packed at a time
_MIRRORED_BYTES = 128 << 20  # of new pages that mirroring one patch may touch
_CHUNK_BYTES = 256 << 10  # of panels, reused from the L2 cache
_CHUNK_PANELS = 12  # at most, so that their products stay in the L1 cache
_BLOCK_WORK = 1 << 30  # products per kernel call: a few hundredths of a second
_LEAST_BLOCK_VALUES = 1 << 16
_TINY = 1e-280  # a smaller sum of squares may have lost digits to underflow


class Strip(NamedTuple):
    """A run of rows as panels, with their squared norms, both after subtracting the centre.

    The norms are padded to whole panels.
    """

    rows: Input2
    encoding: Encoding
    panels: Floats3
    norms: Floats1

    @classmethod
    def of(cls, rows: Array, encoding: Encoding, n_threads: int) -> "Strip":
        n_panels = -(-len(rows) // WIDTH64)
        panels = aligned_empty((n_panels, encoding.width, WIDTH64), np.float64)
        norms = np.zeros(n_panels * WIDTH64)

        def pack(block: slice) -> None:
            source = slice(block.start * WIDTH64, block.stop * WIDTH64)
            words = np.empty((len(rows[source]), encoding.width))
            encode_rows(rows[source], encoding, words, norms[source])
            pack_panels(words, np.arange(len(words), dtype=np.int64), panels[block])

        run_blocks(pack, row_blocks(n_panels, 2 * _CHUNK_BYTES // panels[0].nbytes), n_threads)
        return cls(rows, encoding, panels, norms)

    def scratch(self) -> Floats:
        """Return room for the products of a tile's rows against one chunk of panels."""
        n_panels = min(max(_CHUNK_BYTES // self.panels[0].nbytes, 2), _CHUNK_PANELS)
        return aligned_empty((TALL, n_panels * WIDTH64), np.float64)

    def span(self, n_queries: int, cost: int = 2) -> int:
        """Return how many of these rows, in whole panels, one kernel call should take."""
        work_per_row = n_queries * (self.encoding.width + 32) * cost
        return max(2 * _BLOCK_WORK // work_per_row // WIDTH64, 1) * WIDTH64


class Queries(NamedTuple):
    """A block of rows in float64: as given, and encoded, with their squared norms."""

    rows: Floats2
    words: Floats2
    norms: Floats1
    indices: Indices1

    @classmethod
    def of(cls, rows: Array, encoding: Encoding) -> "Queries":
        words, norms = np.empty((len(rows), encoding.width)), np.empty(len(rows))
        encode_rows(rows, encoding, words, norms)
        return cls(rows.astype(np.float64), words, norms, np.arange(len(rows), dtype=np.int64))

    def among(self, block: slice) -> "Queries":
        rows = self.rows[block]
        return Queries(rows, self.words[block], self.norms[block], self.indices[: len(rows)])


class Patch(NamedTuple):
    """The part of a matrix that holds some queries against strip rows first..stop."""

    queries: Queries
    strip: Strip
    first: int
    stop: int
    out: Array  # the queries' whole rows of the matrix
    top: int  # the matrix's row for the first query
    origin: int  # its column for the strip's first row


def fill_matrix(
    X: Array,
    Y: Array | None,
    encoding: Encoding,
    dtype: DTypeLike,
    fill: Callable[[Patch], None],
    cost: int,
    n_threads: int,
) -> Array:
    """Return the matrix of X against Y whose patches `fill` writes. With no Y, half is mirrored."""
    symmetric, others = Y is None, X if Y is None else Y
    shape = len(X), len(others)
    require_memory(
        shape[0] * shape[1] * np.dtype(dtype).itemsize, f"A {shape[0]:,} x {shape[1]:,} matrix"
    )
    matrix, height = np.empty(shape, dtype), BLOCK_ROWS
    # Even one panel may keep Ctrl-C waiting. A mirrored block must still start on a whole panel.
    panel_work = WIDTH64 * encoding.width * cost
    while height % (2 * WIDTH64) == 0 and height * panel_work > 2 * _BLOCK_WORK:
        height //= 2
    if not symmetric:  # against few rows, short blocks would spend their time in Python
        height *= max(_LEAST_BLOCK_VALUES // (height * (X.shape[1] + len(others))), 1)

    def fill_columns(columns: slice) -> None:
        strip, origin = Strip.of(others[columns], encoding, n_threads), columns.start
        span = strip.span(height, cost)
        if symmetric:
            span = min(span, max(_MIRRORED_BYTES // matrix[0].nbytes // BLOCK_ROWS, 1) * BLOCK_ROWS)

        def fill_patch(block: tuple[slice, int]) -> None:
            rows, first = block
            queries, stop = Queries.of(X[rows], encoding), min(first + span, columns.stop)
            out = matrix[rows]
            fill(Patch(queries, strip, first - origin, stop - origin, out, rows.start, origin))
            if symmetric and stop > rows.stop:
                beyond = slice(max(first, rows.stop), stop)
                matrix[beyond, rows] = matrix[rows, beyond].T

        blocks = [
            (rows, first)
            for rows in row_blocks(len(X), height)
            for first in range(max(origin, rows.start) if symmetric else origin, columns.stop, span)
        ]
        run_blocks(fill_patch, blocks, n_threads)

    if not symmetric and len(X) <= min(2 * height, 2 * BLOCK_ROWS, len(others)):
        # For few rows, each thread packs short strips and uses them while they are in its cache.
        queries, panel_values = Queries.of(X, encoding), WIDTH64 * (encoding.width + 8)

        def fill_short_strip(columns: slice) -> None:
            strip = Strip.of(others[columns], encoding, 1)
            fill(Patch(queries, strip, 0, len(strip.rows), matrix, 0, columns.start))

        n_panels = max(min(_CHUNK_BYTES, _BLOCK_WORK // (len(X) * cost)) // panel_values, 1)
        run_blocks(fill_short_strip, row_blocks(len(others), n_panels * WIDTH64), n_threads)
        return matrix
    strip_rows = max(_STRIP_BYTES // (8 * encoding.width * BLOCK_ROWS), 1) * BLOCK_ROWS
    for columns in row_blocks(len(others), strip_rows):
        fill_columns(columns)
    return matrix


@kernel
def pack_panels(rows: Working2, indices: Indices1, panels: Working3) -> None:
    for number in range(len(panels)):
        tile.pack_panel(rows, indices, number * panels.shape[2], panels[number])


@helper
def product_tiles(
    block: Queries, top: int, encoding: Encoding, panels: Floats, dots: Floats
) -> None:
    """Write the products of a tile's queries, from `top` on, with every row in `panels`."""
    words, indices = block.words, block.indices
    offsets = offsets_of(indices, top, len(indices), words.shape[1], TALL)
    zero = zeros(words, offsets, VECTORS_PER_LINE)
    for number in range(len(panels)):
        if encoding.per_word == FLOATS:
            products = tile.rolled_products(words, offsets, panels[number], zero)
        else:
            if encoding.per_word == SHORTS:
                integers = tile.integer_products(words, offsets, panels[number], zero)
            else:
                integers = tile.byte_products(words, offsets, panels[number], zero)
            products = multiply(integers, splat(encoding.step**2))
        store(dots, number * WIDTH64, dots.shape[1], products)


@helper
def byte_distance_tiles(
    block: Queries, top: int, step: float, panels: Floats, sums: Floats
) -> None:
    """The same for the sums of absolute differences, between rows that are encoded as bytes."""
    words, indices = block.words, block.indices
    offsets = offsets_of(indices, top, len(indices), words.shape[1], TALL)
    zero = zeros(words, offsets, VECTORS_PER_LINE)
    for number in range(len(panels)):
        gaps = tile.byte_differences(words, offsets, panels[number], zero)
        store(sums, number * WIDTH64, sums.shape[1], multiply(gaps, splat(step)))


@helper
def squared_distance_tiles(
    block: Queries, top: int, strip: Strip, left: int, right: int, squares: Floats
) -> None:
    """Write those of a tile's queries, from `top` on, with strip rows left..right.

    They come from products. Those that cancellation may have spoiled are done again.
    """
    queries, words, norms, indices = block
    cutoff = (queries.shape[1] + 8) * 2.0**-52 / metrics.RELATIVE_ERROR
    offsets = offsets_of(indices, top, len(indices), words.shape[1], TALL)
    numbers = offsets_of(indices, top, len(indices), 1, TALL)
    zero = zeros(words, offsets, VECTORS_PER_LINE)
    in_integers = strip.encoding.per_word != FLOATS
    if in_integers:  # whose tile has no register to spare
        panels = strip.panels[left // WIDTH64 : -(-right // WIDTH64)]
        product_tiles(block, top, strip.encoding, panels, squares)
    for first in range(left, right, WIDTH64):
        at = first - left
        if in_integers:
            dots = load(squares, at, squares.shape[1], zero)
        else:
            dots = tile.rolled_products(words, offsets, strip.panels[first // WIDTH64], zero)
        both = add(column(norms, numbers, 0), line(strip.norms, first // WIDTH64, zero))
        found = multiply_add(dots, splat(-2.0), both)
        store(squares, at, squares.shape[1], found)
        has_inexact = any_reaches(
            multiply_add(both, splat(cutoff), multiply(found, splat(-1.0))), splat(-_TINY)
        )
        for i in range(top, min(top + TALL, len(queries)) if has_inexact else 0):
            for j in range(first, min(first + WIDTH64, right)):
                if squares[i - top, j - left] < cutoff * (norms[i] + strip.norms[j]) + _TINY:
                    again = metrics.estimated_rdist(SQUARED, queries[i], strip.rows[j])
                    squares[i - top, j - left] = again
