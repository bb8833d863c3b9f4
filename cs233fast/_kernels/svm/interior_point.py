"""Mehrotra's predictor-corrector interior-point method (1992) for the hinge loss:

    minimise ½ sum(penalties * v²) + sum(weights * slack),
    subject to y (rows @ v) = 1 + surplus - slack,  surplus >= 0,  slack >= 0.

The two bounds have the multipliers weights * alpha and weights * mu, where alpha + mu = 1. So
alpha is here the usual multiplier divided by C, and mu is not the barrier parameter. Newton steps
drive alpha * surplus and mu * slack to 0, in a number of iterations that depends little on scale
or C. As in Ferris and Munson (2002), each solves normal equations of the size of v, which is a
variable of its own: summed from the multipliers, it could cancel to nothing.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from cs233fast._core.compile.jit import kernel, reordered
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2
from cs233fast._core.data.sparse import table_of
from cs233fast._kernels.svm.design import PreconditionedDesign, normal_equations
from cs233fast._kernels.svm.outliers import row_sizes

MOST_ITERATIONS = 300
_GOAL = 1e-14  # the duality gap over the objective
_MOST_SLACK = 1e300
_MOST_POLISHING = 1e8  # products, on multipliers that are already far within `tol`
_PATIENCE = 4  # iterations in which a gap near rounding level fails to halve
_ALPHA, _MU, _SURPLUS, _SLACK = range(4)  # the rows of a state, or of a direction


class Hinge(NamedTuple):
    rows: Floats
    signs: Floats
    weights: Floats
    penalties: Floats
    far_ratio: float = 1.0  # how many times the farthest row exceeds the ordinary ones
    # Added to the margins. With these, hinges i and n + i both belong to row i.
    offsets: Floats | None = None

    @classmethod
    def of(cls, design: PreconditionedDesign, signs: Floats, C: Floats) -> "Hinge":
        """Divide the objective by the largest C."""
        with np.errstate(over="ignore", under="ignore"):
            penalties = np.square(design.units / np.sqrt(C.max())).clip(max=1e150)
        far_ratio = 1.0 if design.far is None else design.far.ratio
        return cls(design.rows, signs, C / C.max(), penalties, far_ratio)

    def among(self, some: Array) -> "Hinge":
        """Select some hinges. If rows have two, `some` is a mask that is the same for both."""
        offsets = None if self.offsets is None else self.offsets[some]
        rows = self.rows[some if offsets is None else some[: len(some) // 2]]
        return Hinge(rows, self.signs[some], self.weights[some], *self[3:5], offsets)

    def scores(self, v: Floats) -> Floats:
        return self.by_hinge(self.rows @ v)

    def margins(self, v: Floats) -> Floats:
        margins: Floats = self.signs * self.scores(v)
        return margins if self.offsets is None else margins + self.offsets

    def by_hinge(self, values: Floats) -> Floats:
        """Give each row's value to its hinges."""
        return values if self.offsets is None else np.concatenate([values, values])

    def by_row(self, terms: Floats) -> Floats:
        """Add up the terms of each row's hinges."""
        half = len(terms) // 2
        return terms if self.offsets is None else terms[:half] + terms[half:]


class Fit(NamedTuple):
    v: Floats
    multipliers: Floats
    n_iter: int
    # The error in stationarity, v = sum(multipliers * y * x), over the multipliers' total. With far
    # rows, whose margins are no guide, it is also at least the relative duality gap.
    residual: float


def work_estimate(n_rows: int, n_features: int, width: int) -> float:
    """Return roughly the nanoseconds that `minimise` takes. A row costs as `width` dense values."""
    return 30 * (1.5e5 + n_rows * (40 + 3 * width + width**2 / 35) + n_features**3 / 60)


def minimise(
    problem: Hinge,
    tol: float,
    max_iter: int = MOST_ITERATIONS,
    *,
    until_separated: bool = False,
    ridge: float = 0.0,
) -> Fit:
    """Return the optimum. Rows more than `tol` from their margin get an alpha of 0 or 1.

    A margin may also fall short by `ridge` * alpha, at a squared cost.
    """
    rows, signs, weights, penalties, far_ratio, offsets = problem
    if not weights.all():
        some, multipliers = weights > 0, np.zeros(len(weights))
        fit = minimise(problem.among(some), tol, max_iter, ridge=ridge)
        multipliers[some] = fit.multipliers
        return fit._replace(multipliers=multipliers)
    # The complementarity products start equal, on the central path. Rows of small C converge last.
    # The slacks start as large as they may end: from smaller ones, the method stalls.
    v, state = np.zeros(len(penalties)), np.full((4, len(signs)), 0.5)
    state[_SURPLUS] = (far_ratio * (weights.max() / weights)).clip(max=_MOST_SLACK)
    state[_SLACK] = state[_SURPLUS] + 1
    direction, scratch = np.empty_like(state), np.empty((2, len(signs)))
    least_gap, n_iter, n_stalled, columns = math.inf, 0, 0, rows.T
    goal = min(max(tol / 30, 1e-12) ** 2, _GOAL)  # a margin may be off by the root of the gap
    weight_ratio, root_weights = weights.mean() / weights.min(), np.sqrt(weights)
    last_good: tuple[Floats, Floats, Floats, float] | None = None  # the last point within `tol`
    while True:
        margins = problem.margins(v) + ridge * state[_ALPHA]
        gap = _complementarity(weights, state, state, 0.0)
        losses = state[_SLACK] + ridge / 2 * np.square(state[_ALPHA]) if ridge else state[_SLACK]
        relative_gap = gap / (v @ (penalties * v) / 2 + weights @ losses + 1e-300)
        if (close := relative_gap * weight_ratio <= (tol / 4) ** 2 < math.inf) or last_good:
            is_stationary = np.abs(_residuals(problem, v, state[_ALPHA])).max() <= tol
            if last_good and not is_stationary:  # rounding has begun to steer the steps
                v, state, margins, relative_gap = last_good
                break
            last_good = (v, state, margins, relative_gap) if close and is_stationary else last_good
        n_stalled = n_stalled + 1 if least_gap / 2 < relative_gap < 1e-9 / weight_ratio else 0
        least_gap = min(least_gap, relative_gap)
        finished = (
            relative_gap * weight_ratio <= goal or n_stalled == _PATIENCE or n_iter == max_iter
        )
        if finished or gap < 1e-280 or (until_separated and margins.min() > 0.5):
            break
        # A hinge's weight in the normal equations is roots². A far row's would underflow.
        ratios = state[_SLACK] / state[_MU] + ridge
        roots = np.sqrt(state[_ALPHA]) / np.sqrt(state[_SURPLUS] + ratios * state[_ALPHA])
        scales = root_weights * roots
        scales = scales if offsets is None else np.hypot(*scales.reshape(2, -1))
        equations = normal_equations(rows, scales, penalties)
        direction[:], target, length = 0, 0.0, 0.0
        for is_corrector in (False, True):
            if is_corrector:
                reached = _complementarity(weights, state, direction, min(length, 1.0))
                target = (reached / gap) ** 3 * gap / (2 * len(weights))
            _right_hand_side(signs, weights, state, direction, margins, roots, target, scratch)
            step = equations.solve(columns @ problem.by_row(scratch[1]) - penalties * v)
            length = _complete_direction(
                signs, state, direction, roots, scratch[0], problem.scores(step)
            )
        length = min(0.99 * length, 1.0)
        v, state, n_iter = v + length * step, state + length * direction, n_iter + 1
    threshold = min(math.sqrt(relative_gap * weight_ratio), tol / 4)
    alpha = np.where(state[_ALPHA] < 0.5, state[_ALPHA], 1 - state[_MU])
    outside = (margins > 1 + threshold) & (state[_ALPHA] < 0.5)
    if far_ratio > 1:  # a far row's alpha may be tiny, and its margin huge, yet it constrains v
        sizes = problem.by_hinge(row_sizes(table_of(rows), _totals(problem, alpha), 0))
        outside &= weights * alpha * sizes <= threshold
    alpha[outside] = 0
    alpha[(margins < 1 - threshold) & (state[_ALPHA] > 0.5)] = 1
    alpha, residual = _refine(problem, v, alpha, tol)
    if far_ratio > 1:
        residuals = np.abs((1 - margins) + (state[_SURPLUS] - state[_SLACK]))
        infeasibility = (residuals / problem.by_hinge(1 + abs(rows) @ np.abs(v))).max()
        residual = max(residual, relative_gap * weight_ratio, infeasibility)
    return Fit(v, weights * alpha, n_iter, residual)


def minimise_squares(problem: Hinge, tol: float, max_iter: int) -> Fit:
    """Minimise with `weights @ slacks**2` for the loss.

    A multiplier is then twice its weighted slack, and no row's loss exceeds the total at v = 0.
    That bounds alpha, and the linear slacks stay 0.
    """
    weights = problem.weights
    most_slack = 2 * math.sqrt(weights.sum() / weights[weights > 0].min())
    bounded = problem._replace(weights=2 * most_slack * weights)
    return minimise(bounded, tol, max_iter, ridge=most_slack)


def _residuals(problem: Hinge, v: Floats, alpha: Floats) -> Floats:
    rows, signs, weights, penalties, *_ = problem
    pull = problem.by_row(signs * weights * alpha) @ rows
    return (penalties * v - pull) / _totals(problem, alpha)


def _totals(problem: Hinge, alpha: Floats) -> Floats:
    """Return what each coordinate's residual is measured against.

    With far rows, a column's largest value says nothing. The measure is then the size of the terms,
    plus the residual that would add about the objective to the duality gap.
    """
    rows, _, weights, penalties, far_ratio, _ = problem
    total = weights @ alpha + 1e-300
    if far_ratio == 1:
        return np.full(len(penalties), total)
    terms = problem.by_row(weights * alpha) @ abs(rows)
    return np.asarray(terms + np.sqrt(penalties * total) + 1e-300)


def _refine(problem: Hinge, v: Floats, alpha: Floats, tol: float) -> tuple[Floats, float]:
    """Adjust the free alphas for the rounding in the last steps, if that helps."""
    (rows, signs, weights, *_), error = problem, partial(_residuals, problem, v)
    before, free = error(alpha), np.flatnonzero((alpha > 0) & (alpha < 1))
    is_dear = len(free) * len(v) * min(len(free), len(v)) > _MOST_POLISHING
    if np.abs(before).max() <= (max(tol**2, _GOAL) if is_dear else _GOAL) or not len(free):
        return alpha, float(np.abs(before).max())
    room, adjusted = alpha[free] * (1 - alpha[free]), alpha.copy()
    effects = table_of(rows).dense(free % rows.shape[0]).T * (signs[free] * weights[free] * room)
    effects /= _totals(problem, alpha)[:, np.newaxis]
    moves = scipy.linalg.lstsq(effects, before, cond=1e-12, lapack_driver="gelsy")[0]
    adjusted[free] += room * moves.clip(-1, 1)
    outcomes = [(some, float(np.abs(error(some)).max())) for some in (alpha, adjusted)]
    return min(outcomes, key=lambda outcome: outcome[1])


@kernel
def _complementarity(weights: Floats1, state: Floats2, direction: Floats2, length: float) -> float:
    """Return the duality gap after a step of `length`."""
    return _gap_after(weights, state, direction, length)


@reordered
def _gap_after(weights: Floats, state: Floats, direction: Floats, length: float) -> float:
    total = 0.0
    for i in range(len(weights)):
        alpha = state[_ALPHA, i] + length * direction[_ALPHA, i]
        mu = state[_MU, i] + length * direction[_MU, i]
        surplus = state[_SURPLUS, i] + length * direction[_SURPLUS, i]
        slack = state[_SLACK, i] + length * direction[_SLACK, i]
        total += weights[i] * (alpha * surplus + mu * slack)
    return total


@kernel
def _right_hand_side(
    signs: Floats1,
    weights: Floats1,
    state: Floats2,
    direction: Floats2,
    margins: Floats1,
    roots: Floats1,
    target: float,
    scratch: Floats2,
) -> None:
    """Build the right-hand side for products of `target`, corrected for the predictor's error.

    Leave in `direction` the change in each slack if no alpha moved, and in `scratch` the change
    in margin that this calls for, and the signed multiplier if the margin stayed.
    """
    for primal, dual in ((_SURPLUS, _ALPHA), (_SLACK, _MU)):
        for i in range(len(margins)):
            aimed = target / weights[i] - direction[primal, i] * direction[dual, i]
            direction[primal, i] = aimed / state[dual, i] - state[primal, i]
    for i in range(len(margins)):
        error = (1 - margins[i]) + (state[_SURPLUS, i] - state[_SLACK, i])
        scratch[0, i] = error + (direction[_SURPLUS, i] - direction[_SLACK, i])
    for i in range(len(margins)):
        alpha = state[_ALPHA, i] + roots[i] * (roots[i] * scratch[0, i])
        scratch[1, i] = signs[i] * weights[i] * alpha


@kernel
def _complete_direction(
    signs: Floats1,
    state: Floats2,
    direction: Floats2,
    roots: Floats1,
    wanted: Floats1,
    score_changes: Floats1,
) -> float:
    """Complete the direction. Return the longest step along it that keeps the state positive."""
    for i in range(len(signs)):
        direction[_ALPHA, i] = roots[i] * (roots[i] * (wanted[i] - signs[i] * score_changes[i]))
    for i in range(len(signs)):
        direction[_MU, i] = -direction[_ALPHA, i]
    for primal, dual in ((_SURPLUS, _ALPHA), (_SLACK, _MU)):
        for i in range(len(signs)):
            direction[primal, i] -= state[primal, i] * direction[dual, i] / state[dual, i]
    length = 2.0
    for part in range(4):
        for i in range(len(signs)):
            if state[part, i] + length * direction[part, i] < 0:
                length = -state[part, i] / direction[part, i]
    return length
