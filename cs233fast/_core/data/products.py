"""Products of dense rows: squared norms, and linear scores with the deciding formula's signs.

A vectorised sum stands in for that formula wherever it exceeds its error bound. Its operands are
padded with zeros to whole cache lines. The intercept comes last, and meets a 1 in the row.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.compile.jit import helper, inlined, kernel
from cs233fast._core.compile.target import WIDTH32, WIDTH64
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    Floats2,
    Input2,
    aligned_zeros,
    frozen,
)
from cs233fast._core.data.entries import deciding_product
from cs233fast._core.simd import add, line, multiply, multiply_add, sum_of_lanes

DENSE_PRODUCTS = 1 << 22  # in a block
_SMALLEST_SQUARES = 1e-280  # added to a squared norm, for the terms that underflowed


def padded(n_rows: int, n_features: int, dtype: DTypeLike = np.float64) -> Array:
    """Return zeros, in whole cache lines, with room in each row for the intercept too."""
    width = WIDTH32 if dtype == np.float32 else WIDTH64
    return aligned_zeros((n_rows, (n_features // width + 1) * width), dtype)


class Coefficients(NamedTuple):
    values: Floats2  # padded, a row for each score
    norms: Floats1

    @classmethod
    def of(cls, coef: Floats, intercept: Floats) -> "Coefficients":
        values = padded(*coef.shape)
        values[:, : coef.shape[1]], values[:, coef.shape[1]] = coef, intercept
        with np.errstate(over="ignore"):  # an infinite norm only sends every score to be decided
            return cls(values, np.sqrt((values * values).sum(axis=1) + _SMALLEST_SQUARES))

    def write_scores(self, X: Array, scores: Floats) -> None:
        _score_rows(X, self.values, self.norms, padded(1, X.shape[1])[0], scores)


def count_finite_rows(scores: Floats) -> int:
    if not np.isfinite(scores).all():
        raise ValueError("The scores overflow float64. Rescale the data.")
    return len(scores)


@kernel
def _score_rows(X: Input2, params: Floats2, norms: Floats1, row: Floats1, scores: Floats2) -> None:
    row[X.shape[1]] = 1.0
    for i in range(len(X)):
        for j in range(X.shape[1]):
            row[j] = X[i, j]
        squares = estimated_dot(row, row, WIDTH64) + _SMALLEST_SQUARES
        error_bound = (len(row) + 8) * 2.0**-51 * math.sqrt(squares)
        for p in range(len(params)):
            estimate = estimated_dot(params[p], row, WIDTH64)
            certain = abs(estimate) > error_bound * norms[p]
            scores[i, p] = estimate if certain else deciding_score(X, i, params[p], X.shape[1])


@inlined
def estimated_dot(a: Array, b: Array, width: int) -> float:
    """Return the dot product of two padded rows, whose lines hold `width` numbers."""
    total = multiply(line(a, 0, a), line(b, 0, b))
    n_lines = len(a) // width
    if n_lines >= 4:  # one line of sums would wait for each addition
        other = multiply(line(a, 1, a), line(b, 1, b))
        for number in range(2, n_lines - 1, 2):
            total = multiply_add(line(a, number, a), line(b, number, b), total)
            other = multiply_add(line(a, number + 1, a), line(b, number + 1, b), other)
        total = add(total, other)
    for number in range(n_lines - n_lines % 2 if n_lines >= 4 else 1, n_lines):
        total = multiply_add(line(a, number, a), line(b, number, b), total)
    result: float = sum_of_lanes(total)
    return result


@helper
def deciding_score(X: Any, row: int, params: Floats, n_features: int) -> float:
    """Add `w[j] * x[j]` left to right in float64, and then the intercept."""
    return float(deciding_product(X, row, params) + params[n_features])


def is_within(block: Array, limit: float) -> bool:
    """Return whether no value of a clean array is NaN, or beyond `limit` in size."""
    return _count_beyond(frozen(block.reshape(1, -1)), limit) == 0


@kernel
def _count_beyond(X: Input2, limit: float) -> int:
    count, values = 0, X[0]
    for j in range(len(values)):
        count += not abs(values[j]) <= limit
    return count


@kernel
def squared_norms(X: Input2, norms: Floats1) -> None:
    """Write each row's sum of squares, as the deciding formula for cosine adds it."""
    for i in range(len(X)):
        total = 0.0
        for j in range(X.shape[1]):
            total += np.float64(X[i, j]) * np.float64(X[i, j])
        norms[i] = total
