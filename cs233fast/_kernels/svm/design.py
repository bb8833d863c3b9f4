"""Features in coordinates that suit Newton's method, whatever their units.

Scaling columns changes only the penalty on each weight. Columns that are nearly dependent, or
more than the rows, are first rotated onto a basis of the rows, which changes nothing.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from cs233fast._core.arrays import Array, Floats, require_memory, sample_median
from cs233fast._core.blocks import checkpoint, row_blocks

_LEAST_PIVOT = 1e-4  # the share of a column's length that the columns before it must leave
_BLOCK_VALUES = 1 << 16
_LEAST_JITTER = 2.0**-50


def centred(rows: Array) -> tuple[Floats, Floats]:
    """Return the rows about a central point, and that point. A free bias absorbs the move."""
    centre = sample_median(rows)
    return rows - centre, centre


class Design(NamedTuple):
    """Scores are `rows @ v`, and the squared length of the weights is that of `v * units`."""

    rows: Floats
    units: Floats  # 0 for a free bias, which is the last column
    basis: Floats | None

    @classmethod
    def of(cls, features: Floats, free_bias: bool) -> "Design":
        require_memory(3 * features.nbytes, "The second-order solver's copies of X")
        scales = _column_scales(features)
        basis = None if _is_well_conditioned(features / scales) else _row_basis(features, scales)
        if basis is not None:
            features = features @ basis
            scales = _column_scales(features)
        rows = np.ones((len(features), len(scales) + free_bias))
        np.divide(features, scales, out=rows[:, : len(scales)])
        return cls(rows, np.append(1 / scales, [0.0] * free_bias), basis)

    def penalties(self, C: float) -> Floats:
        """Return each coordinate's factor in `|w|^2 / C`."""
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(np.square(self.units / np.sqrt(C)).clip(max=1e150))

    def plane(self, v: Floats) -> tuple[Floats, float]:
        """Return the weights in the features' own coordinates, and the free bias or 0."""
        w, bias = (v * self.units)[self.units > 0], float(v[self.units == 0].sum())
        return w if self.basis is None else self.basis @ w, bias

    def coordinates(self, w: Floats) -> Floats:
        """Invert `plane`, for a design with no free bias."""
        return np.asarray((w if self.basis is None else w @ self.basis) / self.units)


class NormalEquations:
    """The factored matrix `diag(penalties) + rows.T @ diag(weights) @ rows`.

    Its diagonal is raised by as little as lets it factor. That damps directions which rounding has
    erased, and leaves the fixed point of Newton's method where it was.
    """

    def __init__(self, rows: Floats, weights: Floats, penalties: Floats) -> None:
        matrix, roots = np.diag(penalties), np.sqrt(weights)[:, np.newaxis]
        depth = rows.shape[1]
        for block in row_blocks(len(rows), max(_BLOCK_VALUES // depth, 2 * depth)):
            checkpoint()
            scaled = rows[block] * roots[block]
            matrix += scaled.T @ scaled
        self._scales = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
        matrix *= self._scales
        matrix *= self._scales[:, np.newaxis]
        jitter = _LEAST_JITTER
        while (factor := _cholesky(matrix + jitter * np.eye(depth))) is None:
            if jitter > 1:
                raise ValueError("The SVM's equations overflow float64. Rescale X or C.")
            jitter *= 16
        self._factor = factor

    def solve(self, right: Floats) -> Floats:
        solution, _ = scipy.linalg.lapack.dpotrs(self._factor.T, right * self._scales, lower=False)
        return np.asarray(solution * self._scales)


def _cholesky(matrix: Floats) -> Array | None:
    try:
        return np.linalg.cholesky(matrix)  # unlike SciPy's, it releases the GIL
    except np.linalg.LinAlgError:
        return None


def _column_scales(features: Floats) -> Floats:
    """Return powers of two, by which division is exact."""
    largest = np.maximum(features.max(axis=0), -features.min(axis=0))
    return np.asarray(np.ldexp(1.0, np.maximum(np.frexp(largest)[1], -500)))


def _is_well_conditioned(scaled: Floats) -> bool:
    if len(scaled) < scaled.shape[1]:
        return False
    gram = scaled.T @ scaled
    gram[np.diag_indices_from(gram)] += gram.diagonal() == 0  # a column of zeros does no harm
    factor = _cholesky(gram)
    return factor is not None and bool(
        (factor.diagonal() >= _LEAST_PIVOT * np.sqrt(gram.diagonal())).all()
    )


def _row_basis(features: Floats, scales: Floats) -> Floats:
    """Return orthonormal axes for the rows, along which the columns are far from dependent.

    The rank is judged on scaled columns. The second factorisation sorts and pivots, so that
    columns in small units keep their digits beside large ones.
    """
    triangle = np.linalg.qr(features / scales, mode="r")
    checkpoint()
    triangle, columns = scipy.linalg.qr(triangle, mode="r", pivoting=True, check_finite=False)
    pivots = np.abs(triangle.diagonal())
    rank = np.count_nonzero(pivots > 2.0**-50 * np.sqrt(max(features.shape)) * pivots[0])
    spanning = triangle[: max(rank, 1)].T * scales[columns, np.newaxis]
    order = np.argsort(-np.abs(spanning).max(axis=1), kind="stable")
    checkpoint()
    axes = scipy.linalg.qr(spanning[order], mode="economic", pivoting=True, check_finite=False)[0]
    basis = np.empty(axes.shape)
    basis[columns[order]] = axes
    return basis
