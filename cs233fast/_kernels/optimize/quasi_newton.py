"""Preconditioned L-BFGS (Nocedal, 1980), on gradients that are quick and rough.

Far from the optimum, each pass over the rows gains more this way than within a Newton step. It
proves nothing: Newton's method takes over, on exact gradients.
"""

from collections import deque

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._kernels.optimize.interface import HessianOperator, Point, SmoothObjective

_FEWEST_PAIRS, _MOST_PAIRS, _MOST_KEPT_VALUES = 5, 50, 1 << 21
_STEPS_PER_ROUND, _MOST_ROUNDS, _MOST_PROBES = 20, 12, 8
_ROUNDING = 1e-7  # of a rough value
_LEAST_DECREMENT = 1e-12  # that a rough gradient can show, over the objective


class QuasiNewton:
    def __init__(self, objective: SmoothObjective, negligible: float) -> None:
        """It ends at a decrement that is a `negligible` share of the objective."""
        self._objective, self._negligible = objective, max(negligible, _LEAST_DECREMENT)
        self._pairs: deque[tuple[Floats, Floats, float]] = deque()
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
                self._pairs.append((step, change, curvature))
            most = min(max(_MOST_KEPT_VALUES // step.size, _FEWEST_PAIRS), _MOST_PAIRS)
            if len(self._pairs) > most:
                self._pairs.popleft()
        self._n_rounds_left -= params is not start.params
        return None if params is start.params else params - start.params

    def _direction(self, gradient: Floats, hessian: HessianOperator) -> Floats:
        """The two-loop recursion, about the preconditioner scaled to the latest curvature."""
        direction, shares = -gradient, list[float]()
        for step, change, curvature in reversed(self._pairs):
            shares.append(float(np.vdot(step, direction)) / curvature)
            direction -= shares[-1] * change
        direction = self._objective.project(hessian.precondition(direction))
        if self._pairs:
            _, change, curvature = self._pairs[-1]
            direction *= curvature / np.vdot(change, hessian.estimated_solve(change))
        for step, change, curvature in self._pairs:
            direction += (shares.pop() - np.vdot(change, direction) / curvature) * step
        return direction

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
