"""Truncated Newton (Newton-CG), for a smooth convex loss plus an L2 penalty.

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
from cs233fast._kernels.optimize.conjugate_gradients import (
    MOST_PRODUCTS,
    orthogonalised_cg,
    truncated_cg,
)
from cs233fast._kernels.optimize.interface import HessianOperator, SmoothObjective
from cs233fast._kernels.optimize.line_search import SmoothLine, inexact_search
from cs233fast._kernels.optimize.quasi_newton import QuasiNewton

NOISE = 1e-27  # a decrement that the gradient's own rounding could give
_FEWEST_PRODUCTS = 25  # allowed for one step
_FAR = 1e-2  # of the objective: with such a decrement, the model is too poor to solve closely
_MOST_TRUNCATED_STEPS = 10  # a fit that is still far has hard rows, which need exact steps


class Stopping(NamedTuple):
    tol: float
    max_iter: int
    advance: Advance

    def within(self, n_steps: int) -> "Stopping":
        return self._replace(max_iter=min(self.max_iter, n_steps))


class Solution(NamedTuple):
    params: Floats
    values: list[float]  # after each iteration
    gap: float  # the root of the last Newton decrement, over the objective; 0 if within rounding
    unbounded: bool


def minimise(
    objective: SmoothObjective, hessian: HessianOperator, start: Floats, stop: Stopping
) -> Solution:
    """Stop once a step's decrement, or a bound on the next, is within `tol**2` of the objective.

    The decrement bounds the duality gap, unless some row is far out on the loss's tail.
    """
    (tol, max_iter, advance), values = stop, list[float]()
    unpenalised, small = not objective.penalties.any(), max(tol**2, NOISE)
    min_weight, rough = objective.min_weight * unpenalised, QuasiNewton(objective, small / 10)
    gap, left, budget = 1.0, math.inf, _FEWEST_PRODUCTS
    in_tail, confirming, n_settled = False, False, 0
    with single_threaded_blas():
        point = objective.at(objective.project(start))
        while len(values) < max_iter and point.value >= min(tol, 0.5) * min_weight:
            before = objective.extrapolated(point)
            hessian.move_to(before, confirming)
            step, solved = rough.round(before, hessian), False
            if is_newton := step is None:
                far = _FAR * before.value if len(values) < _MOST_TRUNCATED_STEPS else math.inf
                # A closer solution is worth more near the optimum, but only until it is proved.
                rtol = max(gap, small / (10 * left))
                step, solved = _newton_step(objective, hessian, before.gradient, rtol, far, budget)
                budget = budget if solved else min(2 * budget, MOST_PRODUCTS)
            gap = math.sqrt(abs(np.vdot(before.gradient, step)) / before.value)
            line = SmoothLine(objective.at, before, step)
            point, whole = inexact_search(line, math.sqrt(hessian.noise))
            values.append(min([point.value, *values[-1:]]))
            advance(1)
            flat = is_newton and gap**2 <= max(small, hessian.noise / before.value)
            falling = flat and objective.on_tail(before, whole)
            in_tail = flat and (in_tail or falling)
            settled = flat and (gap**2 <= NOISE or (solved and not falling))
            is_near = settled or (gap**2 <= _FAR and not hessian.is_cheap)
            left = objective.decrement_bound(point) if is_near else math.inf
            if left <= small or (settled and hessian.can_confirm()):
                return Solution(point.params, values, 0.0, in_tail and unpenalised)
            n_settled += settled
            # Another step or two may bring that bound within reach, for less than confirming costs.
            confirming = flat and not (settled and left <= 1e5 * small and n_settled <= 2)
    unbounded = unpenalised and (in_tail or point.value < min_weight / 2)
    return Solution(point.params, values or [point.value], gap, unbounded)


def solve_at(
    objective: SmoothObjective, hessian: HessianOperator, params: Floats, gradient: Floats
) -> Floats:
    """Return the Newton step that another gradient would give, solved for closely."""
    with single_threaded_blas():
        hessian.move_to(objective.at(params), True)
        return _newton_step(objective, hessian, gradient, 0, math.inf, MOST_PRODUCTS)[0]


def _newton_step(
    objective: SmoothObjective,
    hessian: HessianOperator,
    gradient: Floats,
    rtol: float,
    far: float,
    budget: int,
) -> tuple[Floats, bool]:
    """Return the step, and whether it was solved for as closely as it needs to be."""
    budget = int(min(max(hessian.cost, budget), MOST_PRODUCTS))
    system = hessian.times, gradient, objective.project
    rtol = min(max(rtol, 1e-6), 0.05)
    solve = partial(truncated_cg, system, rtol, far, budget)
    if hessian.stiffness > 1:  # what is left may be that much more than it seems
        solve = partial(orthogonalised_cg, system, rtol / hessian.stiffness)
    step, solved = solve(hessian.precondition)
    # A true Newton step has at least this decrement. Less means that rounding spoiled it.
    least = np.vdot(gradient, hessian.jacobi(gradient)) / step.size
    return (step, solved) if -np.vdot(gradient, step) >= least / 4 else solve(hessian.jacobi)
