"""Kernel ridge regression."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._base import Estimator, Regressor, fitting, rowwise
from cs233fast._base.kernel import KernelMixin, Training
from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.progress import progress, silent
from cs233fast._kernels.gram.expansion import weighted_sums
from cs233fast._kernels.gram.formula import kernel_matrix
from cs233fast._kernels.gram.sources import FormulaSource, check_symmetric
from cs233fast._kernels.least_squares.kernel import solve_kernel
from cs233fast._kernels.least_squares.problem import Problem
from cs233fast._kernels.least_squares.solver import solve
from cs233fast._kernels.linalg.far_rows import find_far_rows, sample_of
from cs233fast._kernels.linear.scores import plane_scores
from cs233fast._validation.kernels import on_blocks
from cs233fast._validation.matrix import as_parameters
from cs233fast._validation.parameters import alpha_per_target, check_alphas
from cs233fast._validation.targets import as_targets
from cs233fast.exceptions import InvalidError


class KernelRidge(KernelMixin, Regressor, Estimator):
    """Ridge regression in a kernel's feature space, with no intercept.

    Unless the kernel is linear, it holds the whole Gram matrix, and takes cubic time in the rows.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="linear"
        A callable takes two rows, as in scikit-learn, or two sets of rows, as for `SVC`.
    gamma : float, default=None
        None is ``1 / n_features``.
    degree : int, default=3
    coef0 : float, default=1
        See `pairwise_kernels` for the formulas.
    kernel_params : dict, default=None
        Keywords for a callable kernel.
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads for the kernel; None means every core that this process may use.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
    X_fit_ : ndarray
        The training rows. Empty for a precomputed kernel.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import KernelRidge
    >>> model = KernelRidge(alpha=0, kernel="poly", degree=2).fit([[0], [1], [2]], [0, 1, 4])
    >>> model.predict([[5]]).round(6).tolist()
    [25.0]
    """

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: str | Callable[..., Any] = "linear",
        gamma: float | str | None = None,
        degree: int = 3,
        coef0: float = 1,
        kernel_params: Mapping[str, Any] | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.verbose = verbose
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve for one target, or a column each. A singular system gets the shortest solution."""
        if not isinstance(self.kernel_params, Mapping | None):
            raise InvalidError(f"kernel_params must be a dict, got {self.kernel_params!r}.")
        alpha = check_alphas(self.alpha)
        training = self._read_training(X, sample_weight)
        n_rows = len(training.gram.rows)
        targets, weights = as_targets(y, n_rows), training.weights
        columns = targets.reshape(n_rows, -1)
        alphas = alpha_per_target(alpha, columns.shape[1])
        coef = None
        with progress(1, "kernel ridge", "system", self.verbose) as advance:
            linear = training.route == "formula" and self.kernel == "linear"
            if linear and alphas.all():
                solution, coef = _solve_linear(training, columns, weights, alphas)
            else:
                if linear:
                    _refuse_far_rows(training)
                solution = _solve_dual(training, columns, weights, alphas)
            advance(1)

        self._remember_support(X, training, training.gram.rows)
        self.dual_coef_, self._coef = solution.reshape(targets.shape), coef
        return self

    @rowwise
    def predict(self, X: Any) -> Floats:
        """Return a value for each row, or a column of them for each target."""
        support, queries, n_threads = self._read_queries(X)
        shape = len(support.rows), *np.shape(self.dual_coef_)[1:]
        weights = as_parameters(self.dual_coef_, "dual_coef_", shape).reshape(shape[0], -1)
        with progress(len(queries), "predicting", "row", self.verbose) as advance:
            if self._coef is None:
                rows = np.arange(len(queries), dtype=np.int64)
                values = weighted_sums(support, weights, queries, rows, n_threads, advance)
            else:
                coef = as_parameters(self._coef, "dual_coef_", (weights.shape[1], queries.shape[1]))
                values = plane_scores(queries, coef, np.zeros(len(coef)), n_threads, advance)
        return values.reshape(len(queries), *shape[1:])

    @property
    def X_fit_(self) -> Array:
        return self.support_vectors_

    def _block_kernel(self) -> Any:
        return on_blocks(self.kernel, self.kernel_params or {}) if callable(self.kernel) else None


def _solve_linear(
    training: Training, Y: Floats, weights: Floats | None, alphas: Floats
) -> tuple[Floats, Floats]:
    """Solve on the columns, whose small ones a Gram matrix would lose. Return both forms."""
    X, n_threads = training.gram.points, training.n_threads
    found = solve(Problem(X, Y, weights, alphas, False, False), n_threads, silent)
    coef = found.coef
    if found.residuals:
        residuals = found.residuals()
    else:
        residuals = Y - plane_scores(X, coef, np.zeros(len(coef)), n_threads, silent)
    return residuals / alphas * (1 if weights is None else weights[:, np.newaxis]), coef


def _refuse_far_rows(training: Training) -> None:
    """A Gram matrix squares their distance, and has no columns to rotate."""
    X, weights = training.gram.points, training.weights
    counted = None if weights is None else np.flatnonzero(weights)
    sample = sample_of(X if counted is None else X[counted])
    if far := find_far_rows(X, sample, training.n_threads, counted=counted, centred=False):
        raise far.refusal("a Gram matrix with alpha=0")


def _solve_dual(training: Training, Y: Floats, weights: Floats | None, alphas: Floats) -> Floats:
    require_memory(16 * len(Y) ** 2, f"Solving with a {len(Y):,} x {len(Y):,} Gram matrix")
    return solve_kernel(lambda: _gram_matrix(training), Y, weights, alphas)


def _gram_matrix(training: Training) -> Floats:
    source, points, rows = training.gram
    if isinstance(source, FormulaSource):
        return kernel_matrix(
            points, None, source.formula, source.centre, np.float64, training.n_threads
        )
    matrix = np.empty((len(rows), len(rows)))
    source.against(points, rows, 1)(points, matrix, rows, 1)
    check_symmetric(matrix, rows)
    return matrix
