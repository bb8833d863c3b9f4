"""The interface of the search methods."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.tables import Table
from cs233fast._kernels.neighbors.heaps import Heaps

# Takes a block's indices in the batch, and fills in their Heaps. Returns None, or a mask of the
# queries that it left unanswered because the next method would be faster.
BlockSearch = Callable[[Indices, Heaps], Array | None]

CALL_WORK = 1 << 31  # float32 products in one kernel call: short enough for Ctrl-C


class Method(Protocol):
    """An index over the training rows. Every method gives the same answers."""

    block_rows: int  # queries to search together
    splits_rows: bool = False  # whether its threads share out the training rows, not the queries

    def prepare(self, batch: Table, n_threads: int) -> tuple[Indices, BlockSearch]:
        """Return the order in which to search a batch of queries, and the function that does."""


def in_float64(queries: Array, indices: Indices) -> Floats:
    return queries.take(indices, 0).astype(np.float64, copy=False)
