"""Leave-one-out errors of rows whose leverage h is nearly 1, so that 1 - h is lost in rounding.

Such a row alone fixes some direction, as when a column is 0 in all the others. A ridge is fitted
without all these rows. Its residuals r on them have the covariance K = I + X inv(A) X', where A is
the other rows' Gram matrix plus alpha. The errors are inv(K) r over inv(K)'s diagonal.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from cs233fast._core.data.arrays import Floats
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._kernels.least_squares.qr import solve_full_rank
from cs233fast._kernels.linalg.factors import column_lengths, qr_triangle, row_basis


class SplitRows(NamedTuple):
    """A weighted design [1, X, Y], in two parts."""

    high: Floats  # the rows of high leverage
    others: Floats  # the R factor of the rest
    noise: Floats  # the rounding error in the length of each of its columns of X


def high_leverage_errors(rows: SplitRows, alphas: Floats, centred: bool) -> Floats:
    """Return the weighted errors, by row, target and alpha."""
    high, others, width = rows.high, rows.others, len(rows.noise)
    along_ones = high[:, :1] / others[0, 0] * centred
    high, others = (high - along_ones * others[0])[:, 1:], others[int(centred) :, 1:]
    errors = np.empty((len(high), high.shape[1] - width, len(alphas)))
    with single_threaded_blas():
        axes = _spanned_axes(others[:, :width], rows.noise)
        features, unseen = others[:, :width] @ axes, high[:, :width] @ axes
        for k, alpha in enumerate(alphas):
            checkpoint()
            start = np.zeros((axes.shape[1], errors.shape[1]))
            coef = (
                solve_full_rank(features, others[:, width:], alpha, start) if axes.size else start
            )
            upper = qr_triangle(np.vstack([others[:, :width], alpha**0.5 * np.eye(width)]))
            whitened = solve_triangular(upper, high[:, :width].T, trans="T")
            factor = qr_triangle(np.vstack([whitened, along_ones.T, np.eye(len(high))]))
            errors[:, :, k] = _leave_each_out(factor, high[:, width:] - unseen @ coef)
    return errors


def _spanned_axes(rows: Floats, noise: Floats) -> Floats:
    """A fit keeps to these: rounding would tilt it in the directions that only high rows have."""
    varying = column_lengths(rows) > noise.clip(1e-300)
    if not varying.any():
        return np.zeros((len(noise), 0))
    basis = row_basis(rows[:, varying], noise[varying], decorrelate=False)
    axes = np.zeros((len(noise), basis.shape[1]))
    axes[varying] = basis
    return axes


def _leave_each_out(factor: Floats, residuals: Floats) -> Floats:
    """Return inv(K) r over inv(K)'s diagonal, where K is `factor.T @ factor`."""
    inverse = solve_triangular(factor, np.eye(len(factor)))
    scaled = inverse / np.abs(inverse).max(axis=1, keepdims=True)  # squares may underflow
    diagonal = (scaled * inverse).sum(axis=1, keepdims=True)
    return np.asarray(scaled @ (inverse.T @ residuals) / diagonal)
