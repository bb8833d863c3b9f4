"""Gram matrices that are computed as needed: from a formula, a function or the caller's matrix.

A learner sees *points* only through its `Gram`. They are rows of numbers for a formula, anything
at all for a function, and rows of kernel values against the training set for a matrix. Rows are an
array or a sound CSR array.
"""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from cs233fast._core.compile.target import TALL, WIDTH64
from cs233fast._core.data.arrays import Array, Floats, Indices, frozen
from cs233fast._core.data.tables import STREAMED_VALUES
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._kernels.distance.encoding import Encoding, for_products, rounded_to_grid
from cs233fast._kernels.distance.products import Queries, Strip
from cs233fast._kernels.gram import formula as formulas

LEAST_THREADED_WORK = 1 << 23  # products: well above the cost of a hand-off
_DIAGONAL_BLOCK = 64
_MOST_ASYMMETRY = 1e-4  # of the largest value: room for a kernel computed in float32


class Gram:
    """The kernel matrix of `points[rows]`. This class reads it from the points themselves."""

    formula: Any = None
    has_tiles = False  # compiled code can compute its rows
    is_linear = False
    chunk = 960  # columns of a block of values, so that it stays in the L2 cache
    batch = 1  # how many of its rows cost little more than one
    cost = 128  # about how many products a kernel value costs
    error = 0.0  # bounds that of any value, beyond rounding

    def __init__(self, points: Array, rows: Indices | None = None) -> None:
        self.points, self.rows = points, _all(points) if rows is None else rows
        self._diagonal: Floats | None = None

    def among(self, indices: Array | slice) -> Self:
        part = copy.copy(self)
        part.rows = self.rows[indices]
        # Other kernels read it again, so that the part's own blocks are checked for symmetry.
        known = None if self.formula is None else self._diagonal
        part._diagonal = None if known is None else known[indices]
        return part

    def only_for(self, queries: Any, n_threads: int) -> Self:
        """Return one that may be quicker, and is right for these queries and its own points."""
        return self

    def with_estimates(self, n_threads: int) -> Self:
        """Return one that has looked for a quicker form, which `estimated` then gives."""
        return self

    def estimated(self) -> Self:
        return self

    def pack(self, n_threads: int) -> Any:
        """Return these rows in the form that `fill` reads."""
        return self.rows

    def fill(self, packed: Any, queries: Array, out: Floats, slots: Array, n_threads: int) -> None:
        """Write the kernel of each query with the packed rows to `out[slots]`."""
        out[slots] = _dense(queries[:, packed])

    def against(self, queries: Array, n_threads: int) -> Floats:
        """Return the kernel of each query with these rows."""
        values = np.empty((queries.shape[0], len(self.rows)))
        self.fill(self.pack(n_threads), queries, values, _all(queries), n_threads)
        return values

    def whole(self, n_threads: int) -> Array:
        """Return the whole matrix, if `rows` are all the points. Raise unless it is symmetric."""
        return _checked_symmetric(self.against(self.points, n_threads), self.rows)

    def diagonal(self) -> Floats:
        if self._diagonal is None:
            self._diagonal = self._compute_diagonal()
        return self._diagonal

    def _compute_diagonal(self) -> Floats:
        """Read it from square blocks, which also expose a kernel that is not symmetric."""
        diagonal = np.empty(len(self.rows))
        for block in row_blocks(len(diagonal), _DIAGONAL_BLOCK):
            checkpoint()
            rows = self.rows[block]
            diagonal[block] = _checked_symmetric(self._square(rows), rows).diagonal()
        return diagonal

    def _square(self, rows: Indices) -> Array:
        return _dense(self.points[np.ix_(rows, rows)])


class FunctionGram(Gram):
    """`function` maps two sets of points to their block of kernel values."""

    def __init__(self, points: Array, function: Callable[[Any, Any], Array], batch: int) -> None:
        super().__init__(points)
        self._function, self.batch = function, batch

    def pack(self, n_threads: int) -> Array:
        return self.points[self.rows]

    def fill(self, packed: Any, queries: Array, out: Floats, slots: Array, n_threads: int) -> None:
        out[slots] = self._function(queries, packed)

    def _square(self, rows: Indices) -> Array:
        return self._function(self.points[rows], self.points[rows])


class FormulaGram(Gram):
    has_tiles = True
    _rounded: tuple[Encoding, float] | None = None

    def __init__(self, points: Array, formula: formulas.Formula) -> None:
        super().__init__(points)
        self.formula, self._encoding = formula, Encoding(formula.centre_for(points))
        self.is_linear = formula.kind == formulas.LINEAR
        self.batch, self.cost = TALL, points.shape[1] + 32

    def only_for(self, queries: Any, n_threads: int) -> Self:
        if not isinstance(queries, np.ndarray):
            return self
        gram, others = copy.copy(self), None if queries is self.points else queries
        gram._encoding = for_products(self._encoding.centre, self.points, others, n_threads)
        gram.cost = gram._encoding.cost
        return gram

    def with_estimates(self, n_threads: int) -> Self:
        if self.formula.kind != formulas.RBF or self._encoding.step:
            return self
        gram = copy.copy(self)
        gram._rounded = rounded_to_grid(self._encoding.centre, self.points, n_threads)
        return gram

    def estimated(self) -> Self:
        """Two rows move by up to `shift` each, and exp(-gamma d^2) is no steeper than `slope`."""
        if self._rounded is None:
            return self
        gram, slope = copy.copy(self), math.sqrt(2 * self.formula.gamma / math.e)
        (gram._encoding, shift), gram._rounded = self._rounded, None
        gram.error, gram.cost = 2 * shift * slope, gram._encoding.cost
        return gram

    def pack(self, n_threads: int) -> Strip:
        return Strip.of(frozen(self.points.take(self.rows, 0)), self._encoding, n_threads)

    def as_queries(self, points: Array) -> Queries:
        return Queries.of(frozen(_dense(points)), self._encoding)

    def fill(self, packed: Any, queries: Array, out: Floats, slots: Array, n_threads: int) -> None:
        block, span = self.as_queries(queries), packed.span(len(slots))
        if max(len(slots), TALL) * len(packed.rows) * self.cost >= LEAST_THREADED_WORK:
            span = min(span, -(-len(packed.panels) // n_threads) * WIDTH64)

        def work(columns: slice) -> None:
            formulas.fill_lines(self.formula, block, packed, columns, out, slots)

        run_blocks(work, row_blocks(len(packed.rows), span), n_threads)

    def whole(self, n_threads: int) -> Array:
        return formulas.kernel_matrix(
            self.points, None, self.formula, self._encoding, "f8", n_threads
        )

    def _compute_diagonal(self) -> Floats:
        if self.formula.kind == formulas.RBF:
            return np.ones(len(self.rows))
        blocks = row_blocks(len(self.rows), STREAMED_VALUES // self.points.shape[1])
        parts = (frozen(self.points[self.rows[block]]) for block in blocks)
        return np.concatenate([formulas.kernel_diagonal(self.formula, part) for part in parts])


class ScaledGram(Gram):
    """Another Gram matrix, with each feature vector multiplied by its factor."""

    def __init__(self, gram: Gram, factors: Floats) -> None:
        super().__init__(_all(factors))
        self._gram, self._factors, self.batch = gram, factors, gram.batch

    def pack(self, n_threads: int) -> tuple[Any, Floats]:
        return self._gram.among(self.rows).pack(n_threads), self._factors[self.rows]

    def fill(self, packed: Any, queries: Array, out: Floats, slots: Array, n_threads: int) -> None:
        gram = self._gram
        gram.fill(packed[0], gram.points[gram.rows[queries]], out, slots, n_threads)
        out[slots] = out[slots] * packed[1] * self._factors[queries, np.newaxis]

    def _compute_diagonal(self) -> Floats:
        factors = self._factors[self.rows]
        return self._gram.diagonal()[self.rows] * factors * factors


def rows_at(points: Array, rows: Indices) -> Array:
    """Return `points[rows]`. SciPy's indexing is much of a small fit, so all the rows skip it."""
    if isinstance(points, np.ndarray) or not np.array_equal(rows, _all(points)):
        return points[rows]
    return points


def _all(points: Array) -> Indices:
    return np.arange(points.shape[0], dtype=np.int64)


def _dense(block: Any) -> Array:
    return block if isinstance(block, np.ndarray) else np.asarray(block.toarray())


def _checked_symmetric(block: Array, rows: Indices) -> Array:
    asymmetry = np.abs(block - block.T)
    if asymmetry.max() > _MOST_ASYMMETRY * np.abs(block).max():
        i, j = np.unravel_index(asymmetry.argmax(), block.shape)
        raise ValueError(
            f"The kernel is not symmetric: rows {rows[i]} and {rows[j]} give {block[i, j]:g} one "
            f"way and {block[j, i]:g} the other."
        )
    return block
