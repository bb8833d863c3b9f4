"""The problem of `newton` on sparse rows, with its steps found by conjugate gradients.

Coordinate descent slows in proportion to C |x|², and this does not (Lin, Weng and Keerthi, 2008).
The objective is 1-strongly convex, so half the squared gradient bounds its distance from the least.
"""

import math

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._core.data.sparse import Sparse
from cs233fast._kernels.optimize.conjugate_gradients import truncated_cg
from cs233fast._kernels.optimize.line_search import HingeLine, exact_search
from cs233fast._kernels.svm.loss import Loss

_MOST_STEPS, _MOST_PRODUCTS = 40, 100  # the second, for one step
_LEFT = 0.01  # of a step's decrease, for its solution to leave


def minimise(
    X: Sparse, loss: Loss, start: Floats, tol: float, max_iter: int
) -> tuple[Floats, int] | None:
    """Return the weights and the steps taken, or None if it cannot prove them in so many."""
    signs, C, *_ = loss
    w, slacks = start.copy(), 1 - signs * X.times(start[np.newaxis], 1)[:, 0]
    for n_steps in range(1, min(max_iter, _MOST_STEPS) + 1):
        curvatures = 2 * C * (slacks > 0)
        gradient = w - X.weighted_sum(curvatures * signs * slacks, 1)
        is_proved = gradient @ gradient <= tol * (w @ w + curvatures @ np.square(slacks))
        step, is_solved = _newton_step(X, curvatures, gradient)
        deltas = signs * X.times(step[np.newaxis], 1)[:, 0]
        if not (is_solved and math.isfinite(move := np.abs(deltas).max(where=C > 0, initial=0))):
            return None
        line = HingeLine(float(w @ step), float(step @ step), C, slacks, deltas)
        length = exact_search(line, 1e-3)
        w += length * step
        slacks -= length * deltas
        if is_proved and move <= tol:
            return w, n_steps
    return None


def _newton_step(X: Sparse, curvatures: Floats, gradient: Floats) -> tuple[Floats, bool]:
    inverses = 1 / (1 + X.weighted_sum(curvatures, 1, squared=True))

    def hessian_times(direction: Floats) -> Floats:
        return direction + X.gram_times(curvatures, direction, 1)

    system = hessian_times, gradient, lambda vector: vector
    return truncated_cg(system, _LEFT, math.inf, _MOST_PRODUCTS, lambda r: r * inverses)
