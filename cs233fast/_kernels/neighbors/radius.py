"""Gathering the neighbours within a radius, whose number is not known ahead."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._kernels.distance.metrics import SMALLEST_SUM, Metric
from cs233fast._kernels.neighbors.best import Best

_MOST_PAIRS, _FIRST_QUERIES = 1 << 18, 16
_BYTES_PER_PAIR = 32  # a distance and a row, in its piece and again in the joined result


class Neighborhoods(NamedTuple):
    """Neighbours of varying number: query i has the entries from starts[i] to starts[i + 1]."""

    distances: Floats
    rows: Indices
    starts: Indices


class Gatherer:
    """Collects blocks of results from any thread."""

    def __init__(self, metric: Metric, radius: float, n_queries: int) -> None:
        with np.errstate(over="ignore", under="ignore"):  # a little wide; the roots then decide
            power = float(np.float64(radius * (1 + 1e-9)) ** metric.root)
        self._largest_sum = power * (1 + 1e-9) + SMALLEST_SUM
        self._pieces: list[tuple[Indices, Floats, Indices]] = []
        self._counts = np.zeros(n_queries, np.int64)
        self._n_found, self._most_per_query = 0, 64  # guides only, so they need no lock
        self._has_searched = False

    def queries_at_a_time(self) -> int:
        """Return few enough that sorting their pairs does not keep Ctrl-C waiting."""
        return max(_MOST_PAIRS // self._most_per_query, 1) if self._has_searched else _FIRST_QUERIES

    def find(
        self, n_queries: int, search: Callable[[Best], Array]
    ) -> tuple[Array, Indices, Indices, Floats]:
        """Search a block. Return who was given up, and each pair's query, row and sum, in order."""
        room = 2 * self._most_per_query * n_queries
        while True:
            best = Best.within(n_queries, self._largest_sum, room)
            given_up, count = search(best), int(best.n_pairs[0])
            total_bytes = _BYTES_PER_PAIR * (self._n_found + count)
            require_memory(total_bytes, "The neighbours within the radius")
            if count <= room:
                break
            room = count
        self._n_found, self._has_searched = self._n_found + count, True
        self._most_per_query = max(self._most_per_query, count // n_queries)
        owners, rows = best.pair_places[:, :count]
        order = _radix_sorted(owners, _radix_sorted(rows, np.flatnonzero(~given_up[owners])))
        return given_up, owners[order], rows[order], best.pair_sums[order]

    def keep(self, numbers: Indices, owners: Indices, distances: Floats, rows: Indices) -> None:
        """Store pairs that are grouped by owner. `numbers` maps owners to the result's rows."""
        sizes = np.bincount(owners, minlength=len(numbers))
        answered = numbers[sizes > 0]
        self._counts[answered] = sizes[sizes > 0]
        self._pieces.append((answered, distances, rows))

    def join(self) -> Neighborhoods:
        starts = np.concatenate([[0], np.cumsum(self._counts)])
        joined = Neighborhoods(np.empty(starts[-1]), np.empty(starts[-1], np.int64), starts)
        while self._pieces:
            numbers, distances, rows = self._pieces.pop()
            sizes = self._counts[numbers]
            places = np.repeat(starts[numbers] - (np.cumsum(sizes) - sizes), sizes)
            places += np.arange(len(rows), dtype=np.int64)
            joined.distances[places], joined.rows[places] = distances, rows
        return joined


def _radix_sorted(keys: Indices, order: Indices) -> Indices:
    """Sort `order` stably by `keys`, 16 bits at a time: NumPy does those in linear time."""
    for shift in range(0, int(keys.max(initial=0)).bit_length(), 16):
        order = order[np.argsort((keys >> shift).astype(np.uint16)[order], kind="stable")]
    return order
