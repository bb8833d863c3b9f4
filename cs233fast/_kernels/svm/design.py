"""A change of basis for the second-order methods, so that units and offsets do no harm.

Scaling columns changes only the penalty on each weight. Columns that are nearly dependent, or
more than the rows, are first rotated onto a basis of the rows, which changes nothing. Far rows
(see `outliers`) are scaled down while that basis is chosen, or the others would look like noise.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.sparse import Sparse, table_of
from cs233fast._core.data.tables import Dense, Streamed, Table
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._kernels.linalg.factors import Cholesky, column_lengths, row_basis
from cs233fast._kernels.linalg.far_rows import bulk_centre
from cs233fast._kernels.linalg.moments import gram_matrix
from cs233fast._kernels.linalg.outer import mirror_upper
from cs233fast._kernels.linalg.span import Span
from cs233fast._kernels.linalg.sparse_outer import has_sparse_gram, upper_gram
from cs233fast._kernels.linear.blocks import CACHED_VALUES
from cs233fast._kernels.linear.cancellation import cancellation_error
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.svm.outliers import FAR, Reflection, bulk_scales, offset_sizes, row_sizes

MOST_FILLED_VALUES = 1 << 25  # of sparse rows that are made dense
_LEAST_PIVOT = 1e-4  # the share of a column's length that the columns before it must leave


class Outliers(NamedTuple):
    """What a design keeps if some of its rows are far."""

    X: Table
    bulk: Floats  # the largest ordinary value in each column of X
    cancelling: Floats  # the multipliers of the rows that were reflected, and 0 for the others
    sizes: Floats  # each row's largest ratio to the bulk, outside the reflection's pivot columns
    typical: Floats  # by column of the design: the magnitude of ordinary rows and cancelling terms
    ratio: float  # a bound on the ratio of the farthest row to the ordinary ones

    def refusal(self, multipliers: Floats, rows: Indices | None = None) -> ValueError:
        return cancellation_error(multipliers, row_sizes(self.X, self.bulk), rows)


class PreconditionedDesign(NamedTuple):
    """Scores are `rows @ v`, and the squared length of the weights is that of `v * units`."""

    rows: Floats  # or a SciPy array
    units: Floats  # the columns' scales; 0 for a free bias, which is the first column
    basis: Floats | None
    far: Outliers | None = None

    def coefficients(self, v: Floats) -> tuple[Floats, float]:
        """Return the weights in X's own coordinates, and the free bias or 0."""
        w, bias = (v * self.units)[self.units > 0], float(v[self.units == 0].sum())
        return w if self.basis is None else self.basis @ w, bias

    def coordinates(self, w: Floats) -> Floats:
        """Invert `coefficients`, for a design with no free bias."""
        return np.asarray((w if self.basis is None else w @ self.basis) / self.units)

    def realigned(self, multipliers: Floats, failed: bool = False) -> "PreconditionedDesign | None":
        """Return a design that reflects the far rows which cancel under these multipliers, if any.

        Those have a large term alpha * x in w. If the solver `failed`, its multipliers are not to
        be trusted, so the rows with the largest terms are taken, however small those are.
        """
        if self.far is None or not multipliers.any():
            return None
        shares = multipliers / multipliers.sum()
        terms = shares * self.far.sizes * (self.far.sizes > FAR**0.5)
        if not terms.max() > (0 if failed else FAR**0.5):
            return None
        huge = terms > max(terms.max() / FAR, not failed)
        cancelling = np.where(huge, shares, self.far.cancelling)
        return _of_far_rows(self.far.X, bool(self.units[0] == 0), self.far.bulk, cancelling)


def precondition(X: Table, free_bias: bool, max_norm: float) -> PreconditionedDesign:
    """Choose the basis. The weights will be at most `max_norm`; with 0, no row counts as far."""
    largest = _largest(X)
    bulk, off_centre = bulk_scales(X, largest, max_norm), None if free_bias else offset_sizes(X)
    # A rotation fills sparse rows in, so it is only for far rows and offsets, where it fits.
    if X.is_sparse and (X.size > MOST_FILLED_VALUES or (bulk is None and off_centre is None)):
        return _of_sparse_rows(X, largest, bulk, has_offsets=off_centre is not None)
    require_memory(24 * X.size, "The second-order solver's copies of X")
    X = Dense(X.dense())
    if bulk is not None or (off_centre is not None and off_centre.max() > FAR**0.5):
        bulk = largest.clip(2.0**-500) if bulk is None else bulk
        return _of_far_rows(X, free_bias, bulk, np.zeros(len(X)))
    if _is_well_conditioned(X, largest):
        return _scaled(X, largest, free_bias, None)
    basis = _basis_of(X.dense())
    rotated = Dense(X.dense() @ basis)
    return _scaled(rotated, _largest(rotated), free_bias, basis)


def about_centre(rows: Array, max_norm: float) -> tuple[PreconditionedDesign, Floats]:
    """Return a design with a free bias, and its origin. Far rows have no say in that."""
    X, centre = centred(rows)
    design = precondition(X, True, max_norm)
    if design.far is None or not (near := design.far.sizes <= FAR**0.5).any():
        return design, centre
    X, centre = centred(rows, near)
    return precondition(X, True, max_norm), centre


def centred(rows: Any, counted: Array | slice = slice(None)) -> tuple[Table, Floats]:
    """Return the rows about a central point of the `counted` ones, and that point."""
    if isinstance(rows, np.ndarray):
        X = Streamed(rows, rows.dtype).in_place()
        centre = bulk_centre(Dense(rows[counted]).sample().dense())
    else:  # only the columns that are mostly filled are moved
        X = table_of(rows)
        centre = X.sample_median()
    return Design(X, centre[np.newaxis]).table(constant=None), centre


def normal_equations(
    rows: Floats, roots: Floats, penalties: Floats, n_threads: int = 1
) -> Cholesky:
    """Factor `diag(penalties) + rows.T @ diag(roots**2) @ rows`."""
    matrix, X, width = np.diag(penalties), table_of(rows), rows.shape[1]
    if has_sparse_gram(X):
        matrix += upper_gram(Sparse.of(X), roots, n_threads)
        mirror_upper(matrix)
        return Cholesky(matrix)

    def work(block: slice) -> Floats:
        checkpoint()
        scaled = X.dense(block) * roots[block, np.newaxis]
        return np.asarray(scaled.T @ scaled)

    blocks = row_blocks(len(roots), max(CACHED_VALUES // width, 2 * width))
    run_blocks(work, blocks, n_threads, lambda part: np.add(matrix, part, out=matrix))
    return Cholesky(matrix)


def _of_sparse_rows(
    X: Table, largest: Floats, bulk: Floats | None, has_offsets: bool
) -> PreconditionedDesign:
    require_memory(40 * X.shape[1] ** 2, "The second-order solver's matrices", "Lower max_iter.")
    if bulk is not None:
        design, ones = _scaled(X, _halfway(largest, bulk), False, None), np.ones(len(X))
        ratio = FAR * row_sizes(X, bulk).max()
        return design._replace(far=Outliers(X, bulk, 0 * ones, ones, bulk * design.units, ratio))
    basis: Any = None
    if has_offsets:  # rotate only the columns that have no zeros to lose
        full = 2 * Sparse.of(X).column_counts() > len(X)
        same = scipy.sparse.csc_array(scipy.sparse.identity(X.shape[1]))
        rotation = scipy.sparse.csc_array(_basis_of(X.dense_columns(np.flatnonzero(full))))
        basis = scipy.sparse.hstack([same[:, ~full], same[:, full] @ rotation], format="csc")
        X = table_of((X.stored() @ basis).sorted_indices())
    return _scaled(X, _largest(X), False, basis)


def _of_far_rows(
    X: Table, free_bias: bool, bulk: Floats, cancelling: Floats
) -> PreconditionedDesign:
    """Reflect the cancelling rows into pivot columns, and find a basis for the other columns."""
    require_memory(48 * X.size, "The second-order solver's copies of X")
    rows, typical, pivots, _ = reflection = Reflection.of(X, bulk, cancelling)
    others = np.setdiff1d(np.arange(len(bulk), dtype=np.int64), pivots)
    rest, rest_bulk, basis = rows.take(others, axis=1), typical[others], None
    sizes = (np.abs(rest) / rest_bulk).max(axis=1, initial=1)
    if not free_bias and (off_centre := offset_sizes(X)) is not None:
        np.maximum(sizes, off_centre, out=sizes, where=cancelling == 0)
    # Scaled down, a far row stays in the span and cannot hide a dependence among the others.
    damped = rest / np.where(sizes > 1, sizes * FAR, 1)[:, np.newaxis]
    if len(others) and not _is_well_conditioned(Dense(damped), _largest(Dense(damped))):
        basis = _basis_of(damped)
        rest, rest_bulk = rest @ basis, _largest(Dense(damped @ basis))
    if pivots:
        axes = np.zeros((len(bulk), len(pivots) + rest.shape[1]))
        axes[pivots, np.arange(len(pivots), dtype=np.int64)] = 1
        axes[others, len(pivots) :] = np.eye(len(others)) if basis is None else basis
        basis = reflection.undone(axes)
    rotated = table_of(np.hstack([rows[:, pivots], rest]))
    typical = np.append(typical[pivots], rest_bulk).clip(2.0**-500)
    design = _scaled(rotated, _halfway(_largest(rotated), typical), free_bias, basis)
    typical = np.maximum(typical, cancelling @ np.abs(rotated.dense()))
    ratio = FAR * row_sizes(rotated, typical).max()
    typical = np.append([1.0] * free_bias, typical * design.units[free_bias:])
    return design._replace(far=Outliers(X, bulk, cancelling, sizes, typical, ratio))


def _scaled(X: Table, sizes: Floats, free_bias: bool, basis: Floats | None) -> PreconditionedDesign:
    design = _unit_design(X, sizes)
    rows = design.table(constant=1.0 if free_bias else None).stored()
    return PreconditionedDesign(rows, np.append([0.0] * free_bias, design.scales), basis)


def _unit_design(X: Table, sizes: Floats) -> Design:
    """Divide each column by the next power of two above its size, which is exact."""
    exponents = np.maximum(np.frexp(sizes)[1], -500)
    return Design(X, np.zeros((1, len(sizes))), np.ldexp(1.0, -exponents))


def _halfway(largest: Floats, bulk: Floats) -> Floats:
    """Between the far values and the others, the squares of both stay in range."""
    return np.sqrt(np.maximum(largest, bulk)) * np.sqrt(bulk)


def _largest(X: Table) -> Floats:
    return np.asarray(np.abs(X.column_ranges(1)).max(axis=0))


def _is_well_conditioned(X: Table, largest: Floats) -> bool:
    if len(X) < X.shape[1]:
        return False
    return Cholesky(gram_matrix(_unit_design(X, largest), 1)[1:, 1:]).least_pivot() >= _LEAST_PIVOT


def _basis_of(rows: Floats) -> Floats:
    if len(rows) < rows.shape[1] and (span := Span.if_clear(rows, 1)):
        return span.lifted(np.eye(len(rows))).T
    noise = 2.0**-50 * max(rows.shape) ** 0.5 * column_lengths(rows)
    basis = row_basis(rows, noise.clip(1e-300), decorrelate=True)
    return basis if basis.size else np.eye(len(basis), 1)  # every row is zero
