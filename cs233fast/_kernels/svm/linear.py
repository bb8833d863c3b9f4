"""Linear SVMs with liblinear's objective, one class against the rest.

Coordinate descent is fastest on wide or well-scaled data. When it has taken a share of the time
that a second-order method needs, that method takes over. A few columns go to `narrow` first.
"""

import math
import threading
from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Floats, Indices, Table, allocate
from cs233fast._core.blas import single_threaded_blas
from cs233fast._core.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.entries import row_length
from cs233fast._core.progress import Advance
from cs233fast._core.sparse import Sparse
from cs233fast._kernels import metrics
from cs233fast._kernels.postings import own_sums
from cs233fast._kernels.svm import interior, newton, reduction
from cs233fast._kernels.svm.coordinates import Linear, descend
from cs233fast._kernels.svm.design import Design
from cs233fast._kernels.svm.interior import MOST_ITERATIONS, Hinge
from cs233fast._kernels.svm.margins import soft_margin
from cs233fast._kernels.svm.narrow import columns_if_narrow, minimise_narrow

_MOST_OVERRUN = 20  # a second-order method may cost this many times `max_iter` passes
_TRIFLING_WORK = 1e9  # or this many nanoseconds
_COPIED_ROWS = 4096
_MOST_NEWTON_STEPS = 40
_GOOD_GUESS = 0.7  # the dual objective over the primal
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
    X: Table,
    codes: Indices,
    positives: Indices,
    row_limits: Floats,
    side_weights: Floats,
    objective: Objective,
    n_threads: int,
    advance: Advance,
) -> list[Plane]:
    """In problem p, class `positives[p]` is +1, and `side_weights[p]` multiply the rows' C."""
    squared_norms, planes, design = _squared_norms(X), list[Plane](), _SharedDesign(X, objective)
    columns = columns_if_narrow(X, objective.bias_scale) if objective.squared_loss else None

    def work(p: int) -> Plane:
        positive = codes == positives[p]
        limits, signs = row_limits * side_weights[p].take(positive), 2.0 * positive - 1
        if columns is not None and (
            found := minimise_narrow(columns, signs, limits, objective.max_iter)
        ):
            return Plane(*found, violation=0.0)
        problem = Linear(
            X, squared_norms, objective.bias_scale, signs, limits, objective.squared_loss
        )
        return _solve(problem, objective, design)

    def merge(plane: Plane) -> None:
        planes.append(plane)
        advance(1)

    with single_threaded_blas():
        threads = n_threads if len(X) * row_length(X) >= _LEAST_THREADED_VALUES else 1
        run_blocks(work, range(len(positives)), threads, merge)
    return planes


def _squared_norms(X: Table) -> Floats:
    if isinstance(X, Sparse):
        return own_sums(X, metrics.SQUARED)
    norms = np.empty(len(X))
    metrics.squared_norms(X[:], norms)
    return norms


class _SharedDesign:
    """Built by the first problem that needs it."""

    def __init__(self, X: Table, objective: Objective) -> None:
        self._X, self._bias_scale, self._lock = X, objective.bias_scale, threading.Lock()
        self._design: Design | None = None
        self.n_used_columns = len(X.used_columns()) if isinstance(X, Sparse) else X.shape[1]

    def get(self) -> Design:
        with self._lock:
            checkpoint()
            if self._design is None and isinstance(self._X, Sparse):
                self._design = Design.of_sparse(self._X, self._bias_scale)
            if self._design is None:
                features = allocate((len(self._X), self._X.shape[1] + 1), "values of a copy of X")
                for rows in row_blocks(len(features), _COPIED_ROWS):
                    checkpoint()
                    features[rows, :-1], features[rows, -1] = self._X[rows], self._bias_scale
                self._design = Design.of(features, free_bias=False)
            return self._design


def _solve(problem: Linear, objective: Objective, shared: _SharedDesign) -> Plane:
    (n_rows, depth), (squared_loss, _, tol, max_iter) = problem.X.shape, objective
    pass_work = n_rows * (25 + row_length(problem.X) / 2 + min(n_rows / 2000, 150))
    rank = min(depth + 1, n_rows)
    if isinstance(problem.X, Sparse):
        depth = rank = shared.n_used_columns + 1
    if squared_loss:
        work = newton.work_estimate(n_rows, rank)
    else:
        work = reduction.work_estimate(n_rows, rank, guessed=True)
        work += min(240 * pass_work, 1.5e8)  # a poor guess takes more rounds, which hold the GIL
    work += n_rows * depth * rank / 5 if depth >= n_rows else 0  # to find a basis of the rows
    affordable = work <= max(_MOST_OVERRUN * max_iter * pass_work, _TRIFLING_WORK)
    n_passes = min(work / (3 * pass_work), max_iter / 2) if affordable else max_iter
    # liblinear's `tol` bounds the range of the slopes, which lie on both sides of 0. The plain
    # hinge feels their errors to first order, and the last passes are cheap, so it goes further.
    goal = tol / (2 if squared_loss else 4)
    w, multipliers, visits, violation = descend(problem, goal, n_passes * n_rows)
    plane = Plane(w, math.ceil(visits / n_rows), violation)
    if violation > tol and affordable and plane.n_iter < max_iter:
        design, left = shared.get(), max_iter - plane.n_iter
        if squared_loss:
            v, n_iter, violation = _finish_squares(problem, design, w, tol, left)
        else:
            v, n_iter, violation = _finish_hinge(problem, design, w, multipliers, tol, left)
        plane = Plane(design.plane(v)[0], plane.n_iter + n_iter, violation)
    return plane._replace(w=_lifted(problem, plane.w, min(plane.violation, tol)))


def _finish_squares(
    problem: Linear, design: Design, w: Floats, tol: float, max_iter: int
) -> tuple[Floats, int, float]:
    """With a huge C, deficits vanish in rounding and Newton's method cannot find its rows."""
    signs, C = problem.signs, float(problem.limits.max())
    hinge = Hinge(design.rows, signs, problem.limits / C, design.penalties(C))
    most_steps = min(max_iter, _MOST_NEWTON_STEPS)
    v, n_iter, violation = newton.minimise_squares(hinge, design.coordinates(w), most_steps)
    if violation <= tol or n_iter == max_iter:
        return v, n_iter, violation
    fit = interior.minimise_squares(hinge, tol, min(max_iter - n_iter, MOST_ITERATIONS))
    implied = fit.multipliers / np.where(hinge.weights > 0, 2 * hinge.weights, math.inf)
    deficits = np.maximum(1 - signs * (design.rows @ fit.v), 0)
    violation = np.abs(deficits - implied).max(initial=fit.imbalance, where=hinge.weights > 0)
    return fit.v, n_iter + fit.n_iter, violation


def _finish_hinge(
    problem: Linear, design: Design, w: Floats, multipliers: Floats, tol: float, max_iter: int
) -> tuple[Floats, int, float]:
    signs, limits = problem.signs, problem.limits
    lower_bound = multipliers.sum() - w @ w / 2
    close = lower_bound > _GOOD_GUESS * problem.objective(w, problem.margins(w))
    guess = design.coordinates(w) if close else None
    fit = soft_margin(design, signs, limits, tol, min(max_iter, MOST_ITERATIONS), guess)
    slopes = 1 - signs * (design.rows @ fit.v)
    movable = np.where(slopes > 0, fit.multipliers < limits, fit.multipliers > 0)
    violation = np.abs(slopes).max(initial=fit.imbalance, where=movable)
    return fit.v, min(fit.n_iter, max_iter), violation


def _lifted(problem: Linear, w: Floats, violation: float) -> Floats:
    """Stretch w over the margins' last errors, if that pays: with a large C, they cost the most."""
    margins, stretches = problem.margins(w), (1, 1 + 1e-12, 1 + 1e-9, 1 + 2 * min(violation, 0.1))
    return w * min(stretches, key=lambda by: problem.objective(by * w, by * margins))
