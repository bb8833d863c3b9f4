"""Features in coordinates that suit Newton's method, whatever their units.

Scaling columns changes only the penalty on each weight. Columns that are nearly dependent, or
more than the rows, are first rotated onto a basis of the rows, which changes nothing.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cs233fast._core.arrays import Array, Floats, converted
from cs233fast._core.blocks import checkpoint, row_blocks
from cs233fast._core.memory import require_memory
from cs233fast._core.samples import sample_median
from cs233fast._core.sparse import Sparse
from cs233fast._kernels.linalg import Cholesky, column_lengths, row_basis
from cs233fast._kernels.span import Span

_LEAST_PIVOT = 1e-4  # the share of a column's length that the columns before it must leave
_BLOCK_VALUES = 1 << 16


def centred(rows: Array) -> tuple[Floats, Floats]:
    """Return the rows about a central point, and that point. A free bias absorbs the move."""
    centre = sample_median(rows)
    moved = converted(rows, np.float64)
    moved -= centre
    return moved, centre


class Design(NamedTuple):
    """Scores are `rows @ v`, and the squared length of the weights is that of `v * units`."""

    rows: Floats  # or a SciPy array, which then has a sparse basis too
    units: Floats  # 0 for a free bias, which is the last column
    basis: Floats | None

    @classmethod
    def of(cls, features: Floats, free_bias: bool) -> "Design":
        require_memory(3 * features.nbytes, "The second-order solver's copies of X")
        checkpoint()
        scales, basis = _column_scales(features), None
        checkpoint()
        if not _is_well_conditioned(_scaled(features, scales, False)):
            basis = _basis_of(features)
            features = features @ basis
            scales = _column_scales(features)
        rows = _scaled(features, scales, free_bias)
        return cls(rows, np.append(1 / scales, [0.0] * free_bias), basis)

    @classmethod
    def of_sparse(cls, X: Sparse, bias_scale: float) -> "Design":
        """A rotation would fill the rows in, so the basis only leaves out the empty columns."""
        used = np.append(X.used_columns(), X.shape[1])
        require_memory(40 * len(used) ** 2, "The second-order solver's matrices", "Lower max_iter.")
        basis = scipy.sparse.csc_array((np.ones(len(used)), used, np.arange(len(used) + 1)))
        bias = scipy.sparse.csr_array(np.full((len(X), 1), bias_scale))
        rows = scipy.sparse.csr_array(scipy.sparse.hstack([X.matrix[:, used[:-1]], bias]))
        scales = _column_scales(abs(rows).max(axis=0).toarray().reshape(1, -1))
        rows.data /= scales[rows.indices]
        return cls(rows, 1 / scales, basis)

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


def as_dense(rows: Any) -> Floats:
    """Return some rows of a design as an array."""
    return np.asarray(rows.toarray() if scipy.sparse.issparse(rows) else rows)


def stacked(rows: Any, more: Floats) -> Any:
    if not scipy.sparse.issparse(rows):
        return np.concatenate([rows, more])
    return scipy.sparse.csr_array(scipy.sparse.vstack([rows, scipy.sparse.csr_array(more)]))


def normal_equations(rows: Floats, weights: Floats, penalties: Floats) -> Cholesky:
    """Factor `diag(penalties) + rows.T @ diag(weights) @ rows`."""
    matrix, roots, depth = np.diag(penalties), np.sqrt(weights)[:, np.newaxis], rows.shape[1]
    for block in row_blocks(len(weights), max(_BLOCK_VALUES // depth, 2 * depth)):
        checkpoint()
        scaled = as_dense(rows[block]) * roots[block]
        matrix += scaled.T @ scaled
    return Cholesky(matrix)


def _basis_of(rows: Floats) -> Floats:
    if len(rows) < rows.shape[1] and (span := Span.if_clear(rows, 1)):
        return span.lifted(np.eye(len(rows))).T
    noise = 2.0**-50 * max(rows.shape) ** 0.5 * column_lengths(rows)
    basis = row_basis(rows, noise.clip(1e-300), decorrelate=True)
    return basis if basis.size else np.eye(len(basis), 1)  # every row is zero


def _column_scales(features: Floats) -> Floats:
    """Return powers of two, by which division is exact."""
    largest = np.zeros(features.shape[1])
    for block in row_blocks(len(features), _BLOCK_VALUES // len(largest)):
        checkpoint()
        np.maximum(largest, np.abs(features[block]).max(axis=0), out=largest)
    return np.asarray(np.ldexp(1.0, np.maximum(np.frexp(largest)[1], -500)))


def _scaled(features: Floats, scales: Floats, with_ones: bool) -> Floats:
    rows = np.empty((len(features), len(scales) + with_ones))
    for block in row_blocks(len(rows), _BLOCK_VALUES // len(scales)):
        checkpoint()
        np.divide(features[block], scales, out=rows[block, : len(scales)])
        rows[block, len(scales) :] = 1
    return rows


def _is_well_conditioned(scaled: Floats) -> bool:
    if len(scaled) < scaled.shape[1]:
        return False
    factor = normal_equations(scaled, np.ones(len(scaled)), np.zeros(scaled.shape[1]))
    return factor.least_pivot() >= _LEAST_PIVOT
