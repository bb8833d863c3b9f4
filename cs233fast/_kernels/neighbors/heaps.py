"""The results of a search: each query's k nearest rows so far, or all within a radius."""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import Floats1, Floats2, Indices1, Indices2
from cs233fast._core.data.selection import FEW_KEYS, precedes, replace_top

NO_ROW = np.iinfo(np.int64).max  # loses every tie


class Heaps(NamedTuple):
    """For each query, a max-heap of (rdist, row). Its top, at index 0, is the entry to beat.

    In a radius search the top is the radius and never changes. Rows that beat it are appended to
    the `pair_` arrays instead; `n_pairs` counts on past their capacity, so that a second attempt
    knows the room it needs.
    """

    rdists: Floats2
    rows: Indices2
    by_radius: bool
    pair_rdists: Floats1
    pair_indices: Indices2  # [0] holds the queries, and [1] the rows
    n_pairs: Indices1

    @classmethod
    def nearest(cls, n_queries: int, k: int) -> "Heaps":
        return cls._start(n_queries, k, np.inf, False, 0)

    @classmethod
    def within(cls, n_queries: int, max_rdist: float, capacity: int) -> "Heaps":
        return cls._start(n_queries, 1, max_rdist, True, capacity)

    @classmethod
    def _start(cls, n_queries: int, k: int, top: float, by_radius: bool, capacity: int) -> "Heaps":
        rdists, rows = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)
        rdists.fill(top)
        rows.fill(NO_ROW)
        pairs = np.empty(capacity), np.empty((2, capacity), np.int64), np.zeros(1, np.int64)
        return cls(rdists, rows, by_radius, *pairs)


@inlined
def would_enter(heaps: Heaps, query: int, rdist: float, row: int) -> bool:
    return precedes(rdist, row, heaps.rdists[query, 0], heaps.rows[query, 0], True)


@inlined
def push(heaps: Heaps, query: int, rdist: float, row: int) -> bool:
    """Keep a row if it beats the top, and return whether it did."""
    if not would_enter(heaps, query, rdist, row):
        return False
    if heaps.by_radius:
        count = heaps.n_pairs[0]
        heaps.n_pairs[0] = count + 1
        if count < len(heaps.pair_rdists):
            heaps.pair_rdists[count] = rdist
            heaps.pair_indices[0, count], heaps.pair_indices[1, count] = query, row
    else:
        replace_top(heaps.rdists[query], heaps.rows[query], heaps.rdists.shape[1], rdist, row, True)
    return True


def sort_heaps(rdists: Floats2, rows: Indices2) -> None:
    """Sort each query's entries, nearest first."""
    k = rdists.shape[1]
    if k > FEW_KEYS:
        _heapsort(rdists, rows)
    elif k > 1:
        _enumeration_sort(rdists, rows, np.empty(k), np.empty(k, np.int64))


@kernel
def _enumeration_sort(rdists: Floats2, rows: Indices2, keys: Floats1, indices: Indices1) -> None:
    """An entry's rank is how many precede it. Equal ones, such as NO_ROW, keep their order."""
    for query in range(len(rdists)):
        for i in range(len(keys)):
            keys[i], indices[i] = rdists[query, i], rows[query, i]
        for i in range(len(keys)):
            rank = 0
            for j in range(len(keys)):
                rank += precedes(keys[j], indices[j] - (j < i), keys[i], indices[i], True)
            rdists[query, rank], rows[query, rank] = keys[i], indices[i]


@kernel
def _heapsort(rdists: Floats2, rows: Indices2) -> None:
    for query in range(len(rdists)):
        for last in range(rdists.shape[1] - 1, 0, -1):
            rdist, row = rdists[query, last], rows[query, last]
            rdists[query, last], rows[query, last] = rdists[query, 0], rows[query, 0]
            replace_top(rdists[query], rows[query], last, rdist, row, True)


@kernel
def merge_heaps(heaps: Heaps, rdists: Floats2, rows: Indices2) -> None:
    """Push the results of a search among other rows."""
    for query in range(len(rdists)):
        for i in range(rdists.shape[1]):
            push(heaps, query, rdists[query, i], rows[query, i])
