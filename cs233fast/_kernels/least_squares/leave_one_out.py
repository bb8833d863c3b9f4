"""A ridge's leave-one-out errors, for many penalties from one eigendecomposition.

A row's error is its residual over 1 - h, where h is its entry on the hat matrix's diagonal. See
Rifkin and Lippert (2007), "Notes on regularized least squares".
"""

from collections.abc import Callable

import numpy as np

from cs233fast._core.data.arrays import Floats, allocate
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Dense, Streamed, Table
from cs233fast._core.parallel.blas import blas_threads_to_factor, using_blas
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.linalg.eigen import all_eigenpairs
from cs233fast._kernels.linalg.factors import graded_svd, qr_triangle
from cs233fast._kernels.linalg.far_rows import far_row_error
from cs233fast._kernels.linalg.moments import blocked_qr, gram_matrix, mean_and_scatter
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.linear.spreads import counted_sample, first_far_row

_MOST_CONDITION = 1e7  # of a Gram matrix with its ridge, for its eigenvalues to serve
_LEAST_LEFT = 1e-9  # of 1 - h, for its digits to serve


@using_blas()
def leave_one_out_errors(
    X: Table,
    Y: Floats,
    weights: Floats,
    alphas: Floats,
    centred: bool,
    n_threads: int,
    advance: Advance,
) -> Floats:
    """Return them by row, target and alpha. Every weight must be positive."""
    shift = counted_sample(X, weights).sample_median() if centred else np.zeros(X.shape[1])
    design = Design(X, shift[np.newaxis], row_scales=np.sqrt(weights))
    Y = Y - Dense(Y).sample_median() * centred
    Y = (Y - weights @ Y / weights.sum() * centred) * design.row_scales[:, np.newaxis]
    errors = allocate((*Y.shape, len(alphas)), "leave-one-out errors", n_copies=4)
    method = _by_rows if len(X) <= X.shape[1] + centred else _by_columns
    if not method(design, Y, alphas, centred, n_threads, errors):
        row = first_far_row(X, weights, float(alphas.min()) ** 0.5, centred, 1, n_threads)
        if row is not None:
            raise far_row_error(row, "the leave-one-out formula")
    advance(len(X))
    return np.divide(errors, design.row_scales[:, np.newaxis, np.newaxis], out=errors)


def _spectrum(
    gram: Floats, factor: Callable[[], Floats], ridge: float
) -> tuple[Floats, Floats, bool]:
    """Return eigenvalues, a row for each, and whether the Gram matrix had the digits for them."""
    values, vectors = all_eigenpairs(gram)
    if values[0] <= _MOST_CONDITION * (values[-1] + ridge):
        return values.clip(0), vectors, True
    upper = qr_triangle(factor())
    values, vectors = graded_svd(np.pad(upper, [(0, len(gram) - len(upper)), (0, 0)]))
    return np.square(values), vectors, False


def _by_columns(
    design: Design, Y: Floats, alphas: Floats, centred: bool, n_threads: int, errors: Floats
) -> bool:
    """Return whether the errors are sure to have their digits."""
    moments = gram_matrix(design, n_threads)
    offset, scatter = mean_and_scatter(moments)
    if not centred:
        offset, scatter = 0 * offset, moments[1:, 1:]

    def factor() -> Floats:
        return blocked_qr(design, n_threads)[int(centred) :, 1:]

    values, axes, _ = _spectrum(scatter, factor, alphas.min())
    params, inverses = np.column_stack([-(axes @ offset), axes]), 1 / np.add.outer(values, alphas)
    along = params @ design.transposed_times(np.ascontiguousarray(Y.T), n_threads).T
    coef = (along[:, :, np.newaxis] * inverses[:, np.newaxis]).reshape(len(axes), -1)

    def work(rows: slice) -> list[float]:
        part = design.take(rows)._replace(X=design.X.take(rows))
        coordinates = part.times(params, 1)
        left = 1 - np.square(coordinates) @ inverses
        left -= np.square(part.row_scales[:, np.newaxis]) / moments[0, 0] * centred
        residuals = Y[rows, :, np.newaxis] - (coordinates @ coef).reshape(errors[rows].shape)
        errors[rows] = residuals / left.clip(1e-300)[:, np.newaxis]
        return [left.min()]

    return bool(min(design.total(work, max(2**18 // len(axes), 1024), n_threads)) > _LEAST_LEFT)


def _by_rows(
    design: Design, Y: Floats, alphas: Floats, centred: bool, n_threads: int, errors: Floats
) -> bool:
    """The errors are G y over G's diagonal. G is the inverse of the Gram matrix plus alpha."""
    rows = design.table(None)
    columns = (
        rows.transposed() if isinstance(rows, Sparse) else Streamed(rows.dense().T, np.float64)
    )
    transposed = Design(columns, np.zeros((1, len(Y))))
    gram = gram_matrix(transposed, n_threads)[1:, 1:]
    if not np.isfinite(gram).all():
        raise ValueError("The sums of squares overflow float64. Rescale the data.")
    # The intercept fits the direction of the ones exactly. A reflection makes that the first axis.
    normal = design.row_scales / np.linalg.norm(design.row_scales) * centred
    normal[0] += centred
    first, factor = int(centred), 1 / normal[0] if centred else 0.0

    def reflected(rows: Floats) -> Floats:
        return np.asarray(rows - np.outer(rows @ normal * factor, normal))

    values, axes, is_sure = _spectrum(
        reflected(reflected(gram).T)[first:, first:],
        lambda: reflected(blocked_qr(transposed, n_threads)[:, 1:])[:, first:],
        alphas.min(),
    )
    with blas_threads_to_factor(gram):
        axes = reflected(np.pad(axes, [(0, 0), (first, 0)]))
        along, squares = axes @ Y, np.square(axes)
        for k, alpha in enumerate(alphas):
            inverses = alpha / (values + alpha)
            errors[:, :, k] = (
                axes.T @ (inverses[:, np.newaxis] * along) / (inverses @ squares)[:, np.newaxis]
            )
    return is_sure
