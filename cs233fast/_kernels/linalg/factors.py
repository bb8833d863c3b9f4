"""Factorisations that do not care about the units of the columns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dgejsv

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import (
    Array,
    Floats,
    Floats1,
    FrozenFloats2,
    Working2,
    clean,
    frozen,
)
from cs233fast._core.data.entries import sum_of_magnitudes
from cs233fast._core.parallel.blas import (
    blas_threads_for,
    blas_threads_to_factor,
    blas_threads_unless_tiny,
)
from cs233fast._core.parallel.blocks import checkpoint, row_blocks
from cs233fast._kernels.linalg import lapack

_LEAST_JITTER = 2.0**-50
_EQUAL_LOADINGS = 1e-9
_GRADED = 1e6  # a ratio of column lengths at which the ordinary SVD loses small components
_MOST_SPREAD = 1e6  # of a Gram matrix's eigenvalues, for the least to have ten digits
_SCALED_VALUES = 1 << 22  # at a time
_ROUTINES: dict[type, Any] = {
    dtype: scipy.linalg.get_lapack_funcs(("pocon", "potrs"), dtype=dtype)
    for dtype in (np.float32, np.float64)
}


class Cholesky:
    """The factor of a positive semi-definite matrix, scaled to a unit diagonal.

    That diagonal is raised by as little as lets it factor. This damps directions which rounding
    has erased, and leaves the fixed point of Newton's method or of refinement where it was.
    """

    def __init__(
        self, matrix: Floats, ridge: float = 0.0, dtype: type[np.floating] = np.float64
    ) -> None:
        """`ridge` is added to the diagonal. A matrix of float32 products needs no finer `dtype`."""
        diagonal, jitter = matrix.diagonal() + ridge, _LEAST_JITTER
        self.scales: Floats = 1 / np.sqrt(np.where(diagonal > 1e-300, diagonal, 1))
        self._lower: Array = np.empty(matrix.shape, dtype, "F")
        self._estimate, self._substitute = _ROUTINES[dtype]
        while True:
            self._norm = 0.0
            for rows in row_blocks(len(matrix), _SCALED_VALUES // max(len(matrix), 1)):
                some = frozen(clean(matrix[rows], np.float64))
                norm = _scale_rows(some, rows.start, self.scales, 1 + jitter, self._lower.T[rows])
                if not math.isfinite(norm + diagonal[rows].max()):
                    raise ValueError("The sums of squares overflow float64. Rescale the data.")
                self._norm = max(self._norm, norm)
            if lapack.factor(self._lower):
                return
            jitter = max(16 * jitter, float(np.finfo(dtype).eps))

    def least_pivot(self) -> float:
        return float(self._lower.diagonal().min())

    def upper(self) -> Floats:
        """Return the upper triangle U for which `U.T @ U` is the matrix."""
        return np.triu(self._lower.T) / self.scales

    def condition(self) -> float:
        """Estimate the condition number of the scaled matrix.

        LAPACK's probes can miss a sparse near-null vector, such as a repeated row leaves.
        """
        reciprocal, _ = self._estimate(self._lower, self._norm, "L")
        return 1 / max(min(float(reciprocal), self.least_pivot() ** 2 / self._norm), 1e-300)

    def solve(self, right: Floats) -> Floats:
        if right.ndim == 1 and self._lower.dtype == np.float64:
            return np.asarray(
                self._substitute(self._lower, right * self.scales, 1)[0] * self.scales
            )
        scaled, sizes = (right.T * self.scales).T, 1.0
        if self._lower.dtype == np.float32:  # whose range is narrow
            sizes = np.abs(scaled).max(axis=0, initial=1e-300)
            scaled /= sizes
        solution, _ = self._substitute(self._lower, scaled, lower=True)
        return np.asarray((solution.T * self.scales).T * sizes)

    def inverse(self, dtype: type[np.floating]) -> Array:
        """Return the inverse of the scaled factor, in the lower triangle."""
        inverse = self._lower.astype(dtype)
        lapack.invert(inverse)
        return inverse


@kernel
def _scale_rows(
    rows: FrozenFloats2, first: int, scales: Floats1, diagonal: float, scaled: Working2
) -> float:
    """Return the largest sum of magnitudes in a scaled row, or infinity if any is NaN."""
    norm = 0.0
    for i in range(len(rows)):
        row, line, scale = rows[i], scaled[i], scales[first + i]
        for j in range(len(row)):
            line[j] = row[j] * scales[j] * scale
        line[first + i] = diagonal
        total = sum_of_magnitudes(line)
        norm = max(norm, total) if total == total else math.inf
    return norm


def product(left: Floats, right: Floats) -> Floats:
    """Return `left @ right`, outside any other context from `blas`."""
    with blas_threads_unless_tiny(left.size * right.size / max(len(right), 1)):
        return left @ right


def qr_triangle(rows: Floats) -> Floats:
    """Return the R of a QR factorisation. NumPy's releases the GIL."""
    with blas_threads_for(rows.size * min(rows.shape)):
        return np.asarray(np.linalg.qr(rows, mode="r"))


def singular_values(rows: Floats) -> Floats:
    """SciPy's threads are still spinning from the factorisation, and would stall NumPy's."""
    with blas_threads_to_factor(rows):
        return np.asarray(scipy.linalg.svdvals(rows, check_finite=False))


def singular_values_from_gram(gram: Floats, rank: int, rows: Callable[[], Floats]) -> Floats:
    """Its eigenvalues are several times quicker, and serve unless they spread too far."""
    lengths = np.sort(gram.diagonal())[::-1][:rank]
    if not rank or lengths[-1] * _MOST_SPREAD >= lengths[0]:
        with blas_threads_to_factor(gram):
            squares = scipy.linalg.eigvalsh(gram, check_finite=False, driver="evd")[::-1][:rank]
        if not rank or squares[-1] * _MOST_SPREAD >= squares[0]:
            return np.pad(np.sqrt(squares), (0, len(gram) - rank))
    return singular_values(rows())


def is_graded(lengths: Floats) -> bool:
    return bool(lengths.max() > _GRADED * lengths[lengths > 0].min(initial=np.inf))


def graded_svd(rows: Floats) -> tuple[Floats, Floats]:
    """Return singular values and a right vector for each. Small columns keep their digits."""
    lengths = column_lengths(rows)
    with blas_threads_to_factor(rows):
        if is_graded(lengths) and len(rows) == rows.shape[1]:  # by Jacobi's method
            values, _, vectors, work, *_ = dgejsv(rows, joba=0, jobu=3, jobv=0, jobr=0, jobp=0)
            return values * (work[0] / work[1]), vectors.T
        if is_graded(lengths) and lengths.max() > _GRADED * np.quantile(lengths[lengths > 0], 0.25):
            # It is slow on wide rows, so only a minority of long columns earns it.
            values, vectors, _, work, *_ = dgejsv(rows.T, joba=2, jobu=0, jobv=3, jobr=0, jobp=1)
            return values * (work[0] / work[1]), vectors.T
        order = np.argsort(-lengths, kind="stable")
        _, values, vectors = np.linalg.svd(rows[:, order], full_matrices=False)
        return values, vectors[:, np.argsort(order)]


def row_graded_svd(rows: Floats) -> tuple[Floats, Floats]:
    """The same for a tall matrix, whose small rows keep their digits too."""
    with blas_threads_to_factor(rows):
        values, _, vectors, work, *_ = dgejsv(rows, joba=2, jobu=3, jobv=0, jobr=0, jobp=1)
    return values * (work[0] / work[1]), vectors.T


def row_basis(rows: Floats, noise: Floats, decorrelate: bool) -> Floats:
    """Return orthonormal axes for the rows: along which the columns are far from dependent if
    `decorrelate`, and otherwise mixing only the columns that depend on each other.

    A column is dependent if the others explain all but `noise` of its length. The second
    factorisation sorts and pivots, so that small columns keep their digits beside large ones.
    """
    scaled = rows / noise
    scaled = qr_triangle(scaled) if len(rows) > rows.shape[1] else scaled
    checkpoint()
    upper, columns = scipy.linalg.qr(scaled, mode="r", pivoting=True, check_finite=False)
    rank = int((np.abs(upper.diagonal()) > 1).sum())
    basis = np.zeros((rows.shape[1], rank))
    if rank:
        if not decorrelate:
            coef = scipy.linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
            coef[np.abs(coef) * column_lengths(upper[:rank, :rank])[:, np.newaxis] < 1] = 0
            upper = np.hstack([np.eye(rank), coef])
        spanning = upper[:rank].T * noise[columns, np.newaxis]
        order = np.argsort(-np.abs(spanning).max(axis=1), kind="stable")
        checkpoint()
        axes = scipy.linalg.qr(spanning[order], mode="economic", pivoting=True, check_finite=False)
        basis[columns[order]] = axes[0]
    return basis


def column_lengths(rows: Floats) -> Floats:
    """Return each column's length, without overflow or underflow."""
    largest = np.abs(rows).max(axis=0, initial=1e-300)
    return np.asarray(np.linalg.norm(rows / largest, axis=0) * largest)


def with_fixed_signs(axes: Floats) -> Floats:
    """Flip rows so that each one's largest entry is positive: the first, of those that tie."""
    sizes = np.abs(axes)
    leaders = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - _EQUAL_LOADINGS)).argmax(axis=1)
    negative = axes[np.arange(len(axes), dtype=np.int64), leaders] < 0
    return np.ascontiguousarray(np.where(negative[:, np.newaxis], -axes, axes))
