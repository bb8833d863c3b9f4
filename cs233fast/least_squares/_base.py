"""What the linear least-squares models share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from cs233fast._base.estimator import LinearModel
from cs233fast._base.mixins import Regressor
from cs233fast._base.rowwise import rowwise
from cs233fast._core.data.arrays import Floats, Indices, Table
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.least_squares.problem import Problem, Solution
from cs233fast._kernels.least_squares.solver import solve
from cs233fast._kernels.linear.scores import plane_scores
from cs233fast._validation.parameters import check_alphas, check_flag, check_n_jobs
from cs233fast._validation.targets import as_targets
from cs233fast._validation.weights import as_sample_weight, scaled_weights


class LeastSquares(LinearModel):
    fit_intercept: bool
    copy_X: bool
    positive: bool
    verbose: bool | int
    n_jobs: int | None
    _fits_shards = True

    def _solve(
        self,
        matrix: Table,
        Y: Floats,
        weights: Floats | None,
        alpha: Any,
        codes: Indices | None = None,
    ) -> Solution:
        check_flag("copy_X", self.copy_X)
        alphas, exponent = check_alphas(alpha, Y.shape[1]), 0
        if weights is not None:
            weights, exponent = scaled_weights(weights, weights > 0)
            alphas = np.ldexp(alphas, -exponent)
        flags = (
            check_flag("fit_intercept", self.fit_intercept),
            check_flag("positive", self.positive),
        )
        with progress(None, "least squares", "row", self.verbose) as advance:
            found = solve(
                Problem(matrix, Y, weights, alphas, *flags, codes),
                check_n_jobs(self.n_jobs),
                advance,
            )
        return found._replace(singular_values=lambda: found.singular_values() * 2 ** (exponent / 2))


class LinearRegressor(MultiOutputMixin, Regressor, LeastSquares):
    intercept_: Floats | float

    def _fit(self, X: Any, y: Any, sample_weight: Any, alpha: Any) -> Solution:
        matrix = self._as_training(X, check_n_jobs(self.n_jobs))
        targets, weights = as_targets(y, len(matrix)), as_sample_weight(sample_weight, len(matrix))
        found = self._solve(matrix, targets.reshape(len(matrix), -1), weights, alpha)

        self._remember_columns(X, matrix)
        self.coef_ = found.coef if targets.ndim == 2 else found.coef[0]
        self.intercept_ = found.intercept if targets.ndim == 2 else found.intercept[0]
        return found

    @rowwise
    def predict(self, X: ArrayLike) -> Floats:
        """Return a value for each row, or a column of them for each target."""
        self._check_fitted()
        n_threads, several = check_n_jobs(self.n_jobs), np.ndim(self.coef_) == 2
        rows = self._as_queries(X, n_threads)
        coef, intercept = self._checked_planes(len(self.coef_) if several else 1)
        with progress(len(rows), "predicting", "row", self.verbose) as advance:
            values = plane_scores(rows, coef, intercept, n_threads, advance)
        return values if several else values[:, 0]
