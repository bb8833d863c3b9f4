"""Reaching the optimum when some rows are very far from the rest, by continuation.

A far row's curvature hides that of all the others, and Newton's method then sees little to gain.
So each such row is shrunk to a radius, by a factor on its scores, and the radius is raised in
stages. A row on its own side only loses less when it is put back. Multiplying its dual variables
by the factor keeps them feasible, so the duality gap grows by at most their entropy. The fit ends
when that entropy is within the tolerance, or no row is shrunk. Rows that contradict each other
may outlast the stages, and a model that they leave far from the optimum is refused.
"""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._kernels.linear.cancellation import allowed_gap, cancellation_error
from cs233fast._kernels.logistic.columns import ColumnStats
from cs233fast._kernels.logistic.far_rows import RADII, Stage, Stages
from cs233fast._kernels.logistic.newton import Outcome, Stopping, minimise, solve_at
from cs233fast._kernels.logistic.objective import Model, Objective, Problem
from cs233fast._kernels.logistic.rounding import least_loss, objective_as_predicted

_MOST_DIRECT_STEPS, _MOST_CHECKS = 25, 3  # before any row is shrunk
_FIRST_ROUNDED = len(RADII) - 2  # of the stages: from here on, rounding can stall a fit
_STALLED_STEPS = 25  # in such a stage, which otherwise takes a few
_LEAST_LOSS = 1e-4  # of a row that takes part in a contradiction
_LEAST_GAP = 1e-10  # of the objective: a far row needs this much to stay clear of rounding


class Fit(NamedTuple):
    model: Model
    values: list[float]  # as in Newton's `Outcome`, like the next two
    gap: float
    unbounded: bool


def by_newton(problem: Problem, columns: ColumnStats, warm: Model | None, stop: Stopping) -> Fit:
    objective = Objective(problem, columns)
    outcome = minimise(objective, warm, stop)
    return Fit(objective.unscaled(outcome.params), *outcome[1:])


def by_continuation(
    problem: Problem, columns: ColumnStats, warm: Model | None, stop: Stopping
) -> Fit:
    spreads, values = np.asarray(columns.spreads), list[float]()
    if (columns.extents <= RADII[-2] * spreads).all():  # as heavy tails are, and often easy
        plain = columns._replace(spreads=None)
        found = by_newton(problem, plain, warm, stop.within(_MOST_DIRECT_STEPS))
        values, n_steps = found.values, min(stop.max_iter - len(found.values), _MOST_CHECKS)
        if n_steps and not (found.gap or found.unbounded):
            found = by_newton(problem, columns, found.model, stop.within(n_steps))
            values += found.values
        if not (found.gap or found.unbounded) or len(values) >= stop.max_iter:
            return found._replace(values=values)
    stages = Stages(problem, columns, spreads)
    found = _in_stages(problem, stages, warm, stop.within(stop.max_iter - len(values)))
    return found._replace(values=values + found.values)


def _in_stages(problem: Problem, stages: Stages, warm: Model | None, stop: Stopping) -> Fit:
    tol, max_iter, least = stop.tol, stop.max_iter, 0.0
    # Without a penalty, the smallest radius tells a far row's slow fall from true separation.
    stage = stages.stage(0) if math.isinf(problem.C) else _start(stages, warm, tol)
    values, unbounded, enough = list[float](), False, max(tol**2, _LEAST_GAP)
    while True:
        objective = stage.objective
        outcome = minimise(objective, warm, stop.within(max_iter - len(values)))
        if not values:  # shrinking changes no separability, and the first stage sees it best
            unbounded = outcome.unbounded
        values += outcome.values
        params, losses = outcome.params, stage.losses(outcome.params)
        gap, wrong, left = stage.gap(losses) / values[-1], stage.misclassified(losses), outcome.gap
        bound = _lower_bound(problem, stage, outcome, losses)
        least = max(least, bound) if stage.number >= _FIRST_ROUNDED else bound
        if gap <= enough or (unbounded and values[-1] < tol and not wrong.any()):
            break
        if len(values) >= max_iter:
            left = max(left, math.sqrt(min(gap, 1)))
            break
        if rescaled := stages.rescaled(stage, params, wrong):
            stages, stage, warm = rescaled, rescaled.first_stage(), None
        elif stages.can_grow(stage, wrong):
            warm, stage = stages.predict(stage, params), stages.stage(stage.number + 1)
        else:
            params = stages.with_ties(stage, params, wrong)
            break
    given = objective.unscaled(params)
    reached = objective_as_predicted(problem, given)
    stalled = stage.number >= _FIRST_ROUNDED and len(outcome.values) >= _STALLED_STEPS
    if (stalled or not left) and reached > least + allowed_gap(tol) * values[-1]:
        raise cancellation_error(stage.weighted_losses(outcome.params), stages.sizes)
    return Fit(given, [*values[:-1], reached], left, unbounded)


def _lower_bound(problem: Problem, stage: Stage, outcome: Outcome, losses: Floats) -> float:
    """Bound the optimum by the stage's, with the shrunk rows losing only what they must."""
    bound = outcome.values[-1] * (1 - outcome.gap**2) - (stage.objective.weights * losses).sum()
    if stage.misclassified(losses).any():
        bound += least_loss(problem, np.flatnonzero(losses > _LEAST_LOSS))
    return float(bound)


def _start(stages: Stages, warm: Model | None, tol: float) -> Stage:
    """Return the first stage; or one that could end on these parameters, if its optimum is near."""
    enough = max(tol**2, _LEAST_GAP)
    for stage in map(stages.stage, range(len(RADII) if warm else 0)):
        point = stage.objective.at(stage.objective.start(warm))
        if stage.gap(stage.losses(point.params)) <= enough * point.value:
            step = solve_at(stage.objective, point.params, point.gradient)
            if abs(np.vdot(point.gradient, step)) <= 100 * enough * point.value:
                return stage
            break
    return stages.first_stage()
