"""Truncated Newton (Newton-CG; Nocedal and Wright, Numerical Optimization, section 7.1).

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
from cs233fast._kernels.logistic.conjugate import (
    MOST_PRODUCTS,
    centred,
    conjugate_directions,
    conjugate_gradients,
)
from cs233fast._kernels.logistic.losses import Losses
from cs233fast._kernels.logistic.objective import Objective, Point
from cs233fast._kernels.logistic.preconditioner import Preconditioner

_FEWEST_PRODUCTS = 25  # allowed for one step
_ROUNDING = 1e-15  # of the objective
_NOISE = 1e-27  # a decrement that the gradient's own rounding could give
_TAIL_SLOPE = 0.2  # a step leaves none of a parabola's slope, and 1/e of an exponential's
_LONGEST_STEP, _MOST_PROBES = 8, 60
_FAR = 1e-2  # of the objective: with such a decrement, the model is too poor to solve closely
_MOST_TRUNCATED_STEPS = 10  # a fit that is still far has hard rows, which need exact steps


class Outcome(NamedTuple):
    params: Floats
    values: list[float]  # after each iteration
    gap: float  # the root of the last Newton decrement, over the objective; 0 if within rounding
    unbounded: bool


def minimise(
    objective: Objective, start: Floats, tol: float, max_iter: int, advance: Advance
) -> Outcome:
    """Stop after a step whose decrement is within `tol**2` of the objective, if no row moved much.

    The probabilities that the step predicts, to first order, are dual variables. Unless one is
    negative, the decrement bounds their duality gap. One is negative for a row far out on the
    loss's tail: it falls by a factor of e in each step, until it stops mattering, or for ever.
    """
    preconditioner, values = Preconditioner(objective), list[float]()
    unpenalised, small = not objective.penalties.any(), max(tol**2, _NOISE)
    # Below a share of this, every row is on its own side, and longer weights do better for ever.
    min_weight = objective.min_weight * unpenalised
    gap, budget, in_tail, confirming, n_settled = 1.0, _FEWEST_PRODUCTS, False, False, 0
    with single_threaded_blas():
        point = objective.at(centred(start))
        while len(values) < max_iter and point.value >= min(tol, 0.5) * min_weight:
            point = _scaled_up(objective, point)
            preconditioner.prepare(point, confirming)
            far = _FAR * point.value if len(values) < _MOST_TRUNCATED_STEPS else math.inf
            step, solved = _newton_step(preconditioner, point, gap, far, budget)
            decrement = -float(np.vdot(point.gradient, step))
            gap = math.sqrt(abs(decrement) / point.value)
            before, noise = point, preconditioner.noise
            point, whole = _search(objective, point, step, decrement, math.sqrt(noise))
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
    derivatives, free = np.abs(point.gradient), objective.free[1:] > 0
    curvatures = point.mean_curvatures * len(objective.weights)
    with np.errstate(all="ignore"):
        left = (
            np.square(derivatives[:, 1:] + derivatives[:, :1])[:, free]
            / objective.penalties[1:][free]
        )
        return float((left.sum() + (np.square(derivatives[:, 0]) / curvatures).sum()) / point.value)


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
    hessian_times = partial(preconditioner.hessian_times, point)
    # The nearer the optimum, the more a closer solution is worth.
    rtol = min(max(last_gap, 1e-6), 0.05)
    solve = partial(conjugate_gradients, hessian_times, point.gradient, rtol, far, budget)
    if preconditioner.stiffness > 1:  # what is left may be that much more than it seems
        rtol /= preconditioner.stiffness
        solve = partial(conjugate_directions, hessian_times, point.gradient, rtol)
    step, solved = solve(preconditioner.apply)
    # A true Newton step has at least this decrement. Less means that rounding spoiled it.
    least = np.vdot(point.gradient, preconditioner.apply_diagonal(point.gradient)) / step.size
    if -np.vdot(point.gradient, step) >= least / 4:
        return step, solved
    return solve(preconditioner.apply_diagonal)


def _search(
    objective: Objective, start: Point, step: Floats, decrement: float, rounding: float
) -> tuple[Point, Point]:
    """Return a lower point along the step, and one that is at least the whole step away."""
    if not decrement > 0:
        return start, start

    def probe(length: float) -> tuple[Point, float]:
        with np.errstate(all="ignore"):  # a wild step is only shortened
            point = objective.at(start.params + length * step)
            return point, -float(np.vdot(point.gradient, step)) / decrement

    length, (point, slope_left) = 1.0, probe(1.0)
    if slope_left > 0:
        while slope_left > _TAIL_SLOPE and length < _LONGEST_STEP:
            further, slope_left = probe(length := 2 * length)
            point = further if slope_left > 0 or further.value < point.value else point
        return point, point
    if point.value <= start.value * (1 + _ROUNDING) + rounding - 1e-4 * decrement:
        return point, point
    # Bisect to where the slope gives way. If that is sudden, one far row is coming back into play,
    # and the next step must start where that row has curvature.
    best, whole, short, long = start, point, 0.0, 1.0
    for _ in range(_MOST_PROBES):
        length = (
            (short + long) / 2 if short else long / (2 if point.value < 2 * start.value else 16)
        )
        point, slope_left = probe(length)
        best = point if point.value < best.value else best
        short, long = (length, long) if slope_left > 0 else (short, length)
        if point is best and slope_left < 0.7:
            break
    return best, whole
