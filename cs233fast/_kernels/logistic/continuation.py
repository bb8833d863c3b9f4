"""Reaching the optimum when some rows are very far from the rest, by continuation.

A far row's curvature hides that of all the others, and Newton's method then sees little to gain.
So each such row is shrunk to a radius, by a factor on its scores, and the radius is raised in
stages. A row on its own side only loses less when it is put back. Multiplying its dual variables
by the factor keeps them feasible, so the duality gap grows by at most their entropy. The fit ends
when that entropy is within the tolerance, or no row is shrunk.

Far rows of different classes may contradict each other, and keep their loss at any radius. If they
settle that by holding their columns' weights near 0, their values are those columns' true scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.arrays import Floats
from cs233fast._core.progress import Advance
from cs233fast._core.shards import joined
from cs233fast._core.threads import single_threaded_blas
from cs233fast._kernels.logistic.columns import Columns, largest_distances, spreads_among
from cs233fast._kernels.logistic.losses import Losses
from cs233fast._kernels.logistic.newton import Outcome, minimise, solve_at
from cs233fast._kernels.logistic.objective import Objective, Problem

_GROWTH = 100
_RADII = [30.0 * _GROWTH**stage for stage in range(6)]  # in spreads; a score keeps 4 digits
_LIGHTEST = 0.01  # of the mean weight: a lighter row would have to be shrunk less to hold its side
_LOST = 0.5  # a loss: of rows that contradict each other, one has at least log(2)
_OUTWEIGHS = 300  # times the total weight: only another far row can resist such a pull
_MOST_TERM = 1e3  # of a score in which nothing large cancels

Planes = tuple[Floats, Floats]


class Fit(NamedTuple):
    planes: Planes
    outcome: Outcome
    unsettled: tuple[int, ...] = ()  # rows whose scores at the optimum are lost in rounding


def fit(
    problem: Problem,
    columns: Columns,
    warm: Planes | None,
    tol: float,
    max_iter: int,
    advance: Advance,
) -> Fit:
    if columns.spreads is None:
        objective = Objective(problem, columns)
        outcome = minimise(objective, objective.start(warm), tol, max_iter, advance)
        return Fit(objective.in_given_units(outcome.planes), outcome)
    values, path, level = list[float](), _Path(problem, columns, columns.spreads), 0
    while True:
        stage = path.stage(_RADII[level])
        start = stage.objective.start(warm)
        outcome = minimise(stage.objective, start, tol, max_iter - len(values), advance)
        values += outcome.values
        # Shrinking rows changes no separability, and the first stage sees it best.
        unbounded: bool = outcome.unbounded if level == 0 else unbounded  # noqa: F821
        found = Fit(
            stage.objective.in_given_units(outcome.planes),
            outcome._replace(values=values, unbounded=unbounded),
        )
        losses = stage.losses(outcome.planes)
        gap = stage.gap(losses) / outcome.values[-1]
        if DEBUG: print("stage", level, len(outcome.values), outcome.values[-1], outcome.gap, gap)
        lost = (losses > _LOST) & (stage.shrinks < 1)
        if gap <= tol**2 or (unbounded and not lost.any() and outcome.values[-1] < tol):
            return found
        if len(values) >= max_iter:
            gap = max(outcome.gap, math.sqrt(min(gap, 1)))
            return found._replace(outcome=found.outcome._replace(gap=gap))
        if rescaled := path.rescaled(stage, found.planes[0], lost):
            path, level, warm = rescaled, 0, None
        elif level + 1 < len(_RADII):
            level += 1
            warm = path.predict(stage, outcome.planes, _RADII[level])
        else:
            return found._replace(unsettled=tuple(np.flatnonzero(lost).tolist()))

DEBUG = False

class _Stage(NamedTuple):
    objective: Objective
    columns: Columns
    radius: float
    shrinks: Floats

    def losses(self, planes: Floats) -> Floats:
        """Return each row's loss, without its weight."""
        objective = self.objective
        losses = objective.team.total(Losses.by_row, objective.place(planes), merge=joined)
        return np.asarray(losses / np.where(objective.weights > 0, objective.weights, 1))

    def gap(self, losses: Floats) -> float:
        """Bound what shrinking adds to the duality gap."""
        shrunk = (self.shrinks < 1) & (losses > 1e-300)
        errors, n_others = losses[shrunk], self.objective.shape[0]  # a loss bounds a chance of error
        if (errors > _LOST).any():
            return math.inf
        return float(self.objective.weights[shrunk] @ (errors * (1 + np.log(n_others / errors))))


class _Path:
    def __init__(self, problem: Problem, columns: Columns, spreads: Floats) -> None:
        self._problem, self._spreads = problem, spreads
        self._shift, self._reach, _ = columns
        self._sizes = largest_distances(problem.X, self._shift, 1 / spreads, problem.n_threads)

    def stage(self, radius: float) -> _Stage:
        weights, shrinks = self._problem.weights, self._shrinks(radius)
        counted = weights > 0
        lightest = _LIGHTEST * weights[counted].mean()
        raised = np.maximum(weights, np.minimum(weights / np.where(counted, shrinks, 1), lightest))
        reach = self._spreads * np.clip(self._sizes[counted].max(), 1, radius)
        columns = Columns(self._shift, np.minimum(reach, self._reach), self._spreads)
        objective = Objective(self._problem._replace(weights=raised), columns, shrinks)
        return _Stage(objective, columns, radius, shrinks)

    def predict(self, stage: _Stage, planes: Floats, radius: float) -> Planes:
        """Follow the path's tangent: a row that has curvature keeps its scores as it grows."""
        objective = stage.objective
        changes = 1 - stage.shrinks / np.maximum(self._shrinks(radius), 1e-300)
        growing = self._problem._replace(weights=objective.weights * changes, C=math.inf)
        far = Objective(growing, stage.columns, stage.shrinks)
        with single_threaded_blas():
            pull = far.hessian_times(far.at(planes), planes, np.float64)
        return objective.in_given_units(planes + solve_at(objective, planes, pull))

    def rescaled(self, stage: _Stage, coef: Floats, lost: Any) -> "_Path | None":
        """Widen the spreads of columns whose weights are held near 0 by contradicting rows."""
        X, weights, n_threads = self._problem.X, stage.objective.weights, self._problem.n_threads
        lost = lost & (weights * stage.radius >= _OUTWEIGHS * weights.sum())
        if not lost.any():
            return None
        sizes = np.abs(coef).max(axis=0)
        lost &= largest_distances(X, self._shift, sizes, n_threads) * stage.shrinks <= _MOST_TERM
        held = np.flatnonzero(sizes * self._spreads * stage.radius <= _MOST_TERM)
        if not (lost.any() and len(held)):
            return None
        beyond = self._spreads[held] * stage.radius / _GROWTH
        found = spreads_among(X, lost, n_threads, held, self._shift, beyond)
        if np.isinf(found).all():
            return None
        spreads = self._spreads.copy()
        spreads[held] = np.where(found < np.inf, found, spreads[held])
        return _Path(self._problem, Columns(self._shift, self._reach), spreads)

    def _shrinks(self, radius: float) -> Floats:
        return np.asarray(radius / np.maximum(self._sizes, radius) * (self._problem.weights > 0))
