"""The proximal Newton method, for a smooth loss of linear scores with L1 and L2 penalties.

    minimise  loss(W A')  +  sum_kj l1_j |W_kj|  +  sum_kj l2_j W_kj^2 / 2

A step minimises the penalties plus the loss's quadratic model, and backtracks. The model is a Gram
matrix if the columns are few or many are in use, and is otherwise left to `working_sets`. See Yuan,
Ho and Lin (2012), "An improved GLMNET for L1-regularized logistic regression". Several scores are
taken one at a time. Where that crawls, it adds a step for all the weights in use.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from cs233fast._core.data.arrays import EPSILON, Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blas import using_blas
from cs233fast._core.parallel.blocks import checkpoint
from cs233fast._kernels.linalg.far_rows import far_row_error
from cs233fast._kernels.linalg.moments import gram_matrix
from cs233fast._kernels.linear.blocks import CACHED_VALUES
from cs233fast._kernels.linear.columns import columns_of
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.linear.spreads import counted_sample, first_far_row
from cs233fast._kernels.optimize.coordinate_descent import MOST_GRAM, Subproblem, descend
from cs233fast._kernels.optimize.duality import ROUNDING, Penalty
from cs233fast._kernels.optimize.newton import Solution, Stopping
from cs233fast._kernels.optimize.quadratic import Intercept, Quadratic
from cs233fast._kernels.optimize.working_sets import SPARE_WORK, minimise

_FORCING = 0.03  # of the gap, for a step's model to leave
_MOST_EPOCHS = 1000  # for one step
_LEAST_CURVATURE = 1e-6  # of the slope: keeps the model's targets in range
_MOST_HALVINGS = 40
_FEW_COLUMNS, _MOST_WHOLE_GRAM = 48, 512
_JOINT_WORK = 1000  # products for a joint step, for each value that a round of steps reads


class Loss(Protocol):
    """Scores have a row for each output, and a column for each row of X."""

    weights: Floats

    def value(self, scores: Floats) -> float: ...

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the first and the second, by each score."""

    def coupling(self, scores: Floats) -> Floats:
        """Return u, where -u[a] * u[b] is the second derivative by two different scores."""

    def conjugate_gap(self, scores: Floats, scale: float) -> float:
        """Return the Fenchel-Young gap between the scores and `scale` times the derivatives."""


class Problem(NamedTuple):
    X: Table
    loss: Loss
    l1: float
    l2: float
    fit_intercept: bool
    intercept_scaling: float  # the intercept over this is penalised as a weight is
    n_threads: int


@using_blas()
def solve(problem: Problem, starts: list[Floats], stop: Stopping) -> Solution:
    """Start from the best of some models. Each has a row of an intercept and weights for a score.

    The solution's gap is a share of the objective, or 0 if that is within the tolerance.
    """
    solver, values = _Solver(problem), list[float]()
    solver.start(starts)
    gap, before, is_slow = solver.gap(), math.inf, False
    while len(values) < stop.max_iter and (not values or gap > stop.tol * solver.value):
        goal = max(_FORCING * gap, stop.tol * solver.value / 4) / len(solver.params)
        before, earlier_gap = solver.value, gap
        for k in range(len(solver.params)):
            solver.step_for_one_score(k, goal)
        if is_slow:
            solver.joint_step(goal)
        gap = solver.gap()
        is_slow = len(solver.params) > 1 and (is_slow or gap > earlier_gap / 2)
        has_stalled = solver.value >= before * (1 - 4 * EPSILON) and gap >= earlier_gap / 2
        values.append(solver.value)
        stop.advance(1)
        if has_stalled and not solver.trusts_gram:
            break
        solver.trusts_gram &= not (has_stalled or solver.is_rounded)
    left = gap / solver.value if gap > stop.tol * solver.value else 0.0
    stalled = left and len(values) < stop.max_iter
    if left or solver.is_rounded:
        least, centred = problem.l1 / problem.loss.weights.sum(), solver.intercept == "free"
        row = first_far_row(problem.X, problem.loss.weights, least, centred, 1, problem.n_threads)
        if row is not None and (stalled or solver.is_rounded or stop.max_iter > _MOST_HALVINGS):
            raise far_row_error(row, "an L1 penalty")
    # The gap is of first order in the gradient, so the objective reaches its rounding sooner.
    return Solution(solver.model(), values, 0.0 if stalled and left < 1e-6 else left, False)


class _Solver:
    def __init__(self, problem: Problem) -> None:
        X, self._loss, l1, l2, fit_intercept, scaling, self._n_threads = problem
        self.intercept: Intercept = "none"
        if fit_intercept:
            self.intercept = "free" if math.isinf(scaling) else "penalised"
        X = X.in_place()
        require_memory(0 if X.in_memory else X.size * X.dtype.itemsize, "A copy of X")
        self._shift = np.zeros(X.shape[1])
        if self.intercept == "free":
            self._shift = counted_sample(X, self._loss.weights).sample_median()
        self._design = Design(X, self._shift[np.newaxis])
        self._columns = columns_of(self._design)
        factors = np.append(1 / scaling, np.ones(X.shape[1]))
        self._penalty = Penalty(l1 * factors, l2 * factors**2)
        counted = np.asarray(self._loss.weights > 0, np.float64)
        self._lengths = np.sqrt(self._columns.products(counted, self._n_threads, True)[1])
        self.is_rounded = False  # whether rounding is a sizeable part of some column's threshold
        self._joint_budget = 0.0  # a dear step waits until the rounds without it have earned it
        # Unless rounding spoils it, as far rows and offsets may.
        self.trusts_gram = self._design.width <= min(_MOST_WHOLE_GRAM, max(len(X), _FEW_COLUMNS))

    def start(self, models: list[Floats]) -> None:
        self.value = math.inf
        for model in models:
            with np.errstate(all="ignore"):  # a wild start is passed over
                params = np.column_stack([model[:, 0] + model[:, 1:] @ self._shift, model[:, 1:]])
                params[:, 0] *= self.intercept != "none"
                scores = self._scores_of(params)
                value = self._loss.value(scores) + self._penalty.value(params)
            if value < self.value:
                self.params, self._scores, self.value = params, scores, value

    def model(self) -> Floats:
        intercepts = self.params[:, 0] - self.params[:, 1:] @ self._shift
        if len(intercepts) > 1 and self.intercept == "free":
            intercepts -= intercepts.mean()
        return np.column_stack([intercepts, self.params[:, 1:]])

    def gap(self) -> float:
        """Take the loss's derivatives as the dual point, shrunk if need be until it is feasible."""
        slopes, curvatures = self._loss.derivatives(self._scores)
        pulls = -np.concatenate([self._columns.products(g, self._n_threads) for g in slopes])
        first, free_gap = int(self.intercept != "penalised"), 0.0
        if self.intercept == "free":  # its constraint on the dual point is met to second order
            free_gap = float(np.sum(pulls[:, 0] ** 2 / curvatures.sum(axis=1).clip(1e-300)))
        sizes = np.abs(self.params) @ self._lengths * curvatures.max(axis=1)
        errors = ROUNDING * np.outer(np.linalg.norm(slopes, axis=1) + sizes, self._lengths[first:])
        (l1, l2), pulls = (each[first:] for each in self._penalty[:2]), pulls[:, first:]
        coef, excess = self.params[:, first:], np.abs(pulls) - errors
        self.is_rounded = bool((errors > (l1 + l2 * np.abs(coef)) / 100).any())

        def gap_at(scale: float, conjugate: float) -> float:
            terms = np.abs(coef) * (l1 + l2 / 2 * np.abs(coef) - errors) - scale * pulls * coef
            return self._loss.conjugate_gap(self._scores, scale) + float(terms.sum()) + conjugate

        gap = gap_at(1 / max(float((excess / l1).max()), 1), 0)
        if l2.all():
            gap = min(gap, gap_at(1, float(np.sum((excess - l1).clip(0) ** 2 / l2)) / 2))
        return max(gap, 0) + free_gap

    def step_for_one_score(self, k: int, goal: float) -> None:
        slopes, curvatures = (each[k] for each in self._loss.derivatives(self._scores))
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE * np.abs(slopes))
        step, width = np.zeros(self.params.shape), self.params.shape[1]
        pays = width <= _FEW_COLUMNS or 8 * np.count_nonzero(self.params[k]) >= width
        if self.trusts_gram and pays and self._step_on_gram(k, slopes, curvatures, goal):
            return
        if curvatures.any():
            quadratic = Quadratic(self._columns, curvatures, self.intercept, self._n_threads)
            quadratic.set_targets(self._scores[k] - slopes / curvatures.clip(1e-300))
            step[k] = minimise(
                quadratic, self._penalty, self.params[k], lambda _: goal, _MOST_EPOCHS
            )[0]
        step[k] -= self.params[k]
        self._search(step)

    def _step_on_gram(self, k: int, slopes: Floats, curvatures: Floats, goal: float) -> bool:
        """Take no step, and return False, if centring would cancel most of a column's digits."""
        design = self._design._replace(row_scales=np.sqrt(curvatures))
        hessian, used = gram_matrix(design, self._n_threads), np.zeros(self.params.shape, np.bool_)
        squares, first = hessian.diagonal(), int(self.intercept == "none")
        with np.errstate(all="ignore"):
            centred = (squares - np.square(hessian[0]) / squares[0])[1:]
        self.trusts_gram = bool(
            np.isfinite(centred).all() and (centred >= 1e-4 * squares[1:]).all()
        )
        if self.trusts_gram:
            pulls, used[k, first:] = -self._columns.products(slopes, self._n_threads)[0], True
            rss = _squared_error(slopes, curvatures)
            self._step_on_model(used, hessian[first:, first:], pulls[first:], rss, goal, SPARE_WORK)
        return self.trusts_gram

    def joint_step(self, goal: float) -> None:
        """Minimise the quadratic model over the weights that are in use, in all the scores."""
        used = self.params != 0
        used[:, 0] = self.intercept != "none"
        outputs, columns = np.nonzero(used)
        self._joint_budget += _JOINT_WORK * len(used) * self._columns.n_values + 1e9
        is_free = (columns == 0) & (self.intercept == "free")
        work = len(columns) ** 2 * self._design.n_rows
        if is_free.all() or len(columns) > MOST_GRAM or work > self._joint_budget:
            return
        self._joint_budget = 0.0
        slopes, curvatures = self._loss.derivatives(self._scores)
        hessian, pulls = self._hessian(outputs, columns, slopes, curvatures)
        self._step_on_model(used, hessian, pulls, _squared_error(slopes, curvatures), goal, 0)

    def _step_on_model(
        self, used: Array, hessian: Floats, pulls: Floats, rss: float, goal: float, spare: float
    ) -> None:
        """Change the weights that are `used`. Free intercepts among them are eliminated."""
        columns = np.nonzero(used)[1]
        is_free = (columns == 0) & (self.intercept == "free")
        free, rest = np.flatnonzero(is_free), np.flatnonzero(~is_free)
        own, across = hessian[free][:, free], hessian[free][:, rest]
        # The block of several intercepts is singular, along a common shift.
        inverse = (
            np.linalg.pinv(own, 1e-12, hermitian=True) if len(own) > 1 else 1 / own.clip(1e-300)
        )
        gram = hessian[rest].take(rest, axis=1) - across.T @ inverse @ across
        correlations = pulls[rest] - across.T @ inverse @ pulls[free]
        np.fill_diagonal(gram, gram.diagonal().clip(0))
        start = self.params[used][rest]
        l1, l2, _ = self._penalty
        coef, part = start * (gram.diagonal() > 0), Penalty(l1[columns[rest]], l2[columns[rest]])
        descend(Subproblem.of_gram(gram, correlations, rss), part, coef, goal, _MOST_EPOCHS, spare)
        change, step = np.empty(len(columns)), np.zeros(used.shape)
        change[rest], change[free] = coef - start, inverse @ (pulls[free] - across @ (coef - start))
        step[used] = change
        self._search(step)

    def _hessian(
        self, outputs: Indices, columns: Indices, slopes: Floats, curvatures: Floats
    ) -> tuple[Floats, Floats]:
        """Return the loss's, and its negative gradient, by some weights in order of output."""
        coupling, edges = self._loss.coupling(self._scores), np.flatnonzero(np.diff(outputs)) + 1
        features, positions = np.unique(columns, return_inverse=True)
        X, wanted = self._design.X, (features - 1).clip(0)

        def work(rows: slice) -> tuple[Floats, Floats]:
            values = X.take(rows).dense_columns(wanted) - self._shift[wanted]
            values[:, features == 0] = 1
            block = values.T[positions]
            coupled = block * coupling[outputs, rows]
            hessian = -(coupled @ coupled.T)
            for own in map(slice, [0, *edges], [*edges, len(outputs)]):
                hessian[own, own] = block[own] * curvatures[outputs[own.start], rows] @ block[own].T
            return hessian, -np.einsum("ji,ji->j", block, slopes[outputs, rows])

        require_memory(8 * len(columns) ** 2 * (4 + 10 * self._n_threads), "The Hessian")
        return self._design.total(work, max(CACHED_VALUES // len(columns), 1024), self._n_threads)

    def _scores_of(self, params: Floats) -> Floats:
        scores = np.zeros((len(params), self._design.n_rows))
        for k in np.flatnonzero(params.any(axis=1)):
            scores[k] = self._columns.times(params[k], self._n_threads)
        return scores

    def _search(self, step: Floats) -> None:
        """Halve the step until the objective is no higher, to within its rounding."""
        change = self._scores_of(step)
        for _ in range(_MOST_HALVINGS):
            checkpoint()
            params, scores = self.params + step, self._scores + change
            value = self._loss.value(scores) + self._penalty.value(params)
            if value <= self.value * (1 + 4 * EPSILON):
                self.params, self._scores, self.value = params, scores, value
                return
            step, change = step / 2, change / 2


def _squared_error(slopes: Floats, curvatures: Floats) -> float:
    """Return that of the quadratic model, as a least-squares problem, at the current scores."""
    least = _LEAST_CURVATURE * np.abs(slopes) + 1e-300
    return float(np.sum(slopes**2 / np.maximum(curvatures, least)))
