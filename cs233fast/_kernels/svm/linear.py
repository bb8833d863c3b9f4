"""Linear SVMs with liblinear's objective, one class against the rest.

Coordinate descent is fastest on wide or well-scaled data. When it has taken a share of the time
that a second-order method needs, that method takes over. A few columns go to `narrow` first.
"""

import math
import threading
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Floats, Indices, Table, allocate
from cs233fast._core.data.entries import row_length
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import checkpoint, row_blocks, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.distance import metrics
from cs233fast._kernels.distance.postings import reduced_norms
from cs233fast._kernels.linear.cancellation import allowed_gap, cancellation_error
from cs233fast._kernels.svm import interior, newton, reduction
from cs233fast._kernels.svm.coordinates import Descended, Linear, descend
from cs233fast._kernels.svm.design import Design, can_take_far_rows
from cs233fast._kernels.svm.interior import MOST_ITERATIONS, Fit, Hinge
from cs233fast._kernels.svm.margins import longest_weights, optimum, soft_margin
from cs233fast._kernels.svm.narrow import columns_if_narrow, minimise_narrow
from cs233fast._kernels.svm.outliers import FAR, length_sizes, row_sizes
from cs233fast._kernels.svm.rounding import cleared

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
    squared_norms, planes = _squared_norms(X), list[Plane]()
    longest = longest_weights(row_limits) * math.sqrt(side_weights.max())
    design = _SharedDesign(X, objective.bias_scale, longest)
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
        return reduced_norms(X, metrics.SQUARED)
    norms = np.empty(len(X))
    metrics.squared_norms(X[:], norms)
    return norms


class _SharedDesign:
    """Built by the first problem that needs it. Of sparse rows, it has only the used columns."""

    def __init__(self, X: Table, bias_scale: float, longest: float) -> None:
        self._X, self._bias_scale, self.longest = X, bias_scale, longest
        self._lock = threading.Lock()
        self._design: Design | None = None
        used = X.used_columns() if isinstance(X, Sparse) else np.arange(X.shape[1], dtype=np.int64)
        self.columns = np.append(used, X.shape[1])

    def features(self) -> Any:
        if isinstance(self._X, Sparse):
            bias = scipy.sparse.csr_array(np.full((len(self._X), 1), self._bias_scale))
            used = self._X.matrix[:, self.columns[:-1]]
            return scipy.sparse.csr_array(scipy.sparse.hstack([used, bias]))
        features = allocate((len(self._X), len(self.columns)), "values of a copy of X")
        for rows in row_blocks(len(features), _COPIED_ROWS):
            checkpoint()
            features[rows, :-1], features[rows, -1] = self._X[rows], self._bias_scale
        return features

    def get(self) -> Design:
        with self._lock:
            checkpoint()
            if self._design is None and isinstance(self._X, Sparse):
                self._design = Design.of_sparse(self.features(), self.longest)
            if self._design is None:
                self._design = Design.of(self.features(), False, self.longest)
            return self._design

    def spread(self, w: Floats) -> Floats:
        """Return weights for all of X's columns."""
        return np.asarray(np.bincount(self.columns, w), np.float64)


def _solve(problem: Linear, objective: Objective, shared: _SharedDesign) -> Plane:
    (n_rows, depth), (squared_loss, _, tol, max_iter) = problem.X.shape, objective
    pass_work = n_rows * (25 + row_length(problem.X) / 2 + min(n_rows / 2000, 150))
    rank = min(depth + 1, n_rows)
    if isinstance(problem.X, Sparse):
        depth = rank = len(shared.columns)
    if squared_loss:
        work = newton.work_estimate(n_rows, rank)
    else:
        work = reduction.work_estimate(n_rows, rank, guessed=True)
        work += min(240 * pass_work, 1.5e8)  # a poor guess takes more rounds, which hold the GIL
    work += n_rows * depth * rank / 5 if depth >= n_rows else 0  # to find a basis of the rows
    affordable = work <= max(_MOST_OVERRUN * max_iter * pass_work, _TRIFLING_WORK)
    n_passes = min(work / (3 * pass_work), max_iter / 2) if affordable else max_iter
    start = descend(problem, tol, n_passes * n_rows)
    n_iter = math.ceil(start.visits / n_rows)
    if start.proven is not None:
        return Plane(start.proven, n_iter, min(start.violation, tol))
    if not affordable or n_iter >= max_iter:
        plane = _out_of_passes(problem, objective, shared, start)
    elif (design := shared.get()).far is not None:
        plane = _solve_far(problem, shared, tol, max_iter)
    else:
        finish, left = _finish_squares if squared_loss else _finish_hinge, max_iter - n_iter
        v, n_steps, violation = finish(problem, design, start, shared.columns, tol, left)
        plane = Plane(shared.spread(design.plane(v)[0]), n_steps, violation)
        plane = _lifted(problem, plane, tol)
    return plane._replace(n_iter=min(n_iter + plane.n_iter, max_iter))


def _lifted(problem: Linear, plane: Plane, tol: float) -> Plane:
    w, _ = problem.lifted(plane.w, problem.margins(plane.w), min(plane.violation, tol))
    return plane._replace(w=w)


def _out_of_passes(
    problem: Linear, objective: Objective, shared: _SharedDesign, start: Descended
) -> Plane:
    """A far row on its margin never looks settled, so judge by the duality gap.

    Far rows that oppose each other need the second-order method, whatever it costs.
    """
    if (sizes := length_sizes(problem.squared_norms, shared.longest)).max() == 1:
        violation = problem.violation(problem.margins(start.w), start.multipliers)
        return _lifted(problem, Plane(start.w, 0, max(start.violation, violation)), objective.tol)
    features, tol, used = shared.features(), objective.tol, start.w[shared.columns]
    w = shared.spread(cleared(features, problem.signs, problem.limits, start.multipliers, used))
    margins = problem.margins(w)
    w, value = problem.lifted(w, margins, min(start.violation, tol))
    if problem.lower_bound(start.w, start.multipliers) >= (1 - tol) * value:
        return Plane(w, 0, 0.0)
    if can_take_far_rows(features):
        return _solve_far(problem, shared, tol, objective.max_iter)
    # More passes would help the other rows, but not far ones that no projection could clear.
    losses = problem.limits * (sizes > FAR) * (1 - margins).clip(0, 1e100)
    if losses.sum() > allowed_gap(tol) * min(value, problem.limits.sum()):
        raise cancellation_error(1.0 * ((start.multipliers > 0) | (losses > 0)), sizes)
    return Plane(w, 0, problem.violation(margins, start.multipliers))


def _solve_far(problem: Linear, shared: _SharedDesign, tol: float, max_iter: int) -> Plane:
    """Newton's method would take a far row on its margin for a wall that cannot be left."""
    signs, limits, C = problem.signs, problem.limits, float(problem.limits.max())
    max_iter = min(max_iter, MOST_ITERATIONS)

    def solve(axes: Design) -> Fit:
        if not problem.squared_loss:
            return soft_margin(axes, signs, limits, tol, max_iter)
        hinge = Hinge(axes.rows, signs, limits / C, axes.penalties(C), axes.reach)
        fit = interior.minimise_squares(hinge, tol, max_iter)
        return fit._replace(multipliers=C * fit.multipliers)

    design = shared.get()
    best = optimum(design, signs, limits, tol, solve, problem.squared_loss)
    plane = Plane(shared.spread(best.w), best.fit.n_iter, best.fit.imbalance)
    # Stretching rounds the weights afresh, and so may spoil the scores of far rows.
    candidates = plane.w, _lifted(problem, plane, tol).w
    w = min(candidates, key=lambda w: problem.objective(w, problem.margins(w)))
    gap, is_near = best.judged(problem.margins(w), limits, tol, problem.squared_loss)
    if design.far is None or is_near or MOST_ITERATIONS > max_iter <= plane.n_iter:
        return Plane(w, plane.n_iter, gap)
    raise cancellation_error(best.fit.multipliers, row_sizes(design.far.features, design.far.bulk))


def _finish_squares(
    problem: Linear, design: Design, start: Descended, columns: Indices, tol: float, max_iter: int
) -> tuple[Floats, int, float]:
    """With a huge C, deficits vanish in rounding and Newton's method cannot find its rows."""
    signs, C = problem.signs, float(problem.limits.max())
    hinge = Hinge(design.rows, signs, problem.limits / C, design.penalties(C))
    v, most_steps = design.coordinates(start.w[columns]), min(max_iter, _MOST_NEWTON_STEPS)
    v, n_iter, violation = newton.minimise_squares(hinge, v, tol, most_steps)
    if violation <= tol or n_iter == max_iter:
        return v, n_iter, violation
    fit = interior.minimise_squares(hinge, tol, min(max_iter - n_iter, MOST_ITERATIONS))
    violation = problem.violation(signs * (design.rows @ fit.v), C * fit.multipliers)
    return fit.v, n_iter + fit.n_iter, max(violation, fit.imbalance)


def _finish_hinge(
    problem: Linear, design: Design, start: Descended, columns: Indices, tol: float, max_iter: int
) -> tuple[Floats, int, float]:
    signs, value = problem.signs, problem.objective(start.w, problem.margins(start.w))
    close = problem.lower_bound(start.w, start.multipliers) > _GOOD_GUESS * value
    guess = design.coordinates(start.w[columns]) if close else None
    fit = soft_margin(design, signs, problem.limits, tol, min(max_iter, MOST_ITERATIONS), guess)
    violation = problem.violation(signs * (design.rows @ fit.v), fit.multipliers)
    return fit.v, fit.n_iter, max(violation, fit.imbalance)
