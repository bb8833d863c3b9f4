"""Solving for a Newton step by preconditioned conjugate gradients.

Both forms return the step, and whether what it leaves is under `share` of what it promises.
"""

import math
from collections.abc import Callable

import numpy as np

from cs233fast._core.data.arrays import Floats

MOST_PRODUCTS = 1000  # for one step
_MOST_KEPT_VALUES = 1 << 22  # of earlier directions


def balanced(planes: Floats) -> Floats:
    """A shift common to all the planes changes no probability, and the optimum has none."""
    return planes - planes.sum(axis=0) / len(planes) if len(planes) > 1 else planes


def conjugate_gradients(
    bend: Callable[[Floats], Floats],
    gradient: Floats,
    share: float,
    far: float,
    budget: int,
    precondition: Callable[[Floats], Floats],
) -> tuple[Floats, bool]:
    step, residual = np.zeros(gradient.shape), -balanced(gradient)
    direction = balanced(precondition(residual))
    first = size = float(np.vdot(residual, direction))
    promised = 0.0
    for n_products in range(1, budget + 1):
        bent = bend(direction)
        curvature = float(np.vdot(direction, bent))
        if not (size > 0 and curvature > 1e-100 * size):
            return (step if step.any() else direction), True
        step += size / curvature * direction
        gain = size * (size / curvature)
        promised += gain
        # Nash and Sofer's rule: the last product gained under half of the average.
        if promised > max(far, 2 * n_products * gain):
            return step, True
        residual = balanced(residual - size / curvature * bent)
        improved = balanced(precondition(residual))
        size, before = float(np.vdot(residual, improved)), size
        # `size` estimates what is left to promise. Its first value can be far too large.
        if size <= share * min(first, promised):
            return step, True
        direction = improved + size / before * direction
    return step, size <= 1e-3 * min(first, promised)


def conjugate_directions(
    bend: Callable[[Floats], Floats],
    gradient: Floats,
    share: float,
    precondition: Callable[[Floats], Floats],
) -> tuple[Floats, bool]:
    """The same with full orthogonalisation, as a stiff Hessian soon undoes the short recurrence."""
    step, residual, promised = np.zeros(gradient.shape), -balanced(gradient), 0.0
    n_kept = max(min(_MOST_KEPT_VALUES // step.size, step.size, MOST_PRODUCTS), 1)
    directions, bents = np.zeros((2, n_kept, step.size))  # each of unit curvature
    for n_products in range(min(MOST_PRODUCTS, 4 * step.size + 20)):
        direction = balanced(precondition(residual))
        if not np.vdot(residual, direction) > share * promised:
            break
        n_earlier = n_products % step.size  # once they span everything, only rounding is left
        for _ in range(2):
            overlaps = bents[:n_earlier] @ direction.ravel()
            direction -= (overlaps @ directions[:n_earlier]).reshape(step.shape)
        bent = balanced(bend(direction))
        curvature, slot = float(np.vdot(direction, bent)), n_earlier % n_kept
        if not curvature > 0:
            break
        directions[slot] = direction.ravel() / math.sqrt(curvature)
        bents[slot] = bent.ravel() / math.sqrt(curvature)
        lengths = directions[: n_earlier + 1] @ residual.ravel()
        step += (lengths @ directions[: n_earlier + 1]).reshape(step.shape)
        residual -= (lengths @ bents[: n_earlier + 1]).reshape(step.shape)
        promised += float(lengths @ lengths)
    else:
        return step, False
    # The two are equal, unless rounding has spoiled the step.
    return step, math.isclose(promised, -np.vdot(gradient, step), rel_tol=0.1)
