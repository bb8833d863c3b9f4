"""Soft and hard margins on explicit features."""

import math

import numpy as np

from cs233fast._core.arrays import Floats
from cs233fast._kernels.svm import reduction
from cs233fast._kernels.svm.design import Design
from cs233fast._kernels.svm.interior import MOST_ITERATIONS, Fit, Hinge
from cs233fast._kernels.svm.separation import Separator, find_separator


def soft_margin(
    design: Design,
    signs: Floats,
    limits: Floats,
    tol: float,
    max_iter: int = MOST_ITERATIONS,
    guess: Floats | None = None,
) -> Fit:
    """Return the optimum for rows with a finite C each."""
    C = float(limits.max())
    problem = Hinge(design.rows, signs, limits / C, design.penalties(C))
    fit = reduction.minimise(problem, tol, max_iter, guess)
    multipliers = np.where(fit.multipliers == limits / C, limits, fit.multipliers * C)
    return fit._replace(multipliers=multipliers)


def hard_margin(design: Design, signs: Floats, tol: float, separator: Separator) -> Fit:
    """The optimal multipliers add up to |w|^2, so a separator gives a C that none reaches."""
    with np.errstate(over="ignore"):
        C = 2 * np.square(separator.v * design.units).sum()
    if not 0 < C < math.inf:
        raise ValueError("The margin is out of float64's range. Rescale the data.")
    axes = separator.lens
    if axes is not None:  # turn the lens so that the penalty stays diagonal
        _, units, turn = np.linalg.svd(design.units[:, np.newaxis] * axes)
        axes = axes @ turn.T
        design = Design(design.rows @ axes, units, None)
    fit = soft_margin(design, signs, np.full(len(signs), C), tol)
    v = fit.v if axes is None else axes @ fit.v
    return fit._replace(v=v, n_iter=separator.n_iter + fit.n_iter)


def best_plane(design: Design, signs: Floats, limits: Floats, tol: float, exact: bool) -> Fit:
    """Return the optimum, or raise Inseparable. `limits` are all finite, or none is.

    Features that are not `exact` have noise in their last digits, which must not separate them.
    """
    if limits[0] < math.inf:
        return soft_margin(design, signs, limits, tol)
    return hard_margin(design, signs, tol, find_separator(design.rows, signs, magnify=exact))


def widest_plane(design: Design, signs: Floats) -> tuple[Floats, float]:
    """Return the weights and bias with the widest margin, at a least score of 1; or raise."""
    v = hard_margin(design, signs, 1e-9, find_separator(design.rows, signs)).v
    least = (signs * (design.rows @ v)).min()
    if not least > 0.5:
        raise ValueError("The classes are separable, but their margin is beyond float64's reach.")
    return design.plane(v / least)
