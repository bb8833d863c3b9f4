"""The results of a radius search, whose number is not known ahead: CSR arrays, built in pieces."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Array, Floats, Floats1, Indices, Indices1
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.neighbors.heaps import Heaps
from cs233fast._kernels.neighbors.ordering import sorted_by_query, sorted_by_row

_Result = TypeVar("_Result")

_MOST_PAIRS, _FIRST_QUERIES = 1 << 18, 16
BYTES_PER_PAIR = 32  # a distance and a row, in its piece and again in the joined result


class Neighborhoods(NamedTuple):
    """Neighbours of varying number: query i has the entries from starts[i] to starts[i + 1]."""

    distances: Floats
    rows: Indices
    starts: Indices

    @property
    def n_queries(self) -> int:
        return len(self.starts) - 1

    def queries(self) -> Indices:
        """Return the query of each entry."""
        return np.repeat(np.arange(self.n_queries, dtype=np.int64), np.diff(self.starts))

    def where(self, kept: Array) -> "Neighborhoods":
        entries = np.flatnonzero(kept)
        return self._entries(entries, entries.searchsorted(self.starts))

    def reordered(self, queries: Indices) -> "Neighborhoods":
        sizes = np.diff(self.starts)[queries]
        starts = _starts(sizes)
        shifts = np.repeat(self.starts[queries] - starts[:-1], sizes)
        return self._entries(shifts + np.arange(starts[-1], dtype=np.int64), starts)

    @staticmethod
    def stacked(pieces: list["Neighborhoods"]) -> "Neighborhoods":
        distances, rows, starts = zip(*pieces, strict=True)
        sizes = np.concatenate([*map(np.diff, starts)])
        return Neighborhoods(np.concatenate(distances), np.concatenate(rows), _starts(sizes))

    def _entries(self, entries: Indices, starts: Indices) -> "Neighborhoods":
        return Neighborhoods(self.distances[entries], self.rows[entries], starts)


class Pairs(NamedTuple):
    """All the neighbours of some queries, in no order."""

    ids: Indices  # of the queries, in the whole call
    queries: Indices  # from here on, by pair: an index into `ids`
    rows: Indices
    rdists: Floats
    distances: Floats

    def where(self, kept: Array) -> "Pairs":
        if kept.all():
            return self
        ids, queries, rows, rdists, distances = self
        return Pairs(ids, queries[kept], rows[kept], rdists[kept], distances[kept])


Visit = Callable[[Pairs], object]  # is called from any thread


class RadiusSearcher(Protocol):
    def pairs(
        self, queries: Table, radius: float, visit: Visit, n_threads: int, advance: Advance
    ) -> None:
        """Hand over, a block at a time, the pairs whose distance is at most `radius`."""


def within(
    searcher: RadiusSearcher,
    queries: Table,
    radius: float,
    nearest_first: bool,
    n_threads: int,
    advance: Advance,
) -> Neighborhoods:
    """Return the rows whose distance is at most `radius`, by (rdist, row) or by row."""
    pieces: list[tuple[Indices, Floats, Indices]] = []
    counts, n_found = np.zeros(len(queries), np.int64), 0

    def keep(pairs: Pairs) -> None:
        nonlocal n_found
        n_found += len(pairs.rows)  # a hint only, so it needs no lock
        require_memory(BYTES_PER_PAIR * n_found, "The neighbours within the radius")
        if nearest_first:
            order, sizes = sorted_by_query(len(pairs.ids), pairs.queries, pairs.rdists, pairs.rows)
        else:
            order, sizes = sorted_by_row(len(pairs.ids), pairs.queries, pairs.rows)
        counts[pairs.ids] = sizes
        pieces.append((pairs.ids.copy(), pairs.distances.take(order), pairs.rows.take(order)))

    searcher.pairs(queries, radius, keep, n_threads, advance)
    starts = _starts(counts)
    joined = Neighborhoods(np.empty(starts[-1]), np.empty(starts[-1], np.int64), starts)

    def place(_: int) -> None:
        _place(*pieces.pop(), starts, joined.distances, joined.rows)

    run_blocks(place, range(len(pieces)), n_threads)
    return joined


class PairBuffers:
    """Sizes the blocks of a radius search by its results so far. Its state is only a hint."""

    def __init__(self, max_rdist: float) -> None:
        self._max_rdist, self._most_per_query, self._has_searched = max_rdist, 64, False

    def queries_at_a_time(self) -> int:
        """Return few enough that sorting their pairs does not keep Ctrl-C waiting."""
        return max(_MOST_PAIRS // self._most_per_query, 1) if self._has_searched else _FIRST_QUERIES

    def find(
        self, n_queries: int, search: Callable[[Heaps], _Result]
    ) -> tuple[Heaps, _Result] | None:
        """Return heaps that hold all of a block's pairs, or None if it must be cut smaller."""
        capacity = min(2 * self._most_per_query * n_queries, 4 * _MOST_PAIRS)
        while True:
            heaps = Heaps.within(n_queries, self._max_rdist, capacity)
            result, count = search(heaps), int(heaps.n_pairs[0])
            self._most_per_query = max(self._most_per_query, count // n_queries)
            self._has_searched = True
            if count <= capacity:
                found = heaps.pair_rdists[:count], heaps.pair_indices[:, :count]
                return heaps._replace(pair_rdists=found[0], pair_indices=found[1]), result
            if count > 4 * _MOST_PAIRS and n_queries > 1:
                return None
            capacity = count


def _starts(sizes: Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(sizes)], dtype=np.int64)


@kernel
def _place(
    ids: Indices1,
    distances: Floats1,
    rows: Indices1,
    starts: Indices1,
    all_distances: Floats1,
    all_rows: Indices1,
) -> None:
    entry = 0
    for query in ids:
        for target in range(starts[query], starts[query + 1]):
            all_distances[target], all_rows[target] = distances[entry], rows[entry]
            entry += 1
