"""Leave-one-out errors of rows whose leverage h is nearly 1, so that 1 - h is lost in rounding.

Such a row alone fixes some direction, as when a column is 0 in all the others. A ridge is fitted
without all these rows. Its residuals r on them have the covariance K = I + X inv(A) X', where A is
the other rows' Gram matrix plus alpha. The errors are inv(K) r over inv(K)'s diagonal.
"""

import numpy as np
from scipy.linalg import solve_triangular

from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._core.parallel.progress import silent
from cs233fast._kernels.least_squares.problem import Problem
from cs233fast._kernels.least_squares.solver import solve
from cs233fast._kernels.linalg.factors import qr_triangle
from cs233fast._kernels.linear.design import Design


def high_leverage_errors(
    design: Design,
    Y: Floats,
    is_high: Array,
    rows: Floats,
    alphas: Floats,
    centred: bool,
    n_threads: int,
) -> Floats:
    """Return them by row, target and alpha, times the row's scale.

    `rows` has the design's Gram matrix, on any axes after the first, and ends with these rows.
    """
    errors, n_high = _residuals(design, Y, is_high, alphas, centred, n_threads), is_high.sum()
    penalty = np.eye(rows.shape[1])[1:]
    rows, penalty = rows[:, 1 - centred :], penalty[:, 1 - centred :]
    for k, alpha in enumerate(alphas):
        checkpoint()
        upper = qr_triangle(np.vstack([rows[:-n_high], alpha**0.5 * penalty]))
        with single_threaded_blas():
            whitened = solve_triangular(upper, rows[-n_high:].T, trans="T")
            inverse = solve_triangular(
                qr_triangle(np.vstack([whitened, np.eye(n_high)])), np.eye(n_high)
            )
            scaled = inverse / np.abs(inverse).max(axis=1, keepdims=True)  # squares may underflow
            diagonal = (scaled * inverse).sum(axis=1, keepdims=True)
            errors[:, :, k] = scaled @ (inverse.T @ errors[:, :, k]) / diagonal
    return errors


def _residuals(
    design: Design, Y: Floats, is_high: Array, alphas: Floats, centred: bool, n_threads: int
) -> Floats:
    """The solver finds the rank. Rounding would otherwise tilt the fit in the unseen directions."""
    scales, targets = design.row_scales[:, np.newaxis], np.repeat(Y, len(alphas), axis=1)
    weights = np.square(design.row_scales) * ~is_high
    problem = Problem(design.X, targets, weights, np.tile(alphas, Y.shape[1]), centred)
    coef = solve(problem, n_threads, silent).coef
    # The intercept is found again about the design's shift, where an offset costs no digits.
    residuals = targets - design.times(np.pad(coef, [(0, 0), (1, 0)]), n_threads) / scales
    residuals -= weights @ residuals / weights.sum() * centred
    return (residuals[is_high] * scales[is_high]).reshape(-1, Y.shape[1], len(alphas))
