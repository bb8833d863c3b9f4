"""The method with no index: read the training rows where they lie. Best for a few queries."""

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._kernels.distance.metrics import Metric, work_per_term
from cs233fast._kernels.neighbors.best import Best, absorb
from cs233fast._kernels.neighbors.method import CALL_WORK, BlockSearch
from cs233fast._kernels.neighbors.shortlist import Shortlist, estimate, propose, settle

_CACHED_VALUES = 1 << 14  # of X, met by all the queries while they are in the cache
_VALUES_PER_THREAD = 1 << 20  # worth a hand-off


class Scan:
    block_rows = 16

    def __init__(self, X: Array, metric: Metric) -> None:
        self._X, self._metric = X, metric

    def prepare(self, queries: Array, n_threads: int) -> tuple[Indices, BlockSearch]:
        # A lone block of queries cannot keep the threads busy, so they share out the rows.
        n_stripes = min(n_threads, self._X.size * len(queries) // _VALUES_PER_THREAD)
        striped = n_stripes > 1 and len(queries) <= self.block_rows

        def search(_: Indices, block: Floats, best: Best) -> None:
            if striped and not best.by_radius:
                self._search_stripes(block, best, n_stripes)
            else:
                self._search(block, best, slice(0, len(self._X)))

        return np.arange(len(queries), dtype=np.int64), search

    def _search_stripes(self, queries: Floats, best: Best, n_stripes: int) -> None:
        run_blocks(
            lambda stripe: self._search(queries, Best.nearest(*best.sums.shape), stripe),
            row_blocks(len(self._X), -(-len(self._X) // n_stripes)),
            n_stripes,
            lambda part: absorb(best, part.sums, part.rows),
        )

    def _search(self, queries: Floats, best: Best, stripe: slice) -> Best:
        shortlist = Shortlist.start(self._metric, self._X, queries, best)
        work_per_row = 8 * (queries.size + 32 * len(queries)) * work_per_term(self._metric)
        step = max(CALL_WORK // work_per_row, 1)
        for first in range(stripe.start, stripe.stop, step):
            checkpoint()
            _scan(shortlist, first, min(first + step, stripe.stop))
        return best


@kernel
def _scan(shortlist: Shortlist, first: int, stop: int) -> None:
    step = max(_CACHED_VALUES // shortlist.X.shape[1], 1)
    for start in range(first, stop, step):
        for query in range(len(shortlist.queries)):
            for row in range(start, min(start + step, stop)):
                low, high = estimate(shortlist, query, row)
                if low <= shortlist.ceilings[query]:
                    propose(shortlist, query, row, low, high)
    for query in range(len(shortlist.queries)):
        settle(shortlist, query)
