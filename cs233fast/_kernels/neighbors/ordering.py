"""Sorting the pairs of a radius search, by a bucket sort with about one bucket for each pair."""

import math

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import (
    Floats,
    Floats2,
    FrozenFloats1,
    FrozenIndices1,
    Indices,
    Indices1,
    frozen,
)
from cs233fast._core.data.selection import precedes


def sorted_by_query(
    n_queries: int, queries: Indices, keys: Floats, rows: Indices
) -> tuple[Indices, Indices]:
    """Return the order of the pairs by (query, key, row), and how many each query has."""
    sizes = np.bincount(queries, minlength=n_queries).astype(np.int64, copy=False)
    ranges = np.repeat([[math.inf], [-math.inf]], n_queries, axis=1)
    order, buckets, ends = np.empty((3, len(rows)), np.int64)
    queries, rows = (frozen(np.ascontiguousarray(each, np.int64)) for each in (queries, rows))
    keys, firsts = frozen(np.ascontiguousarray(keys)), sizes.cumsum(dtype=np.int64) - sizes
    _sort(queries, keys, rows, sizes, firsts, ranges, buckets, ends, order)
    return order, sizes


def sorted_by_row(n_queries: int, queries: Indices, rows: Indices) -> tuple[Indices, Indices]:
    """The same by (query, row). If the pairs outnumber the rows, that takes two counting sorts."""
    n_rows = int(rows.max(initial=0)) + 1
    if n_rows > 2 * len(rows):
        return sorted_by_query(n_queries, queries, rows.astype(np.float64), rows)
    order, sizes = np.arange(len(rows), dtype=np.int64), np.zeros(n_queries, np.int64)
    for keys, counts in ((rows, np.zeros(n_rows, np.int64)), (queries, sizes)):
        earlier, order = order, np.empty_like(order)
        keys = frozen(np.ascontiguousarray(keys, np.int64))
        _counting_sort(keys, earlier, counts, np.empty_like(counts), order)
    return order, sizes


@kernel
def _counting_sort(
    keys: FrozenIndices1, earlier: Indices1, counts: Indices1, ends: Indices1, order: Indices1
) -> None:
    """Pairs with equal keys keep their `earlier` order."""
    for key in keys:
        counts[np.uint64(key)] += 1
    _write_starts(counts, ends)
    for pair in earlier:
        bucket = np.uint64(keys[np.uint64(pair)])
        order[np.uint64(ends[bucket])] = pair
        ends[bucket] += 1


@kernel
def _sort(
    queries: FrozenIndices1,
    keys: FrozenFloats1,
    rows: FrozenIndices1,
    sizes: Indices1,
    firsts: Indices1,
    ranges: Floats2,
    buckets: Indices1,
    ends: Indices1,
    order: Indices1,
) -> None:
    lows, highs = ranges[0], ranges[1]
    for i in range(len(keys)):
        query = np.uint64(queries[i])
        lows[query], highs[query] = min(lows[query], keys[i]), max(highs[query], keys[i])
        ends[i] = 0
    for q in range(len(sizes)):  # from here on, the buckets in one unit of the keys
        scale = (sizes[q] - 1) / (highs[q] - lows[q])
        highs[q] = scale if scale < math.inf else 0.0
    for i in range(len(keys)):
        query = np.uint64(queries[i])
        rank = (keys[i] - lows[query]) * highs[query]
        buckets[i] = firsts[query] + (int(rank) if rank < sizes[query] else sizes[query] - 1)
        ends[np.uint64(buckets[i])] += 1
    _write_starts(ends, ends)
    for i in range(len(keys)):
        bucket = np.uint64(buckets[i])
        order[np.uint64(ends[bucket])] = i
        ends[bucket] += 1
    start = 0
    for end in ends:
        if end - start > 1:
            _shell_sort(order[start:end], keys, rows)
        start = end


@inlined
def _write_starts(counts: Indices, starts: Indices) -> None:
    total = 0
    for number in range(len(counts)):
        total, starts[number] = total + counts[number], total


@inlined
def _shell_sort(order: Indices, keys: Floats, rows: Indices) -> None:
    """A bucket is short, unless its keys are tied or crowded together."""
    gap = 1
    while 9 * gap < len(order):
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(order)):
            pair, j = order[i], i
            while j >= gap and precedes(
                keys[pair], rows[pair], keys[order[j - gap]], rows[order[j - gap]], True
            ):
                order[j] = order[j - gap]
                j -= gap
            order[j] = pair
        gap //= 3
