"""What the linear least-squares models share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._base import Mixin, rowwise
from cs233fast._core.data.arrays import Floats, Indices, Table
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.least_squares.problem import Problem, Solution
from cs233fast._kernels.least_squares.solver import solve
from cs233fast._validation.parameters import alpha_per_target, check_alphas, check_n_jobs
from cs233fast._validation.targets import as_targets
from cs233fast._validation.weights import as_sample_weight, scaled_weights


class LeastSquaresMixin(Mixin):
    def _solve(
        self,
        matrix: Table,
        Y: Floats,
        weights: Floats | None,
        alpha: list[float],
        codes: Indices | None = None,
    ) -> Solution:
        alphas, exponent = alpha_per_target(alpha, Y.shape[1]), 0
        if weights is not None:
            weights, exponent = scaled_weights(weights, weights > 0)
            alphas = np.ldexp(alphas, -exponent)
        problem = Problem(matrix, Y, weights, alphas, self.fit_intercept, self.positive, codes)
        with progress(None, "least squares", "row", self.verbose) as advance:
            found = solve(problem, check_n_jobs(self.n_jobs), advance)
        return found._replace(singular_values=lambda: found.singular_values() * 2 ** (exponent / 2))


class LinearRegressorMixin(Mixin):
    coef_: Floats
    intercept_: Floats | float

    def _fit(self, X: Any, y: Any, sample_weight: Any, alpha: Any) -> Solution:
        alpha = check_alphas(alpha)
        matrix = self._as_training(X, check_n_jobs(self.n_jobs))
        targets, weights = as_targets(y, len(matrix)), as_sample_weight(sample_weight, len(matrix))
        found: Solution = self._solve(matrix, targets.reshape(len(matrix), -1), weights, alpha)

        self._remember_columns(X, matrix)
        self.coef_ = found.coef if targets.ndim == 2 else found.coef[0]
        self.intercept_ = found.intercept if targets.ndim == 2 else found.intercept[0]
        return found

    @rowwise
    def predict(self, X: ArrayLike) -> Floats:
        """Return a value for each row, or a column of them for each target."""
        values: Floats = self._scores(X, "predicting")
        return values if np.ndim(self.coef_) == 2 else values[:, 0]

    def _n_scores(self) -> int:
        return len(self.coef_) if np.ndim(self.coef_) == 2 else 1
