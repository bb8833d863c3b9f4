"""Linear SVMs with LIBLINEAR's objective (Fan et al., 2008), one class against the rest.

Each minimises a `Loss`. The bias is penalised: it is the weight of one more, constant, column.
"""

import math
import threading
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import ALL, Table
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import checkpoint, run_blocks
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.linear.cancellation import allowed_gap, cancellation_error
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.svm import interior_point, newton, newton_cg, reduction
from cs233fast._kernels.svm.coordinate_descent import Iterate, Problem, descend
from cs233fast._kernels.svm.design import MOST_FILLED_VALUES, PreconditionedDesign, precondition
from cs233fast._kernels.svm.far_regression import hiding_rows, with_clipped_targets
from cs233fast._kernels.svm.interior_point import MOST_ITERATIONS, Hinge
from cs233fast._kernels.svm.loss import Loss, norm_bound
from cs233fast._kernels.svm.margins import optimum, soft_margin
from cs233fast._kernels.svm.outliers import FAR, error_bounds, length_sizes, project_outside
from cs233fast._kernels.svm.tube import Tube

Method = Literal[
    "narrow_newton", "coordinate_descent", "newton_cg", "projection", "newton", "interior_point"
]

_MOST_OVERRUN = 20  # a second-order method may cost this many times `max_iter` passes
_ALWAYS_AFFORDABLE = 1e9  # or this many nanoseconds
_ENTRY_WIDTH = 4  # dense columns that cost the normal equations as much as a sparse entry does
_GOOD_GUESS = 0.7  # the dual objective over the primal
_LEAST_STIFFNESS = 3
_MOST_FILLED = 0.25  # of the values, for a sparse copy to pay
_LEAST_THREADED_VALUES = 1 << 15


class Settings(NamedTuple):
    squared_loss: bool
    bias_scale: float  # 0 for no bias
    tol: float
    max_iter: int


class Solution(NamedTuple):
    w: Floats  # ends with the weight of the bias's column
    n_iter: int
    violation: float


class Rows(NamedTuple):
    """What the choice of a method needs to know of them."""

    n_used: int  # columns, with that of the bias
    has_far: bool
    stiffness: float  # the mean of C |x|²


def choose_methods(
    X: Table, rows: Rows, settings: Settings, regresses: bool
) -> tuple[list[Method], float]:
    """Name the methods, each the fallback of the one before, and the passes of coordinate descent.

    Coordinate descent is fastest on wide or well-scaled data, and may spend a third of what the
    next method would. On long sparse rows it gives way to Newton-CG, if the support vectors
    outnumber the columns. Newton's method is cheaper than the interior-point method, but a large C
    stalls it. If both would take too long, rows that are far by their length get a projection.
    Otherwise the design finds far rows, column by column, and with any, Newton's method is skipped.
    """
    (n_rows, width), (squared_loss, _, _, max_iter) = X.shape, settings
    n_used, has_far_rows, stiffness = rows
    pass_work = n_rows * (25 + X.row_length / 2 + min(n_rows / 2000, 150))
    width, rank = (n_used, n_used) if X.is_sparse else (width, min(width + 1, n_rows))
    methods: list[Method] = ["narrow_newton"] if squared_loss and newton.is_narrow(X) else []
    methods.append("coordinate_descent")
    is_stiff = stiffness >= _LEAST_STIFFNESS and n_rows >= 2 * n_used
    if is_stiff and squared_loss and not (has_far_rows or regresses) and _is_mostly_zeros(X):
        methods.append("newton_cg")
    row_width = min(rank, _ENTRY_WIDTH * X.row_length)
    if squared_loss:
        work = newton.work_estimate(n_rows, rank, row_width)
    else:
        work = reduction.work_estimate(n_rows, rank, row_width, guessed=True)
        work += min(240 * pass_work, 1.5e8)  # a poor guess takes more rounds, which hold the GIL
    work += n_rows * width * rank / 5 if width >= n_rows else 0  # to find a basis of the rows
    is_cheap = work <= max(_MOST_OVERRUN * max_iter * pass_work, _ALWAYS_AFFORDABLE)
    # Sparse rows whose dense form would reach the optimum do too, if only as a last resort.
    could_be_dense = X.is_sparse and n_used <= n_rows <= MOST_FILLED_VALUES / n_used
    if is_cheap or (could_be_dense and work <= _MOST_OVERRUN * max_iter * n_rows * n_used / 2):
        methods += ["newton", "interior_point"] if squared_loss else ["interior_point"]
        if regresses and not squared_loss:  # a pass visits both hinges of each row
            work = interior_point.work_estimate(n_rows, rank, row_width) / 2
        return methods, min(work / (3 * pass_work), max_iter * (0.5 if is_cheap else 0.9))
    if has_far_rows:  # those that cancel need the interior-point method, if its matrices fit
        stays_sparse = X.is_sparse and n_rows * n_used > MOST_FILLED_VALUES
        fits = (n_used if stays_sparse else min(n_rows, n_used)) ** 2 <= MOST_FILLED_VALUES
        methods += ["projection", "interior_point"] if fits else ["projection"]
    return methods, max_iter


def train(
    X: Table,
    codes: Indices,
    positives: Indices,
    row_C: Floats,
    sign_weights: Floats,
    settings: Settings,
    n_threads: int,
    advance: Advance,
) -> list[Solution]:
    """In problem p, class `positives[p]` is +1, and `sign_weights[p]` multiply the rows' C."""
    max_norm, solutions = norm_bound(row_C) * math.sqrt(sign_weights.max()), list[Solution]()
    solver = _Solver(X, row_C, settings, max_norm)

    def work(p: int) -> Solution:
        positive = codes == positives[p]
        C = row_C * sign_weights[p].take(positive)
        return solver.solve(Loss(2.0 * positive - 1, C, settings.squared_loss))

    def merge(solution: Solution) -> None:
        solutions.append(solution)
        advance(1)

    with single_threaded_blas():
        threads = n_threads if len(X) * X.row_length >= _LEAST_THREADED_VALUES else 1
        run_blocks(work, range(len(positives)), threads, merge)
    return solutions


def regress(X: Table, y: Floats, C: Floats, epsilon: float, settings: Settings) -> Solution:
    """Minimise the loss of `tube`. The violation is in units of the targets' range, if under 1."""
    with single_threaded_blas():
        rotation = far.rotation() if (far := hiding_rows(X, C, FAR)) else None
        X = rotation.whole_table(X) if rotation else X
        # A far row of no weight would still spoil the preconditioner.
        counted, squared = ALL if C.all() else np.flatnonzero(C), settings.squared_loss
        solver = _Solver(X if counted is ALL else X.take(counted), C[counted], settings, None)

        def solve(targets: Floats) -> Solution:
            return solver.regress(targets[counted], C[counted], epsilon, squared)

        def stay_outside(found: Solution, targets: Floats, rows: Indices) -> bool:
            some, w, bias = X.stored()[rows], found.w[:-1], found.w[-1] * settings.bias_scale
            errors = (targets[rows] - some @ w - bias) * np.sign(y[rows] - targets[rows])
            least = epsilon + error_bounds(abs(some), w, bias) + np.abs(targets[rows]) / 1000
            return bool((errors > least).all())

        found = with_clipped_targets(X, y, C, epsilon, solve, None if squared else stay_outside)
    if rotation:
        found.w[:-1] = rotation.undone(found.w[np.newaxis, :-1])[0]
    return found


def _is_mostly_zeros(X: Table) -> bool:
    """Dense rows count too if a sparse copy would pay, as with one-hot columns."""
    if newton.is_narrow(X) or not X.array_size:
        return X.is_sparse
    sample = X.sample().dense()
    return bool(np.count_nonzero(sample) <= _MOST_FILLED * sample.size)


class _Solver:
    """Runs the methods, and holds the forms of X that the classes' threads share."""

    def __init__(self, X: Table, C: Floats, settings: Settings, max_norm: float | None) -> None:
        """A regression has no `max_norm`, and none of its rows counts as far."""
        self.X, self.max_norm, self._lock = X, max_norm or 0.0, threading.Lock()
        _, self.bias_scale, self.tol, self.max_iter = settings
        self.squared_norms, regresses = X.squared_norms(1), max_norm is None
        self.sizes = length_sizes(self.squared_norms, self.max_norm)
        self.columns = np.append(X.shape[1], X.used_columns())  # of w, for those of `_features`
        self._design: PreconditionedDesign | None = None
        self._sparse: Sparse | None = None
        with np.errstate(all="ignore"):
            stiffness = float(C @ self.squared_norms / np.count_nonzero(C))
        rows = Rows(len(self.columns), bool(self.sizes.max() > 1), stiffness)
        self.methods, self.n_passes = choose_methods(X, rows, settings, regresses)
        if "narrow_newton" in self.methods and not regresses:
            self.transposed = np.full((len(self.columns), len(X)), self.bias_scale, np.float64)
            self.transposed[1:] = X.without_unused_columns().dense().T

    def solve(self, loss: Loss) -> Solution:
        (signs, C, *_), methods, max_iter = loss, self.methods, self.max_iter
        if "narrow_newton" in methods:
            w, n_steps, is_optimal = newton.minimise_narrow(self.transposed, signs, C, max_iter)
            if is_optimal:
                return Solution(self._scatter(w), n_steps, violation=0.0)
        problem = Problem(self.X, self.squared_norms, self.bias_scale, loss)
        most_visits = self.n_passes * len(signs)
        most_support = len(self.columns) if "newton_cg" in methods else math.inf
        start = descend(problem, self.tol, most_visits, most_support=most_support)
        if "newton_cg" in methods and start.optimal is None:
            if proved := self._by_newton_cg(loss, start):
                return proved
            start = descend(problem, self.tol, most_visits) if start.visits < most_visits else start
        n_iter = math.ceil(start.visits / len(signs))
        if start.optimal is not None:
            return Solution(start.optimal, n_iter, min(start.violation, self.tol))
        if "projection" in methods:
            found = self._projected(problem, start)
        elif methods[-1] not in ("newton", "interior_point") or n_iter >= max_iter:
            last = loss.violation(problem.margins(start.w), start.multipliers)
            found = self._finished(problem, start.w, 0, max(start.violation, last))
        elif self._shared_design().far is not None:
            found = self._with_far_rows(problem)
        else:
            found = self._second_order(problem, start, max_iter - n_iter)
        return found._replace(n_iter=min(n_iter + found.n_iter, max_iter))

    def regress(self, y: Floats, C: Floats, epsilon: float, squared: bool) -> Solution:
        tube = Tube.of(y, C, epsilon, squared)
        scale = min(float(np.ptp(y)) or tube.unit, 1) / tube.unit
        tol = self.tol * scale
        problem = Problem(self.X, self.squared_norms, self.bias_scale, tube.loss)
        start = descend(problem, tol, self.n_passes * 2 * len(y), self.tol)
        n_iter = math.ceil(start.visits / (2 * len(y)))
        if start.optimal is not None:
            return Solution(tube.unit * start.optimal, n_iter, 0.0)
        if self.methods[-1] != "interior_point" or n_iter >= self.max_iter:
            last = tube.loss.violation(problem.margins(start.w), start.multipliers)
            return Solution(tube.unit * start.w, n_iter, max(start.violation, last) / scale)
        fit = tube.solve(design := self._shared_design(), tol, self.max_iter - n_iter)
        w = self._scatter(design.coefficients(fit.v)[0])
        return Solution(w, min(n_iter + fit.n_iter, self.max_iter), fit.residual / scale)

    def _by_newton_cg(self, loss: Loss, start: Iterate) -> Solution | None:
        with self._lock:
            if self._sparse is None:
                self._sparse = Sparse.of(self._features(sparse=True))
        w, n_iter = start.w[self.columns], math.ceil(start.visits / len(loss.C))
        with np.errstate(all="ignore"):  # then it proves nothing
            found = newton_cg.minimise(self._sparse, loss, w, self.tol, self.max_iter - n_iter)
        return found and Solution(self._scatter(found[0]), n_iter + found[1], violation=0.0)

    def _second_order(self, problem: Problem, start: Iterate, max_iter: int) -> Solution:
        """Go on from where coordinate descent stopped."""
        design, loss, tol = self._shared_design(), problem.loss, self.tol
        v, n_iter, violation = design.coordinates(start.w[self.columns]), 0, math.inf
        if "newton" in self.methods:
            hinge = Hinge.of(design, loss.signs, loss.C)
            v, n_iter, violation = newton.minimise(hinge, v, tol, max_iter)
        if "interior_point" in self.methods and not violation <= tol and n_iter < max_iter:
            lower_bound = loss.dual(start.w, start.multipliers)
            guess = v if lower_bound > _GOOD_GUESS * problem.objective(start.w) else None
            fit = soft_margin(design, loss, tol, max_iter - n_iter, guess)
            v, n_iter, margins = fit.v, n_iter + fit.n_iter, loss.signs * (design.rows @ fit.v)
            violation = max(loss.violation(margins, fit.multipliers), fit.residual)
        return self._finished(problem, self._scatter(design.coefficients(v)[0]), n_iter, violation)

    def _projected(self, problem: Problem, start: Iterate) -> Solution:
        """A far row on its margin never shows a small gradient, so the duality gap decides."""
        loss, multipliers, tol = problem.loss, start.multipliers, self.tol
        w = project_outside(self._features(), loss, multipliers, start.w[self.columns], 0)
        margins = problem.margins(w := self._scatter(w))
        w, value = loss.rescaled(w, margins, min(start.violation, tol))
        if loss.dual(start.w, multipliers) >= (1 - tol) * value:
            return Solution(w, 0, 0.0)
        if "interior_point" in self.methods:
            return self._with_far_rows(problem)
        # More passes would help the other rows, but not far ones that no projection could move.
        losses = loss.C * (self.sizes > FAR) * (1 - margins).clip(0, 1e100)
        if losses.sum() > allowed_gap(tol) * min(value, loss.C.sum()):
            raise cancellation_error(1.0 * ((multipliers > 0) | (losses > 0)), self.sizes)
        return Solution(w, 0, loss.violation(margins, multipliers))

    def _with_far_rows(self, problem: Problem) -> Solution:
        """Use the interior-point method: Newton's would never leave a far row's margin."""
        design, max_iter = self._shared_design(), self.max_iter
        best = optimum(design, problem.loss, self.tol, partial(soft_margin, max_iter=max_iter))
        w, fit = self._scatter(best.w), best.fit
        # Rescaling rounds the weights afresh, and so may spoil the scores of far rows.
        w = min(w, self._finished(problem, w, 0, fit.residual).w, key=problem.objective)
        gap, is_near = best.check_gap(problem.loss, problem.margins(w), self.tol)
        hit_max_iter = max_iter < MOST_ITERATIONS and fit.n_iter >= max_iter
        if design.far is None or is_near or hit_max_iter:
            return Solution(w, fit.n_iter, gap)
        raise design.far.refusal(fit.multipliers)

    def _finished(self, problem: Problem, w: Floats, n_iter: int, violation: float) -> Solution:
        w, _ = problem.loss.rescaled(w, problem.margins(w), min(violation, self.tol))
        return Solution(w, n_iter, violation)

    def _shared_design(self) -> PreconditionedDesign:
        with self._lock:
            checkpoint()
            if self._design is None:
                self._design = precondition(self._features(), False, self.max_norm)
            return self._design

    def _features(self, sparse: bool = False) -> Table:
        """Return a copy of the bias's column and X's used ones."""
        X = self.X.without_unused_columns()
        return Design(Sparse.of(X) if sparse else X, np.zeros((1, X.shape[1]))).table(
            self.bias_scale
        )

    def _scatter(self, w: Floats) -> Floats:
        """Turn weights for `_features` into weights for all of X's columns, and then the bias."""
        return np.asarray(np.bincount(self.columns, w), np.float64)
