"""Rounding error in the scores of far rows: bounding it, and keeping w clear of it."""

from typing import Any

import numpy as np

from cs233fast._core.data.arrays import EPSILON, Floats
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._kernels.svm.outliers import FAR, row_sizes

MOST_PROJECTIONS = 200


def project_outside(
    features: Any, signs: Floats, C: Floats, multipliers: Floats, w: Floats, bias: float = 0.0
) -> Floats:
    """Move w slightly, so that rounding cannot put a far row inside its margin.

    This is Kaczmarz's method, in units where moving any weight costs the objective about the same.
    """
    total, magnitudes = multipliers.sum(), abs(features)
    if not total > 0:
        return w
    costs = multipliers @ magnitudes / total + total**-0.5
    sizes = row_sizes(features, costs)
    # A row that is light, or that cancels another, may lie inside at the optimum.
    far = np.flatnonzero((sizes > FAR) & (total / sizes < C) & (multipliers / total < FAR / sizes))
    rows, magnitudes, signs, sizes = features[far], magnitudes[far], signs[far], sizes[far]
    for _ in range(MOST_PROJECTIONS if len(far) else 0):
        checkpoint()
        rounding = error_bounds(magnitudes, w, bias)
        slacks = 1 + 2 * rounding - signs * (rows @ w + bias)
        if slacks[worst := int((slacks / sizes).argmax())] <= 0:
            break
        row = rows[[worst]].T @ np.array([signs[worst] / sizes[worst]]) / costs
        w = w + (slacks[worst] + 2 * rounding[worst]) / sizes[worst] / (row @ row) * row / costs
    return w


def duality_gap(
    margins: Floats,
    C: Floats,
    multipliers: Floats,
    squared_norm: float,
    tol: float,
    squared: bool = False,
) -> float:
    """Return the gap over the objective, forgiving each margin `tol`.

    The multipliers are taken to add up to w, which has this `squared_norm`.
    """
    inside, used = (margins < 1 - tol) & (C > 0), multipliers > 0
    with np.errstate(over="ignore"):
        primal = squared_norm / 2 + C[inside] @ (1 - tol - margins[inside]) ** (1 + squared)
    ridge = multipliers[used] / C[used] / 4 * squared
    dual = multipliers[used] @ (1 - ridge) - squared_norm / 2
    return float(1 - dual / primal) if primal > 0 else 0.0


def error_bounds(magnitudes: Any, w: Floats, bias: float) -> Floats:
    counts = np.asarray((magnitudes > 0).sum(axis=1))
    return np.asarray((counts + 8) * EPSILON * (magnitudes @ np.abs(w) + abs(bias)))
