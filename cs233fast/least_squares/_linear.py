"""Linear least squares."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from cs233fast._base import (
    Classifier,
    Estimator,
    Mixin,
    Regressor,
    estimator_class,
    fitting,
    rowwise,
)
from cs233fast._base.inference import InferenceMixin
from cs233fast._base.linear import (
    LinearMixin,
    LinearRegressorMixin,
    OneVsRestMixin,
    positive_classes,
)
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.inference.standard_errors import Sample, least_squares_errors
from cs233fast._kernels.least_squares.problem import Problem, Solution
from cs233fast._kernels.least_squares.solver import solve
from cs233fast._validation.caller import warn
from cs233fast._validation.parameters import (
    alpha_per_target,
    check_alphas,
    check_integer,
    check_n_jobs,
    check_number,
    check_option,
)
from cs233fast._validation.targets import as_labels, as_targets
from cs233fast._validation.weights import (
    as_sample_weight,
    class_weights,
    scaled_weights,
    weighted_c,
)
from cs233fast.exceptions import InvalidError

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


class _RegressionMixin(Mixin):
    coef_: Floats
    intercept_: Floats | float

    def _fit(self, X: Any, y: Any, sample_weight: Any, alpha: Any) -> Solution:
        alpha = check_alphas(alpha)
        matrix = self._as_training(X, check_n_jobs(self.n_jobs))
        targets, weights = as_targets(y, len(matrix)), as_sample_weight(sample_weight, len(matrix))
        found = solve_for(self, matrix, targets.reshape(len(matrix), -1), weights, alpha)

        self._remember_columns(X, matrix)
        self.coef_ = found.coef if targets.ndim == 2 else found.coef[0]
        self.intercept_ = found.intercept if targets.ndim == 2 else found.intercept[0]
        self._infer(matrix, targets, weights, found)
        return found

    def _infer(self, X: Table, targets: Floats, weights: Floats | None, found: Solution) -> None:
        """A penalised fit has no standard errors."""


@estimator_class
class LinearRegression(
    InferenceMixin, _RegressionMixin, LinearRegressorMixin, LinearMixin, Regressor, Estimator
):
    """Ordinary least squares, as accurate as QR, on columns in any units.

    If several solutions fit equally well, it returns the shortest.

    Parameters
    ----------
    fit_intercept : bool, default=True
    positive : bool, default=False
        Allow no negative coefficient.
    inference : bool, default=False
        Also find the standard errors, for `summary`.
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.
    copy_X, tol
        Accepted as in scikit-learn. X is never modified, and rank is judged to rounding.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        Of the centred X, whatever the units of its columns.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        Its singular values. A fit on sparse X has neither this nor `rank_`.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import LinearRegression
    >>> LinearRegression().fit([[1, 2], [2, 4], [3, 6]], [6, 12, 18]).coef_.round(9).tolist()
    [1.2, 2.4]
    """

    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False
    inference: bool = False
    verbose: bool | int = False

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimise the weighted sum of squared errors, for one target or a column each."""
        check_number("tol", self.tol, 0)
        if self.inference and self.positive:
            raise InvalidError("inference=True needs positive=False: its tests assume no bounds.")
        self._forget("_inference", "rank_", "singular_")
        found = self._fit(X, y, sample_weight, 0)
        if not scipy.sparse.issparse(X):
            self.rank_, self.singular_ = found.rank, found.singular_values()
        return self

    def _infer(self, X: Table, targets: Floats, weights: Floats | None, found: Solution) -> None:
        if self.inference:
            weights = np.ones(len(X)) if weights is None else weights
            sample = Sample(X, weights, self.fit_intercept, check_n_jobs(self.n_jobs))
            errors = least_squares_errors(sample, targets.reshape(len(X), -1), found.coef)
            outputs = [f"y{k}" for k in range(len(found.coef))] if targets.ndim == 2 else []
            self._remember_inference(outputs, found.coef, found.intercept, *errors)


@estimator_class
class Ridge(_RegressionMixin, LinearRegressorMixin, LinearMixin, Regressor, Estimator):
    """Least squares plus ``alpha * |w|^2``. The intercept is not penalised.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
    fit_intercept, positive, verbose, n_jobs
        As in `LinearRegression`.
    copy_X, max_iter, tol, solver, random_state
        Accepted as in scikit-learn. The method is ours, and solves to rounding.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As in `LinearRegression`.
    n_iter_ : ndarray of shape (n_targets,)
        One, plus the passes that refined the solution; or the iterations on sparse X.
    solver_ : str
        The solver that scikit-learn would name. The method is ours all the same.

    Examples
    --------
    >>> from cs233fast import Ridge
    >>> Ridge(alpha=2).fit([[-1], [1]], [0, 4]).predict([[1]]).round(9).tolist()
    [3.0]
    """

    alpha: ArrayLike = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: int | np.random.RandomState | None = None
    verbose: bool | int = False
    n_jobs: int | None = None

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve for one target, or a column each."""
        _check_method(self)
        found = self._fit(X, y, sample_weight, self.alpha)
        self.n_iter_ = np.full(len(found.coef), found.n_passes)
        self.solver_ = _solver_name(self, X)
        if len(found.coef) == 1:  # scikit-learn's Ridge drops a lone target's axis
            self.coef_ = found.coef[0]
        return self


@estimator_class
class RidgeClassifier(LinearMixin, OneVsRestMixin, Classifier, Estimator):
    """Least-squares classification: `Ridge` on targets of 1 for a class and -1 for the rest.

    If y has several columns of the same two values, each is a label that a row may have or lack.

    Parameters
    ----------
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`.
    alpha, fit_intercept, copy_X, max_iter, tol, solver, positive, random_state, verbose, n_jobs
        As in `Ridge`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (n_features,) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    classes_ : ndarray of shape (n_classes,)
        With several labels, their numbers.
    n_iter_, solver_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from cs233fast import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [5]], list("aab")).predict([[2], [4]]).tolist()
    ['a', 'b']
    """

    alpha: ArrayLike = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    class_weight: Mapping[Any, float] | str | None = None
    solver: str = "auto"
    positive: bool = False
    random_state: int | np.random.RandomState | None = None
    verbose: bool | int = False
    n_jobs: int | None = None

    _label_values: ClassVar[Any] = None  # with several labels, those for lacking and having one

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve for every class at once."""
        _check_method(self)
        alpha = check_alphas(self.alpha)
        matrix = self._as_training(X, check_n_jobs(self.n_jobs))
        outputs, codes = as_labels(y, len(matrix))
        given = weights = as_sample_weight(sample_weight, len(codes))
        if len(outputs) > 1 and isinstance(self.class_weight, Mapping):
            raise InvalidError("With several outputs, class_weight must be None or 'balanced'.")
        if weights is not None or self.class_weight is not None:
            each = zip(outputs, codes.T, strict=True)
            factors = [class_weights(self.class_weight, *pair, given)[pair[1]] for pair in each]
            weights = weighted_c(1, given, len(codes), np.prod(factors, axis=0))
        self._forget("_label_values", "_weightless")
        if len(outputs) > 1:
            values, targets = _indicators(outputs, codes)
            found = solve_for(self, matrix, targets, weights, alpha)
            self.classes_ = np.arange(len(outputs), dtype=np.int64)
            self._label_values = values  # type: ignore[misc]  # the default is no parameter
        else:
            n_classes = len(outputs[0])
            require_memory(24 * n_classes**2, "Each class's targets", "Use fewer classes.")
            own = np.equal.outer(range(n_classes), positive_classes(n_classes)) & (n_classes > 1)
            found = solve_for(self, matrix, np.where(own, 1.0, -1.0), weights, alpha, codes.ravel())
            self.classes_ = outputs[0]
            self._remember_weightless(codes.ravel(), weights)

        self._remember_columns(X, matrix)
        self.n_iter_, self.intercept_ = np.full(len(found.coef), found.n_passes), found.intercept
        self.coef_ = found.coef[0] if len(found.coef) == 1 else found.coef
        self.solver_ = _solver_name(self, X)
        return self

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the class with the highest score, or every label whose score is positive."""
        if self._label_values is None:
            return super().predict(X)
        return np.asarray(self._label_values.take(self._scores(X) > 0))

    def _n_scores(self) -> int:
        is_plain = self._label_values is None and len(self.classes_) != 1
        return super()._n_scores() if is_plain else len(self.classes_)


def _indicators(outputs: list[Array], codes: Indices) -> tuple[Array, Floats]:
    """Return the two values that all the outputs share, and the outputs as -1 and 1."""
    values = np.unique(np.concatenate(outputs))
    if len(values) != 2:
        raise ValueError(
            f"Several outputs must be labels that share two values, but y has {len(values)}. For "
            "several outputs of many classes, use MultiOutputClassifier."
        )
    has = [(classes == values[1])[each] for classes, each in zip(outputs, codes.T, strict=True)]
    return values, np.where(np.column_stack(has), 1.0, -1.0)


def solve_for(
    model: Any,
    X: Table,
    Y: Floats,
    weights: Any,
    alpha: list[float],
    codes: Indices | None = None,
    row_gram: Floats | None = None,
) -> Solution:
    alphas, exponent = alpha_per_target(alpha, Y.shape[1]), 0
    if weights is not None:
        weights, exponent = scaled_weights(weights, weights > 0)
        alphas = np.ldexp(alphas, -exponent)
    problem = Problem(
        X, Y, weights, alphas, model.fit_intercept, model.positive, codes, row_gram=row_gram
    )
    with progress(None, "least squares", "row", model.verbose) as advance:
        found = solve(problem, check_n_jobs(model.n_jobs), advance)
    if not found.converged:
        warn(
            f"The iteration on sparse X did not converge after {found.n_passes} iterations. Its "
            "columns nearly depend on each other: use a Ridge with a larger alpha.",
            ConvergenceWarning,
        )
    return found._replace(singular_values=lambda: found.singular_values() * 2 ** (exponent / 2))


def _solver_name(model: Ridge | RidgeClassifier, X: Any) -> str:
    auto = "lbfgs" if model.positive else "sparse_cg" if scipy.sparse.issparse(X) else "cholesky"
    return auto if model.solver == "auto" else model.solver


def _check_method(model: Ridge | RidgeClassifier) -> None:
    """These have no effect, but a value that scikit-learn would refuse is likely a mistake."""
    check_option("solver", model.solver, _SOLVERS)
    check_number("tol", model.tol, 0)
    if model.max_iter is not None:
        check_integer("max_iter", model.max_iter, 1)
