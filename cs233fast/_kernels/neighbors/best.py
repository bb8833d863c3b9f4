"""Where decided rows go: the k best of each query so far, or all within a radius."""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel
from cs233fast._core.data.arrays import Floats, Floats1, Floats2, Indices, Indices1, Indices2

NO_ROW = np.iinfo(np.int64).max  # loses every tie


class Best(NamedTuple):
    """For each query, a heap of (sum, row) with the worst on top: the entry to beat.

    In a radius search the top is the radius and never changes. Rows that beat it are appended to
    the `pair_` arrays instead; `n_pairs` counts on past their capacity, so that a second attempt
    knows the room it needs.
    """

    sums: Floats2
    rows: Indices2
    by_radius: bool
    pair_sums: Floats1
    pair_places: Indices2  # a line of queries and a line of rows
    n_pairs: Indices1

    @classmethod
    def nearest(cls, n_queries: int, k: int) -> "Best":
        return cls._start(n_queries, k, np.inf, False, 0)

    @classmethod
    def within(cls, n_queries: int, largest_sum: float, capacity: int) -> "Best":
        return cls._start(n_queries, 1, largest_sum, True, capacity)

    @classmethod
    def _start(cls, n_queries: int, k: int, worst: float, by_radius: bool, room: int) -> "Best":
        sums, rows = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)
        sums.fill(worst)
        rows.fill(NO_ROW)
        pairs = np.empty(room), np.empty((2, room), np.int64), np.zeros(1, np.int64)
        return cls(sums, rows, by_radius, *pairs)


@inlined
def precedes(total: float, row: int, other_total: float, other_row: int) -> bool:
    return (total < other_total) | ((total == other_total) & (row < other_row))


@inlined
def would_enter(best: Best, query: int, total: float, row: int) -> bool:
    return precedes(total, row, best.sums[query, 0], best.rows[query, 0])


@inlined
def offer(best: Best, query: int, total: float, row: int) -> bool:
    """Keep a decided row if it belongs, and return whether it did."""
    if not would_enter(best, query, total, row):
        return False
    if best.by_radius:
        count = best.n_pairs[0]
        best.n_pairs[0] = count + 1
        if count < len(best.pair_sums):
            best.pair_sums[count] = total
            best.pair_places[0, count], best.pair_places[1, count] = query, row
    else:
        _replace_top(best.sums[query], best.rows[query], best.sums.shape[1], total, row)
    return True


@inlined
def _replace_top(sums: Floats, rows: Indices, size: int, total: float, row: int) -> None:
    place = 0
    while 2 * place + 1 < size:
        child, sibling = 2 * place + 1, min(2 * place + 2, size - 1)
        child += precedes(sums[child], rows[child], sums[sibling], rows[sibling])
        if not precedes(total, row, sums[child], rows[child]):
            break
        sums[place], rows[place] = sums[child], rows[child]
        place = child
    sums[place], rows[place] = total, row


@kernel
def sort_heaps(sums: Floats2, rows: Indices2) -> None:
    """Turn each heap into a list, nearest first."""
    for query in range(len(sums)):
        for last in range(sums.shape[1] - 1, 0, -1):
            total, row = sums[query, last], rows[query, last]
            sums[query, last], rows[query, last] = sums[query, 0], rows[query, 0]
            _replace_top(sums[query], rows[query], last, total, row)


@kernel
def absorb(best: Best, sums: Floats2, rows: Indices2) -> None:
    """Offer the heaps of a search among other rows."""
    for query in range(len(sums)):
        for place in range(sums.shape[1]):
            offer(best, query, sums[query, place], rows[query, place])
