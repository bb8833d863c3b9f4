"""The lasso and the elastic net, with a given penalty."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from cs233fast._base import Estimator, Mixin, Regressor, estimator_class, fitting
from cs233fast._base.linear import LinearMixin, LinearRegressorMixin
from cs233fast._base.mixins import csr_result
from cs233fast._core.data.arrays import Floats, allocate
from cs233fast._core.parallel.blas import using_blas
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.lasso.solver import Solver
from cs233fast._kernels.optimize.working_sets import Solution
from cs233fast._validation.matrix import as_parameters
from cs233fast._validation.targets import as_targets
from cs233fast._validation.weights import relative_weights
from cs233fast.lasso._paths import enet_path
from cs233fast.lasso._settings import (
    check_alpha,
    check_gram,
    check_ratio,
    check_settings,
    penalties,
    warn_about,
)


class _ElasticNetMixin(Mixin):
    coef_: Floats
    intercept_: Any
    path = staticmethod(enet_path)
    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    @fitting
    @using_blas()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Solve for one target, or for each column of y. The input is always checked."""
        settings, l1_ratio = check_settings(self), check_ratio("l1_ratio", self.l1_ratio)
        penalty = penalties([check_alpha("alpha", self.alpha)], l1_ratio)
        matrix = self._as_training(X, settings.n_threads)
        targets, weights = as_targets(y, len(matrix)), relative_weights(sample_weight, len(matrix))
        Y = targets.reshape(len(matrix), -1).T
        check_gram(self.precompute, matrix, weights, self.fit_intercept)
        self._require_memory(matrix, 80, 160 * matrix.shape[1])
        starts = allocate((len(Y), matrix.shape[1]), "coefficients", n_copies=3)
        if self.warm_start and self.__sklearn_is_fitted__():
            starts = as_parameters(self.coef_, "coef_", starts.shape)
        solver, found = Solver(matrix, weights, settings, 1), list[Solution]()
        with progress(len(Y), "elastic net", "target", self.verbose) as advance:
            for target, start in zip(Y, starts, strict=True):
                found += solver.path(target, weights, penalty, start)
                advance(1)
        warn_about(found, settings)

        self._remember_columns(X, matrix)
        params, gaps, n_epochs, _ = map(np.array, zip(*found, strict=True))
        each = 0 if len(found) == 1 else slice(None)
        self.coef_, self.dual_gap_ = params[each, 1:].copy(), gaps[each]
        self.n_iter_ = n_epochs[each].tolist()
        self.intercept_ = params[0 if targets.ndim == 1 else slice(None), 0].copy()
        return self

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` in CSR form, with a row for each target."""
        return csr_result(np.atleast_2d(self.coef_))


@estimator_class
class ElasticNet(_ElasticNetMixin, LinearRegressorMixin, LinearMixin, Regressor, Estimator):
    """Least squares with L1 and L2 penalties, which set many coefficients to exactly 0.

    It minimises half the weighted mean squared error plus
    ``alpha * (l1_ratio * sum(abs(w)) + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
        1 is the lasso, and 0 a ridge.
    fit_intercept : bool, default=True
        The intercept is not penalised.
    max_iter : int, default=1000
        The most epochs, each of as many updates as X has columns. Stopping here, short of `tol`,
        gives a `ConvergenceWarning`.
    tol : float, default=1e-4
        Stop once the duality gap is within this share of the objective.
    warm_start : bool, default=False
        Start from the last fit's `coef_`.
    positive : bool, default=False
        Allow no negative coefficient.
    selection : {"cyclic", "random"}, default="cyclic"
        The order in which coordinates are updated. `random_state` seeds the second.
    random_state : int or RandomState, default=None
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.
    precompute, copy_X
        Accepted as in scikit-learn. The method is ours, and X is never modified.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        The objective is within this of the least.
    n_iter_ : int or list of int
        Epochs, rounded up.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import ElasticNet
    >>> ElasticNet().fit([[-1, 0], [1, 0.1]], [-2, 2]).coef_.round(9).tolist()
    [1.0, 0.0]
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    precompute: Any = False
    max_iter: int = 1000
    copy_X: bool = True
    tol: float = 1e-4
    warm_start: bool = False
    positive: bool = False
    random_state: int | np.random.RandomState | None = None
    selection: str = "cyclic"
    verbose: bool | int = False
    n_jobs: int | None = None


@estimator_class
class Lasso(_ElasticNetMixin, LinearRegressorMixin, LinearMixin, Regressor, Estimator):
    """An `ElasticNet` with only the L1 penalty. It has the other parameters, and the attributes.

    Examples
    --------
    >>> from cs233fast import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0], [1, 0.1]], [-2, 2]).coef_.round(9).tolist()
    [1.5, 0.0]
    """

    l1_ratio: ClassVar[float] = 1.0
    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    precompute: Any = False
    max_iter: int = 1000
    copy_X: bool = True
    tol: float = 1e-4
    warm_start: bool = False
    positive: bool = False
    random_state: int | np.random.RandomState | None = None
    selection: str = "cyclic"
    verbose: bool | int = False
    n_jobs: int | None = None
