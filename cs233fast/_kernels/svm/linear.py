"""Linear SVMs with LIBLINEAR's objective (Fan et al., 2008), one class against the rest:

    minimise ½ |w|² + sum(C * max(0, 1 - y w·x) ** q),  where q is 1 (hinge) or 2 (squared hinge).

The bias is the weight of one more, constant, column.
"""

import math
import threading
from functools import partial
from typing import Any, Literal, NamedTuple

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
from cs233fast._kernels.svm import newton, reduction
from cs233fast._kernels.svm.coordinate_descent import Iterate, Problem, descend
from cs233fast._kernels.svm.design import PreconditionedDesign, can_take_far_rows
from cs233fast._kernels.svm.interior_point import MOST_ITERATIONS, Hinge
from cs233fast._kernels.svm.margins import norm_bound, optimum, soft_margin
from cs233fast._kernels.svm.outliers import FAR, length_sizes, row_sizes
from cs233fast._kernels.svm.rounding import project_outside

Method = Literal["narrow_newton", "coordinate_descent", "newton", "interior_point"]

_MOST_OVERRUN = 20  # a second-order method may cost this many times `max_iter` passes
_TRIFLING_WORK = 1e9  # or this many nanoseconds
_COPIED_ROWS = 4096
_GOOD_GUESS = 0.7  # the dual objective over the primal
_LEAST_THREADED_VALUES = 1 << 15


class Objective(NamedTuple):
    squared_loss: bool
    bias_scale: float  # 0 for no bias
    tol: float
    max_iter: int


class Solution(NamedTuple):
    w: Floats  # ends with the weight of the bias's column
    n_iter: int
    violation: float


def choose_methods(X: Table, n_used: int, objective: Objective) -> tuple[list[Method], float]:
    """Name the methods, each the fallback of the one before, and the passes of coordinate descent.

    Coordinate descent is fastest on wide or well-scaled data, and may spend a third of what the
    next method would. Newton's is cheaper than the interior-point method, but a large C stalls it.
    """
    (n_rows, width), (squared_loss, _, _, max_iter) = X.shape, objective
    pass_work = n_rows * (25 + row_length(X) / 2 + min(n_rows / 2000, 150))
    width, rank = (n_used, n_used) if isinstance(X, Sparse) else (width, min(width + 1, n_rows))
    methods: list[Method] = ["narrow_newton"] if squared_loss and newton.is_narrow(X) else []
    methods.append("coordinate_descent")
    if squared_loss:
        work = newton.work_estimate(n_rows, rank)
    else:
        work = reduction.work_estimate(n_rows, rank, guessed=True)
        work += min(240 * pass_work, 1.5e8)  # a poor guess takes more rounds, which hold the GIL
    work += n_rows * width * rank / 5 if width >= n_rows else 0  # to find a basis of the rows
    if work > max(_MOST_OVERRUN * max_iter * pass_work, _TRIFLING_WORK):
        return methods, max_iter
    methods += ["newton", "interior_point"] if squared_loss else ["interior_point"]
    return methods, min(work / (3 * pass_work), max_iter / 2)


def train(
    X: Table,
    codes: Indices,
    positives: Indices,
    row_C: Floats,
    sign_weights: Floats,
    objective: Objective,
    n_threads: int,
    advance: Advance,
) -> list[Solution]:
    """In problem p, class `positives[p]` is +1, and `sign_weights[p]` multiply the rows' C."""
    max_norm, solutions = norm_bound(row_C) * math.sqrt(sign_weights.max()), list[Solution]()
    solver = _Solver(X, objective, max_norm)

    def work(p: int) -> Solution:
        positive = codes == positives[p]
        return solver.solve(2.0 * positive - 1, row_C * sign_weights[p].take(positive))

    def merge(solution: Solution) -> None:
        solutions.append(solution)
        advance(1)

    with single_threaded_blas():
        threads = n_threads if len(X) * row_length(X) >= _LEAST_THREADED_VALUES else 1
        run_blocks(work, range(len(positives)), threads, merge)
    return solutions


class _Solver:
    """Runs the methods, and holds the forms of X that the classes' threads share."""

    def __init__(self, X: Table, objective: Objective, max_norm: float) -> None:
        self.X, self.max_norm, self._lock = X, max_norm, threading.Lock()
        self.squared, self.bias_scale, self.tol, self.max_iter = objective
        if isinstance(X, Sparse):
            self.squared_norms, used = reduced_norms(X, metrics.SQUARED), X.used_columns()
        else:
            self.squared_norms, used = np.empty(len(X)), np.arange(X.shape[1], dtype=np.int64)
            metrics.squared_norms(X[:], self.squared_norms)
        self.columns = np.append(used, X.shape[1])  # those of the design
        self._design: PreconditionedDesign | None = None
        self.methods, self.n_passes = choose_methods(X, len(self.columns), objective)
        if "narrow_newton" in self.methods:
            self.transposed = np.empty((X.shape[1] + 1, len(X)))
            self.transposed[:-1], self.transposed[-1] = X[:].T, self.bias_scale

    def solve(self, signs: Floats, C: Floats) -> Solution:
        methods, max_iter, narrow = self.methods, self.max_iter, "narrow_newton" in self.methods
        if narrow and (optimal := newton.minimise_narrow(self.transposed, signs, C, max_iter)):
            return Solution(*optimal, violation=0.0)
        problem = Problem(self.X, self.squared_norms, self.bias_scale, signs, C, self.squared)
        start = descend(problem, self.tol, self.n_passes * len(signs))
        n_iter = math.ceil(start.visits / len(signs))
        if start.optimal is not None:
            return Solution(start.optimal, n_iter, min(start.violation, self.tol))
        if methods[-1] not in ("newton", "interior_point") or n_iter >= max_iter:
            found = self._out_of_passes(problem, start)
        elif self._shared_design().far is not None:
            found = self._with_far_rows(problem)
        else:
            found = self._second_order(problem, start, max_iter - n_iter)
        return found._replace(n_iter=min(n_iter + found.n_iter, max_iter))

    def _second_order(self, problem: Problem, start: Iterate, max_iter: int) -> Solution:
        design, signs, C, tol = self._shared_design(), problem.signs, problem.C, self.tol
        v, n_iter, violation = design.coordinates(start.w[self.columns]), 0, math.inf
        if "newton" in self.methods:
            v, n_iter, violation = newton.minimise(Hinge.of(design, signs, C), v, tol, max_iter)
        if "interior_point" in self.methods and not violation <= tol and n_iter < max_iter:
            value = problem.objective(start.w, problem.margins(start.w))
            close = problem.lower_bound(start.w, start.multipliers) > _GOOD_GUESS * value
            guess = v if close else None
            fit = soft_margin(design, signs, C, tol, max_iter - n_iter, guess, self.squared)
            v, n_iter, margins = fit.v, n_iter + fit.n_iter, signs * (design.rows @ fit.v)
            violation = max(problem.violation(margins, fit.multipliers), fit.residual)
        w = self._scatter(design.coefficients(v)[0])
        return Solution(problem.rescaled(w, min(violation, tol))[0], n_iter, violation)

    def _out_of_passes(self, problem: Problem, start: Iterate) -> Solution:
        """A far row on its margin never shows a small gradient, so the duality gap decides."""
        w, multipliers, _, violation, _ = start
        if (sizes := length_sizes(self.squared_norms, self.max_norm)).max() == 1:
            violation = max(violation, problem.violation(problem.margins(w), multipliers))
            return Solution(problem.rescaled(w, min(violation, self.tol))[0], 0, violation)
        features, C = self._features(), problem.C
        w = self._scatter(project_outside(features, problem.signs, C, multipliers, w[self.columns]))
        margins = problem.margins(w)
        w, value = problem.rescaled(w, min(violation, self.tol), margins)
        if problem.lower_bound(start.w, multipliers) >= (1 - self.tol) * value:
            return Solution(w, 0, 0.0)
        if can_take_far_rows(features):  # those that cancel need it, whatever it costs
            return self._with_far_rows(problem)
        # More passes would help the other rows, but not far ones that no projection could move.
        losses = C * (sizes > FAR) * (1 - margins).clip(0, 1e100)
        if losses.sum() > allowed_gap(self.tol) * min(value, C.sum()):
            raise cancellation_error(1.0 * ((multipliers > 0) | (losses > 0)), sizes)
        return Solution(w, 0, problem.violation(margins, multipliers))

    def _with_far_rows(self, problem: Problem) -> Solution:
        """Use the interior-point method: Newton's would never leave a far row's margin."""
        signs, C, tol, squared = problem.signs, problem.C, self.tol, self.squared
        design, max_iter = self._shared_design(), self.max_iter
        solve = partial(soft_margin, signs=signs, C=C, tol=tol, max_iter=max_iter, squared=squared)
        best = optimum(design, signs, C, tol, solve, squared)
        w, fit, far = self._scatter(best.w), best.fit, design.far
        # Rescaling rounds the weights afresh, and so may spoil the scores of far rows.
        candidates = w, problem.rescaled(w, min(fit.residual, tol))[0]
        w = min(candidates, key=lambda w: problem.objective(w, problem.margins(w)))
        gap, is_near = best.check_gap(problem.margins(w), C, tol, squared)
        if far is None or is_near or MOST_ITERATIONS > max_iter <= fit.n_iter:
            return Solution(w, fit.n_iter, gap)
        raise cancellation_error(fit.multipliers, row_sizes(far.features, far.bulk))

    def _shared_design(self) -> PreconditionedDesign:
        with self._lock:
            checkpoint()
            if self._design is None and isinstance(self.X, Sparse):
                self._design = PreconditionedDesign.of_sparse(self._features(), self.max_norm)
            if self._design is None:
                self._design = PreconditionedDesign.of(self._features(), False, self.max_norm)
            return self._design

    def _features(self) -> Any:
        if isinstance(self.X, Sparse):
            bias = scipy.sparse.csr_array(np.full((len(self.X), 1), self.bias_scale))
            used = self.X.matrix[:, self.columns[:-1]]
            return scipy.sparse.csr_array(scipy.sparse.hstack([used, bias]))
        features = allocate((len(self.X), len(self.columns)), "values of a copy of X")
        for rows in row_blocks(len(features), _COPIED_ROWS):
            checkpoint()
            features[rows, :-1], features[rows, -1] = self.X[rows], self.bias_scale
        return features

    def _scatter(self, w: Floats) -> Floats:
        """Return weights for all of X's columns, with 0 for those that are unused."""
        return np.asarray(np.bincount(self.columns, w), np.float64)
