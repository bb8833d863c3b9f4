"""Least squares with an optional ridge, as accurate as QR.

The normal equations serve while they are well conditioned, refined against the rows themselves.
Otherwise the rows are reduced by blocked QR, and solved on a basis of what they span.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize

from cs233fast._core.arrays import EPSILON, Floats, Indices, Table, require_memory
from cs233fast._core.blocks import row_blocks
from cs233fast._core.progress import Advance
from cs233fast._core.samples import CENTRE_SAMPLE_ROWS, sample_median, sample_rows
from cs233fast._kernels.linalg import Cholesky, column_lengths, qr_triangle, row_basis
from cs233fast._kernels.moments import (
    LEAST_SQUARES,
    UNEVEN,
    about_the_mean,
    is_wide,
    products,
    triangle,
)
from cs233fast._kernels.residuals import residual_products
from cs233fast._kernels.rows import CACHED_VALUES, Rows

_MOST_CONDITION = {np.float32: 3e6, np.float64: 1e10}
_LEAST_TARGETS = 256  # in a group
_MOST_REFINEMENTS = 5
_SINGLE_GOAL = 1e-10  # a thousandth of what rounding X to float32 has already done
_FEWEST_SINGLE_COLUMNS = 400  # from here, float32 saves more than its refinement costs
_GRAM_WORK = 1 << 33  # products in one call to BLAS
_MOST_WIDE_CONDITION = 1e6


class Solution(NamedTuple):
    coef: Floats  # a row per target
    intercept: Floats
    root: Floats  # a matrix with the singular values of the centred X
    rank: int
    n_passes: int


class Problem(NamedTuple):
    X: Table
    Y: Floats
    weights: Floats | None
    alphas: Floats  # one for each target
    fit_intercept: bool
    positive: bool
    codes: Indices | None = None  # if given, Y has a line for each class, and these pick from it


def solve(problem: Problem, n_threads: int, advance: Advance) -> Solution:
    """Targets ride along as further columns, at a quadratic cost, so very many go in groups."""
    groups = row_blocks(len(problem.alphas), max(min(problem.X.shape), _LEAST_TARGETS))
    require_memory(
        32 * problem.X.shape[1] * len(problem.alphas), "The coefficients", "Use fewer targets."
    )
    parts = [
        _solve_group(
            problem._replace(Y=problem.Y[:, some], alphas=problem.alphas[some]), n_threads, advance
        )
        for some in groups
    ]
    coef, intercept, _, _, n_passes = zip(*parts, strict=True)
    return parts[0]._replace(
        coef=np.vstack(coef), intercept=np.concatenate(intercept), n_passes=max(n_passes)
    )


def _solve_group(problem: Problem, n_threads: int, advance: Advance) -> Solution:
    X, Y, weights, _, fit_intercept, _, codes = problem
    counted = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    sample = counted[sample_rows(len(counted), CENTRE_SAMPLE_ROWS)]
    if weights is not None and weights.max() > UNEVEN * weights[counted].min():
        # The centre must then be near the heavy rows, and QR must meet them first.
        counted = counted[np.argsort(-weights[counted], kind="stable")]
        sample = np.random.default_rng(0).choice(len(X), len(sample), p=weights / weights.sum())
    samples = X[sample], Y[sample if codes is None else codes[sample]]
    x_shift, y_shift = (sample_median(part) * fit_intercept for part in samples)
    rows = Rows(X, x_shift[np.newaxis], extra=np.ascontiguousarray(Y - y_shift))
    rows = rows if codes is None else rows._replace(groups=codes)
    rows = rows if weights is None else rows._replace(roots=np.sqrt(weights), chosen=counted)
    wide = is_wide(X, len(counted) - 1)
    found = _solve_wide(problem, rows) if wide else _solve_tall(problem, rows, n_threads, advance)
    if not np.isfinite(found.coef).all():
        raise ValueError("The coefficients overflow float64. Rescale the data.")
    return found._replace(intercept=found.intercept + (y_shift - found.coef @ x_shift))


def _intercepts(coef: Floats, offset: Floats) -> Floats:
    return offset[coef.shape[1] :] - coef @ offset[: coef.shape[1]]


def _solve_tall(problem: Problem, rows: Rows, n_threads: int, advance: Advance) -> Solution:
    X = problem.X
    # Without a ridge, singular values are reported, which refinement would not repair.
    single = X.dtype == np.float32 and X.shape[1] >= _FEWEST_SINGLE_COLUMNS and problem.alphas.all()
    for dtype in () if problem.positive else (np.float32, np.float64)[not single :]:
        if found := _solve_normal(problem, rows, dtype, n_threads, advance):
            return found
    upper = triangle(rows, n_threads, advance=advance)
    offset = upper[0, 1:] / upper[0, 0] * problem.fit_intercept
    root = upper[int(problem.fit_intercept) :, 1:]
    root = np.pad(root, [(0, int(len(root) < min(rows.n_rows, X.shape[1]))), (0, 0)])  # wide shards
    return _solve_root(problem, rows, root, offset)


def _solve_normal(
    problem: Problem, rows: Rows, dtype: type[np.floating], n_threads: int, advance: Advance
) -> Solution | None:
    """Return None if the normal equations, multiplied in `dtype`, are too coarse to refine."""
    depth, alphas = problem.X.shape[1], problem.alphas
    moments = products(rows, n_threads, dtype, advance=advance)
    if not _kept_every_column(rows, moments, LEAST_SQUARES[dtype]):
        return None
    offset, scatter = about_the_mean(moments)
    if not problem.fit_intercept:
        offset, scatter = np.zeros(len(offset)), moments[1:, 1:]
    gram, squares = scatter[:depth, :depth], moments.diagonal()[1 : depth + 1]
    factors = {alpha: Cholesky(gram + alpha * np.eye(depth)) for alpha in np.unique(alphas)}
    # Correcting for the shift may have cancelled digits too.
    with np.errstate(over="ignore"):
        cancelled = (squares / (gram.diagonal() + alphas.min()).clip(1e-300)).max(initial=1)
        condition = cancelled * max(factor.condition() for factor in factors.values())
    if condition > _MOST_CONDITION[dtype]:
        return None

    def correction(gradient: Floats) -> Floats:
        steps = np.empty(gradient.shape)
        for alpha, factor in factors.items():
            steps[:, alphas == alpha] = factor.solve(gradient[:, alphas == alpha])
        return steps.T

    coef, n_passes, lengths = correction(scatter[:depth, depth:]), 1, np.sqrt(squares)
    error, goal = condition * float(np.finfo(dtype).eps), 16 * EPSILON * condition**0.5
    goal = max(goal, _SINGLE_GOAL * (dtype is np.float32))
    while error > goal and n_passes <= _MOST_REFINEMENTS:
        slopes = residual_products(rows, n_threads, coef, _intercepts(coef, offset))
        step = correction(slopes[1:] - np.outer(offset[:depth], slopes[0]) - coef.T * alphas)
        coef = coef + step
        if problem.fit_intercept:  # the sums behind the means were rounded too
            offset[depth:] += slopes[0] / moments[0, 0]
        # Each pass shrinks the error by about the size of the first step.
        sizes = np.abs(step * lengths).max(axis=1) / np.abs(coef * lengths).max(axis=1).clip(1e-300)
        n_passes, error = n_passes + 1, sizes.max() ** (1 + 1 / n_passes)
    if error > goal and dtype is np.float32:
        return None
    factor = next(iter(factors.values()))
    root = factor.upper / factor.scales * (squares > 0)
    return Solution(coef, _intercepts(coef, offset), root, int((squares > 0).sum()), n_passes)


def _kept_every_column(rows: Rows, moments: Floats, least: float) -> bool:
    """Return whether no column's squares have overflowed or underflowed."""
    squares = moments.diagonal()[1:]
    if not np.isfinite(moments).all() or ((squares > 0) & (squares < least * moments[0, 0])).any():
        return False
    return not moments[:, 1:][:, squares == 0].any()


def _solve_wide(problem: Problem, rows: Rows) -> Solution:
    """With more columns than rows, the solution is a mix of the rows, found from their products."""
    require_memory(40 * rows.n_rows * rows.width, "Solving with more columns than rows")
    block, depth = rows.block(slice(0, rows.n_rows)), problem.X.shape[1]
    length = float(np.linalg.norm(block[:, 0]))
    ones, root = block[:, 0] / length, block[:, 1:]
    offset = ones @ root / length * problem.fit_intercept
    for some in row_blocks(len(root), CACHED_VALUES // rows.width):
        root[some] -= np.outer(block[some, 0], offset)
    features, targets, alphas = root[:, :depth], root[:, depth:], problem.alphas
    gram = np.zeros((len(root), len(root)))
    with np.errstate(over="ignore"):
        for columns in row_blocks(depth, max(_GRAM_WORK // gram.size, 256)):
            gram += features[:, columns] @ features[:, columns].T
    if problem.positive or np.ptp(alphas) or not LEAST_SQUARES[np.float64] < gram.trace() < np.inf:
        return _solve_root(problem, rows, root, offset)
    # Centring has emptied the direction of the ones, which the targets have none of either.
    filled = gram + np.outer(ones, ones) * (gram.diagonal().mean() * problem.fit_intercept)
    factor = Cholesky(filled + alphas[0] * np.eye(len(gram)))
    if factor.condition() > _MOST_WIDE_CONDITION or not filled.diagonal().all():
        return _solve_root(problem, rows, root, offset)
    mix = factor.solve(targets)
    coef = mix.T @ features
    coef += factor.solve(targets - features @ coef.T - alphas[0] * mix).T @ features
    small_root = factor.upper / factor.scales
    small_root -= np.outer(small_root @ ones, ones) * problem.fit_intercept
    return Solution(
        coef, _intercepts(coef, offset), small_root, len(gram) - problem.fit_intercept, 1
    )


def _solve_root(problem: Problem, rows: Rows, root: Floats, offset: Floats) -> Solution:
    """Solve on centred rows, or any with their products.

    A column depends on the others if they explain it to within rounding: that of the values as
    they were given, offset included, and that of the factorisation.
    """
    depth, alphas = problem.X.shape[1], problem.alphas
    features, targets = root[:, :depth], root[:, depth:]
    length = rows.n_rows**0.5 * (np.median(rows.roots[rows.chosen]) if len(rows.roots) else 1)
    lengths, levels = column_lengths(features), np.abs(rows.shifts[0] + offset[:depth]) * length
    noise = 2 * EPSILON * (levels + lengths * (4 + max(rows.n_rows, depth) ** 0.5))
    live = np.flatnonzero(lengths > noise)
    coef = np.zeros((len(alphas), depth))
    basis = np.empty((0, 0))
    if len(live):
        basis = row_basis(features[:, live], noise[live], decorrelate=False)
    rank = basis.shape[1]
    turned = rank < len(live) and not problem.positive
    reduced = features[:, live] @ basis if turned else features[:, live]
    for alpha in np.unique(alphas) if rank else ():
        some = np.flatnonzero(alphas == alpha)
        solution = _solve_full_rank(reduced, targets[:, some], alpha, problem.positive)
        coef[np.ix_(some, live)] = (basis @ solution if turned else solution).T
    return Solution(coef, _intercepts(coef, offset), features, rank, 1)


def _solve_full_rank(features: Floats, targets: Floats, alpha: float, positive: bool) -> Floats:
    width = features.shape[1]
    require_memory(32 * width**2 * (alpha > 0), "The ridge's own rows", "Use fewer columns.")
    stacked = np.vstack([features, np.sqrt(alpha) * np.eye(width)]) if alpha else features
    targets = np.pad(targets, [(0, len(stacked) - len(targets)), (0, 0)])
    units = column_lengths(stacked)
    stacked = stacked / units
    if positive:
        solved = [scipy.optimize.nnls(stacked, y, maxiter=30 * width)[0] for y in targets.T]
        return np.asarray((solved / units).T)
    order = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")  # heavy rows must come first
    upper = qr_triangle(np.hstack([stacked, targets])[order])[:width]
    with np.errstate(over="ignore"):
        return np.asarray(
            scipy.linalg.solve_triangular(upper[:, :width], upper[:, width:]) / units[:, np.newaxis]
        )
