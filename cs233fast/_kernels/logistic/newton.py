"""Truncated Newton (Newton-CG) for the logistic objective.

Each step solves H d = -g by preconditioned conjugate gradients, and searches along d. Every test
compares the Newton decrement -g'd with the objective, so none depends on units.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.logistic.losses import Losses
from cs233fast._kernels.logistic.objective import Model, Objective, Point
from cs233fast._kernels.logistic.preconditioner import Preconditioner
from cs233fast._kernels.optimize import newton_step
from cs233fast._kernels.optimize.newton_step import MOST_PRODUCTS, System, line_search

_FEWEST_PRODUCTS = 25  # allowed for one step
_NOISE = 1e-27  # a decrement that the gradient's own rounding could give
_FAR = 1e-2  # of the objective: with such a decrement, the model is too poor to solve closely
_MOST_TRUNCATED_STEPS = 10  # a fit that is still far has hard rows, which need exact steps


class Stopping(NamedTuple):
    tol: float
    max_iter: int
    advance: Advance

    def within(self, n_steps: int) -> "Stopping":
        return self._replace(max_iter=min(self.max_iter, n_steps))


class Outcome(NamedTuple):
    params: Floats
    values: list[float]  # after each iteration
    gap: float  # the root of the last Newton decrement, over the objective; 0 if within rounding
    unbounded: bool


def minimise(objective: Objective, warm: Model | None, stopping: Stopping) -> Outcome:
    """Stop after a step whose decrement is within `tol**2` of the objective, if no row moved much.

    The probabilities that the step predicts, to first order, are dual variables. Unless one is
    negative, the decrement bounds their duality gap. One is negative for a row far out on the
    loss's tail: it falls by a factor of e in each step, until it stops mattering, or for ever.
    """
    (tol, max_iter, advance), start = stopping, objective.start(warm)
    preconditioner, values = Preconditioner(objective), list[float]()
    unpenalised, small = not objective.penalties.any(), max(tol**2, _NOISE)
    # Below a share of this, every row is on its own side, and longer weights do better for ever.
    min_weight = objective.min_weight * unpenalised
    gap, budget, in_tail, confirming, n_settled = 1.0, _FEWEST_PRODUCTS, False, False, 0
    with single_threaded_blas():
        point = objective.at(_centred(start))
        while len(values) < max_iter and point.value >= min(tol, 0.5) * min_weight:
            point = _scaled_up(objective, point)
            preconditioner.prepare(point, confirming)
            far = _FAR * point.value if len(values) < _MOST_TRUNCATED_STEPS else math.inf
            step, solved = _newton_step(preconditioner, point, gap, far, budget)
            gap = math.sqrt(abs(np.vdot(point.gradient, step)) / point.value)
            before, noise = point, preconditioner.noise
            point, whole = line_search(objective.at, point.params, point, step, math.sqrt(noise))
            values.append(min([point.value, *values[-1:]]))
            advance(1)
            flat = gap**2 <= max(small, noise / before.value)
            falling = flat and _probabilities_fall(objective, before, whole)
            in_tail = flat and (in_tail or falling)
            settled = flat and (gap**2 <= _NOISE or (solved and not falling))
            left = _decrement_bound(objective, point) if settled else math.inf
            if settled and (preconditioner.can_confirm or left <= small):
                return Outcome(point.params, values, 0.0, in_tail and unpenalised)
            n_settled += settled
            # Another step or two may bring that bound within reach, for less than blocks cost.
            confirming = flat and not (left <= 1e4 * small and n_settled <= 2)
            budget = budget if solved else min(2 * budget, MOST_PRODUCTS)
    unbounded = unpenalised and (in_tail or point.value < min_weight / 2)
    return Outcome(point.params, values or [point.value], gap, unbounded)


def solve_at(objective: Objective, params: Floats, gradient: Floats) -> Floats:
    """Return the Newton step that another gradient would give, solved for closely."""
    preconditioner = Preconditioner(objective)
    with single_threaded_blas():
        point = objective.at(params)._replace(gradient=gradient)
        preconditioner.prepare(point, True)
        return _newton_step(preconditioner, point, 0, math.inf, MOST_PRODUCTS)[0]


def _decrement_bound(objective: Objective, point: Point) -> float:
    """Bound the next Newton decrement, over the objective, by the penalty's curvature alone.

    As |x| <= 1, eliminating an intercept changes no derivative by more than its own.
    """
    g, free = np.abs(point.gradient), objective.free[1:] > 0
    curvatures = point.mean_curvatures * len(objective.weights)
    with np.errstate(all="ignore"):
        left = np.square(g[:, 1:] + g[:, :1])[:, free] / objective.penalties[1:][free]
        return float((left.sum() + (np.square(g[:, 0]) / curvatures).sum()) / point.value)


def _scaled_up(objective: Objective, point: Point) -> Point:
    """Where every row is far on its own side, longer parameters raise the loss to a power.

    A Newton step only divides it by about e, and a weak penalty may be hundreds of those away.
    """
    min_weight = objective.min_weight
    if point.value > 1e-3 * min_weight:
        return point
    penalty = float(np.vdot(point.params, objective.penalties * point.params)) / 2
    if not 0 < 1e6 * penalty < point.value:
        return point
    power = math.log(1e3 * penalty / min_weight) / math.log(point.value / min_weight)
    longer = objective.at(min(power, 2) * point.params)
    return longer if longer.value < point.value else point


def _probabilities_fall(objective: Objective, before: Point, after: Point) -> bool:
    least = _NOISE * before.value
    return objective.executor.total(Losses.count_falling, before.iterate, after.iterate, least) > 0


def _newton_step(
    preconditioner: Preconditioner, point: Point, last_gap: float, far: float, budget: int
) -> tuple[Floats, bool]:
    """Return the step, and whether it was solved for as closely as it needs to be."""
    budget = int(min(max(preconditioner.cost, budget), MOST_PRODUCTS))
    system = System(partial(preconditioner.hessian_times, point), point.gradient, _centred)
    # The nearer the optimum, the more a closer solution is worth.
    rtol = min(max(last_gap, 1e-6), 0.05)
    solve = partial(newton_step.conjugate_gradients, system, rtol, far, budget)
    if preconditioner.stiffness > 1:  # what is left may be that much more than it seems
        rtol /= preconditioner.stiffness
        solve = partial(newton_step.orthogonalised_cg, system, rtol)
    step, solved = solve(preconditioner.apply)
    # A true Newton step has at least this decrement. Less means that rounding spoiled it.
    least = np.vdot(point.gradient, preconditioner.apply_diagonal(point.gradient)) / step.size
    if -np.vdot(point.gradient, step) >= least / 4:
        return step, solved
    return solve(preconditioner.apply_diagonal)


def _centred(params: Floats) -> Floats:
    """A shift common to all the classes changes no probability, and the optimum has none."""
    return params - params.sum(axis=0) / len(params) if len(params) > 1 else params
