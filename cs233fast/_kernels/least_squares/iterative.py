"""Sparse least squares by conjugate gradients on the normal equations (CGLS), centred implicitly.

See Björck, "Numerical Methods for Least Squares Problems", section 7.4. From zero and with no
preconditioner, the iterates stay in the span of the rows, and so reach the solution of least norm.
"""

from typing import Any

import numpy as np

from cs233fast._core.data.arrays import EPSILON, Floats
from cs233fast._core.data.tables import Dense
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.least_squares.problem import Problem, Solution
from cs233fast._kernels.linear.centred import Centred
from cs233fast._kernels.linear.columns import columns_of
from cs233fast._kernels.linear.spreads import counted_sample
from cs233fast._kernels.optimize.duality import Penalty
from cs233fast._kernels.optimize.quadratic import Intercept, Quadratic
from cs233fast._kernels.optimize.working_sets import minimise

MOST_ITERATIONS = 10_000
_COSINE = 1e-12  # of any column with the residuals, at a solution


def solve_iterative(
    problem: Problem, budget: int, is_last: bool, n_threads: int, advance: Advance
) -> Solution:
    """If this is the last method, scaled columns finish what the `budget` of iterations leaves."""
    used = problem.X.used_columns()
    if 0 < len(used) < problem.X.shape[1] / 2:  # as with hashed features: each step would read them
        narrow = problem._replace(X=problem.X.without_unused_columns())
        found = solve_iterative(narrow, budget, is_last, n_threads, advance)
        coef = np.zeros((len(found.coef), problem.X.shape[1]))
        coef[:, used] = found.coef
        return found._replace(coef=coef)
    weights = np.ones(len(problem.X)) if problem.weights is None else problem.weights
    A = Centred(problem.X, weights, problem.fit_intercept, len(problem.alphas), n_threads)
    Y = (problem.Y if problem.codes is None else problem.Y[problem.codes]).T
    levels = counted_sample(Dense(Y.T), weights).sample_median() * problem.fit_intercept
    Y = np.where(weights > 0, Y - levels[:, np.newaxis], 0)
    means = Y @ weights / weights.sum() * problem.fit_intercept
    Y = Y - means[:, np.newaxis]
    # Powers of two scale exactly, and keep the squares in range.
    units = np.ldexp(1.0, np.frexp(np.abs(Y).max(axis=1, keepdims=True))[1])
    Y, alphas = Y / units, problem.alphas[:, np.newaxis]
    coef, n_passes, converged = np.zeros((len(Y), problem.X.shape[1])), 0, False
    if problem.positive:
        coef, converged = _non_negative(A, Y, weights, problem, n_threads)
    for scaled in () if problem.positive else (alphas > 0, True)[: 1 + is_last]:
        if not converged:
            n_steps, converged = _cgls(A, Y * A.roots, alphas, scaled, coef, budget, advance)
            n_passes += n_steps
    coef *= units
    intercept = levels + (means - coef @ A.offsets) - coef @ A.design.shifts[0]
    return Solution(coef, intercept, lambda: np.empty(0), 0, max(n_passes, 1), None, converged)


def _cgls(
    A: Centred,
    Y: Floats,
    alphas: Floats,
    scaled: Any,
    coef: Floats,
    budget: int,
    advance: Advance,
) -> tuple[int, bool]:
    """Change `coef`, a row for each target. The `scaled` ones take Jacobi's preconditioner."""
    diagonal = np.where(A.squares > 0, A.squares + alphas, np.inf)
    factors, lengths = np.where(scaled, 1 / diagonal, A.squares > 0), np.sqrt(diagonal)
    residuals, least = Y - A.times(coef), EPSILON / _COSINE * _dots(Y, Y) ** 0.5
    direction, rho = np.zeros(coef.shape), np.ones((len(Y), 1))
    for n_steps in range(budget):
        checkpoint()
        descent = A.transposed_times(residuals) - alphas * coef
        size = np.sqrt(_dots(residuals, residuals) + _dots(alphas * coef, coef)) + least
        going = np.abs(descent / lengths).max(axis=1, keepdims=True) > _COSINE * size
        if not going.any():
            return n_steps, True
        preconditioned = factors * descent
        rho, before = _dots(descent, preconditioned), rho
        direction = (preconditioned + rho / before.clip(1e-300) * direction) * going
        change = A.times(direction)
        curvature = _dots(change, change) + _dots(alphas * direction, direction)
        length = _dots(descent, direction) / curvature.clip(1e-300)
        coef += length * direction
        residuals -= length * change
        advance(Y.shape[1])
    return budget, False


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", a, b)[:, np.newaxis])


def _non_negative(
    A: Centred, Y: Floats, weights: Floats, problem: Problem, n_threads: int
) -> tuple[Floats, bool]:
    intercept: Intercept = "free" if problem.fit_intercept else "none"
    quadratic, found = Quadratic(columns_of(A.design), weights, intercept, n_threads), []
    zeros = np.zeros(A.design.width)
    for y, alpha in zip(Y, problem.alphas, strict=True):
        quadratic.set_targets(y)
        penalty = Penalty(zeros, zeros + alpha, True)
        found.append(minimise(quadratic, penalty, zeros, lambda v: EPSILON * v, MOST_ITERATIONS))
    return np.array([each.params[1:] for each in found]), all(each.converged for each in found)
