"""Support vector regression."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._base import Estimator, Regressor, estimator_class, fitting, rowwise
from cs233fast._base.kernel import KernelMixin
from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.sparse import table_of
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.gram.expansion import weighted_sums
from cs233fast._kernels.linalg.far_rows import RUINOUS
from cs233fast._kernels.svm.binary import Method, Solution, solve
from cs233fast._kernels.svm.decomposition import QuadraticProgram, Settings
from cs233fast._kernels.svm.far_regression import hiding_rows, with_clipped_targets
from cs233fast._validation.matrix import as_parameters
from cs233fast._validation.parameters import check_n_jobs, check_number, check_positive
from cs233fast._validation.reading import LARGEST_VALUE
from cs233fast._validation.targets import as_one_target
from cs233fast._validation.weights import weighted_c
from cs233fast.svm._base import check_solver, in_form_of, require_some_weight, warn_about_gaps

_NEARLY_INFINITE = 1e10  # times the range of y: larger multipliers would round the scores away


@estimator_class
class SVR(KernelMixin, Regressor, Estimator):
    """Regression in a kernel's feature space, in which errors up to `epsilon` cost nothing.

    It minimises ``|w|^2 / 2 + C * sum(max(0, abs(error) - epsilon))``. The intercept is free.

    Parameters
    ----------
    C : float, default=1.0
        ``math.inf`` allows no error beyond `epsilon`, and raises a `ValueError` if one is left.
    epsilon : float, default=0.1
    tol : float, default=1e-3
        The largest `optimality_gap_` to stop at. If y has a range below 1, it is a share of that.
    kernel, degree, gamma, coef0, shrinking, cache_size, verbose, max_iter, n_jobs
        As in `SVC`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in `SVC`.
    optimality_gap_ : float
        The worst violation of the optimality conditions, in units of y.
    n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from cs233fast import SVR
    >>> model = SVR(kernel="linear", C=100, epsilon=1).fit([[0], [1], [2]], [0, 3, 6])
    >>> model.coef_.round(6).tolist(), model.support_.tolist()
    ([[2.0]], [0, 2])
    """

    __module__ = "cs233fast.svm"

    _: KW_ONLY
    kernel: str | Callable[[Any, Any], Any] = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    C: float = 1.0
    epsilon: float = 0.1
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool | int = False
    max_iter: int = -1
    n_jobs: int | None = None

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the optimum. Rows of weight zero are left out."""
        settings, C = check_solver(self, math.inf), check_positive("C", self.C)
        epsilon = check_number("epsilon", self.epsilon, 0, LARGEST_VALUE)
        require_some_weight(sample_weight)
        training = self._read_training(X, sample_weight)
        gram, n_rows = training.gram, len(training.gram.rows)
        targets, bounds = as_one_target(y, n_rows), weighted_c(C, training.weights, n_rows)
        rows = np.flatnonzero(bounds)
        gram = gram.with_estimates(training.n_threads)
        problem = QuadraticProgram(gram.among(rows), targets[rows], bounds[rows], epsilon)
        table = table_of(gram.points) if gram.is_linear else None
        finite = np.where(np.isinf(bounds), 1.0, bounds)
        if table is not None and (far := hiding_rows(table, finite, RUINOUS)):
            raise far.refusal("a linear kernel")

        def stay_outside(outcome: tuple[Solution, Settings], near: Floats, moved: Indices) -> bool:
            pulls = outcome[0].beta[np.searchsorted(rows, moved)] * np.sign(targets - near)[moved]
            return bool((pulls >= bounds[moved]).all())

        with progress(None, "SVM", "step", self.verbose) as advance, single_threaded_blas():
            given = settings._replace(n_threads=training.n_threads, count_steps=advance)
            found, settings = with_clipped_targets(
                table,
                targets,
                finite,
                epsilon,
                lambda near: _solve(problem._replace(signs=near[rows]), given),
                stay_outside if math.isfinite(C) else None,
            )
        warn_about_gaps(np.array([found.gap]), np.array([found.n_iter]), settings, "problem")

        used = np.flatnonzero(found.beta)
        self._remember_support(X, training, rows[used])
        self.dual_coef_ = found.beta[np.newaxis, used]
        self.intercept_ = np.array([found.bias])
        self.n_support_, self.n_iter_ = np.array([len(used)], np.int64), found.n_iter
        self.shape_fit_, self.fit_status_ = gram.points.shape, int(found.gap > settings.tol)
        self.optimality_gap_ = found.gap
        self._forget("coef_")
        if found.weights is not None:
            self.coef_ = found.weights[np.newaxis]
        in_form_of(X, self)
        return self

    @rowwise
    def predict(self, X: Any) -> Floats:
        """Return a value for each row."""
        bias = as_parameters(self.intercept_, "intercept_", (1,))
        if "coef_" in vars(self):
            n_threads = check_n_jobs(self.n_jobs)
            rows = table_of(self._query_rows(X, n_threads))
            coef = as_parameters(self.coef_, "coef_", (1, rows.shape[1]))
            with progress(len(rows), "predicting", "row", self.verbose) as advance:
                return rows.scores(coef, bias, n_threads, advance)[:, 0]
        support, queries, n_threads = self._read_queries(X)
        weights = as_parameters(self.dual_coef_, "dual_coef_", (len(support.rows), 1))
        every = np.arange(queries.shape[0], dtype=np.int64)
        with progress(len(every), "predicting", "row", self.verbose) as advance:
            return weighted_sums(support, weights, queries, every, n_threads, advance)[:, 0] + bias


def _solve(problem: QuadraticProgram, settings: Settings) -> tuple[Solution, Settings]:
    """Also return the settings, with `tol` in units of the targets' range, if that is under 1."""
    gram, targets, C, epsilon = problem
    level, spread = float(np.median(targets)), float(np.ptp(targets)) or 1.0
    bounds = np.where(np.isfinite(C), C, _NEARLY_INFINITE * spread)
    settings = settings._replace(tol=settings.tol * min(spread, 1))
    methods: list[Method] = ["smo", "interior_on_rows" if gram.is_linear else "interior_on_factor"]
    found = solve(QuadraticProgram(gram, targets - level, bounds, epsilon), settings, methods)
    if (np.isinf(C) & (np.abs(found.beta) >= bounds)).any():
        raise ValueError(
            f"With C=inf every error must be within epsilon={epsilon:g}, and no function was "
            "found that allows it. Use a finite C."
        )
    return found._replace(bias=level + found.bias), settings
