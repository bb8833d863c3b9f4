"""A scan behind the filter, for too few queries to repay an index of long rows.

Each run of rows is sketched, used by all the queries while it is in the cache, and then dropped.
"""

import numpy as np

from cs233fast._core.compile.target import WIDTH32
from cs233fast._core.data.arrays import Array, Floats, frozen
from cs233fast._core.parallel.blocks import checkpoint, row_blocks
from cs233fast._kernels.distance.metrics import Metric
from cs233fast._kernels.neighbors.candidates import Candidates
from cs233fast._kernels.neighbors.filtered import Filter, flush_all
from cs233fast._kernels.neighbors.heaps import Heaps
from cs233fast._kernels.neighbors.scan import Scan
from cs233fast._kernels.neighbors.sketch import Sketcher
from cs233fast._kernels.neighbors.traversal import traverse_leaves
from cs233fast._kernels.neighbors.tree import single_leaf

_RUN_VALUES = 1 << 18


class FilteredScan(Scan):
    block_rows, splits_rows = 384, True

    def __init__(self, X: Array, metric: Metric, sketcher: Sketcher) -> None:
        super().__init__(X, metric)
        self._sketcher = sketcher

    def _search(self, queries: Floats, heaps: Heaps, stripe: slice) -> Heaps:
        X, sketcher, every = self._X, self._sketcher, np.arange(len(queries), dtype=np.int64)
        candidates, errors = Candidates.start(self._metric, X, queries, heaps), np.empty(len(X))
        scorer = Filter.start(candidates, sketcher, errors, sketcher(frozen(queries), 1), every)
        leaves, scratch = np.zeros_like(every), np.empty((2, len(every)), np.int64)
        size = max(_RUN_VALUES // X.shape[1] // WIDTH32, 1) * WIDTH32
        for run in row_blocks(stripe.stop - stripe.start, size):
            checkpoint()
            rows = slice(stripe.start + run.start, stripe.start + run.stop)
            sketches = sketcher(X[rows], 1, keep_points=False)
            errors[rows] = sketches.errors
            leaf = single_leaf(sketches.packed, rows.start, WIDTH32)
            traverse_leaves(scorer, leaf, leaves, -1, 0, scratch)  # their own leaf needs no box
        flush_all(scorer)
        return heaps
