"""Where the rounds of `decomposition` get their kernel values: from a cache, or afresh."""

import math
from typing import Any

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.gram.cache import RowCache
from cs233fast._kernels.gram.expansion import add_expansion
from cs233fast._kernels.gram.matrix import FormulaGram, Gram
from cs233fast._kernels.svm.rounds import UPDATE_BLOCK
from cs233fast._kernels.svm.working_set import Workspace, update_gradient

_SMALLEST_SET, _LARGEST_SET = 16, 512
_LEAST_THREADED_UPDATES = 1 << 21
_FEW_ROWS = 400  # all of them take no longer than the calls from Python that would fetch some
_MOST_UNCACHED_COST = 80  # products: a dearer kernel value is better read from memory


def working_set_size(n_rows: int, cache_bytes: int, regression: bool = False) -> int:
    """In a regression most rows are support vectors, so few cached rows are used again.

    If they cannot all be cached, a larger set gets more out of each.
    """
    if regression and 8 * n_rows**2 > cache_bytes:
        return min(max(cache_bytes // (8 * n_rows), _SMALLEST_SET), 2 * _LARGEST_SET, n_rows)
    fitting = cache_bytes // (4 * 8 * n_rows)  # in a quarter of the cache
    return min(max(fitting, _SMALLEST_SET), _LARGEST_SET, n_rows)


class CachedRows:
    """Whole rows of the Gram matrix, of which the working set's own block is gathered."""

    def __init__(self, gram: Gram, size: int, capacity: int, n_threads: int) -> None:
        n_rows = len(gram.rows)
        self.cache, self.space = RowCache(gram, capacity, n_threads), Workspace.empty(size, n_rows)
        self.updates_in_python = n_threads > 1 and n_rows * size >= _LEAST_THREADED_UPDATES
        if gram.formula is not None and not gram.has_tiles and n_rows <= min(capacity, _FEW_ROWS):
            self.cache.compute_all()

    def fetch(self, status: Any) -> None:
        self.cache.compute(status["n_missing"])

    def update(self, n_working: int, neg_grad: Floats) -> None:
        def work(rows: slice) -> None:
            update_gradient(
                self.space, n_working, self.cache.slots, neg_grad, rows.start, rows.stop
            )

        run_blocks(work, row_blocks(len(neg_grad), UPDATE_BLOCK), self.cache.n_threads)


class UncachedRows(CachedRows):
    """Only the working set's own block is stored. Other values go straight into the gradient."""

    def __init__(self, gram: FormulaGram, size: int, n_threads: int) -> None:
        super().__init__(gram, size, 0, n_threads)
        self._gram, self._queries = gram, gram.as_queries(gram.points[gram.rows])
        self.updates_in_python = True

    def fetch(self, status: Any) -> None:
        part = self._gram.among(self.space.working[: status["n_working"]])
        block = self.space.cleared_block(len(part.rows))
        slots = np.arange(len(block), dtype=np.int64)
        part.fill(part.pack(1), part.points[part.rows], block, slots, self.cache.n_threads)

    def update(self, n_working: int, neg_grad: Floats) -> None:
        changed = np.flatnonzero(self.space.changes[:n_working])
        part, weights = self._gram.among(self.space.working[changed]), -self.space.changes[changed]
        add_expansion(part, weights, self._queries.among, neg_grad, self.cache.n_threads)


def kernel_rows(
    gram: Gram, regression: bool, cache_bytes: int, n_sharing: int, n_threads: int
) -> CachedRows:
    """A cheap value is computed sooner than it is written to a cache that keeps losing it."""
    n_rows = len(gram.rows)
    is_cheap = gram.cost <= _MOST_UNCACHED_COST
    if isinstance(gram, FormulaGram) and is_cheap and 8 * n_rows**2 > cache_bytes:
        fitting = math.isqrt(cache_bytes // (4 * 8))  # its block in a quarter of the cache
        size = min(max(fitting, _SMALLEST_SET), 2 * _LARGEST_SET, n_rows)
        return UncachedRows(gram, size, n_threads)
    size = working_set_size(n_rows, cache_bytes, regression)
    return CachedRows(gram, size, max(cache_bytes // (8 * n_rows * n_sharing), size), n_threads)
