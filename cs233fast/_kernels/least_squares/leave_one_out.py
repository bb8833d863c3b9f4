"""A ridge's leave-one-out errors, for many penalties from one eigendecomposition.

On wide rows, a few penalties take a Cholesky factor each instead.

A row's error is its residual over 1 - h, where h is its entry on the hat matrix's diagonal. See
Rifkin and Lippert (2007), "Notes on regularized least squares".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import EPSILON, Array, Floats, allocate
from cs233fast._core.data.samples import rows_by_weight
from cs233fast._core.data.tables import Dense, Table
from cs233fast._core.parallel.blas import blas_threads_to_factor, single_threaded_blas, using_blas
from cs233fast._core.parallel.blocks import run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.least_squares.high_leverage import SplitRows, high_leverage_errors
from cs233fast._kernels.least_squares.wide_factor import factors_by_size, transposed
from cs233fast._kernels.linalg.eigen import all_eigenpairs
from cs233fast._kernels.linalg.factors import (
    Cholesky,
    column_lengths,
    graded_svd,
    qr_triangle,
    row_graded_svd,
)
from cs233fast._kernels.linalg.far_rows import far_row_error
from cs233fast._kernels.linalg.moments import (
    LEAST_SQUARES,
    UNEVEN,
    blocked_qr,
    gram_matrix,
    mean_and_scatter,
)
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.linear.spreads import first_far_row

_MOST_CONDITION = 1e7  # of a Gram matrix with its ridge, for its eigenvalues to serve
_MOST_FACTORED_CONDITION = 1e6  # the same for its Cholesky factor
_MOST_FACTORED = 4  # alphas: a factor and its inverse take a fifth of an eigendecomposition's time
_FEW_ROWS = 256  # whose factors would not repay a thread
_LEAST_LEFT = 1e-9  # of 1 - h, for a far row's digits to serve
_LEAST_SHARE = 1e-6  # of the largest 1 - h: a row with less is refitted


@using_blas()
def leave_one_out_errors(
    X: Table,
    Y: Floats,
    weights: Floats,
    alphas: Floats,
    centred: bool,
    n_threads: int,
    advance: Advance,
) -> tuple[Floats, Floats | None]:
    """Return them by row, target and alpha. Every weight must be positive.

    Also return the Gram matrix of the centred, weighted rows, if one was formed and has its digits.
    """
    sample = X.take(rows_by_weight(weights)) if weights.max() > UNEVEN * weights.min() else X
    shift = sample.sample_median() if centred else np.zeros(X.shape[1])
    design = Design(X, shift[np.newaxis], row_scales=np.sqrt(weights))
    Y = Y - Dense(Y).sample_median() * centred
    Y = (Y - weights @ Y / weights.sum() * centred) * design.row_scales[:, np.newaxis]
    errors = allocate((*Y.shape, len(alphas)), "leave-one-out errors", n_copies=4)
    if is_wide := len(X) <= X.shape[1] + centred:
        gram, left = _by_rows(design, Y, alphas, centred, n_threads, errors)
        is_sure = gram is not None
    else:
        gram, left = None, _by_columns(design, Y, alphas, centred, n_threads, errors)
        is_sure = left.min() > _LEAST_LEFT
    if not is_sure:
        row = first_far_row(X, weights, float(alphas.min()) ** 0.5, centred, 1, n_threads)
        if row is not None:
            raise far_row_error(row, "the leave-one-out formula")
    if (is_lost := left < _LEAST_SHARE * left.max(axis=0)).any():
        is_high, some = is_lost.any(axis=1), is_lost.any(axis=0)
        is_high[left.min(axis=1).argmax()] = False  # some row must be left to fit
        if centred:  # on the others, so that a column which is constant there is exactly 0
            sample = X.take(np.flatnonzero(~is_high)[rows_by_weight(weights[~is_high])])
            design = design._replace(shifts=sample.sample_median()[np.newaxis])
        rows = _split_rows(design, Y, is_high, is_wide, alphas.min(), n_threads)
        found = high_leverage_errors(rows, alphas[some], centred)
        errors[np.ix_(is_high, range(Y.shape[1]), some)] = found
    advance(len(X))
    return np.divide(errors, design.row_scales[:, np.newaxis, np.newaxis], out=errors), gram


def _split_rows(
    design: Design, Y: Floats, is_high: Array, is_wide: bool, ridge: float, n_threads: int
) -> SplitRows:
    """Y is weighted. Wide rows are rotated onto fewer axes, which mixes their columns' rounding."""
    scales, others = design.row_scales, np.flatnonzero(~is_high)
    epsilon = 2 * EPSILON * (4 + max(design.X.shape) ** 0.5)
    others = others[np.argsort(-scales[others], kind="stable")]  # QR must meet heavy rows first
    if is_wide:
        factors = factors_by_size(design.table(None), ridge, n_threads, others)
        rows = np.column_stack([scales, np.vstack(factors).T, Y])
        lengths = [column_lengths(factor[:, others]).max() for factor in factors]
        noise = epsilon * np.repeat(lengths, [len(factor) for factor in factors])
        return SplitRows(rows[is_high], qr_triangle(rows[others]), noise)
    design = design._replace(targets=Y / scales[:, np.newaxis])
    high = design._replace(indices=np.flatnonzero(is_high)).block(slice(0, is_high.sum()))
    upper = blocked_qr(design._replace(indices=others), n_threads)
    return SplitRows(high, upper, epsilon * column_lengths(upper[:, 1 : 1 + design.X.shape[1]]))


def _spectrum(
    gram: Floats, svd: Callable[[], tuple[Floats, Floats]], ridge: float
) -> tuple[Floats, Floats, bool]:
    """Return eigenvalues, a row for each, and whether the Gram matrix had the digits for them."""
    values, vectors = all_eigenpairs(gram)
    if values[0] <= _MOST_CONDITION * (values[-1] + ridge):
        return values.clip(0), vectors, True
    values, vectors = svd()
    return np.square(values), vectors, False


def _full_svd(factors: list[Floats]) -> tuple[Floats, Floats]:
    """Return a singular value and a right vector for each column of the stacked factors."""
    rows = np.vstack(factors)
    rows = np.pad(rows, [(0, max(rows.shape[1] - len(rows), 0)), (0, 0)])
    return graded_svd(qr_triangle(rows)) if len(factors) == 1 else row_graded_svd(rows)


def _by_columns(
    design: Design, Y: Floats, alphas: Floats, centred: bool, n_threads: int, errors: Floats
) -> Floats:
    """Return 1 - h, by row and alpha."""
    moments = gram_matrix(design, n_threads)
    offset, scatter = mean_and_scatter(moments)
    if not centred:
        offset, scatter = 0 * offset, moments[1:, 1:]

    def svd() -> tuple[Floats, Floats]:
        return _full_svd([blocked_qr(design, n_threads)[int(centred) :, 1:]])

    values, axes, is_sure = _spectrum(scatter, svd, alphas.min())
    params, inverses = np.column_stack([-(axes @ offset), axes]), 1 / np.add.outer(values, alphas)

    def products(targets: Floats) -> Floats:
        sums = design.transposed_times(np.ascontiguousarray(targets.T), n_threads)
        return np.asarray(params @ sums.T)

    coef = (products(Y)[:, :, np.newaxis] * inverses[:, np.newaxis]).reshape(len(axes), -1)
    if not is_sure:  # rounding in the large axes swamps the small ones, so refine once
        residuals = Y.repeat(len(alphas), axis=1) - design.times(coef.T @ params, n_threads)
        gradient = products(residuals) - np.tile(alphas, Y.shape[1]) * coef
        coef += np.tile(inverses, Y.shape[1]) * gradient

    def work(rows: slice) -> list[Floats]:
        part = design.take(rows)._replace(X=design.X.take(rows))
        coordinates = part.times(params, 1)
        left = 1 - np.square(coordinates) @ inverses
        left -= np.square(part.row_scales[:, np.newaxis]) / moments[0, 0] * centred
        residuals = Y[rows, :, np.newaxis] - (coordinates @ coef).reshape(errors[rows].shape)
        errors[rows] = residuals / left.clip(1e-300)[:, np.newaxis]
        return [left]

    return np.vstack(design.total(work, max(2**18 // len(axes), 1024), n_threads))


def _by_rows(
    design: Design, Y: Floats, alphas: Floats, centred: bool, n_threads: int, errors: Floats
) -> tuple[Floats | None, Floats]:
    """The errors are G y over G's diagonal. G is the inverse of the Gram matrix plus alpha.

    Return the centred Gram matrix if it has its digits, and a multiple of 1 - h for each alpha.
    """
    rows, left = design.table(None), np.empty((len(Y), len(alphas)))
    gram = gram_matrix(transposed(rows), n_threads)[1:, 1:]
    if not np.isfinite(gram).all():
        raise ValueError("The sums of squares overflow float64. Rescale the data.")
    ones = design.row_scales / np.linalg.norm(design.row_scales) * centred
    reflection = _Reflection.of(ones, centred)
    reduced, is_sure = reflection.reduced(reflection.reduced(gram).T), True
    if len(alphas) <= _MOST_FACTORED and (least := _factor_if_sure(reduced, alphas.min())):

        def work(k: int) -> None:
            factor = least if k == alphas.argmin() else Cholesky(reduced, alphas[k])
            axes = np.tril(factor.inverse(np.float64)) * (factor.scales / factor.scales.max())
            axes, inverses = reflection.restored(axes), np.ones((1, len(axes)))
            left[:, k : k + 1] = _write_errors(axes, inverses, Y, errors[:, :, k:])

        with single_threaded_blas():
            run_blocks(work, range(len(alphas)), n_threads if len(Y) > _FEW_ROWS else 1)
    else:

        def svd() -> tuple[Floats, Floats]:
            factors = factors_by_size(rows, alphas.min(), n_threads)
            return _full_svd([reflection.reduced(factor) for factor in factors])

        values, axes, is_sure = _spectrum(reduced, svd, alphas.min())
        with blas_threads_to_factor(gram):
            inverses = alphas[:, np.newaxis] / np.add.outer(alphas, values)
            left = _write_errors(reflection.restored(axes), inverses, Y, errors)
    means = gram @ ones
    means -= means @ ones / 2 * ones
    return gram - np.outer(means, ones) - np.outer(ones, means) if is_sure else None, left


def _write_errors(axes: Floats, inverses: Floats, Y: Floats, errors: Floats) -> Floats:
    """For each row of `inverses`, G is a multiple of `axes.T * row @ axes`. Return its diagonal."""
    along, diagonals = axes @ Y, inverses @ np.square(axes)
    for k, row in enumerate(inverses):
        errors[:, :, k] = axes.T @ (row[:, np.newaxis] * along) / diagonals[k, :, np.newaxis]
    return np.asarray(diagonals.T)


class _Reflection(NamedTuple):
    """The intercept fits the direction of the ones exactly. This makes that the first axis."""

    normal: Floats
    factor: float
    n_fitted: int  # axes

    @classmethod
    def of(cls, ones: Floats, centred: bool) -> "_Reflection":
        normal = ones.copy()
        normal[0] += centred
        return cls(normal, 1 / normal[0] if centred else 0.0, int(centred))

    def reduced(self, rows: Floats) -> Floats:
        return self._reflected(rows)[:, self.n_fitted :]

    def restored(self, rows: Floats) -> Floats:
        return self._reflected(np.hstack([np.zeros((len(rows), self.n_fitted)), rows]))

    def _reflected(self, rows: Floats) -> Floats:
        result = np.outer(rows @ self.normal * -self.factor, self.normal)
        return np.asarray(np.add(result, rows, out=result))


def _factor_if_sure(gram: Floats, ridge: float) -> Cholesky | None:
    """The reflection has mixed the rows' errors, so it is the unscaled condition that counts."""
    diagonal = gram.diagonal() + ridge
    if not LEAST_SQUARES[np.float64] < diagonal.min() > diagonal.max() / _MOST_FACTORED_CONDITION:
        return None
    with single_threaded_blas():
        factor = Cholesky(gram, ridge)
        condition = factor.condition() * (diagonal.max() / diagonal.min())
    return factor if condition <= _MOST_FACTORED_CONDITION else None
