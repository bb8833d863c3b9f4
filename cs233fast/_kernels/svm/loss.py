"""The objective that every SVM solver here minimises, and the measures of how near it has come:

    primal: ½ |w|² + sum(C * max(0, 1 - margins) ** q),  where q is 1 (hinge) or 2 (squared hinge),
    dual: sum(alpha) - ½ sum(D * alpha²) - ½ |w|²,  where w = sum(alpha * y * x), 0 <= alpha <= U.

For the hinge D = 0 and U = C. For the squared hinge D = 1 / (2 C) and U is infinite.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, Floats1

_NO_OFFSETS = np.empty(0)


def norm_bound(C: Floats) -> float:
    """Return a bound on the optimal |w|: longer weights cost more than none at all."""
    return math.sqrt(2 * C.sum())


class Loss(NamedTuple):
    signs: Floats1
    C: Floats1
    squared: bool = False
    offsets: Floats1 = _NO_OFFSETS  # are part of the margins; see `tube`

    def primal(self, w: Floats, margins: Floats) -> float:
        return float(self._primals(w, margins, np.ones(1))[0])

    def dual(self, w: Floats, multipliers: Floats) -> float:
        """Return a lower bound on the primal. w must be the multipliers' own."""
        gains = 1 - self.offsets if len(self.offsets) else 1
        return float(multipliers @ (gains - self._implied_slacks(multipliers) / 2) - w @ w / 2)

    def gap(self, w: Floats, margins: Floats, multipliers: Floats, tol: float) -> float:
        """Return the duality gap over the objective, forgiving each margin `tol`."""
        primal = self._replace(C=self.C.clip(max=1e300)).primal(w, margins + tol)
        return 1 - self.dual(w, multipliers) / primal if primal else 0.0

    def violation(self, margins: Floats, multipliers: Floats) -> float:
        """Return the dual's largest projected gradient: the worst error in a row's margin."""
        neg_grad = 1 - margins - self._implied_slacks(multipliers)
        can_increase = (0 if self.squared else multipliers) < self.C
        can_move = np.where(neg_grad > 0, can_increase, multipliers > 0)
        return float(np.abs(neg_grad).max(initial=0, where=can_move))

    def rescaled(self, w: Floats, margins: Floats, error: float) -> tuple[Floats, float]:
        """Scale w up a little, if that lowers the objective, and return both.

        With a large C, margins that fall short of 1 by `error` cost the most.
        """
        if len(self.offsets):
            return w, self.primal(w, margins)
        factors = np.array([1, 1 + 1e-12, 1 + 1e-9, 1 + 2 * min(error, 0.1)])
        values = self._primals(w, margins, factors)
        return factors[values.argmin()] * w, float(values.min())

    def _primals(self, w: Floats, margins: Floats, factors: Floats) -> Floats:
        """Return the objective at each multiple of w."""
        counted = ~(margins >= 1) & (self.C > 0)  # no factor is below 1
        with np.errstate(over="ignore"):
            losses = np.maximum(1 - np.outer(factors, margins[counted]), 0) ** (1 + self.squared)
            return np.asarray(factors**2 * (w @ w / 2) + losses @ self.C[counted])

    def _implied_slacks(self, multipliers: Floats) -> Floats:
        """Return D * alpha, which at the optimum is the slack of each free variable."""
        return multipliers / np.where(self.squared & (self.C > 0), 2 * self.C, np.inf)
