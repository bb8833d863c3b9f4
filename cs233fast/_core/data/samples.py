"""Small samples of rows, which are the same on every call, and quantiles."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._core import simd
from cs233fast._core.compile.jit import kernel
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Indices,
    Indices2,
    Input2,
    aligned_empty,
    clean,
    frozen,
)

CENTRE_SAMPLE_ROWS = 63
_MOST_SORTED = 128  # columns: with more, a sorting network repays its call


def sample_rows(n_rows: int, size: int) -> Indices:
    """Return up to `size` distinct row numbers in a scattered order, the same on every call."""
    draw = _kept_draw if size <= CENTRE_SAMPLE_ROWS else _draw
    return draw(n_rows, size)


def _draw(n_rows: int, size: int) -> Indices:
    return frozen(np.random.default_rng(0).choice(n_rows, min(size, n_rows), replace=False))


_kept_draw = functools.lru_cache(16)(_draw)  # making a generator is much of a small fit's time


def column_medians(sample: Array) -> Floats:
    """Return each column's middle value, or the upper of two. No value may be NaN."""
    n_rows, n_columns = sample.shape
    if n_columns <= _MOST_SORTED:
        return np.array(np.sort(sample, axis=0)[n_rows // 2], np.float64)
    medians, lanes = np.empty(n_columns), aligned_empty((n_rows * LANES64,), np.float64)
    _sort_in_lanes(frozen(clean(sample, sample.dtype)), _sorting_network(n_rows), lanes, medians)
    return medians


@functools.cache
def _sorting_network(size: int) -> Indices:
    """Return the pairs that Batcher's merge exchange compares (Knuth, Algorithm 5.2.2M)."""
    powers, pairs = [1 << k for k in reversed(range((size - 1).bit_length()))], []
    for p in powers:
        for gap, bit in [(p, 0), *((q - p, p) for q in powers if q > p)]:
            pairs += [(i, i + gap) for i in range(size - gap) if i & p == bit]
    return np.array(pairs, np.int64).reshape(-1, 2)


@kernel
def _sort_in_lanes(sample: Input2, pairs: Indices2, lanes: Floats1, medians: Floats1) -> None:
    n_rows, n_columns = sample.shape
    for left in range(0, n_columns, LANES64):
        for i in range(n_rows):
            values = simd.load_some(sample, i * n_columns + left, n_columns - left)
            simd.store(lanes, i * LANES64, 0, values)
        for number in range(len(pairs)):
            i, j = pairs[number, 0], pairs[number, 1]
            a, b = simd.vector(lanes, i), simd.vector(lanes, j)
            simd.store(lanes, i * LANES64, 0, simd.minimum(a, b))
            simd.store(lanes, j * LANES64, 0, simd.maximum(b, a))
        simd.store_some(medians, left, n_columns - left, simd.vector(lanes, n_rows // 2))


def weighted_quantiles(values: Floats, weights: Floats, shares: ArrayLike) -> Floats:
    """Return the least values that have those shares of the weight at or below them."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return np.asarray(values[order[totals.searchsorted(np.multiply(shares, totals[-1]))]])


def rows_by_weight(weights: Floats) -> Indices:
    """Return a fixed sample for a centre that must be near the heavy rows. Rows may repeat."""
    size = min(int(np.count_nonzero(weights)), CENTRE_SAMPLE_ROWS)
    return np.random.default_rng(0).choice(len(weights), size, p=weights / weights.sum())
