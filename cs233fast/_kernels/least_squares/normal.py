"""Solve (X'X + alpha I) w = X'y by Cholesky factorisation, with iterative refinement."""

from functools import partial

import numpy as np

from cs233fast._core.data.arrays import EPSILON, Floats
from cs233fast._core.parallel.blas import blas_threads_for
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.least_squares import refinement
from cs233fast._kernels.least_squares.positive import positive_step
from cs233fast._kernels.least_squares.problem import Problem, Solution, intercepts
from cs233fast._kernels.linalg.factors import Cholesky, singular_values_from_gram
from cs233fast._kernels.linalg.integer_outer import grid_step
from cs233fast._kernels.linalg.moments import LEAST_SQUARES, gram_matrix, mean_and_scatter
from cs233fast._kernels.linear.design import Design

_MOST_CONDITION = {np.float32: 3e6, np.float64: 1e10}
_MOST_RIDING = 24  # targets


def solve_normal(
    problem: Problem, design: Design, dtype: type[np.floating], n_threads: int, advance: Advance
) -> Solution | None:
    """Return None if the normal equations, multiplied in `dtype`, are too coarse to refine."""
    n_features, alphas = problem.X.shape[1], problem.alphas
    if (found := _moments(design, dtype, n_threads, advance)) is None:
        return None
    (moments, crossed), squares = found, found[0].diagonal()[1:]
    offset, gram, right = np.zeros(n_features + len(alphas)), moments[1:, 1:], crossed[1:]
    if problem.fit_intercept:
        offset[:n_features], gram = mean_and_scatter(moments)
        offset[n_features:] = crossed[0] / moments[0, 0]
        right = right - np.outer(offset[:n_features], crossed[0])
    with blas_threads_for(n_features**3 / 6):
        factors = {alpha: Cholesky(gram, alpha) for alpha in np.unique(alphas)}
    # Correcting for the shift may have cancelled digits too.
    with np.errstate(over="ignore"):
        cancelled = (squares / (gram.diagonal() + alphas.min()).clip(1e-300)).max(initial=1)
        condition = cancelled * max(factor.condition() for factor in factors.values())
    if condition > _MOST_CONDITION[dtype]:
        return None

    def corrected(coef: Floats, gradient: Floats) -> Floats:
        if problem.positive:
            targets = zip(alphas, coef, gradient.T, strict=True)
            return np.array([positive_step(gram, *target) for target in targets])
        steps = np.empty(gradient.shape)
        for alpha, factor in factors.items():
            with blas_threads_for(n_features * gradient.size):
                steps[:, alphas == alpha] = factor.solve(gradient[:, alphas == alpha])
        return coef + steps.T

    coef = corrected(np.zeros((len(alphas), n_features)), right)
    n_passes, norms = 1, np.sqrt(squares)
    error, goal = condition * float(np.finfo(dtype).eps), 16 * EPSILON * condition**0.5
    goal = max(goal, refinement.FLOAT32_GOAL * (dtype is np.float32 and problem.X.dtype == dtype))
    while error > goal and n_passes <= refinement.MOST_STEPS:
        sums = refinement.residual_products(design, n_threads, coef, intercepts(coef, offset))
        if dtype is np.float32 and sums[1:][squares == 0].any():  # a whole column underflowed
            return None
        gradient = sums[1:] - np.outer(offset[:n_features], sums[0]) - coef.T * alphas
        earlier, coef = coef, corrected(coef, gradient)
        if problem.fit_intercept:  # the sums behind the means were rounded too
            offset[n_features:] += sums[0] / moments[0, 0]
        n_passes += 1
        error = refinement.error_left(coef - earlier, coef, norms, n_passes)
    if error > goal and dtype is np.float32:
        return None
    factor, used = next(iter(factors.values())), squares > 0
    intercept, rank = intercepts(coef, offset), int(used.sum())
    spectrum = partial(singular_values_from_gram, gram, rank, lambda: factor.upper() * used)
    return Solution(coef, intercept, spectrum, rank, n_passes)


def _moments(
    design: Design, dtype: type[np.floating], n_threads: int, advance: Advance
) -> tuple[Floats, Floats] | None:
    """Return the features' `gram_matrix` and their products with the targets, if none is lost."""
    width, targets = 1 + design.X.shape[1], design.targets
    # Targets ride along as further columns, but at a quadratic cost, and not as integers.
    if design.X.is_sparse or not (targets.shape[1] > _MOST_RIDING or grid_step(design, dtype)):
        whole = gram_matrix(design, n_threads, dtype, advance=advance)
        is_kept = _kept_every_column(whole, LEAST_SQUARES[dtype])
        return (whole[:width, :width], whole[:width, width:]) if is_kept else None
    moments = gram_matrix(
        design._replace(targets=np.empty((0, 0))), n_threads, dtype, advance=advance
    )
    with np.errstate(all="ignore"):
        crossed, squares = refinement.target_products(design, n_threads)
    faint = squares < LEAST_SQUARES[np.float64] * moments[0, 0]
    is_kept = bool(np.isfinite(squares).all()) and not targets[:, faint].any()
    is_kept = is_kept and _kept_every_column(moments, LEAST_SQUARES[dtype])
    return (moments, crossed) if is_kept else None


def _kept_every_column(moments: Floats, least: float) -> bool:
    """Return whether no column's squares have overflowed or underflowed."""
    squares = moments.diagonal()[1:]
    if not np.isfinite(moments).all() or ((squares > 0) & (squares < least * moments[0, 0])).any():
        return False
    return not moments[:, 1:][:, squares == 0].any()
