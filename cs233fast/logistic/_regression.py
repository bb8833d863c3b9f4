"""Logistic regression with a given penalty."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._base import Classifier, Estimator, estimator_class, fitting
from cs233fast._base.inference import InferenceMixin
from cs233fast._base.linear import LinearMixin, OneVsRestMixin, SoftmaxMixin
from cs233fast._core.parallel.blas import using_blas
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.inference.standard_errors import Sample, logistic_errors
from cs233fast._kernels.optimize.newton import Solution
from cs233fast._validation.caller import warn
from cs233fast._validation.parameters import check_number
from cs233fast._validation.targets import as_classes
from cs233fast._validation.weights import as_sample_weight
from cs233fast.exceptions import InvalidError
from cs233fast.logistic._base import LogisticMixin, check_c

_INFERENCE_TOL = 1e-7  # standard errors inherit the error of the optimum


@estimator_class
class LogisticRegression(
    InferenceMixin, LogisticMixin, SoftmaxMixin, LinearMixin, OneVsRestMixin, Classifier, Estimator
):
    """Logistic regression, or softmax regression for many classes, on columns in any units.

    It minimises the weighted cross-entropy plus
    ``(l1_ratio * sum(abs(w)) + (1 - l1_ratio) * |w|^2 / 2) / C``.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, default="deprecated"
        The older way to choose it. "l1" and "l2" override `l1_ratio`, and None overrides C.
    C : float, default=1.0
        ``math.inf`` gives plain cross-entropy, and a `ConvergenceWarning` on separable data, where
        that has no minimum.
    l1_ratio : float, default=0.0
        0 is the L2 penalty, 1 the L1 penalty, and anything between the elastic net.
    tol : float, default=1e-4
        Stop within ``tol**2`` of the least objective, as a share of it. With an L1 part, stop once
        the duality gap is within `tol` of the objective.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", default=None
    solver : str, default="lbfgs"
        Any of scikit-learn's, with any penalty; the method is ours. "liblinear" changes the
        objective: it penalises the intercept, and fits each class against the rest.
    intercept_scaling : float, default=1
        For "liblinear": the intercept is the weight of a column of this value, so a larger one is
        penalised less.
    max_iter : int, default=100
        The most Newton steps, or rounds of quasi-Newton steps. Stopping here, short of `tol`, gives
        a `ConvergenceWarning`.
    multi_class : {"auto", "ovr", "multinomial"}, default="auto"
        "ovr" fits each class against the rest. "multinomial" uses the softmax even for two classes.
    warm_start : bool, default=False
        Start from the last fit's `coef_` and `intercept_`.
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.
    inference : bool, default=False
        Also find the standard errors, for `summary`. It needs no penalty, and lowers `tol` to 1e-7.
    dual, random_state
        Accepted as in scikit-learn, and without effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_scores, n_features)
        One row for two classes, for the second. Otherwise a row for each.
    intercept_ : ndarray of shape (n_scores,)
    loss_history_ : ndarray of shape (n_iter_.max(),)
        The objective after each step, divided by the total weight of the rows. Rows that are very
        far from the rest are brought in by stages, and count as they stood at that step; the last
        entry is the returned model's.
    n_iter_ : ndarray of shape (1,), or (n_classes,) for one class against the rest
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import LogisticRegression
    >>> days = [[1.7e9]] * 4 + [[1.7e9 + 86400]] * 4
    >>> model = LogisticRegression().fit(days, [0, 0, 0, 1, 0, 1, 1, 1])
    >>> model.predict_proba(days[3:5])[:, 1].round(6).tolist()
    [0.25, 0.75]
    """

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    dual: bool = False
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Mapping[Any, float] | str | None = None
    random_state: int | np.random.RandomState | None = None
    solver: str = "lbfgs"
    max_iter: int = 100
    multi_class: str = "auto"
    verbose: bool | int = False
    warm_start: bool = False
    n_jobs: int | None = None
    inference: bool = False

    @fitting
    @using_blas()
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the optimum, or raise a ValueError if far rows put it beyond float64."""
        settings, penalty = self._settings(), self._penalty()
        if self.inference:
            if not math.isinf(penalty[0]):
                raise InvalidError("inference=True needs a fit with no penalty. Set C=math.inf.")
            settings = settings._replace(tol=min(settings.tol, _INFERENCE_TOL))
        matrix = self._as_training(X, settings.n_threads)
        classes, codes = as_classes(y, len(matrix))
        settings = settings._replace(link=self._choose_link(len(classes)))
        if self.inference and settings.link != "softmax":
            raise InvalidError("inference=True needs the default multi_class and solver.")
        given = as_sample_weight(sample_weight, len(matrix))
        weights = self._weights(classes, codes, given)
        self._require_memory(matrix, 48 + 56 * (len(classes) if len(classes) > 2 else 1))
        problems = self._targets(codes, given, weights, balance_each=True)
        starts: list[Any] = [None] * len(problems)
        if self._starts_warm(classes, matrix):
            starts = np.split(np.column_stack(self._coefficients()[::-1]), len(problems))
        with progress(None, "logistic", "step", self.verbose) as advance:
            found = [
                settings.solve(matrix, targets, penalty, start, advance)
                for targets, start in zip(problems, starts, strict=True)
            ]

        self._remember_columns(X, matrix)
        self._store(np.concatenate([each.params for each in found]), classes, codes, weights)
        self.n_iter_ = np.array([len(each.values) for each in found])
        longest = self.n_iter_.max()
        histories = [(each.values + each.values[-1:] * longest)[:longest] for each in found]
        self.loss_history_ = np.sum(histories, axis=0)
        self._forget("_inference")
        if self.inference:
            self._infer(Sample(matrix, weights, self.fit_intercept, settings.n_threads), found[0])
        self._warn_about(found)
        return self

    def _infer(self, sample: Sample, found: Solution) -> None:
        """With several classes, only the differences are estimable: the first is the baseline."""
        coef, intercept, outputs = self.coef_, self.intercept_, []
        if found.unbounded or "_weightless" in vars(self):
            raise ValueError(
                "inference=True needs an optimum, and there is none: some classes are separable, "
                "or have no weight."
            )
        errors = logistic_errors(sample, coef, intercept)
        if len(coef) > 1:
            coef, intercept = coef[1:] - coef[0], intercept[1:] - intercept[0]
            outputs = [f"{label} / {self.classes_[0]}" for label in self.classes_[1:]]
        self._remember_inference(outputs, coef, intercept, errors, math.inf)

    def _penalty(self) -> tuple[float, float]:
        """Return C and the L1 ratio."""
        name, C = self._penalty_name("none"), check_c("C", self.C)
        if name == "elasticnet" and self.l1_ratio is None:
            raise InvalidError("l1_ratio must be specified when penalty is elasticnet.")
        ratio = 0.0 if self.l1_ratio is None else check_number("l1_ratio", self.l1_ratio, 0, 1)
        if name in ("deprecated", "elasticnet"):
            return C, ratio
        used = float(name == "l1")
        if 0 < ratio < 1:
            warn(
                "l1_ratio parameter is only used when penalty is 'elasticnet'. "
                f"Got (penalty={name})"
            )
        elif name != "none" and self.l1_ratio is not None and ratio != used:
            warn(
                f"Inconsistent values: penalty={name} with l1_ratio={ratio}. The penalty is {name}."
            )
        if name == "none" and C not in (1, math.inf):
            warn("Setting penalty=None will ignore the C and l1_ratio parameters")
        return math.inf if name == "none" else C, used
