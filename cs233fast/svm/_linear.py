"""Linear SVMs with liblinear's objectives."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from cs233fast._base import Classifier, Estimator, Regressor, estimator_class, fitting
from cs233fast._base.linear import (
    LinearMixin,
    LinearRegressorMixin,
    OneVsRestMixin,
    positive_classes,
    sign_weights,
)
from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.svm import crammer_singer
from cs233fast._kernels.svm.linear import Settings, Solution, regress, train
from cs233fast._kernels.svm.sparse_weights import train_one
from cs233fast._validation.caller import warn
from cs233fast._validation.parameters import (
    check_flag,
    check_integer,
    check_n_jobs,
    check_number,
    check_option,
    check_positive,
    is_one_of,
)
from cs233fast._validation.reading import LARGEST_VALUE
from cs233fast._validation.targets import as_classes, as_one_target
from cs233fast._validation.weights import as_sample_weight, class_weights, weighted_c
from cs233fast.exceptions import InvalidError


@estimator_class
class LinearSVC(LinearMixin, OneVsRestMixin, Classifier, Estimator):
    """A linear SVM, one class against the rest, in time linear in the number of rows.

    It minimises liblinear's objective, ``(|w|^2 + (b / intercept_scaling)^2) / 2 + C * sum(loss)``.
    The intercept is penalised, so moving the origin changes the answer; that of
    ``SVC(kernel="linear")`` is free.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" takes the sum of the magnitudes instead, and sets many weights to 0. It needs the
        squared hinge.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        The second fits all the classes at once, with its own hinge and the L2 penalty.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    tol : float, default=1e-4
        How far a row's margin may be from what optimality asks of it. Stopping short of that gives
        a `ConvergenceWarning`. For "l1" and "crammer_singer" it bounds the duality gap, as a share
        of the objective.
    C : float, default=1.0
        Must be finite.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
    class_weight : dict or "balanced", default=None
        Multiplies C, as `sample_weight` does.
    verbose : bool, default=False
        Show progress bars.
    max_iter : int, default=1000
        The most passes over the rows.
    n_jobs : int, default=None
        Threads to share the classes; None means every core that this process may use.
    dual, random_state
        Accepted as in scikit-learn. The method is ours, and gives the same result every time.

    Attributes
    ----------
    coef_ : ndarray of shape (n_problems, n_features)
        There is one binary problem for two classes, and otherwise one per class.
    intercept_ : ndarray of shape (n_problems,)
    n_iter_ : int
        The most passes that a problem took.
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import LinearSVC
    >>> LinearSVC(loss="hinge").fit([[-2], [2], [5]], [0, 1, 1]).coef_.round(3).tolist()
    [[0.5]]
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    dual: str | bool = "auto"
    tol: float = 1e-4
    C: float = 1.0
    multi_class: str = "ovr"
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Mapping[Any, float] | str | None = None
    verbose: bool | int = False
    random_state: int | np.random.RandomState | None = None
    max_iter: int = 1000
    n_jobs: int | None = None

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find each problem's optimum. Raise ValueError if far rows put it beyond float64."""
        settings, n_threads = self._check_settings(), check_n_jobs(self.n_jobs)
        C = check_positive("C", self.C, LARGEST_VALUE)
        matrix = self._as_training(X, n_threads)
        classes, codes = as_classes(y, len(matrix))
        weights = as_sample_weight(sample_weight, len(matrix))
        by_class = class_weights(self.class_weight, classes, codes, weights)
        own = weighted_c(C, weights, len(codes), by_class[codes])  # refuses products out of range
        bounds, positives = weighted_c(C, weights, len(codes)), positive_classes(len(classes))
        self._require_memory(matrix, 112 * min(n_threads, len(positives)))
        if self.multi_class == "crammer_singer":
            fits = self._all_at_once(matrix, codes, own, settings, n_threads)
        else:
            fits = self._each_class(
                matrix, (codes, positives, bounds, sign_weights(by_class)), settings, n_threads
            )
        w = np.array([each.w for each in fits])
        by_gap = (self.penalty, self.multi_class) != ("l2", "ovr")
        _warn_if_short(
            self,
            max(each.violation for each in fits),
            "the duality gap is" if by_gap else "a margin is off by",
        )

        self._remember_columns(X, matrix)
        self.classes_, self.n_iter_ = classes, max(each.n_iter for each in fits)
        self.coef_, self.intercept_ = w[:, :-1].copy(), w[:, -1] * settings.bias_scale
        self._remember_weightless(codes, weights)
        return self

    def _each_class(
        self,
        X: Table,
        problems: tuple[Indices, Indices, Floats, Floats],
        settings: Settings,
        n_threads: int,
    ) -> list[Solution]:
        codes, positives, bounds, by_sign = problems
        with progress(len(positives), "linear SVM", "class", self.verbose) as advance:
            if self.penalty == "l2":
                return train(X, *problems, settings, n_threads, advance)
            fits = []
            for positive, weights in zip(positives, by_sign, strict=True):
                sides = codes == positive
                fits.append(
                    train_one(X, 2.0 * sides - 1, bounds * weights.take(sides), settings, n_threads)
                )
                advance(1)
            return fits

    def _all_at_once(
        self, X: Table, codes: Indices, bounds: Floats, settings: Settings, n_threads: int
    ) -> list[Solution]:
        _, scale, tol, max_iter = settings
        with progress(None, "linear SVM", "pass", self.verbose) as advance:
            W, n_iter, gap = crammer_singer.train(
                X, codes, bounds, scale, tol, max_iter, n_threads, advance
            )
        return [Solution(w, n_iter, gap) for w in (W if len(W) > 2 else W[1:] - W[0])]

    def _check_settings(self) -> Settings:
        check_option("penalty", self.penalty, ("l1", "l2"))
        check_option("multi_class", self.multi_class, ("ovr", "crammer_singer"))
        loss = check_option("loss", self.loss, ("hinge", "squared_hinge"))
        if (self.penalty, loss, self.multi_class) == ("l1", "hinge", "ovr"):
            raise InvalidError(
                "Unsupported set of arguments: The combination of penalty='l1' and loss='hinge' is "
                f"not supported, Parameters: penalty='l1', loss='hinge', dual={self.dual}"
            )
        return _check_solver(self, loss == "squared_hinge")


@estimator_class
class LinearSVR(LinearRegressorMixin, LinearMixin, Regressor, Estimator):
    """Linear regression in which errors up to `epsilon` cost nothing, and larger ones their excess.

    It minimises liblinear's objective, as `LinearSVC` does, so the intercept is penalised.

    Parameters
    ----------
    epsilon : float, default=0.0
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
    tol : float, default=1e-4
        How far a row's error may be from what optimality asks of it. If y has a range below 1, it
        is a share of that.
    C, fit_intercept, intercept_scaling, dual, verbose, random_state, max_iter, n_jobs
        As in `LinearSVC`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_, n_features_in_, feature_names_in_
        As in `LinearSVC`.

    Examples
    --------
    >>> from cs233fast import LinearSVR
    >>> LinearSVR(C=100).fit([[-1], [0], [1], [2], [3]], [-2, 0, 99, 4, 6]).coef_.round(3).tolist()
    [2.0]
    """

    __module__ = "cs233fast.svm"

    _: KW_ONLY
    epsilon: float = 0.0
    tol: float = 1e-4
    C: float = 1.0
    loss: str = "epsilon_insensitive"
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    dual: str | bool = "auto"
    verbose: bool | int = False
    random_state: int | np.random.RandomState | None = None
    max_iter: int = 1000
    n_jobs: int | None = None

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the optimum."""
        losses = "epsilon_insensitive", "squared_epsilon_insensitive"
        settings = _check_solver(self, check_option("loss", self.loss, losses) == losses[1])
        C = check_positive("C", self.C, LARGEST_VALUE)
        epsilon = check_number("epsilon", self.epsilon, 0)
        matrix = self._as_training(X, check_n_jobs(self.n_jobs))
        targets, bounds = as_one_target(y, len(matrix)), weighted_c(C, sample_weight, len(matrix))
        self._require_memory(matrix, 240)
        with progress(1, "linear SVM", "problem", self.verbose) as advance:
            w, n_iter, violation = regress(matrix, targets, bounds, epsilon, settings)
            advance(1)
        _warn_if_short(self, violation, "an error is off by")

        self._remember_columns(X, matrix)
        self.coef_ = w[:-1].copy()
        self.intercept_ = w[-1:] * settings.bias_scale
        self.n_iter_ = n_iter
        return self


def _check_solver(model: LinearSVC | LinearSVR, squared: bool) -> Settings:
    if not is_one_of(model.dual, "auto"):
        check_flag("dual", model.dual)
    scale = 0.0
    if model.fit_intercept:
        scale = check_positive("intercept_scaling", model.intercept_scaling, LARGEST_VALUE)
    max_iter = check_integer("max_iter", model.max_iter, 0, 2**62)
    return Settings(squared, scale, check_positive("tol", model.tol), max_iter)


def _warn_if_short(model: LinearSVC | LinearSVR, left: float, measure: str) -> None:
    if left > model.tol:  # programs filter it by its opening words
        warn(
            "Liblinear failed to converge, increase the number of iterations. "
            f"{type(model).__name__} stopped short of the optimum: {measure} {left:.3g}, and tol "
            f"is {model.tol:g}. Raise max_iter or tol, or rescale X.",
            ConvergenceWarning,
        )
