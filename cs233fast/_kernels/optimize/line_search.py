"""How far to go along a step under the squared hinge loss, and whether it can be the last."""

import math

from cs233fast._core.compile.jit import kernel, reordered
from cs233fast._core.data.arrays import Floats, Floats1

_MOST_PROBES = 60


@kernel
def best_length(
    base: float, bend: float, limits: Floats1, deficits: Floats1, gains: Floats1, tol: float
) -> float:
    """Find the zero of the slope, which is piecewise linear and increasing.

    The penalty's part of it is `base + length * bend`. `gains` are those of the margins.
    """
    length, low, high = 1.0, 0.0, math.inf
    for _ in range(_MOST_PROBES):
        pull, curvature = _along(limits, deficits, gains, length)
        slope = base + length * bend - pull
        low, high = (length, high) if slope < 0 else (low, length)
        guess = length - slope / (bend + curvature) if bend + curvature > 0 else low
        if abs(guess - length) <= tol * length:
            return guess
        length = guess if low < guess < high else min((low + high) / 2, 2 * length)
    return length


@kernel
def keeps_sides(limits: Floats1, deficits: Floats1, gains: Floats1) -> bool:
    """Return whether a whole step leaves every row clearly on the same side of its margin.

    Only then are the multipliers after a Newton step feasible, so that the decrease which it
    promises bounds the distance to the optimum. A far row on its margin makes steps look useless.
    """
    n_crossing = 0
    for i in range(len(gains)):
        after = deficits[i] - 2 * gains[i]
        n_crossing += (limits[i] > 0) & ((deficits[i] > 0) != (after > 0))
    return n_crossing == 0


@reordered
def _along(limits: Floats, deficits: Floats, gains: Floats, length: float) -> tuple[float, float]:
    pull = curvature = 0.0
    for i in range(len(gains)):
        left = deficits[i] - length * gains[i]
        force = 2 * limits[i] * gains[i] * (left > 0)
        pull, curvature = pull + force * left, curvature + force * gains[i]
    return pull, curvature
