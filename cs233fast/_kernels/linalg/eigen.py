"""The leading eigenpairs of a positive semi-definite matrix, by Lanczos's method or LAPACK."""

import numpy as np
import scipy.linalg

from cs233fast._core.data.arrays import EPSILON, Floats
from cs233fast._core.parallel.blas import (
    blas_threads_for,
    blas_threads_to_factor,
    single_threaded_blas,
)
from cs233fast._kernels.linalg import lapack

_LEAST_LANCZOS_SIZE = 500
_SIZE_PER_STEP, _STEPS_PER_PAIR = 5, 5  # more steps would cost as much as a reduction does
_STEPS_PER_TEST = 8


def leading_eigenpairs(matrix: Floats, count: int, precision: float) -> tuple[Floats, Floats]:
    """Return the largest values, and a row for each. `precision` is that of the matrix itself."""
    size = len(matrix)
    few = size >= max(_LEAST_LANCZOS_SIZE, _SIZE_PER_STEP * _STEPS_PER_PAIR * count)
    if few and matrix.trace() > 0:
        with single_threaded_blas():
            found = _lanczos(matrix, count, precision)
            if found and _are_the_largest(matrix, *found):
                return found
    if 4 * count < size:
        span = size - count, size - 1
        with blas_threads_for(2 * size**3):
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=span, check_finite=False)
        if len(values) == count:  # LAPACK can come back short from a cluster of equal values
            return values[::-1], vectors.T[::-1]
    values, vectors = all_eigenpairs(matrix)
    return values[:count], vectors[:count]


def all_eigenpairs(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the values, largest first, and a row for each."""
    with blas_threads_to_factor(matrix):
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors.T[::-1]


def _lanczos(matrix: Floats, count: int, precision: float) -> tuple[Floats, Floats] | None:
    """Return eigenpairs that are likely to be the leading ones, if few steps find them."""
    n_steps, trace = len(matrix) // _SIZE_PER_STEP, float(matrix.trace())
    basis, (diagonal, off_diagonal) = np.empty((n_steps, len(matrix))), np.empty((2, n_steps))
    vector = np.random.default_rng(0).standard_normal(len(matrix))
    for step in range(n_steps):
        basis[step], known = vector / np.linalg.norm(vector), basis[: step + 1]
        vector = scipy.linalg.blas.dsymv(1 / trace, matrix.T, known[-1])
        diagonal[step] = vector @ known[-1]
        for _ in range(2):  # once leaves what has cancelled
            vector -= known @ vector @ known
        off_diagonal[step] = np.linalg.norm(vector)
        exhausted = off_diagonal[step] <= 2.0**-50 * diagonal[: step + 1].max()
        # SciPy 1.11 refuses a tridiagonal matrix of one entry.
        if len(known) >= max(count, 2) and (exhausted or step % _STEPS_PER_TEST == 0):
            span = len(known) - count, step
            values, ritz = scipy.linalg.eigh_tridiagonal(
                diagonal[: step + 1], off_diagonal[:step], select="i", select_range=span
            )
            # Beside one large column, the others' products are still precise on their own scale.
            allowed = max(precision * values[0], EPSILON * values[-1]) / 16
            if exhausted or off_diagonal[step] * np.abs(ritz[-1]).max() <= allowed:
                return trace * values[::-1], ritz.T[::-1] @ known
        if exhausted:
            break
    return None


def _are_the_largest(matrix: Floats, values: Floats, vectors: Floats) -> bool:
    """They are if `least value * I - deflated matrix` is positive definite."""
    deflated = vectors.T * values @ vectors
    deflated -= matrix
    deflated.flat[:: len(matrix) + 1] += values[-1]
    return lapack.factor(deflated.T)
