"""Telling a descent that needs more steps from one that heads for the wrong place.

Both leave the objective a little high. But gradient descent from zero stays close to one curve,
the gradient flow, whatever its step size, its schedule or the objective's scale.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.integrate import LSODA

from cs233fast.check._definitions.descent import Objective
from cs233fast.check._findings import COARSE, Array, Finding, converging, numbers, parts
from cs233fast.check._subjects.subject import Trial

_OFF_THE_FLOW = 0.2  # of the distance from the flow's nearer end
_FROM_THE_START = 0.2  # of the distance from the optimum
_ABOVE_ZERO = 1.2  # times the objective at zero: the most that a random start is allowed to leave
_MOST_STEPS, _END_OF_TIME = 2000, 1e7


def judge_descent(
    objective: Objective, planes: Array, best: Array, mirrored: Callable[[], Array]
) -> Finding | None:
    """The bias is the last column. `mirrored` runs the function on -X, and returns its planes."""
    start, reached, least = (objective.value(each) for each in (0 * best, planes, best))
    if reached > _ABOVE_ZERO * start:
        return None
    on_the_way = converging((reached - least) / (start - least)) if reached < start else None
    if on_the_way and _follows_the_flow(objective, planes, best):
        return on_the_way
    # Negating X negates the optimal weights but not a random start, which the mean then cancels.
    other = mirrored() * np.r_[-np.ones(best.shape[1] - 1), 1]
    moved, left = (np.linalg.norm(objective.rows @ (planes - each).T) for each in (other, best))
    mean = (planes + other) / 2
    if on_the_way and moved > COARSE * left and _follows_the_flow(objective, mean, best):
        return on_the_way
    return converging(None) if moved > _FROM_THE_START * left else None


def judge_plane_descent(trial: Trial, X: Array, objective: Objective) -> Finding | None:
    """The same, for a function that returns the weights and bias of one plane."""

    def read(result: Any) -> Array:
        w, b = parts(result, "weights", "bias")
        return np.append(numbers(w, "weights", X.shape[1]), numbers(b, "bias"))[None]

    return judge_descent(
        objective, read(trial.actual), read(trial.expected), lambda: read(trial.rerun(X=-X))
    )


def _follows_the_flow(objective: Objective, planes: Array, best: Array) -> bool:
    radius = float(np.linalg.norm(planes - best)) / 2
    paths = (_flow(objective, basis, best, radius) for basis in _bases(objective.rows[:, :-1]))
    return any(_is_near(planes.ravel(), path) for path in paths)


def _bases(X: Array) -> Iterator[Array]:
    """Yield maps to the planes from those on the given, centred and standardised columns."""
    means, deviations = X.mean(axis=0), X.std(axis=0)
    for centre, units in ((0, 1), (means, 1), (means, np.where(deviations, deviations, 1))):
        basis = np.diag(np.r_[np.ones(len(means)) / units, 1])
        basis[:-1, -1] = -centre / units
        yield basis


def _flow(objective: Objective, basis: Array, best: Array, radius: float) -> Array:
    """Return points on the path of steepest descent from zero, up to `radius` from the optimum."""
    metric = basis.T @ basis

    def velocity(_: float, flat: Array) -> Array:
        return np.ravel(-objective.gradient(flat.reshape(best.shape)) @ metric)

    points = [np.zeros(best.size)]
    solver = LSODA(velocity, 0, points[0], _END_OF_TIME, rtol=1e-6, atol=1e-9)
    while solver.status == "running" and len(points) < _MOST_STEPS:
        solver.step()
        points.append(solver.y.copy())
        if np.linalg.norm(solver.y - best.ravel()) < radius:
            return np.array([*points, best.ravel()])
    return np.array(points)  # of several optima, it reached another


def _is_near(point: Array, path: Array) -> bool:
    offsets, segments = point - path[:-1], np.diff(path, axis=0)
    along = np.nan_to_num((offsets * segments).sum(axis=1) / np.square(segments).sum(axis=1))
    distance = np.linalg.norm(offsets - along.clip(0, 1)[:, None] * segments, axis=1).min()
    return bool(distance < _OFF_THE_FLOW * np.linalg.norm(point - path[[0, -1]], axis=1).min())
