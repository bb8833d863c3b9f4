"""Rows that are fewer than their columns: their Gram matrix, and coordinates in their span."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._kernels.linalg.factors import Cholesky
from cs233fast._kernels.linalg.moments import LEAST_SQUARES

_CALL_WORK = 1 << 33  # products in one call to BLAS
_FEWEST_COLUMNS, _MOST_COLUMNS = 256, 1024  # in that call
_COMBINED_VALUES = 1 << 17  # in a block of columns that is still cached when it is multiplied
_MOST_CONDITION = 1e5

ColumnsOf = Callable[[slice], Array]


def row_gram(columns_of: ColumnsOf, shape: tuple[int, ...], n_threads: int) -> Floats:
    """Return the Gram matrix of the rows whose columns these are. The caller checks its range."""
    n_rows, n_features = shape
    width = min(max(_CALL_WORK // n_rows**2, _FEWEST_COLUMNS), _MOST_COLUMNS)
    gram = np.zeros((n_rows, n_rows))

    def multiply(columns: slice) -> Array:
        block = columns_of(columns)
        with np.errstate(all="ignore"):
            return np.asarray(block @ block.T)

    def merge(part: Array) -> None:
        with np.errstate(all="ignore"):
            np.add(gram, part, out=gram)

    with single_threaded_blas():
        run_blocks(multiply, row_blocks(n_features, width), n_threads, merge)
    return gram


def combine_rows(
    coef: Floats, columns_of: ColumnsOf, shape: tuple[int, ...], n_threads: int
) -> Floats:
    """Return `coef @ rows`, for the rows whose columns these are."""
    (n_rows, n_features), combined = shape, np.empty((len(coef), shape[1]))
    width = max(_COMBINED_VALUES // n_rows, min(len(coef), _FEWEST_COLUMNS), 32)
    blocks = row_blocks(n_features, width)
    with single_threaded_blas():
        run_blocks(lambda c: np.copyto(combined[:, c], coef @ columns_of(c)), blocks, n_threads)
    return combined


class Span(NamedTuple):
    """An orthonormal basis of some rows, held as the rows and their Gram matrix's factor."""

    rows: Floats
    factor: Cholesky

    @classmethod
    def if_clear(cls, rows: Floats, n_threads: int) -> "Span | None":
        """Return None unless the rows are so far from dependent that the basis has 11 digits."""
        gram = row_gram(lambda columns: rows[:, columns], rows.shape, n_threads)
        if not (gram.diagonal().min() > LEAST_SQUARES[np.float64] and gram.trace() < np.inf):
            return None
        with single_threaded_blas():
            factor = Cholesky(gram)
            return cls(rows, factor) if factor.condition() <= _MOST_CONDITION else None

    def coordinates(self) -> Floats:
        """Return those of the rows themselves."""
        return np.ascontiguousarray(self.factor.upper().T)

    def lifted(self, coordinates: Floats) -> Floats:
        """Return the vectors that have these coordinates, a row each."""
        with single_threaded_blas():
            return self.factor.solve(self.factor.upper().T @ coordinates.T).T @ self.rows

    def lowered(self, vectors: Floats) -> Floats:
        """Return the coordinates of the vectors' parts in the span."""
        with single_threaded_blas():
            return (self.factor.upper() @ self.factor.solve(self.rows @ vectors.T)).T
