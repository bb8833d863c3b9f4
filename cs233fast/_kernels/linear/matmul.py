"""Products of a few vectors with a chunk of long rows, which BLAS is slow at.

The SIMD lanes run along the rows, so that none is wasted on a spare vector. A kernel calls
`multiply_rows`, and then `add_weighted_rows` while the chunk is still in the cache.
"""

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core import simd
from cs233fast._core.compile.jit import helper, inlined
from cs233fast._core.compile.target import VECTOR_BITS
from cs233fast._core.data.arrays import CACHE_LINE, Array, aligned_empty

# A tile is this many vectors by this many rows, or runs of lanes: 12 sums, in 16 registers.
GROUP, _RUNS = 3, 4
_CHUNK_BYTES = 128 << 10  # read for each group from the L2 cache
_MOST_CHUNK_ROWS = 64


def empty_rows(n_rows: int, width: int, dtype: DTypeLike) -> Array:
    """Return room for rows that are padded with zeros to whole tiles.

    An odd number of tiles keeps the rows from falling on the same cache sets.
    """
    per_tile = _RUNS * VECTOR_BITS // 8 // np.dtype(dtype).itemsize
    rows = aligned_empty((n_rows, (-(-width // per_tile) | 1) * per_tile), dtype)
    rows[:, width:] = 0
    return rows


def padded(vectors: Array, dtype: DTypeLike) -> Array:
    """Return a copy in whole tiles."""
    n_vectors, width = vectors.shape
    copy = empty_rows(-(-n_vectors // GROUP) * GROUP, width, dtype)
    copy[:n_vectors, :width], copy[n_vectors:] = vectors, 0
    return copy


def chunk_height(vectors: Array) -> int:
    return int(min(max(_CHUNK_BYTES // vectors[0].nbytes // _RUNS, 4) * _RUNS, _MOST_CHUNK_ROWS))


@helper
def multiply_rows(X: Array, vectors: Array, scores: Array) -> None:
    """Write `X @ vectors.T`, as far as `scores` has columns."""
    width, last = X.shape[1], len(X) - 1
    for k in range(0, len(vectors), GROUP):
        starts = k * width, (k + 1) * width, (k + 2) * width
        for top in range(0, len(X), _RUNS):
            rows = top, min(top + 1, last), min(top + 2, last), min(top + 3, last)
            a = b = c = d = simd.zeros(X, starts, 1)
            for j in range(0, width, simd.width_of(a)):
                group = simd.vectors_at(vectors, starts, j)
                a = simd.multiply_add(group, simd.vector_at(X, rows[0] * width + j), a)
                b = simd.multiply_add(group, simd.vector_at(X, rows[1] * width + j), b)
                c = simd.multiply_add(group, simd.vector_at(X, rows[2] * width + j), c)
                d = simd.multiply_add(group, simd.vector_at(X, rows[3] * width + j), d)
            _write_sums(a, scores[top], k)
            _write_sums(b, scores[rows[1]], k)
            _write_sums(c, scores[rows[2]], k)
            _write_sums(d, scores[rows[3]], k)


@inlined
def _write_sums(group: simd.Block, scores: Array, first: int) -> None:
    sums = simd.sums_by_row(group)
    for k in range(GROUP):
        if first + k < len(scores):
            scores[first + k] = sums[k]


@helper
def add_weighted_rows(X: Array, ahead: int, factors: Array, sums: Array) -> None:
    """Add `factors.T @ X`, and meanwhile fetch the values that lie `ahead` of those read.

    Spare rows of `sums` repeat the last column of `factors`.
    """
    width, last, zero = X.shape[1], factors.shape[1] - 1, simd.zeros(X, (0, 0, 0), 1)
    lanes, per_line = simd.width_of(zero), CACHE_LINE // X.itemsize
    n_lines = _RUNS * lanes // per_line  # of the cache, in a tile; the groups take turns at them
    for j in range(0, width, _RUNS * lanes):
        for k in range(0, len(sums), GROUP):
            columns = (k, min(k + 1, last), min(k + 2, last))
            coming = k % n_lines * per_line + ahead
            a = b = c = d = zero
            for i in range(len(X)):
                simd.keep_rolled()
                group, at = simd.column(factors, columns, i * (last + 1)), i * width + j
                simd.prefetch(X, at + coming)
                a = simd.multiply_add(group, simd.vector_at(X, at), a)
                b = simd.multiply_add(group, simd.vector_at(X, at + lanes), b)
                c = simd.multiply_add(group, simd.vector_at(X, at + 2 * lanes), c)
                d = simd.multiply_add(group, simd.vector_at(X, at + 3 * lanes), d)
            _add_to(sums, k * width + j, a)
            _add_to(sums, k * width + j + lanes, b)
            _add_to(sums, k * width + j + 2 * lanes, c)
            _add_to(sums, k * width + j + 3 * lanes, d)


@inlined
def _add_to(sums: Array, at: int, group: simd.Block) -> None:
    stride = sums.shape[1]
    simd.store(sums, at, stride, simd.add(simd.load(sums, at, stride, group), group))
