"""Linear scores `X @ coef.T + intercept`, each with the sign that the deciding formula gives.

A vectorised sum stands in for that formula wherever it exceeds its error bound. Its operands are
padded with zeros to whole cache lines. The intercept comes last, and meets a 1 in the row.
"""

import math
from typing import Any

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
    Table,
    aligned_empty,
    allocate,
)
from cs233fast._core.data.entries import deciding_product
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._core.simd import line, multiply, multiply_add, sum_of_lanes

_BLOCK_WORK = 1 << 22  # products
_SMALLEST_SQUARES = 1e-280  # added to a squared norm, for the terms that underflowed


def padded(n_rows: int, n_features: int, dtype: DTypeLike = np.float64) -> Array:
    """Return zeros, in whole cache lines, with room in each row for the intercept too."""
    width = WIDTH32 if dtype == np.float32 else WIDTH64
    rows = aligned_empty((n_rows, (n_features // width + 1) * width), dtype)
    rows.fill(0)
    return rows


def plane_scores(
    X: Table, coef: Floats, intercept: Floats, n_threads: int, advance: Advance
) -> Floats:
    """Return `X @ coef.T + intercept`. A row's scores do not depend on the other rows."""
    if isinstance(X, Sparse):
        with np.errstate(all="ignore"):
            scores = X.times(coef, n_threads)
            scores += intercept
        advance(_count_finite_rows(scores))
        return scores
    n_features, scores = X.shape[1], allocate((len(X), len(coef)), "scores")
    params = padded(len(coef), n_features)
    params[:, :n_features], params[:, n_features] = coef, intercept
    with np.errstate(over="ignore"):  # an infinite norm only sends every score to be decided
        norms = np.sqrt((params * params).sum(axis=1) + _SMALLEST_SQUARES)

    def work(rows: slice) -> int:
        _score_rows(X[rows], params, norms, padded(1, n_features)[0], scores[rows])
        return _count_finite_rows(scores[rows])

    run_blocks(work, row_blocks(len(X), _BLOCK_WORK // params.size), n_threads, advance)
    return scores


def _count_finite_rows(scores: Floats) -> int:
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
    for number in range(1, len(a) // width):
        total = multiply_add(line(a, number, a), line(b, number, b), total)
    result: float = sum_of_lanes(total)
    return result


@helper
def deciding_score(X: Any, row: int, params: Floats, n_features: int) -> float:
    """Add `w[j] * x[j]` left to right in float64, and then the intercept."""
    return float(deciding_product(X, row, params) + params[n_features])
