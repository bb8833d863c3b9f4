"""Linear SVMs with liblinear's objective, one class against the rest.

Coordinate descent is fastest on wide or well-scaled data. When it has taken a share of the time
that a second-order method needs, that method takes over.
"""

import threading
from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Array, Floats, Indices
from cs233fast._core.blocks import run_blocks
from cs233fast._core.progress import Advance
from cs233fast._core.threads import single_threaded_blas
from cs233fast._kernels import metrics
from cs233fast._kernels.svm import interior, newton
from cs233fast._kernels.svm.coordinates import Linear, descend
from cs233fast._kernels.svm.design import Design
from cs233fast._kernels.svm.margins import best_plane

_MOST_OVERRUN = 20  # a second-order method may cost this many times `max_iter` passes
_LEAST_THREADED_VALUES = 1 << 15


class Objective(NamedTuple):
    squared_loss: bool
    bias_scale: float  # 0 for no bias
    tol: float
    max_iter: int


class Plane(NamedTuple):
    w: Floats  # ends with the weight of the bias's column
    n_iter: int
    violation: float


def train(
    X: Array,
    codes: Indices,
    positives: Indices,
    row_limits: Floats,
    side_weights: Floats,
    objective: Objective,
    n_threads: int,
    advance: Advance,
) -> list[Plane]:
    """In problem p, class `positives[p]` is +1, and `side_weights[p]` multiply the rows' C."""
    squared_norms, planes, design = np.empty(len(X)), list[Plane](), _SharedDesign(X, objective)
    metrics.squared_norms(X, squared_norms)

    def work(p: int) -> Plane:
        positive = codes == positives[p]
        limits, signs = row_limits * side_weights[p].take(positive), 2.0 * positive - 1
        problem = Linear(
            X, squared_norms, objective.bias_scale, signs, limits, objective.squared_loss
        )
        return _solve(problem, objective, design)

    def merge(plane: Plane) -> None:
        planes.append(plane)
        advance(1)

    with single_threaded_blas():
        threads = n_threads if X.size >= _LEAST_THREADED_VALUES else 1
        run_blocks(work, range(len(positives)), threads, merge)
    return planes


class _SharedDesign:
    """Built by the first problem that needs it."""

    def __init__(self, X: Array, objective: Objective) -> None:
        self._X, self._bias_scale, self._lock = X, objective.bias_scale, threading.Lock()
        self._design: Design | None = None

    def get(self) -> Design:
        with self._lock:
            if self._design is None:
                features = np.column_stack([self._X, np.full(len(self._X), self._bias_scale)])
                self._design = Design.of(features, free_bias=False)
            return self._design


def _solve(problem: Linear, objective: Objective, shared: _SharedDesign) -> Plane:
    (n_rows, depth), (squared_loss, _, tol, max_iter) = problem.X.shape, objective
    rank, visit_work = min(depth + 1, n_rows), 25 + depth / 2
    work = (newton if squared_loss else interior).work_estimate(n_rows, rank)
    work += n_rows * depth * rank / 5 if depth >= n_rows else 0  # to find a basis of the rows
    most_visits = float(max_iter * n_rows)
    affordable = work <= _MOST_OVERRUN * max(max_iter, 1000) * n_rows * visit_work
    visits = min(work / (3 * visit_work), most_visits / 2) if affordable else most_visits
    w, visits, violation = descend(problem, tol, visits)
    n_passes = int(-(-visits // n_rows))
    if violation <= tol or n_passes >= max_iter or not affordable:
        return Plane(w, n_passes, violation)

    design, C = shared.get(), float(problem.limits.max())
    if squared_loss:
        start = design.coordinates(w if np.isfinite(w).all() else np.zeros(len(w)))
        hinge = interior.Hinge(design.rows, problem.signs, problem.limits / C, design.penalties(C))
        v, n_iter, violation = newton.minimise_squares(hinge, start, max_iter - n_passes)
        return Plane(design.plane(v)[0], n_passes + n_iter, violation)
    signs, limits = problem.signs, problem.limits
    most_iter = min(max_iter - n_passes, interior.MOST_ITERATIONS)
    v, multipliers, n_iter = best_plane(design, signs, limits, tol, most_iter)
    slopes = 1 - signs * (design.rows @ v)
    violations = np.where(slopes > 0, slopes * (multipliers < limits), -slopes * (multipliers > 0))
    return Plane(design.plane(v)[0], n_passes + n_iter, float(violations.max()))
