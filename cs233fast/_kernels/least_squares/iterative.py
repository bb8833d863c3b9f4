"""Sparse least squares by conjugate gradients on the normal equations (CGLS), centred implicitly.

See Björck, "Numerical Methods for Least Squares Problems", section 7.4. From zero and with no
preconditioner, the iterates stay in the span of the rows, and so reach the solution of least norm.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import inlined, kernel, reordered
from cs233fast._core.data.arrays import EPSILON, Floats, Floats1, Floats2
from cs233fast._core.data.entries import add_row, regrouped_product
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
_MOST_EVEN = 30  # a ratio within the diagonal of the normal equations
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
    # On wide rows most eigenvalues equal alpha, and scaling similar columns only spreads those.
    is_uneven = A.squares.max() + alphas > _MOST_EVEN * (A.squares.min() + alphas)
    helps = (alphas > 0) & (is_uneven | (len(weights) > len(A.squares)))
    for scaled in () if problem.positive else (helps, True)[: 1 + is_last]:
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
    factors = np.where(scaled, 1 / diagonal, A.squares > 0)
    residuals, least = np.ascontiguousarray(Y - A.times(coef)), np.linalg.norm(Y, axis=1)
    fixed = alphas[:, 0].copy(), factors, 1 / np.sqrt(diagonal), EPSILON / _COSINE * least
    state = _State(*fixed, coef, residuals, np.zeros(coef.shape), np.ones(len(Y)))
    for n_steps in range(budget):
        checkpoint()
        if not _turn(state, descent := np.ascontiguousarray(A.transposed_times(residuals))):
            return n_steps, True
        _step(state, descent, np.ascontiguousarray(A.times(state.directions)))
        advance(Y.shape[1])
    return budget, False


class _State(NamedTuple):
    """A row or an entry for each target."""

    alphas: Floats1
    factors: Floats2  # the preconditioner
    inverse_lengths: Floats2  # of the columns
    least_sizes: Floats1  # of the residuals, below which they are rounding
    coef: Floats2
    residuals: Floats2
    directions: Floats2
    rhos: Floats1


@kernel
def _turn(state: _State, descents: Floats2) -> bool:
    """Add the penalty's part to `descents`, and conjugate. Return whether any target goes on."""
    n_going = 0
    for k in range(len(descents)):
        descent, coef, direction = descents[k], state.coef[k], state.directions[k]
        alpha, factors, inverses = state.alphas[k], state.factors[k], state.inverse_lengths[k]
        size = math.sqrt(_squared_length(state.residuals[k], alpha, coef)) + state.least_sizes[k]
        n_large = 0
        for j in range(len(coef)):
            descent[j] -= alpha * coef[j]
            n_large += abs(descent[j] * inverses[j]) > _COSINE * size
        rho = _weighted_squares(factors, descent)
        share, state.rhos[k] = rho / max(state.rhos[k], 1e-300), rho
        for j in range(len(coef)):
            direction[j] = factors[j] * descent[j] + share * direction[j] if n_large else 0.0
        n_going += n_large > 0
    return n_going > 0


@kernel
def _step(state: _State, descents: Floats2, changes: Floats2) -> None:
    for k in range(len(descents)):
        curvature = _squared_length(changes[k], state.alphas[k], state.directions[k])
        length = regrouped_product(descents[k], state.directions[k]) / max(curvature, 1e-300)
        add_row(state.directions, k, length, state.coef[k])
        add_row(changes, k, -length, state.residuals[k])


@reordered
def _squared_length(residuals: Floats, alpha: float, coef: Floats) -> float:
    """That of the residuals with the ridge's rows beneath them."""
    total = regrouped_product(residuals, residuals)
    for j in range(len(coef)):
        total += _times(alpha, coef[j]) * coef[j]
    return total


@reordered
def _weighted_squares(weights: Floats, values: Floats) -> float:
    total = 0.0
    for j in range(len(values)):
        total += _times(weights[j], values[j]) * values[j]
    return total


@inlined
def _times(a: float, b: float) -> float:
    """Unlike its callers, this is not regrouped: a square alone could overflow."""
    return a * b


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
