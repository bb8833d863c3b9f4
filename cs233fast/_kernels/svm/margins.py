"""Soft and hard margins on explicit features."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._kernels.linear.cancellation import allowed_gap
from cs233fast._kernels.svm import reduction
from cs233fast._kernels.svm.design import Design
from cs233fast._kernels.svm.interior import MOST_ITERATIONS, Fit, Hinge
from cs233fast._kernels.svm.outliers import FAR
from cs233fast._kernels.svm.rounding import cleared, duality_gap, error_bounds
from cs233fast._kernels.svm.separation import Inseparable, Separator, find_separator

_MOST_DESIGNS = 8
_ROUNDED_GAP = 1e-6  # rounding the multipliers to their bounds may leave this much


class Optimum(NamedTuple):
    """A plane in the features' own coordinates."""

    w: Floats
    bias: float
    fit: Fit

    def judged(
        self, margins: Floats, limits: Floats, tol: float, squared: bool = False
    ) -> tuple[float, bool]:
        """Return the gap under these margins, and whether the plane is near enough to keep."""
        gap_within = partial(
            duality_gap, margins, limits, self.fit.multipliers, float(self.w @ self.w)
        )
        gap, allowed = gap_within(tol, squared), allowed_gap(tol)
        is_near = self.fit.imbalance <= allowed and gap_within(allowed, squared) <= allowed
        return max(self.fit.imbalance, gap if gap > _ROUNDED_GAP else 0), is_near


def longest_weights(limits: Floats) -> float:
    """Return a bound on the optimal |w|: longer weights cost more than none at all."""
    return math.sqrt(2 * limits.sum())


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
    problem = Hinge(design.rows, signs, limits / C, design.penalties(C), design.reach)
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
        design = Design(design.rows @ axes, units, None, design.far)
    fit = soft_margin(design, signs, np.full(len(signs), C), tol)
    v = fit.v if axes is None else axes @ fit.v
    return fit._replace(v=v, n_iter=separator.n_iter + fit.n_iter)


def optimum(
    design: Design,
    signs: Floats,
    limits: Floats,
    tol: float,
    solve: Callable[[Design], Fit],
    squared: bool = False,
) -> Optimum:
    """Solve, and again on new axes for as long as far rows turn out to oppose each other."""
    n_iter = 0
    for _ in range(_MOST_DESIGNS):
        fit = solve(design)
        (w, bias), n_iter = design.plane(fit.v), n_iter + fit.n_iter
        if (better := design.realigned(fit.multipliers, not fit.imbalance <= tol)) is None:
            break
        design, fit = better, fit._replace(imbalance=math.inf)
    fit = fit._replace(n_iter=n_iter)
    if design.far is None:
        return Optimum(w, bias, fit)
    found = Optimum(
        cleared(design.far.features, signs, limits, fit.multipliers, w, bias), bias, fit
    )
    # The solver saw other axes, so judge the plane again on the rows as they were given.
    gap, _ = found.judged(
        _margin_bounds(design.far.features, signs, found)[1], limits, tol, squared
    )
    return found._replace(fit=fit._replace(imbalance=gap))


def _margin_bounds(features: Floats, signs: Floats, found: Optimum) -> tuple[Floats, Floats]:
    margins = signs * (features @ found.w + found.bias)
    rounding = error_bounds(abs(features), found.w, found.bias)
    return margins - rounding, margins + rounding


def best_plane(design: Design, signs: Floats, limits: Floats, tol: float, exact: bool) -> Optimum:
    """Return the optimum, or raise Inseparable. `limits` are all finite, or none is.

    Features that are not `exact` have noise in their last digits, which must not separate them.
    """

    def with_limits(finite: Floats) -> Optimum:
        solve = partial(soft_margin, signs=signs, limits=finite, tol=tol)
        return optimum(design, signs, limits, tol, solve)

    if limits[0] < math.inf:
        return with_limits(limits)
    if design.far is not None:
        # A separator that gives far rows far scores is huge, and so is the C that it suggests.
        large = np.full(len(signs), (FAR / max(design.far.bulk.max(), 1e-100)) ** 2)
        found = with_limits(large)
        gap, _ = found.judged(_margin_bounds(design.far.features, signs, found)[0], large, tol)
        if gap <= max(tol, _ROUNDED_GAP):
            return found
    first, separator = _separated(design, signs, exact)

    def solve(axes: Design) -> Fit:
        if axes is first:
            return hard_margin(axes, signs, tol, separator)
        w, _ = first.plane(separator.v)
        return soft_margin(axes, signs, np.full(len(signs), 2 * (w @ w)), tol)

    return optimum(first, signs, limits, tol, solve)


def _separated(design: Design, signs: Floats, magnify: bool) -> tuple[Design, Separator]:
    """Far rows that oppose each other seem to meet, until they have axes of their own."""
    for _ in range(_MOST_DESIGNS):
        typical = None if design.far is None else design.far.typical
        try:
            return design, find_separator(design.rows, signs, magnify, typical)
        except Inseparable as proof:
            if (better := design.realigned(proof.weights)) is None:
                raise
            design = better
    raise ValueError("Whether the classes are separable cannot be decided in float64.")


def widest_plane(design: Design, signs: Floats) -> tuple[Floats, float]:
    """Return the weights and bias with the widest margin, at a least score of 1; or raise."""
    w, bias, fit = best_plane(design, signs, np.full(len(signs), math.inf), 1e-9, exact=True)
    scores = design.rows @ fit.v if design.far is None else design.far.features @ w + bias
    least = (signs * scores).min()
    if not least > 0.5 or (design.far is not None and fit.imbalance > _ROUNDED_GAP):
        advice = "" if design.far is None else " Replace the placeholders or outliers in far rows."
        raise ValueError(
            f"The classes are separable, but their margin is beyond float64's reach.{advice}"
        )
    return w / least, bias / least
