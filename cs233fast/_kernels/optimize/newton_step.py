"""A Newton step for any smooth convex objective: its direction from H d = -g, and its length.

Both solvers return d, and whether the decrease that is left is under `rtol` of that of d.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from cs233fast._core.data.arrays import Floats

MOST_PRODUCTS = 1000  # for one step
_MOST_KEPT_VALUES = 1 << 22  # of earlier directions
_ROUNDING = 1e-15  # of the objective
_TAIL_SLOPE = 0.2  # a step leaves none of a parabola's slope, and 1/e of an exponential's
_LONGEST_STEP, _MOST_PROBES = 8, 60

Operator = Callable[[Floats], Floats]


class System(NamedTuple):
    hessian_times: Operator
    gradient: Floats
    project: Operator  # away from the directions along which the loss is constant


class _Point(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def gradient(self) -> Floats: ...


_P = TypeVar("_P", bound=_Point)


def conjugate_gradients(
    system: System, rtol: float, truncate_above: float, budget: int, precondition: Operator
) -> tuple[Floats, bool]:
    hessian_times, gradient, project = system
    step, residual = np.zeros(gradient.shape), -project(gradient)
    direction = project(precondition(residual))
    first = rho = float(np.vdot(residual, direction))
    decrease = 0.0
    for n_products in range(1, budget + 1):
        product = hessian_times(direction)
        curvature = float(np.vdot(direction, product))
        if not (rho > 0 and curvature > 1e-100 * rho):
            return (step if step.any() else direction), True
        step += rho / curvature * direction
        gain = rho * (rho / curvature)
        decrease += gain
        # Nash and Sofer's rule: the last product gained under half of the average.
        if decrease > max(truncate_above, 2 * n_products * gain):
            return step, True
        residual = project(residual - rho / curvature * product)
        preconditioned = project(precondition(residual))
        rho, before = float(np.vdot(residual, preconditioned)), rho
        # `rho` estimates the decrease that is left. Its first value can be far too large.
        if rho <= rtol * min(first, decrease):
            return step, True
        direction = preconditioned + rho / before * direction
    return step, rho <= 1e-3 * min(first, decrease)


def orthogonalised_cg(system: System, rtol: float, precondition: Operator) -> tuple[Floats, bool]:
    """The same with full orthogonalisation, as ill-conditioning undoes the short recurrence."""
    hessian_times, gradient, project = system
    step, residual, decrease = np.zeros(gradient.shape), -project(gradient), 0.0
    n_kept = max(min(_MOST_KEPT_VALUES // step.size, step.size, MOST_PRODUCTS), 1)
    directions, products = np.zeros((2, n_kept, step.size))  # each of unit curvature
    for n_products in range(min(MOST_PRODUCTS, 4 * step.size + 20)):
        direction = project(precondition(residual))
        if not np.vdot(residual, direction) > rtol * decrease:
            break
        n_earlier = n_products % step.size  # once they span everything, only rounding is left
        for _ in range(2):
            overlaps = products[:n_earlier] @ direction.ravel()
            direction -= (overlaps @ directions[:n_earlier]).reshape(step.shape)
        product = project(hessian_times(direction))
        curvature, slot = float(np.vdot(direction, product)), n_earlier % n_kept
        if not curvature > 0:
            break
        directions[slot] = direction.ravel() / math.sqrt(curvature)
        products[slot] = product.ravel() / math.sqrt(curvature)
        coef = directions[: n_earlier + 1] @ residual.ravel()
        step += (coef @ directions[: n_earlier + 1]).reshape(step.shape)
        residual -= (coef @ products[: n_earlier + 1]).reshape(step.shape)
        decrease += float(coef @ coef)
    else:
        return step, False
    # The two are equal, unless rounding has spoiled the step.
    return step, math.isclose(decrease, -np.vdot(gradient, step), rel_tol=0.1)


def line_search(
    at: Callable[[Floats], _P], x: Floats, start: _P, step: Floats, rounding: float
) -> tuple[_P, _P]:
    """Return a lower point along the step from x, and one that is at least the whole step away.

    The step doubles while the slope is steep, and is bisected if it fails Armijo's condition.
    """
    if not (decrement := -float(np.vdot(start.gradient, step))) > 0:
        return start, start

    def probe(length: float) -> tuple[_P, float]:
        with np.errstate(all="ignore"):  # a wild step is only shortened
            point = at(x + length * step)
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
        divisor = 2 if point.value < 2 * start.value else 16
        length = (short + long) / 2 if short else long / divisor
        point, slope_left = probe(length)
        best = point if point.value < best.value else best
        short, long = (length, long) if slope_left > 0 else (short, length)
        if point is best and slope_left < 0.7:
            break
    return best, whole
