"""What the two logistic estimators share: their settings, the problems to solve, and prediction."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.exceptions import ConvergenceWarning

from cs233fast._base import Mixin, rowwise
from cs233fast._base.linear import positive_classes
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.progress import Advance
from cs233fast._kernels.logistic.objective import Problem
from cs233fast._kernels.logistic.solver import solve
from cs233fast._kernels.optimize.newton import Solution, Stopping
from cs233fast._validation.caller import warn
from cs233fast._validation.parameters import (
    check_integer,
    check_n_jobs,
    check_number,
    check_option,
    check_positive,
    is_one_of,
)
from cs233fast._validation.weights import class_weights, weighted_c
from cs233fast.exceptions import UnsupportedError

# How scores become probabilities. "symmetric" is a softmax of two classes that score -s and s.
Link = Literal["softmax", "one_vs_rest", "symmetric"]

# Programs filter the warning by these opening words, which go by the solver that they name.
_NOT_CONVERGED = {
    "lbfgs": "lbfgs failed to converge",
    "liblinear": "Liblinear failed to converge, increase the number of iterations",
    "newton-cg": "newton-cg failed to converge",
    "newton-cholesky": "Newton solver did not converge after {} iterations",
    "sag": "The max_iter was reached which means the coef_ did not converge",
    "saga": "The max_iter was reached which means the coef_ did not converge",
}


class Targets(NamedTuple):
    """The labels and weights of one problem: a softmax, or one class against the rest."""

    codes: Indices
    weights: Floats
    n_scores: int

    def take(self, rows: Indices) -> "Targets":
        return Targets(self.codes[rows], self.weights[rows], self.n_scores)


class Settings(NamedTuple):
    fit_intercept: bool
    intercept_scaling: float  # infinite if the intercept is not penalised
    tol: float
    max_iter: int
    n_threads: int
    link: Link = "softmax"

    def solve(
        self,
        X: Table,
        targets: Targets,
        penalty: tuple[float, float],
        warm: Floats | None,
        advance: Advance,
    ) -> Solution:
        """`penalty` is C and the L1 ratio. The values are divided by the total weight."""
        (codes, weights, n_scores), (C, l1_ratio), factor = targets, penalty, 1
        if not self.max_iter:
            start = np.zeros((n_scores, 1 + X.shape[1])) if warm is None else warm
            return Solution(start, [], math.inf, False)
        if X.is_sharded and l1_ratio and math.isfinite(C):
            raise UnsupportedError("X is a Dask array, and an L1 penalty needs it in one place.")
        if self.link == "symmetric":  # a sigmoid of twice the weights, with half the L2 penalty
            share, factor = (1 + l1_ratio) / 2, 2
            C, l1_ratio = C / share, l1_ratio / share
        heaviest = float(weights.max())
        weights = weights / heaviest
        rest = self.fit_intercept, self.n_threads, self.intercept_scaling, l1_ratio
        problem = Problem(X, codes, weights, n_scores, C * heaviest, *rest)
        stop = Stopping(self.tol, self.max_iter, advance)
        found = solve(problem, None if warm is None else factor * warm, stop)
        values = list(np.array(found.values) / weights.sum())
        return found._replace(params=found.params / factor, values=values)


def check_c(name: str, C: Any) -> float:
    return check_number(name, check_positive(name, C), 1e-150)


class LogisticMixin(Mixin):
    _link: Link = "softmax"

    @rowwise
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Return the logarithms of the probabilities. They keep their digits for any score."""
        if self._link == "softmax":
            return np.asarray(super().predict_log_proba(X))
        scores = self._scores(X)
        require_memory(32 * len(scores) * len(self.classes_), "The probabilities")
        if self._link == "symmetric":
            return np.asarray(log_expit(scores * [-2, 2]))
        return np.asarray(log_softmax(log_expit(scores), axis=1))

    def _settings(self) -> Settings:
        check_option("solver", self.solver, _NOT_CONVERGED)
        check_option("multi_class", self.multi_class, ("auto", "deprecated", "ovr", "multinomial"))
        check_number("intercept_scaling", self.intercept_scaling, 0)
        scaling = math.inf
        if self.solver == "liblinear":
            check_option("multi_class", self.multi_class, ("auto", "deprecated", "ovr"))
            if self.fit_intercept:
                scaling = check_number("intercept_scaling", self.intercept_scaling, 1e-50, 1e50)
        tol = check_number("tol", self.tol, 0, 1)
        max_iter = check_integer("max_iter", self.max_iter, 0)
        return Settings(self.fit_intercept, scaling, tol, max_iter, check_n_jobs(self.n_jobs))

    def _penalty_name(self, *others: str) -> str:
        name = "none" if is_one_of(self.penalty, None) and "none" in others else self.penalty
        return check_option("penalty", name, ("deprecated", "l1", "l2", "elasticnet", *others))

    def _choose_link(self, n_classes: int) -> Link:
        if n_classes == 2:
            return "symmetric" if self.multi_class == "multinomial" else "softmax"
        return (
            "one_vs_rest" if self.multi_class == "ovr" or self.solver == "liblinear" else "softmax"
        )

    def _weights(self, classes: Array, codes: Indices, given: Floats | None) -> Floats:
        by_class = class_weights(self.class_weight, classes, codes, given)
        weights = weighted_c(1, given, len(codes), by_class[codes])
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise ValueError(
                "Only one class has rows of non-zero weight, and two classes are needed."
            )
        return weights

    def _targets(
        self, codes: Indices, given: Floats | None, weights: Floats, balance_each: bool
    ) -> list[Targets]:
        """Return the problems to solve. `weights` are the `given` ones times the classes'."""
        n_classes = int(codes.max()) + 1
        if self._choose_link(n_classes) != "one_vs_rest":
            return [Targets(codes, weights, len(positive_classes(n_classes)))]
        problems = []
        for positive in range(n_classes):
            sides, own = (codes == positive).astype(np.int64), weights
            if self.solver == "liblinear":  # as in LinearSVC, the rest have no class weights
                own = np.where(sides, weights, 1.0 if given is None else given)
            elif balance_each and is_one_of(self.class_weight, "balanced"):
                by_side = class_weights("balanced", np.arange(2, dtype=np.int64), sides, given)
                own = weighted_c(1, given, len(codes), by_side[sides])
            problems.append(Targets(sides, own, 1))
        return problems

    def _store(self, params: Floats, classes: Array, codes: Indices, weights: Floats) -> None:
        self.coef_, self.intercept_ = params[:, 1:].copy(), params[:, 0].copy()
        self.classes_, self._link = classes, self._choose_link(len(classes))
        self._remember_weightless(codes, weights)

    def _warn_about(self, solutions: Sequence[Solution]) -> None:
        if any(found.unbounded for found in solutions):
            warn(
                "Some classes are separable, so without a penalty there is no optimum: the weights "
                "would grow for ever. Use a finite C.",
                ConvergenceWarning,
            )
        if not (short := [found for found in solutions if found.gap and not found.unbounded]):
            return
        worst = max(short, key=lambda found: found.gap)
        if len(worst.values) < self.max_iter:
            cause, advice = "Rounding stopped logistic regression", "Centre X, or lower C."
        else:
            opening = _NOT_CONVERGED[self.solver].format(self.max_iter)
            cause = f"{opening}. Newton's method stopped at max_iter={self.max_iter}"
            advice = "Increase the number of iterations."
        warn(
            f"{cause}, short of the optimum: the last step's gap was {worst.gap:.3g}, and tol is "
            f"{self.tol:g}. {advice}",
            ConvergenceWarning,
        )
