"""The results of a radius search, whose number is not known ahead: CSR arrays, built in pieces."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._kernels.distance.metrics import SMALLEST_SUM, Metric
from cs233fast._kernels.neighbors.heaps import Heaps

_MOST_PAIRS, _FIRST_QUERIES = 1 << 18, 16
_BYTES_PER_PAIR = 32  # a distance and a row, in its piece and again in the joined result


class Neighborhoods(NamedTuple):
    """Neighbours of varying number: query i has the entries from starts[i] to starts[i + 1]."""

    distances: Floats
    rows: Indices
    starts: Indices


class RadiusResults:
    """Collects blocks of results from any thread."""

    def __init__(self, metric: Metric, radius: float, n_queries: int) -> None:
        with np.errstate(over="ignore", under="ignore"):  # a little wide; the roots then decide
            power = float(np.float64(radius * (1 + 1e-9)) ** metric.root)
        self._max_rdist = power * (1 + 1e-9) + SMALLEST_SUM
        self._pieces: list[tuple[Indices, Floats, Indices]] = []
        self._counts = np.zeros(n_queries, np.int64)
        self._n_found, self._most_per_query = 0, 64  # hints only, so they need no lock
        self._has_searched = False

    def queries_at_a_time(self) -> int:
        """Return few enough that sorting their pairs does not keep Ctrl-C waiting."""
        return max(_MOST_PAIRS // self._most_per_query, 1) if self._has_searched else _FIRST_QUERIES

    def find(
        self, n_queries: int, search: Callable[[Heaps], Array]
    ) -> tuple[Array, Indices, Indices, Floats]:
        """Return a block's unanswered mask, and each pair's query, row and rdist, sorted."""
        capacity = 2 * self._most_per_query * n_queries
        while True:
            heaps = Heaps.within(n_queries, self._max_rdist, capacity)
            unanswered, count = search(heaps), int(heaps.n_pairs[0])
            total_bytes = _BYTES_PER_PAIR * (self._n_found + count)
            require_memory(total_bytes, "The neighbours within the radius")
            if count <= capacity:
                break
            capacity = count
        self._n_found, self._has_searched = self._n_found + count, True
        self._most_per_query = max(self._most_per_query, count // n_queries)
        queries, rows = heaps.pair_indices[:, :count]
        order = _radix_sorted(queries, _radix_sorted(rows, np.flatnonzero(~unanswered[queries])))
        return unanswered, queries[order], rows[order], heaps.pair_rdists[order]

    def keep(self, ids: Indices, queries: Indices, distances: Floats, rows: Indices) -> None:
        """Store pairs that are grouped by query. `ids[query]` is its index in the whole call."""
        sizes = np.bincount(queries, minlength=len(ids))
        answered = ids[sizes > 0]
        self._counts[answered] = sizes[sizes > 0]
        self._pieces.append((answered, distances, rows))

    def join(self) -> Neighborhoods:
        starts = np.concatenate([[0], np.cumsum(self._counts)])
        joined = Neighborhoods(np.empty(starts[-1]), np.empty(starts[-1], np.int64), starts)
        while self._pieces:
            ids, distances, rows = self._pieces.pop()
            sizes = self._counts[ids]
            targets = np.repeat(starts[ids] - (np.cumsum(sizes) - sizes), sizes)
            targets += np.arange(len(rows), dtype=np.int64)
            joined.distances[targets], joined.rows[targets] = distances, rows
        return joined


def _radix_sorted(keys: Indices, order: Indices) -> Indices:
    """Radix sort `order` by `keys`, 16 bits at a time: NumPy does those in linear time."""
    for shift in range(0, int(keys.max(initial=0)).bit_length(), 16):
        order = order[np.argsort((keys >> shift).astype(np.uint16)[order], kind="stable")]
    return order
