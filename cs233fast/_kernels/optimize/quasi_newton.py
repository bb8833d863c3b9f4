"""Preconditioned L-BFGS (Nocedal, 1980), on gradients that are quick and rough.

Far from the optimum, each pass over the rows gains more this way than within a Newton step. It
proves nothing: Newton's method takes over, on exact gradients.
"""

from typing import NamedTuple

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Floats, Floats1, Floats2, Indices1
from cs233fast._core.data.entries import add_row, regrouped_product
from cs233fast._kernels.optimize.interface import HessianOperator, Point, SmoothObjective

_FEWEST_PAIRS, _MOST_PAIRS, _MOST_KEPT_VALUES = 5, 50, 1 << 21
_STEPS_PER_ROUND, _MOST_ROUNDS, _MOST_PROBES = 20, 12, 8
_ROUNDING = 1e-7  # of a rough value
_LEAST_DECREMENT = 1e-12  # that a rough gradient can show, over the objective


class _Pairs(NamedTuple):
    """The latest steps, with the changes in the gradient."""

    steps: Floats2
    changes: Floats2
    curvatures: Floats1
    order: Indices1  # the rows in use, oldest first

    @classmethod
    def empty(cls, size: int) -> "_Pairs":
        most = min(max(_MOST_KEPT_VALUES // size, _FEWEST_PAIRS), _MOST_PAIRS)
        steps, changes = np.empty((most, size)), np.empty((most, size))
        return cls(steps, changes, np.empty(most), np.empty(0, np.int64))

    def added(self, step: Floats, change: Floats, curvature: float) -> "_Pairs":
        """The arrays are reused, so this one is spent."""
        is_full = len(self.order) == len(self.steps)
        at = self.order[0] if is_full else len(self.order)
        self.steps[at], self.changes[at] = step.ravel(), change.ravel()
        self.curvatures[at] = curvature
        return self._replace(order=np.append(self.order[is_full:], at))


class QuasiNewton:
    def __init__(self, objective: SmoothObjective, negligible: float) -> None:
        """It ends at a decrement that is a `negligible` share of the objective."""
        self._objective, self._negligible = objective, max(negligible, _LEAST_DECREMENT)
        self._pairs: _Pairs | None = None
        self._n_rounds_left = _MOST_ROUNDS

    def round(self, start: Point, hessian: HessianOperator) -> Floats | None:
        """Return the sum of some steps, or None if it takes none."""
        params, value, gradient = start.params, start.value, start.gradient
        for _ in range(_STEPS_PER_ROUND if hessian.is_rough and self._n_rounds_left > 0 else 0):
            step = self._direction(gradient, hessian)
            is_useful = -np.vdot(gradient, step) > self._negligible * value
            if not (is_useful and (found := self._search(params, value, gradient, step))):
                self._n_rounds_left = 0
                break
            step, value, change = found[0], found[1], found[2] - gradient
            params, gradient = params + step, found[2]
            if (curvature := float(np.vdot(step, change))) > 0:
                pairs = self._pairs or _Pairs.empty(step.size)
                self._pairs = pairs.added(step, change, curvature)
        self._n_rounds_left -= params is not start.params
        return None if params is start.params else params - start.params

    def _direction(self, gradient: Floats, hessian: HessianOperator) -> Floats:
        """The two-loop recursion, about the preconditioner scaled to the latest curvature."""
        if (pairs := self._pairs) is None:
            return self._objective.project(hessian.precondition(-gradient))
        shape, shares = gradient.shape, np.empty(len(pairs.order))
        direction = -gradient.ravel()
        _first_loop(pairs, shares, direction)
        direction = self._objective.project(hessian.precondition(direction.reshape(shape))).ravel()
        change = pairs.changes[latest := pairs.order[-1]].reshape(shape)
        direction *= pairs.curvatures[latest] / np.vdot(change, hessian.estimated_solve(change))
        _second_loop(pairs, shares, direction)
        return direction.reshape(shape)

    def _search(
        self, params: Floats, value: float, gradient: Floats, step: Floats
    ) -> tuple[Floats, float, Floats] | None:
        """Shorten the step until it meets Armijo's condition. Also return what it leads to."""
        for _ in range(_MOST_PROBES):
            with np.errstate(all="ignore"):  # a wild step is only shortened
                reached, next_gradient = self._objective.roughly_at(params + step)
            if reached <= value * (1 + _ROUNDING) + 1e-4 * np.vdot(gradient, step):
                return step, reached, next_gradient
            step = step / (3 if reached < 2 * value else 16)
        return None


@kernel
def _first_loop(pairs: _Pairs, shares: Floats1, direction: Floats1) -> None:
    for i in pairs.order[::-1]:
        shares[i] = regrouped_product(pairs.steps[i], direction) / pairs.curvatures[i]
        add_row(pairs.changes, i, -shares[i], direction)


@kernel
def _second_loop(pairs: _Pairs, shares: Floats1, direction: Floats1) -> None:
    for i in pairs.order:
        share = regrouped_product(pairs.changes[i], direction) / pairs.curvatures[i]
        add_row(pairs.steps, i, shares[i] - share, direction)
