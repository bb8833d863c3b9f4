"""The design matrix of the second-order methods, preconditioned so that units do not matter.

Scaling columns changes only the penalty on each weight. Columns that are nearly dependent, or
more than the rows, are first rotated onto a basis of the rows, which changes nothing. Far rows
(see `outliers`) are scaled down while that basis is chosen, or the others would look like noise.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Array, Floats, converted
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.blocks import checkpoint, row_blocks
from cs233fast._kernels.linalg.factors import Cholesky, column_lengths, row_basis
from cs233fast._kernels.linalg.span import Span
from cs233fast._kernels.svm.outliers import (
    FAR,
    Reflection,
    as_dense,
    bulk_centre,
    bulk_scales,
    offset_sizes,
    row_sizes,
)

_MOST_FILLED_VALUES = 1 << 25
_LEAST_PIVOT = 1e-4  # the share of a column's length that the columns before it must leave
_BLOCK_VALUES = 1 << 16


def centred(rows: Array) -> tuple[Floats, Floats]:
    """Return the rows about a central point, and that point. A free bias absorbs the move."""
    centre = bulk_centre(rows)
    moved = converted(rows, np.float64)
    moved -= centre
    return moved, centre


class FarRows(NamedTuple):
    """What a design keeps if some of its rows are far."""

    features: Any
    bulk: Floats  # of the features
    cancelling: Floats  # the multipliers of the rows that have axes of their own, and otherwise 0
    sizes: Floats  # of the rows, on the other axes
    typical: Floats  # for each of the design's columns, the size of the values that decide
    far_ratio: float  # a bound on the ratio of the farthest row to the ordinary ones


class PreconditionedDesign(NamedTuple):
    """Scores are `rows @ v`, and the squared length of the weights is that of `v * units`."""

    rows: Floats  # or a SciPy array
    units: Floats  # 0 for a free bias, which is the last column
    basis: Floats | None
    far: FarRows | None = None

    @classmethod
    def of(
        cls, features: Floats, free_bias: bool, max_norm: float = math.inf
    ) -> "PreconditionedDesign":
        """The weights will be at most `max_norm`. With 0, no row counts as far."""
        require_memory(3 * features.nbytes, "The second-order solver's copies of X")
        checkpoint()
        largest = _largest(features)
        bulk = bulk_scales(features, largest, max_norm)
        off_centre = None if free_bias else offset_sizes(features)
        if bulk is not None or (off_centre is not None and off_centre.max() > FAR**0.5):
            bulk = largest.clip(2.0**-500) if bulk is None else bulk
            return cls._of_far_rows(features, free_bias, bulk, np.zeros(len(features)))
        scales, basis = _powers_of_two(largest), None
        if not _is_well_conditioned(_scaled(features, scales, False)):
            basis = _basis_of(features)
            features = features @ basis
            scales = _powers_of_two(_largest(features))
        rows = _scaled(features, scales, free_bias)
        return cls(rows, np.append(1 / scales, [0.0] * free_bias), basis)

    @classmethod
    def about_centre(cls, rows: Array, max_norm: float) -> tuple["PreconditionedDesign", Floats]:
        """Return a design with a free bias, and its origin. Far rows have no say in that."""
        features, centre = centred(rows)
        design = cls.of(features, True, max_norm)
        if design.far is None or not (near := design.far.sizes <= FAR**0.5).any():
            return design, centre
        centre = bulk_centre(rows[near])
        return cls.of(np.subtract(rows, centre, out=features), True, max_norm), centre

    @classmethod
    def of_sparse(cls, features: Any, max_norm: float) -> "PreconditionedDesign":
        """A rotation fills the rows in, so it is only for far rows and offsets, where it fits."""
        (n_rows, n_features), largest, far, basis = features.shape, _largest(features), None, None
        bulk, offset = bulk_scales(features, largest, max_norm), offset_sizes(features) is not None
        if (offset or bulk is not None) and n_rows * n_features <= _MOST_FILLED_VALUES:
            return cls.of(features.toarray(), False, max_norm)
        require_memory(40 * n_features**2, "The second-order solver's matrices", "Lower max_iter.")
        if offset and bulk is None:
            basis = _basis_of_full_columns(features)
            features = scipy.sparse.csr_array(features @ basis)
            largest = _largest(features)
        scales = _powers_of_two(largest if bulk is None else np.sqrt(largest) * np.sqrt(bulk))
        if bulk is not None:
            ratio = FAR * row_sizes(features, bulk).max()
            far = FarRows(features, bulk, np.zeros(n_rows), np.ones(n_rows), bulk / scales, ratio)
        rows = features.copy()
        rows.data /= scales[rows.indices]
        return cls(rows, 1 / scales, basis, far)

    @classmethod
    def _of_far_rows(
        cls, features: Floats, free_bias: bool, bulk: Floats, cancelling: Floats
    ) -> "PreconditionedDesign":
        require_memory(6 * features.nbytes, "The second-order solver's copies of X")
        reflected = Reflection.of(features, bulk, cancelling)
        pivots = reflected.pivots
        others = np.setdiff1d(np.arange(len(bulk), dtype=np.int64), pivots)
        rest, rest_bulk, axes = reflected.rows[:, others], reflected.bulk[others], None
        sizes = row_sizes(rest, rest_bulk)
        if not free_bias and (off_centre := offset_sizes(features)) is not None:
            np.maximum(sizes, off_centre, out=sizes, where=cancelling == 0)
        # Scaled down, a far row stays in the span and cannot hide a dependence among the others.
        damped = rest / np.where(sizes > 1, sizes * FAR, 1)[:, np.newaxis]
        if len(others) and not _is_well_conditioned(damped / _powers_of_two(_largest(damped))):
            axes = _basis_of(damped)
            rest, rest_bulk = rest @ axes, _largest(damped @ axes)
        basis = axes
        if pivots:
            basis = np.zeros((len(bulk), len(pivots) + rest.shape[1]))
            basis[pivots, np.arange(len(pivots), dtype=np.int64)] = 1
            basis[others, len(pivots) :] = np.eye(len(others)) if axes is None else axes
            basis = reflected.undone(basis)
        rows = np.hstack([reflected.rows[:, pivots], rest])
        typical = np.append(reflected.bulk[pivots], rest_bulk).clip(2.0**-500)
        # Halfway between the far values and the others, the squares of both stay in range.
        scales = _powers_of_two(np.sqrt(np.maximum(_largest(rows), typical)) * np.sqrt(typical))
        np.maximum(typical, cancelling @ np.abs(rows), out=typical)
        far_ratio = FAR * row_sizes(rows, typical).max()
        typical = np.append(typical / scales, [1.0] * free_bias)
        far = FarRows(features, bulk, cancelling, sizes, typical, far_ratio)
        units = np.append(1 / scales, [0.0] * free_bias)
        return cls(_scaled(rows, scales, free_bias), units, basis, far)

    def realigned(self, multipliers: Floats, failed: bool = False) -> "PreconditionedDesign | None":
        """Return a design with axes for the far rows that cancel here, if any do.

        Their terms are huge. If the solver `failed`, it may not have seen that, so any will do.
        """
        if self.far is None or not multipliers.any():
            return None
        shares = multipliers / multipliers.sum()
        terms = shares * self.far.sizes * (self.far.sizes > FAR**0.5)
        if not terms.max() > (0 if failed else FAR**0.5):
            return None
        huge = terms > max(terms.max() / FAR, not failed)
        cancelling = np.where(huge, shares, self.far.cancelling)
        free_bias = bool(self.units[-1] == 0)
        return self._of_far_rows(self.far.features, free_bias, self.far.bulk, cancelling)

    @property
    def far_ratio(self) -> float:
        return 1.0 if self.far is None else self.far.far_ratio

    def penalties(self, C: float) -> Floats:
        """Return each coordinate's factor in `|w|^2 / C`."""
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(np.square(self.units / np.sqrt(C)).clip(max=1e150))

    def coefficients(self, v: Floats) -> tuple[Floats, float]:
        """Return the weights in the features' own coordinates, and the free bias or 0."""
        w, bias = (v * self.units)[self.units > 0], float(v[self.units == 0].sum())
        return w if self.basis is None else self.basis @ w, bias

    def coordinates(self, w: Floats) -> Floats:
        """Invert `coefficients`, for a design with no free bias."""
        return np.asarray((w if self.basis is None else w @ self.basis) / self.units)


def can_take_far_rows(features: Any) -> bool:
    """Return whether the normal equations of their design would be of a bearable size."""
    n_rows, n_features = features.shape
    dense = not scipy.sparse.issparse(features) or n_rows * n_features <= _MOST_FILLED_VALUES
    return bool((min(n_rows, n_features) if dense else n_features) ** 2 <= _MOST_FILLED_VALUES)


def stacked(rows: Any, more: Floats) -> Any:
    if not scipy.sparse.issparse(rows):
        return np.concatenate([rows, more])
    return scipy.sparse.csr_array(scipy.sparse.vstack([rows, scipy.sparse.csr_array(more)]))


def normal_equations(rows: Floats, roots: Floats, penalties: Floats) -> Cholesky:
    """Factor `diag(penalties) + rows.T @ diag(roots**2) @ rows`."""
    matrix, n_features = np.diag(penalties), rows.shape[1]
    for block in row_blocks(len(roots), max(_BLOCK_VALUES // n_features, 2 * n_features)):
        checkpoint()
        scaled = as_dense(rows[block]) * roots[block, np.newaxis]
        matrix += scaled.T @ scaled
    return Cholesky(matrix)


def _basis_of(rows: Floats) -> Floats:
    if len(rows) < rows.shape[1] and (span := Span.if_clear(rows, 1)):
        return span.lifted(np.eye(len(rows))).T
    noise = 2.0**-50 * max(rows.shape) ** 0.5 * column_lengths(rows)
    basis = row_basis(rows, noise.clip(1e-300), decorrelate=True)
    return basis if basis.size else np.eye(len(basis), 1)  # every row is zero


def _basis_of_full_columns(features: Any) -> Any:
    """Return a sparse basis that rotates only the columns which have no zeros to lose."""
    n_rows, n_features = features.shape
    full = 2 * np.bincount(features.indices, minlength=n_features) > n_rows
    same = scipy.sparse.csc_array(scipy.sparse.identity(n_features))
    rotation = scipy.sparse.csc_array(_basis_of(features[:, full].toarray()))
    return scipy.sparse.hstack([same[:, ~full], same[:, full] @ rotation], format="csc")


def _largest(features: Any) -> Floats:
    if scipy.sparse.issparse(features):
        return np.asarray(abs(features).max(axis=0).toarray().ravel())
    largest = np.zeros(features.shape[1])
    for block in row_blocks(len(features), _BLOCK_VALUES // len(largest)):
        checkpoint()
        np.maximum(largest, np.abs(features[block]).max(axis=0), out=largest)
    return largest


def _powers_of_two(sizes: Floats) -> Floats:
    """Return the next ones above, by which division is exact."""
    return np.asarray(np.ldexp(1.0, np.maximum(np.frexp(sizes)[1], -500)))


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
