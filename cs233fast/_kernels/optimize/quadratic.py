"""The weighted squared error on a design's columns, with a copy of those in the working set.

A free intercept is eliminated by centring: dense columns as they are copied, and sparse ones
implicitly. Dense columns keep their Gram matrix, which changes only where a column is replaced.
"""

import math
from typing import Literal

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices, allocate
from cs233fast._core.parallel.blocks import added, even_blocks, fold_blocks, run_blocks
from cs233fast._kernels.linalg.outer import mirror_upper
from cs233fast._kernels.linear.centred import centred_squares
from cs233fast._kernels.linear.columns import Columns, DenseColumns, SparseColumns
from cs233fast._kernels.optimize.coordinate_descent import MOST_GRAM, Subproblem

Intercept = Literal["free", "penalised", "none"]

_BLOCK_PRODUCTS = 1 << 25
_RUN_VALUES = 1 << 18
_PRODUCTS_PER_READ = 8  # take as long as reading one value of X from memory


class Quadratic:
    """See `working_sets` for its use. `squares` are the centred columns' squared lengths."""

    def __init__(
        self, columns: Columns, weights: Floats, intercept: Intercept, n_threads: int
    ) -> None:
        self.columns, self._weights, self._n_threads = columns, weights, n_threads
        sums, squares = columns.products(weights, n_threads, squared=True)
        self._is_centred, self._total = intercept == "free", sums[0]
        self._means = sums / sums[0] * self._is_centred
        self.squares = centred_squares(squares, sums, self._means, len(weights))
        self.squares[0] *= intercept == "penalised"
        self._set: _DenseSet | _SparseSet
        if isinstance(columns, DenseColumns):
            self._set = _DenseSet(columns, weights, self._means, n_threads)
        else:
            self._set = _SparseSet(columns, weights, self._means)

    def set_targets(self, targets: Floats) -> None:
        rows, roots = self._set.rows, self._set.roots
        self._level = float(self._weights[rows] @ targets[rows] / self._total) * self._is_centred
        self._targets = (targets[rows] - self._level) * roots
        self.total_squares = float(self._targets @ self._targets)
        self._point: Floats | None = None

    def move_to(self, coef: Floats) -> tuple[Floats, float]:
        """Return all the columns' correlations with the residuals, and the squared error."""
        if self._point is None or not np.array_equal(coef, self._point):
            used, part = coef != 0, self._set
            if np.count_nonzero(used[part.members]) < (n_used := int(np.count_nonzero(used))):
                self.admit(np.where(used, -np.inf, np.inf), n_used)
            self._point, self._residuals = coef.copy(), self._targets - part.times(coef)
            weighted = np.zeros(len(self._weights))
            weighted[part.rows] = self._residuals * part.roots
            products = self.columns.products(weighted, self._n_threads)[0]
            self._correlations = products - products[0] * self._means
            self._rss = float(self._residuals @ self._residuals)
        return self._correlations, self._rss

    def most_added(self, n_used: int) -> int:
        """Return how many columns a round may add, so that their products cost about two passes."""
        if isinstance(self._set, _SparseSet):
            return self.columns.width
        return max(2 * _PRODUCTS_PER_READ * self.columns.width // (n_used + 1), n_used // 4, 16)

    def admit(self, slacks: Floats, n_wanted: int) -> Indices:
        """Have the working set hold the columns of least slack. Return all that it holds."""
        members, n_finite = self._set.members, int(np.count_nonzero(slacks < np.inf))
        if n_wanted > len(members):  # take more, so that the copies seldom have to grow
            n_wanted = max(n_wanted, len(members) + len(members) // 4)
        wanted = slacks < np.inf
        if n_wanted < n_finite:
            edge = np.partition(slacks, n_wanted - 1)[n_wanted - 1]
            wanted = slacks < edge
            wanted[np.flatnonzero(slacks == edge)[: n_wanted - np.count_nonzero(wanted)]] = True
        unwanted = np.flatnonzero(~wanted[members])
        wanted[members] = False
        if len(new := np.flatnonzero(wanted)):
            freed = unwanted[np.argsort(-slacks[members[unwanted]], kind="stable")[: len(new)]]
            size = len(members) + len(new) - len(freed)
            slots = np.append(freed, np.arange(len(members), size, dtype=np.int64))
            self._set.members = members = np.resize(members, size)
            members[slots] = new
            self._set.replace(slots)
        return members

    def subproblem(self, squares: Floats) -> Subproblem:
        """Return the working set's problem at the last point. Columns with no squares stay out."""
        members, (rows, is_gram, means) = self._set.members, self._set.for_kernels()
        state = self._correlations[members] if is_gram else self._residuals.copy()
        return Subproblem(rows, is_gram, squares[members], means, state, np.array([self._rss, 0.0]))

    def with_intercept(self, coef: Floats) -> Floats:
        """Fill in a free intercept, in place."""
        coef[0] += self._level - self._means @ coef
        return coef


class _DenseSet:
    def __init__(
        self, columns: DenseColumns, weights: Floats, means: Floats, n_threads: int
    ) -> None:
        self._columns, self._means, self._n_threads = columns, means, n_threads
        self.rows, self.members = np.flatnonzero(weights), np.empty(0, np.int64)
        self.roots = np.sqrt(weights[self.rows])
        self._copies, self._gram = np.empty((0, len(self.rows))), np.empty((0, 0))
        self._room = self._copies  # with spare rows, whose pages cost nothing until they are used

    def replace(self, slots: Indices) -> None:
        size, n_kept, n_rows = len(self.members), len(self._copies), len(self.rows)
        has_gram = size <= min(3 * n_rows, MOST_GRAM)  # beyond that, the columns are shorter
        if size > n_kept:
            if size > len(self._room):
                capacity = min(size + size // 2, self._columns.width)
                self._room = allocate((capacity, n_rows), "values of the working set")
                self._room[:n_kept] = self._copies
            gram = allocate((size * has_gram,) * 2, "products of the working set")
            if has_gram:
                gram[:n_kept, :n_kept] = self._gram
            self._copies, self._gram = self._room[:size], gram
        copies, gram, new = self._copies, self._gram, self.members[slots]
        self._columns.gather(
            new, self.rows, self._means, self.roots, copies, slots, self._n_threads
        )
        if has_gram:
            products = self._products_with(slots)
            gram[:, slots], gram[slots] = products, products.T

    def _products_with(self, slots: Indices) -> Floats:
        """Long columns are cut into runs that stay in the cache, and short ones shared out."""
        copies, n_threads = self._copies, self._n_threads
        if copies.shape[1] >= 8 * len(copies):

            def of_run(run: slice) -> Floats:
                part = copies[:, run]  # times itself, BLAS computes only one triangle
                if len(slots) < len(part):
                    return np.asarray(part @ part[slots].T)
                return np.asarray(part @ part.T)[:, slots]

            length = max(_RUN_VALUES // len(copies), 512)
            return fold_blocks(of_run, even_blocks(copies.shape[1], length), n_threads, added)
        is_whole = np.array_equal(slots, np.arange(len(copies)))  # then one triangle is enough
        others = copies if is_whole else copies[slots]
        products = np.empty((len(copies), len(slots)))

        def work(block: slice) -> None:
            first = block.start * is_whole
            np.matmul(copies[block], others[first:].T, out=products[block, first:])

        run_blocks(
            work, even_blocks(len(copies), max(_BLOCK_PRODUCTS // others.size, 96)), n_threads
        )
        if is_whole:
            mirror_upper(products)
        return products

    def times(self, coef: Floats) -> Floats:
        return np.asarray(coef[self.members] @ self._copies)

    def for_kernels(self) -> tuple[Floats, bool, Floats]:
        is_gram = len(self._gram) > 0
        return self._gram if is_gram else self._copies, is_gram, np.zeros(len(self.members))


class _SparseSet:
    def __init__(self, columns: SparseColumns, weights: Floats, means: Floats) -> None:
        self._all, self._means, self._length = columns.transposed, means, math.sqrt(weights.sum())
        self.rows, self.members = np.arange(len(weights), dtype=np.int64), np.empty(0, np.int64)
        self.roots = np.sqrt(weights)

    def replace(self, slots: Indices) -> None:
        copies = self._all.take(self.members)
        values, rows = copies.entries()
        self._copies = copies.with_values(values * self.roots.take(rows))

    def times(self, coef: Floats) -> Floats:
        if not len(self.members):
            return np.zeros(len(self.rows))
        products = self._copies.weighted_sum(coef[self.members], 1)
        return np.asarray(products - (self._means @ coef) * self.roots)

    def for_kernels(self) -> tuple[object, bool, Floats]:
        return self._copies.csr, False, self._means[self.members] * self._length
