"""Soft and hard margins on explicit features, and the proof when there is none."""

import math

import numpy as np

from cs233fast._core.arrays import Array, Floats, sample_median
from cs233fast._kernels.svm.design import Design
from cs233fast._kernels.svm.interior import MOST_ITERATIONS, Hinge, minimise


class Inseparable(Exception):
    """Non-negative `weights`, adding up to 1 in each class, under which the class means meet."""

    def __init__(self, multipliers: Floats, signs: Floats) -> None:
        positive = signs > 0
        totals = multipliers[positive].sum(), multipliers[~positive].sum()
        self.weights: Floats = multipliers / np.where(positive, *totals)


def centred(rows: Array) -> tuple[Floats, Floats]:
    """Return the rows about a central point, and that point. A free bias absorbs the move."""
    centre = sample_median(rows)
    return rows - centre, centre


def common_point(X: Array, weights: Floats) -> Floats:
    """Return the point that the weights of an `Inseparable` place in both hulls."""
    used = np.flatnonzero(weights)
    rows, centre = centred(X[used])
    return centre + weights[used] @ rows / 2


def best_plane(
    design: Design, signs: Floats, limits: Floats, tol: float, max_iter: int = MOST_ITERATIONS
) -> tuple[Floats, Floats, int]:
    """Return the optimal coordinates, the multipliers, and the iterations taken.

    `limits` holds each row's C. They are all finite, or all infinite.
    """
    n_iter = 0
    if limits[0] == math.inf:
        # The optimal multipliers add up to |w|^2, so any separating plane bounds each of them.
        v, n_iter = separating_plane(design, signs)
        with np.errstate(over="ignore"):
            limits = np.full(len(signs), 2 * np.square(v * design.units).sum())
        if not 0 < limits[0] < math.inf:
            raise ValueError("The margin is out of float64's range. Rescale the data.")
    C = float(limits.max())
    fit = minimise(Hinge(design.rows, signs, limits / C, design.penalties(C)), tol, max_iter)
    return fit.v, fit.shares * limits, n_iter + fit.n_iter


def separating_plane(design: Design, signs: Floats) -> tuple[Floats, int]:
    """Return coordinates with a least margin of 1, and the iterations taken; or raise Inseparable.

    With no penalty this is a linear program. Its multipliers balance the classes if it fails.
    """
    problem = Hinge(design.rows, signs, np.ones(len(signs)), np.zeros(len(design.units)))
    v, shares, n_iter = minimise(problem, math.inf, until_separated=True)
    least = (signs * (design.rows @ v)).min()
    if least <= 0.25:
        raise Inseparable(shares, signs)
    return v / least, n_iter
