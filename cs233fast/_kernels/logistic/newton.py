"""Newton's method, with each step found by preconditioned conjugate gradients.

Every test compares a change in the objective with the objective, so none depends on units.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Floats
from cs233fast._core.progress import Advance
from cs233fast._core.threads import single_threaded_blas
from cs233fast._kernels.logistic.objective import Objective, Point
from cs233fast._kernels.logistic.preconditioner import Preconditioner

_FEWEST_PRODUCTS, _MOST_PRODUCTS = 25, 1000  # allowed for one step
_ROUNDING = 1e-15  # of the objective
_NOISE = 1e-27  # a decrement that the gradient's own rounding could give
_TAIL_SLOPE = 0.2  # a step leaves none of a parabola's slope, and 1/e of an exponential's
_LONGEST_STEP = 8


class Outcome(NamedTuple):
    planes: Floats
    values: list[float]  # after each iteration
    gap: float  # the root of the last Newton decrement, over the objective; 0 if within rounding
    unbounded: bool


def minimise(
    objective: Objective, start: Floats, tol: float, max_iter: int, advance: Advance
) -> Outcome:
    """Stop after a step that promised at most `tol**2` of the objective, and behaved as one near
    an optimum does. Far out on the loss's tail, steps promise little but keep their slope.
    """
    preconditioner, values, in_tail, gap = Preconditioner(objective), list[float](), False, 1.0
    unpenalised = not objective.penalties.any()
    # Below this, every row is on its own side, and longer weights would do better for ever.
    separated = min(tol, 0.5) * objective.weights[objective.weights > 0].min() * unpenalised
    with single_threaded_blas():
        point = objective.at(_balanced(start))
        while len(values) < max_iter:
            preconditioner.prepare(point)
            step, solved = _newton_step(objective, preconditioner, point, gap)
            decrement = -float(np.vdot(point.gradient, step))
            gap = math.sqrt(max(decrement, 0) / point.value)
            point, slope_left = _search(objective, point, step, decrement)
            values.append(min([point.value, *values[-1:]]))
            advance(1)
            if point.value < separated:
                return Outcome(point.planes, values, 0.0, True)
            flat = gap**2 <= max(tol**2, _NOISE)
            in_tail = flat and (in_tail or (slope_left > _TAIL_SLOPE and gap**2 > _NOISE))
            if gap**2 <= _NOISE or (flat and solved and slope_left <= _TAIL_SLOPE):
                return Outcome(point.planes, values, 0.0, in_tail and unpenalised)
    return Outcome(point.planes, values, gap, in_tail and unpenalised)


def _balanced(planes: Floats) -> Floats:
    """A shift common to all the planes changes no probability, and the optimum has none."""
    return planes - planes.mean(axis=0) if len(planes) > 1 else planes


def _newton_step(
    objective: Objective, preconditioner: Preconditioner, point: Point, last_gap: float
) -> tuple[Floats, bool]:
    """Return the step, and whether it was solved for as closely as it needs to be."""
    step, residual = np.zeros(objective.shape), -_balanced(point.gradient)
    direction = _balanced(preconditioner.apply(residual))
    first = size = float(np.vdot(residual, direction))
    # The nearer the optimum, the more a closer solution is worth.
    goal = first * min(max(last_gap, 1e-3), 0.05)
    for _ in range(int(min(max(preconditioner.price, _FEWEST_PRODUCTS), _MOST_PRODUCTS))):
        bent = objective.hessian_times(point, direction)
        curvature = float(np.vdot(direction, bent))
        if not (size > 0 and curvature > 1e-100 * size):
            return (step if step.any() else direction), True
        step += size / curvature * direction
        residual = _balanced(residual - size / curvature * bent)
        improved = _balanced(preconditioner.apply(residual))
        size, before = float(np.vdot(residual, improved)), size
        if size <= goal:
            return step, True
        direction = improved + size / before * direction
    return step, False


def _search(
    objective: Objective, start: Point, step: Floats, decrement: float
) -> tuple[Point, float]:
    """Return a lower point along the step, and the share of the slope left at its full length."""
    if not decrement > 0:
        return start, 0.0

    def probe(length: float) -> tuple[Point, float]:
        with np.errstate(all="ignore"):  # a wild step is only shortened
            point = objective.at(start.planes + length * step)
            return point, -float(np.vdot(point.gradient, step)) / decrement

    length, (point, slope_left) = 1.0, probe(1.0)
    slope = slope_left
    while slope > _TAIL_SLOPE and length < _LONGEST_STEP:
        further, slope = probe(length := 2 * length)
        point = further if slope > 0 or further.value < point.value else point
    while (
        not point.value <= start.value * (1 + _ROUNDING) - 1e-4 * length * decrement
        and not slope_left > 0
    ):
        if length < 1e-100:
            return start, 0.0
        length *= 0.4 if point.value < 2 * start.value else 0.05
        point = probe(length)[0]
    return point, slope_left
