"""Solving H d = -g for a Newton step, by preconditioned conjugate gradients.

Both forms return the step, and whether the decrease that is left is under `rtol` of its own.
"""

import math
from collections.abc import Callable

import numpy as np

from cs233fast._core.data.arrays import Floats

MOST_PRODUCTS = 1000  # for one step
_MOST_KEPT_VALUES = 1 << 22  # of earlier directions


def centred(params: Floats) -> Floats:
    """A shift common to all the classes changes no probability, and the optimum has none."""
    return params - params.sum(axis=0) / len(params) if len(params) > 1 else params


def conjugate_gradients(
    hessian_times: Callable[[Floats], Floats],
    gradient: Floats,
    rtol: float,
    truncate_above: float,
    budget: int,
    precondition: Callable[[Floats], Floats],
) -> tuple[Floats, bool]:
    step, residual = np.zeros(gradient.shape), -centred(gradient)
    direction = centred(precondition(residual))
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
        residual = centred(residual - rho / curvature * product)
        preconditioned = centred(precondition(residual))
        rho, before = float(np.vdot(residual, preconditioned)), rho
        # `rho` estimates the decrease that is left. Its first value can be far too large.
        if rho <= rtol * min(first, decrease):
            return step, True
        direction = preconditioned + rho / before * direction
    return step, rho <= 1e-3 * min(first, decrease)


def conjugate_directions(
    hessian_times: Callable[[Floats], Floats],
    gradient: Floats,
    rtol: float,
    precondition: Callable[[Floats], Floats],
) -> tuple[Floats, bool]:
    """The same with full orthogonalisation, as ill-conditioning undoes the short recurrence."""
    step, residual, decrease = np.zeros(gradient.shape), -centred(gradient), 0.0
    n_kept = max(min(_MOST_KEPT_VALUES // step.size, step.size, MOST_PRODUCTS), 1)
    directions, products = np.zeros((2, n_kept, step.size))  # each of unit curvature
    for n_products in range(min(MOST_PRODUCTS, 4 * step.size + 20)):
        direction = centred(precondition(residual))
        if not np.vdot(residual, direction) > rtol * decrease:
            break
        n_earlier = n_products % step.size  # once they span everything, only rounding is left
        for _ in range(2):
            overlaps = products[:n_earlier] @ direction.ravel()
            direction -= (overlaps @ directions[:n_earlier]).reshape(step.shape)
        product = centred(hessian_times(direction))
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
