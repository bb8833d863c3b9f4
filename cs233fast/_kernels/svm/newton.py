"""The squared hinge loss by Newton's method. It is exact once the violating rows stay the same."""

import math

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._kernels.optimize.line_search import best_length, keeps_sides
from cs233fast._kernels.svm.design import normal_equations
from cs233fast._kernels.svm.interior import Hinge

_GOAL = 1e-14  # the decrease that a step promises, over the objective


def work_estimate(n_rows: int, depth: int) -> float:
    """Return roughly the nanoseconds that `minimise_squares` takes."""
    return 8 * (1e5 + n_rows * (20 + depth + depth**2 / 100) + depth**3 / 60)


def minimise_squares(
    problem: Hinge, start: Floats, tol: float, max_iter: int
) -> tuple[Floats, int, float]:
    """Minimise `penalties @ v**2 / 2 + weights @ deficits**2`.

    Return v, the iterations, and by how much the next step would still move a margin. That
    is infinite if the steps have ceased with no proof of the optimum.
    """
    rows, signs, weights, penalties, _ = problem
    v, n_iter = start, 0
    if _objective(problem, v, 1 - signs * (rows @ v)) > weights.sum():
        v = np.zeros(len(v))
    while True:
        deficits = 1 - signs * (rows @ v)
        active = np.flatnonzero((deficits > 0) & (weights > 0))
        some, doubled = rows[active], 2 * weights[active]
        descent = (doubled * (signs * deficits)[active]) @ some - penalties * v
        step = normal_equations(some, np.sqrt(doubled), penalties).solve(descent)
        gains = signs * (rows @ step)
        if descent @ step <= _GOAL * _objective(problem, v, deficits):
            return v, n_iter, 0.0 if keeps_sides(weights, deficits, gains) else math.inf
        if n_iter == max_iter:  # a tiny step may be one that follows rounding in the deficits
            move = float(np.abs(gains).max())
            return v, n_iter, move if move > tol else math.inf
        base, bend = float(v @ (penalties * step)), float(step @ (penalties * step))
        v = v + best_length(base, bend, weights, deficits, gains, 1e-9) * step
        n_iter += 1


def _objective(problem: Hinge, v: Floats, deficits: Floats) -> float:
    return float(v @ (problem.penalties * v) / 2 + problem.weights @ np.maximum(deficits, 0) ** 2)
