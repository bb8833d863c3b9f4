"""The epsilon-insensitive loss on explicit features, for the solvers of the hinge loss.

    max(0, |y - score| - epsilon) = max(0, y - epsilon - score) + max(0, score - y - epsilon)

So each row is two hinges, of opposite signs. An offset moves each one's kink from a margin of 1.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._kernels.svm import interior_point, newton
from cs233fast._kernels.svm.design import PreconditionedDesign
from cs233fast._kernels.svm.interior_point import MOST_ITERATIONS, Fit, Hinge
from cs233fast._kernels.svm.loss import Loss


class Tube(NamedTuple):
    """The weights and margins are in this `unit` of the targets, so that no kink is beyond 1."""

    loss: Loss
    unit: float

    @classmethod
    def of(cls, y: Floats, C: Floats, epsilon: float, squared: bool = False) -> "Tube":
        y = np.where(C > 0, y, 0)
        unit = math.ldexp(1.0, math.frexp(np.abs(y).max())[1])
        signs, C = np.repeat([1.0, -1.0], len(y)), np.tile(C if squared else C / unit, 2)
        offsets = 1 + min(epsilon / unit, 2) - signs * np.tile(y / unit, 2)
        return cls(Loss(signs, C, squared, offsets), unit)

    def solve(
        self, design: PreconditionedDesign, tol: float, max_iter: int = MOST_ITERATIONS
    ) -> Fit:
        """`tol` is in the tube's unit. v is in that of y, and there is a beta for each row."""
        (signs, C, squared, offsets), rows = self.loss, design.rows
        hinge = Hinge.of(design, signs, C)._replace(offsets=offsets)
        max_iter = min(max_iter, MOST_ITERATIONS)
        if squared:
            v, n_iter, violation = newton.minimise(hinge, np.zeros(rows.shape[1]), tol, max_iter)
            if violation <= tol or n_iter >= max_iter:
                return Fit(self.unit * v, np.empty(0), n_iter, violation)
        solve = interior_point.minimise_squares if squared else interior_point.minimise
        fit = solve(hinge, tol, max_iter)
        alphas = np.where(fit.multipliers == hinge.weights, C, fit.multipliers * C.max())
        violation = max(self.loss.violation(hinge.margins(fit.v), alphas), fit.residual)
        beta = hinge.by_row(signs * alphas)
        return Fit(self.unit * fit.v, self.unit * beta, fit.n_iter, violation)
