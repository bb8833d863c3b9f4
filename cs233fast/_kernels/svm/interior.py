"""The hinge loss by Mehrotra's interior-point method, whose pace does not depend on scale or C.

It minimises `penalties @ v**2 / 2 + weights @ deficits`, where each row's margin is
`1 + surplus - deficit`. A row's multiplier is its weight times a share between 0 and 1. The
weights v are unknowns of their own: summed from the multipliers, they could cancel to nothing.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from cs233fast._core.compile.jit import kernel, reordered
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2
from cs233fast._kernels.svm.design import normal_equations
from cs233fast._kernels.svm.outliers import as_dense, row_sizes

MOST_ITERATIONS = 300
_GOAL = 1e-14  # the duality gap over the objective
_MOST_SLACK = 1e300
_PATIENCE = 4  # iterations in which a gap near rounding level fails to halve
# The rows of a state, or of a direction. A share and its rest add up to 1.
_SHARE, _REST, _SURPLUS, _DEFICIT = range(4)


class Hinge(NamedTuple):
    rows: Floats
    signs: Floats
    weights: Floats
    penalties: Floats
    reach: float = 1.0  # how many times the farthest row exceeds the ordinary ones

    def among(self, some: Array) -> "Hinge":
        return Hinge(self.rows[some], self.signs[some], self.weights[some], *self[3:])


class Fit(NamedTuple):
    v: Floats
    multipliers: Floats
    n_iter: int
    # How far the multipliers are from adding up to v, relative to their total. With far rows, whose
    # margins are no guide, it is also at least the duality gap over the objective.
    imbalance: float


def work_estimate(n_rows: int, depth: int) -> float:
    """Return roughly the nanoseconds that `minimise` takes."""
    return 30 * (1.5e5 + n_rows * (40 + 3 * depth + depth**2 / 35) + depth**3 / 60)


def minimise(
    problem: Hinge,
    tol: float,
    max_iter: int = MOST_ITERATIONS,
    *,
    until_separated: bool = False,
    give: float = 0.0,
) -> Fit:
    """Return the optimum. Rows more than `tol` from their margin get a share of 0 or 1.

    With `give`, a row's margin may fall short by that much per unit of share, at a squared cost.
    """
    rows, signs, weights, penalties, reach = problem
    if not weights.all():
        some, multipliers = weights > 0, np.zeros(len(weights))
        fit = minimise(problem.among(some), tol, max_iter, give=give)
        multipliers[some] = fit.multipliers
        return fit._replace(multipliers=multipliers)
    # Every row's weighted products start equal and are kept so. Light rows then converge last.
    # The slacks start as large as they may end: from smaller ones, the method stalls.
    v, state = np.zeros(len(penalties)), np.full((4, len(signs)), 0.5)
    state[_SURPLUS] = (reach * (weights.max() / weights)).clip(max=_MOST_SLACK)
    state[_DEFICIT] = state[_SURPLUS] + 1
    direction, scratch = np.empty_like(state), np.empty((2, len(signs)))
    least_gap, n_iter, n_stalled = math.inf, 0, 0
    goal = min(max(tol / 30, 1e-12) ** 2, _GOAL)  # a margin may be off by the root of the gap
    unevenness, root_weights = weights.mean() / weights.min(), np.sqrt(weights)
    passable: tuple[Floats, Floats, Floats, float] | None = None  # the last point within `tol`
    while True:
        margins = signs * (rows @ v) + give * state[_SHARE]
        gap = _complementarity(weights, state, state, 0.0)
        losses = state[_DEFICIT] + give / 2 * np.square(state[_SHARE]) if give else state[_DEFICIT]
        relative_gap = gap / (v @ (penalties * v) / 2 + weights @ losses + 1e-300)
        if (close := relative_gap * unevenness <= (tol / 4) ** 2 < math.inf) or passable:
            balanced = np.abs(_imbalances(problem, v, state[_SHARE])).max() <= tol
            if passable and not balanced:  # rounding has begun to steer the steps
                v, state, margins, relative_gap = passable
                break
            passable = (v, state, margins, relative_gap) if close and balanced else passable
        n_stalled = n_stalled + 1 if least_gap / 2 < relative_gap < 1e-9 / unevenness else 0
        least_gap = min(least_gap, relative_gap)
        finished = relative_gap * unevenness <= goal or n_stalled == _PATIENCE or n_iter == max_iter
        if finished or gap < 1e-280 or (until_separated and margins.min() > 0.5):
            break
        # Stiffness is the change of share for a unit of margin. A far row's would underflow.
        softness = state[_DEFICIT] / state[_REST] + give
        roots = np.sqrt(state[_SHARE]) / np.sqrt(state[_SURPLUS] + softness * state[_SHARE])
        equations = normal_equations(rows, root_weights * roots, penalties)
        direction[:], target, length = 0, 0.0, 0.0
        for predicted in (False, True):
            if predicted:
                reached = _complementarity(weights, state, direction, min(length, 1.0))
                target = (reached / gap) ** 3 * gap / (2 * len(weights))
            _aim(signs, weights, state, direction, margins, roots, target, scratch)
            step = equations.solve(scratch[1] @ rows - penalties * v)
            length = _follow(signs, state, direction, roots, scratch[0], rows @ step)
        length = min(0.99 * length, 1.0)
        v, state, n_iter = v + length * step, state + length * direction, n_iter + 1
    clear = min(math.sqrt(relative_gap * unevenness), tol / 4)
    shares = np.where(state[_SHARE] < 0.5, state[_SHARE], 1 - state[_REST])
    outside = (margins > 1 + clear) & (state[_SHARE] < 0.5)
    if reach > 1:  # a far row's share may be tiny, and its margin huge, while it holds v in place
        outside &= weights * shares * row_sizes(rows, _totals(problem, shares), 0) <= clear
    shares[outside] = 0
    shares[(margins < 1 - clear) & (state[_SHARE] > 0.5)] = 1
    shares, imbalance = _rebalance(problem, v, shares)
    if reach > 1:
        residuals = np.abs((1 - margins) + (state[_SURPLUS] - state[_DEFICIT]))
        infeasibility = (residuals / (1 + abs(rows) @ np.abs(v))).max()
        imbalance = max(imbalance, relative_gap * unevenness, infeasibility)
    return Fit(v, weights * shares, n_iter, imbalance)


def minimise_squares(problem: Hinge, tol: float, max_iter: int) -> Fit:
    """Minimise with `weights @ deficits**2` for the loss.

    A multiplier is then twice its weighted deficit, and no row's loss exceeds the total at v = 0.
    That bounds the shares, and the deficits proper stay 0.
    """
    weights = problem.weights
    most_deficit = 2 * math.sqrt(weights.sum() / weights[weights > 0].min())
    return minimise(
        problem._replace(weights=2 * most_deficit * weights), tol, max_iter, give=most_deficit
    )


def _imbalances(problem: Hinge, v: Floats, shares: Floats) -> Floats:
    rows, signs, weights, penalties, _ = problem
    return (penalties * v - (signs * weights * shares) @ rows) / _totals(problem, shares)


def _totals(problem: Hinge, shares: Floats) -> Floats:
    """Return what each coordinate's imbalance is measured against.

    With far rows, a column's largest value says nothing. The measure is then the size of the terms,
    plus the imbalance that would add about the objective to the duality gap.
    """
    rows, _, weights, penalties, reach = problem
    total = weights @ shares + 1e-300
    if reach == 1:
        return np.full(len(penalties), total)
    return np.asarray((weights * shares) @ abs(rows) + np.sqrt(penalties * total) + 1e-300)


def _rebalance(problem: Hinge, v: Floats, shares: Floats) -> tuple[Floats, float]:
    """Adjust the shares between 0 and 1 for the rounding in the last steps, if that helps."""
    (rows, signs, weights, _, _), residual = problem, partial(_imbalances, problem, v)
    before, free = residual(shares), np.flatnonzero((shares > 0) & (shares < 1))
    if np.abs(before).max() <= _GOAL or not len(free):
        return shares, float(np.abs(before).max())
    room, adjusted = shares[free] * (1 - shares[free]), shares.copy()
    effects = as_dense(rows[free]).T * (signs[free] * weights[free] * room)
    effects /= _totals(problem, shares)[:, np.newaxis]
    moves = scipy.linalg.lstsq(effects, before, cond=1e-12, lapack_driver="gelsy")[0]
    adjusted[free] += room * moves.clip(-1, 1)
    outcomes = [(some, float(np.abs(residual(some)).max())) for some in (shares, adjusted)]
    return min(outcomes, key=lambda outcome: outcome[1])


@kernel
def _complementarity(weights: Floats1, state: Floats2, direction: Floats2, length: float) -> float:
    """Return the duality gap after a step of `length`."""
    return _gap_after(weights, state, direction, length)


@reordered
def _gap_after(weights: Floats, state: Floats, direction: Floats, length: float) -> float:
    total = 0.0
    for i in range(len(weights)):
        share = state[_SHARE, i] + length * direction[_SHARE, i]
        rest = state[_REST, i] + length * direction[_REST, i]
        surplus = state[_SURPLUS, i] + length * direction[_SURPLUS, i]
        deficit = state[_DEFICIT, i] + length * direction[_DEFICIT, i]
        total += weights[i] * (share * surplus + rest * deficit)
    return total


@kernel
def _aim(
    signs: Floats1,
    weights: Floats1,
    state: Floats2,
    direction: Floats2,
    margins: Floats1,
    roots: Floats1,
    target: float,
    scratch: Floats2,
) -> None:
    """Aim each row's two weighted products at `target`, less the predicted `direction`'s error.

    Leave in `direction` the change in each slack if no share moved, and in `scratch` the change
    in margin that this calls for, and the signed multiplier if the margin stayed.
    """
    for slack, partner in ((_SURPLUS, _SHARE), (_DEFICIT, _REST)):
        for i in range(len(margins)):
            aimed = target / weights[i] - direction[slack, i] * direction[partner, i]
            direction[slack, i] = aimed / state[partner, i] - state[slack, i]
    for i in range(len(margins)):
        residual = (1 - margins[i]) + (state[_SURPLUS, i] - state[_DEFICIT, i])
        scratch[0, i] = residual + (direction[_SURPLUS, i] - direction[_DEFICIT, i])
    for i in range(len(margins)):
        share = state[_SHARE, i] + roots[i] * (roots[i] * scratch[0, i])
        scratch[1, i] = signs[i] * weights[i] * share


@kernel
def _follow(
    signs: Floats1,
    state: Floats2,
    direction: Floats2,
    roots: Floats1,
    wanted: Floats1,
    score_changes: Floats1,
) -> float:
    """Complete the direction. Return the longest step along it that keeps the state positive."""
    for i in range(len(signs)):
        direction[_SHARE, i] = roots[i] * (roots[i] * (wanted[i] - signs[i] * score_changes[i]))
    for i in range(len(signs)):
        direction[_REST, i] = -direction[_SHARE, i]
    for slack, partner in ((_SURPLUS, _SHARE), (_DEFICIT, _REST)):
        for i in range(len(signs)):
            direction[slack, i] -= state[slack, i] * direction[partner, i] / state[partner, i]
    length = 2.0
    for part in range(4):
        for i in range(len(signs)):
            if state[part, i] + length * direction[part, i] < 0:
                length = -state[part, i] / direction[part, i]
    return length
