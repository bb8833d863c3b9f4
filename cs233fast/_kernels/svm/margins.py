"""Soft and hard margins on explicit features, and the proof when there is none."""

import math

import numpy as np

from cs233fast._core.arrays import CENTRE_SAMPLE_ROWS, Array, Floats, sample_median, sample_rows
from cs233fast._kernels.svm import reduction
from cs233fast._kernels.svm.design import Design
from cs233fast._kernels.svm.interior import MOST_ITERATIONS, Fit, Hinge, minimise

_MOST_IMBALANCE = 1e-7  # of a proof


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
    design: Design,
    signs: Floats,
    limits: Floats,
    tol: float,
    max_iter: int = MOST_ITERATIONS,
    guess: Floats | None = None,
) -> Fit:
    """Return the optimum. `limits` holds each row's C: all are finite, or none is."""
    n_iter = 0
    if limits[0] == math.inf:
        v, n_iter = separating_plane(design, signs)
        limits = _hard_limits(design, v)
    C = float(limits.max())
    problem = Hinge(design.rows, signs, limits / C, design.penalties(C))
    fit = reduction.minimise(problem, tol, max_iter, guess)
    multipliers = np.where(fit.multipliers == limits / C, limits, fit.multipliers * C)
    return fit._replace(multipliers=multipliers, n_iter=n_iter + fit.n_iter)


def widest_plane(
    design: Design, signs: Floats, known: Floats | None = None
) -> tuple[Floats, float]:
    """Return the weights and bias with the widest margin, at a least score of 1; or raise.

    `known` may give the coordinates of some plane with no score below 1.
    """
    known = separating_plane(design, signs)[0] if known is None else known
    v = best_plane(design, signs, _hard_limits(design, known), 1e-9).v
    least = (signs * (design.rows @ v)).min()
    if not least > 0.5:
        raise ValueError("The classes are separable, but their margin is beyond float64's reach.")
    return design.plane(v / least)


def _hard_limits(design: Design, v: Floats) -> Floats:
    """The optimal multipliers add up to |w|^2, so any separating plane bounds each of them."""
    with np.errstate(over="ignore"):
        limit = 2 * np.square(v * design.units).sum()
    if not 0 < limit < math.inf:
        raise ValueError("The margin is out of float64's range. Rescale the data.")
    return np.full(len(design.rows), limit)


def separating_plane(design: Design, signs: Floats) -> tuple[Floats, int]:
    """Return coordinates with a least margin of 1, and the iterations taken; or raise Inseparable.

    With no penalty this is a linear program, whose multipliers balance the classes if it fails.
    Rows may then be scaled freely, which keeps an outlier from flattening the others.
    """
    magnitudes = np.abs(design.rows[sample_rows(len(signs), CENTRE_SAMPLE_ROWS)])
    typical = np.array([np.median(c[c > 0]) if c.any() else 1 for c in magnitudes.T]).clip(1e-100)
    rows = design.rows / typical
    sizes = np.abs(rows).max(axis=1).clip(1e-100)
    rows /= sizes[:, np.newaxis]
    problem = Hinge(rows, signs, np.ones(len(signs)), np.zeros(len(typical)))
    fit = minimise(problem, math.inf, until_separated=True)
    least = (signs * (rows @ fit.v) * sizes).min()
    if least > 0:
        return fit.v / typical / least, fit.n_iter
    if fit.imbalance > _MOST_IMBALANCE or np.ptp(signs[fit.multipliers > 0]) == 0:
        raise ValueError("Whether the classes are separable cannot be decided in float64.")
    raise Inseparable(fit.multipliers / sizes, signs)
