"""Soft and hard margins on explicit features, by the interior-point method.

The hard margin, minimise ½ |w|² subject to y (w·x + b) >= 1, is solved as a soft margin whose C no
multiplier reaches.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._kernels.linear.cancellation import allowed_gap
from cs233fast._kernels.svm import interior_point, reduction
from cs233fast._kernels.svm.design import PreconditionedDesign
from cs233fast._kernels.svm.interior_point import MOST_ITERATIONS, Fit, Hinge
from cs233fast._kernels.svm.outliers import FAR
from cs233fast._kernels.svm.rounding import duality_gap, error_bounds, project_outside
from cs233fast._kernels.svm.separation import Inseparable, Separator, find_separator

_MOST_DESIGNS = 8
_ROUNDED_GAP = 1e-6  # rounding the multipliers to their bounds may leave this much


class Optimum(NamedTuple):
    """A hyperplane in the features' own coordinates."""

    w: Floats
    bias: float
    fit: Fit

    def check_gap(
        self, margins: Floats, C: Floats, tol: float, squared: bool = False
    ) -> tuple[float, bool]:
        """Return the gap under these margins, and whether it is small enough to keep."""
        gap_within = partial(duality_gap, margins, C, self.fit.multipliers, float(self.w @ self.w))
        gap, allowed = gap_within(tol, squared), allowed_gap(tol)
        is_near = self.fit.residual <= allowed and gap_within(allowed, squared) <= allowed
        return max(self.fit.residual, gap if gap > _ROUNDED_GAP else 0), is_near


def norm_bound(C: Floats) -> float:
    """Return a bound on the optimal |w|: longer weights cost more than none at all."""
    return math.sqrt(2 * C.sum())


def soft_margin(
    design: PreconditionedDesign,
    signs: Floats,
    C: Floats,
    tol: float,
    max_iter: int = MOST_ITERATIONS,
    guess: Floats | None = None,
    squared: bool = False,
) -> Fit:
    """Return the optimum for rows with a finite C each."""
    problem, largest = Hinge.of(design, signs, C), float(C.max())
    max_iter = min(max_iter, MOST_ITERATIONS)
    if squared:
        fit = interior_point.minimise_squares(problem, tol, max_iter)
        return fit._replace(multipliers=largest * fit.multipliers)
    fit = reduction.minimise(problem, tol, max_iter, guess)
    multipliers = np.where(fit.multipliers == problem.weights, C, fit.multipliers * largest)
    return fit._replace(multipliers=multipliers)


def hard_margin(
    design: PreconditionedDesign, signs: Floats, tol: float, separator: Separator
) -> Fit:
    """The optimal multipliers add up to |w|^2, so a separator gives a C that none reaches."""
    with np.errstate(over="ignore"):
        C = 2 * np.square(separator.v * design.units).sum()
    if not 0 < C < math.inf:
        raise ValueError("The margin is out of float64's range. Rescale the data.")
    axes = separator.whitening
    if axes is not None:  # rotate the axes so that the penalty stays diagonal
        _, units, rotation = np.linalg.svd(design.units[:, np.newaxis] * axes)
        axes = axes @ rotation.T
        design = PreconditionedDesign(design.rows @ axes, units, None, design.far)
    fit = soft_margin(design, signs, np.full(len(signs), C), tol)
    v = fit.v if axes is None else axes @ fit.v
    return fit._replace(v=v, n_iter=separator.n_iter + fit.n_iter)


def optimum(
    design: PreconditionedDesign,
    signs: Floats,
    C: Floats,
    tol: float,
    solve: Callable[[PreconditionedDesign], Fit],
    squared: bool = False,
) -> Optimum:
    """Solve, and again on new axes for as long as far rows turn out to cancel."""
    n_iter = 0
    for _ in range(_MOST_DESIGNS):
        fit = solve(design)
        (w, bias), n_iter = design.coefficients(fit.v), n_iter + fit.n_iter
        if (better := design.realigned(fit.multipliers, not fit.residual <= tol)) is None:
            break
        design, fit = better, fit._replace(residual=math.inf)
    fit = fit._replace(n_iter=n_iter)
    if design.far is None:
        return Optimum(w, bias, fit)
    features = design.far.features
    found = Optimum(project_outside(features, signs, C, fit.multipliers, w, bias), bias, fit)
    # The solver saw other axes, so check the gap again on the rows as they were given.
    gap, _ = found.check_gap(_margin_bounds(features, signs, found)[1], C, tol, squared)
    return found._replace(fit=fit._replace(residual=gap))


def _margin_bounds(features: Floats, signs: Floats, found: Optimum) -> tuple[Floats, Floats]:
    margins = signs * (features @ found.w + found.bias)
    rounding = error_bounds(abs(features), found.w, found.bias)
    return margins - rounding, margins + rounding


def max_margin(
    design: PreconditionedDesign, signs: Floats, C: Floats, tol: float, exact: bool
) -> Optimum:
    """Return the optimum, or raise Inseparable. Every C is finite, or none is.

    Features that are not `exact` have noise in their last digits, which must not separate them.
    """

    def with_finite(finite: Floats) -> Optimum:
        solve = partial(soft_margin, signs=signs, C=finite, tol=tol)
        return optimum(design, signs, C, tol, solve)

    if C[0] < math.inf:
        return with_finite(C)
    if design.far is not None:
        # A separator that gives far rows far scores is huge, and so is the C that it suggests.
        large = np.full(len(signs), (FAR / max(design.far.bulk.max(), 1e-100)) ** 2)
        found = with_finite(large)
        gap, _ = found.check_gap(_margin_bounds(design.far.features, signs, found)[0], large, tol)
        if gap <= max(tol, _ROUNDED_GAP):
            return found
    first, separator = _separated(design, signs, exact)

    def solve(axes: PreconditionedDesign) -> Fit:
        if axes is first:
            return hard_margin(axes, signs, tol, separator)
        w, _ = first.coefficients(separator.v)
        return soft_margin(axes, signs, np.full(len(signs), 2 * (w @ w)), tol)

    return optimum(first, signs, C, tol, solve)


def _separated(
    design: PreconditionedDesign, signs: Floats, magnify: bool
) -> tuple[PreconditionedDesign, Separator]:
    """Far rows that cancel seem to meet, until they have axes of their own."""
    for _ in range(_MOST_DESIGNS):
        typical = None if design.far is None else design.far.typical
        try:
            return design, find_separator(design.rows, signs, magnify, typical)
        except Inseparable as proof:
            if (better := design.realigned(proof.weights)) is None:
                raise
            design = better
    raise ValueError("Whether the classes are separable cannot be decided in float64.")


def widest_hyperplane(design: PreconditionedDesign, signs: Floats) -> tuple[Floats, float]:
    """Return the weights and bias with the widest margin, at a least score of 1; or raise."""
    w, bias, fit = max_margin(design, signs, np.full(len(signs), math.inf), 1e-9, exact=True)
    scores = design.rows @ fit.v if design.far is None else design.far.features @ w + bias
    least = (signs * scores).min()
    if not least > 0.5 or (design.far is not None and fit.residual > _ROUNDED_GAP):
        advice = "" if design.far is None else " Replace the placeholders or outliers in far rows."
        raise ValueError(
            f"The classes are separable, but their margin is beyond float64's reach.{advice}"
        )
    return w / least, bias / least
