"""Where kernel values come from: a formula, the caller's matrix, or the caller's function.

A learner sees *points* only through a source. They are rows of numbers for a formula, rows of
kernel values against the training set for a matrix, and anything at all for a function.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from cs233fast._core.compile.target import TALL, WIDTH64
from cs233fast._core.data.arrays import Array, Floats, Indices, frozen
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._kernels.distance.products import Queries, Strip
from cs233fast._kernels.gram.formula import LINEAR, RBF, Formula, fill_lines, kernel_diagonal

_LEAST_THREADED_WORK = 1 << 23  # products: well above the cost of a hand-off
_DIAGONAL_BLOCK = 64
_MOST_ASYMMETRY = 1e-4  # of the largest value: room for a kernel computed in float32


class Fill(Protocol):
    def __call__(self, rows: Array, out: Floats, slots: Indices, n_threads: int) -> None:
        """Write the kernel of each of `rows` with a fixed set of points to out[slots]."""


class Source(Protocol):
    @property
    def batch(self) -> int:
        """How many rows cost little more than one."""

    def against(self, points: Array, chosen: Indices, n_threads: int) -> Fill:
        """Prepare to compare any points with the chosen ones."""

    def diagonal(self, points: Array, chosen: Indices) -> Floats:
        """Return each chosen point's kernel with itself."""


class FormulaFill(NamedTuple):
    formula: Formula
    strip: Strip

    def __call__(self, rows: Array, out: Floats, slots: Indices, n_threads: int) -> None:
        formula, strip = self
        queries, span = Queries.about(strip.centre, frozen(rows)), strip.span(len(rows))
        if max(len(rows), TALL) * len(strip.rows) * (rows.shape[1] + 32) >= _LEAST_THREADED_WORK:
            span = min(span, -(-len(strip.panels) // n_threads) * WIDTH64)
        run_blocks(
            lambda columns: fill_lines(formula, queries, strip, columns, out, slots),
            row_blocks(len(strip.rows), span),
            n_threads,
        )


class FormulaSource(NamedTuple):
    formula: Formula
    centre: Floats
    batch: int = TALL

    def against(self, points: Array, chosen: Indices, n_threads: int) -> Fill:
        return FormulaFill(
            self.formula, Strip.about(self.centre, frozen(points[chosen]), n_threads)
        )

    def diagonal(self, points: Array, chosen: Indices) -> Floats:
        if self.formula.kind == RBF:
            return np.ones(len(chosen))
        return kernel_diagonal(self.formula, frozen(points[chosen]))


class MatrixSource:
    batch = 1

    def against(self, points: Array, chosen: Indices, n_threads: int) -> Fill:
        def fill(rows: Array, out: Floats, slots: Indices, n_threads: int) -> None:
            out[slots] = rows.take(chosen, axis=1)

        return fill

    def diagonal(self, points: Array, chosen: Indices) -> Floats:
        return _checked_diagonal(lambda some: points[np.ix_(some, some)], chosen)


class FunctionSource(NamedTuple):
    """`function` maps two sets of points to their block of kernel values."""

    function: Callable[[Array, Array], Array]
    batch: int

    def against(self, points: Array, chosen: Indices, n_threads: int) -> Fill:
        columns = points[chosen]

        def fill(rows: Array, out: Floats, slots: Indices, n_threads: int) -> None:
            out[slots] = self.function(rows, columns)

        return fill

    def diagonal(self, points: Array, chosen: Indices) -> Floats:
        return _checked_diagonal(lambda some: self.function(points[some], points[some]), chosen)


class Gram(NamedTuple):
    """The kernel matrix of some of the points, which is never built whole."""

    source: Source
    points: Array
    rows: Indices

    def among(self, indices: Array) -> "Gram":
        return self._replace(rows=self.rows[indices])

    def scaled(self, factors: Floats) -> "Gram":
        """Return the Gram matrix with each feature vector multiplied by its factor."""
        indices = np.arange(len(factors), dtype=np.int64)
        return Gram(_ScaledSource(self, factors), indices, indices)

    def diagonal(self) -> Floats:
        return self.source.diagonal(self.points, self.rows)

    def is_linear(self) -> bool:
        return isinstance(self.source, FormulaSource) and self.source.formula.kind == LINEAR

    def cost(self) -> int:
        """Return about how many products a kernel value costs."""
        return self.points.shape[1] + 32 if isinstance(self.source, FormulaSource) else 128


class _ScaledSource(NamedTuple):
    """Its points are indices into another Gram matrix."""

    gram: Gram
    factors: Floats

    @property
    def batch(self) -> int:
        return self.gram.source.batch

    def against(self, points: Array, chosen: Indices, n_threads: int) -> Fill:
        (source, originals, original_rows), columns = self.gram, points[chosen]
        unscaled, factors = (
            source.against(originals, original_rows[columns], n_threads),
            self.factors,
        )

        def fill(rows: Array, out: Floats, slots: Indices, n_threads: int) -> None:
            unscaled(originals[original_rows[rows]], out, slots, n_threads)
            out[slots] = out[slots] * factors[columns] * factors[rows, np.newaxis]

        return fill

    def diagonal(self, points: Array, chosen: Indices) -> Floats:
        factors = self.factors[points[chosen]]
        return self.gram.among(points[chosen]).diagonal() * factors * factors


def check_symmetric(block: Array, rows: Indices) -> None:
    asymmetry = np.abs(block - block.T)
    if asymmetry.max() > _MOST_ASYMMETRY * np.abs(block).max():
        i, j = np.unravel_index(asymmetry.argmax(), block.shape)
        raise ValueError(
            f"The kernel is not symmetric: rows {rows[i]} and {rows[j]} give {block[i, j]:g} one "
            f"way and {block[j, i]:g} the other."
        )


def _checked_diagonal(block_of: Callable[[Indices], Array], chosen: Indices) -> Floats:
    """Read the diagonal from square blocks, which also expose a kernel that is not symmetric."""
    diagonal = np.empty(len(chosen))
    for indices in row_blocks(len(chosen), _DIAGONAL_BLOCK):
        checkpoint()
        block = block_of(chosen[indices])
        check_symmetric(block, chosen[indices])
        diagonal[indices] = block.diagonal()
    return diagonal
