"""Factorisations that do not care about the units of the columns."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from cs233fast._core.arrays import Floats
from cs233fast._core.blocks import checkpoint

_LEAST_JITTER = 2.0**-50
_LEAST_STACKED_PIVOT = 1e-5
_EQUAL_LOADINGS = 1e-9


class Cholesky:
    """The factor of a positive semi-definite matrix, scaled to a unit diagonal.

    That diagonal is raised by as little as lets it factor. This damps directions which rounding
    has erased, and leaves the fixed point of Newton's method or of refinement where it was.
    """

    def __init__(self, matrix: Floats) -> None:
        if not np.isfinite(matrix).all():
            raise ValueError("The sums of squares overflow float64. Rescale the data.")
        diagonal = matrix.diagonal()
        self.scales: Floats = 1 / np.sqrt(np.where(diagonal > 1e-300, diagonal, 1))
        scaled, jitter = matrix * self.scales * self.scales[:, np.newaxis], _LEAST_JITTER
        while True:
            scaled.flat[:: len(scaled) + 1] = 1 + jitter
            try:
                self.upper = np.linalg.cholesky(scaled).T  # unlike SciPy's, it releases the GIL
                self._norm = np.abs(scaled).sum(axis=0).max()
                return
            except np.linalg.LinAlgError:
                jitter *= 16

    def condition(self) -> float:
        """Estimate the condition number of the scaled matrix."""
        reciprocal, _ = scipy.linalg.lapack.dpocon(self.upper, self._norm)
        return 1 / max(float(reciprocal), 1e-300)

    def solve(self, right: Floats) -> Floats:
        solution, _ = scipy.linalg.lapack.dpotrs(self.upper, (right.T * self.scales).T)
        return np.asarray((solution.T * self.scales).T)

    def rough_solver(self) -> Callable[[Floats], Floats]:
        """Return a quicker `solve`, in float32, for many uses of a well-conditioned matrix."""
        inverse, scales = scipy.linalg.lapack.strtri(self.upper.astype(np.float32))[0], self.scales

        def solve(right: Floats) -> Floats:
            scaled = right * scales
            size = np.abs(scaled).max(initial=1e-300)
            half = scipy.linalg.blas.strmv(inverse, scaled / size, trans=True)
            return np.asarray(scipy.linalg.blas.strmv(inverse, half) * (size * scales))

        return solve


def stacked_solver(matrices: Floats) -> Callable[[Floats], Floats] | None:
    """Factor many small matrices in one call. Return None if any needs the care of `Cholesky`."""
    diagonals = np.einsum("kii->ki", matrices)
    if not (np.isfinite(matrices).all() and diagonals.min() > 1e-300):
        return None
    scales = 1 / np.sqrt(diagonals)[:, np.newaxis]
    try:
        lower = np.linalg.cholesky(matrices * scales * scales.transpose(0, 2, 1))
    except np.linalg.LinAlgError:
        return None
    if np.einsum("kii->ki", lower).min() < _LEAST_STACKED_PIVOT:
        return None
    halves = np.linalg.inv(lower) * scales
    return lambda rights: np.einsum("kij,ki->kj", halves, np.einsum("kij,kj->ki", halves, rights))


def qr_triangle(rows: Floats) -> Floats:
    """Return the R of a QR factorisation. NumPy's releases the GIL."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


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
            mixes = scipy.linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
            mixes[np.abs(mixes) * column_lengths(upper[:rank, :rank])[:, np.newaxis] < 1] = 0
            upper = np.hstack([np.eye(rank), mixes])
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
    negative = axes[np.arange(len(axes)), leaders] < 0
    return np.ascontiguousarray(np.where(negative[:, np.newaxis], -axes, axes))
