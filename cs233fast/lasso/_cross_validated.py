"""The lasso and the elastic net, with a penalty that is chosen by cross-validation."""

import itertools
from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRouter

from cs233fast._base import Estimator, Mixin, Regressor, estimator_class, fitting
from cs233fast._base.cross_validation import best_index, check_splitter, route, router, split
from cs233fast._base.linear import LinearMixin, LinearRegressorMixin
from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.lasso.solver import Solver
from cs233fast._kernels.optimize.working_sets import Solution
from cs233fast._validation.parameters import check_candidates, check_positive
from cs233fast._validation.targets import as_one_target
from cs233fast._validation.weights import relative_weights
from cs233fast.lasso._paths import enet_path, lasso_path
from cs233fast.lasso._settings import (
    automatic_grid,
    check_grid,
    check_ratio,
    check_settings,
    penalties,
    warn_about,
)

_LEAST_THREADED_VALUES = 1 << 16  # with fewer, the paths would only take turns at the GIL
_SCORED_VALUES = 1 << 21  # of the coefficients, or the predictions, that are held at once


class _CrossValidatedMixin(Mixin):
    coef_: Floats
    intercept_: Any

    @fitting
    @single_threaded_blas()
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Follow each fold's path, and then fit all the rows with the best penalty.

        `sample_weight` weighs the fits and the errors. With metadata routing on, `params` go to the
        splitter.
        """
        settings, eps = check_settings(self), check_positive("eps", self.eps)
        ratios = check_candidates("l1_ratio", self.l1_ratio, check_ratio)
        given = check_grid(self.alphas, self.n_alphas, ratios)
        check_splitter(self.cv)
        for_splitter = route(self, "fit", None, sample_weight, params)[0]
        matrix = self._as_training(X, settings.n_threads)
        target = as_one_target(y, len(matrix))
        weights = relative_weights(sample_weight, len(matrix))
        self._require_memory(
            matrix, 80 * settings.n_threads, 160 * matrix.shape[1] * settings.n_threads
        )
        folds = split(self, matrix.stored(), target, weights, for_splitter)
        solver = Solver(matrix, weights, settings, given if isinstance(given, int) else len(given))
        if isinstance(given, int):
            largest = solver.largest_useful_l1(target, weights)
            grids = np.array([automatic_grid(largest, ratio, eps, given) for ratio in ratios])
        else:
            grids = np.tile(given, (len(ratios), 1))

        def score(task: tuple[int, tuple[Indices, Indices]]) -> tuple[Floats, list[Solution]]:
            r, (train, test) = task
            shares = weights * np.bincount(train, minlength=len(weights))
            path = solver.path(target, shares, penalties(grids[r], ratios[r]), zeros)
            return _errors(path, grids.shape[1], matrix.take(test), target[test], weights[test])

        def keep(result: tuple[Floats, list[Solution]]) -> None:
            errors.append(result[0])
            unfinished.extend(result[1])
            advance(1)

        tasks, zeros = [*itertools.product(range(len(ratios)), folds)], np.zeros(matrix.shape[1])
        errors, unfinished = list[Floats](), list[Solution]()
        with progress(len(tasks), "cross-validation", "path", self.verbose) as advance:
            is_small = len(matrix) * matrix.row_length < _LEAST_THREADED_VALUES
            run_blocks(score, tasks, 1 if is_small else settings.n_threads, keep)
        table = np.reshape(errors, (len(ratios), len(folds), -1)).swapaxes(1, 2)
        r, a = divmod(int(best_index(-table.mean(axis=2).ravel())), grids.shape[1])
        (found,) = solver.path(target, weights, penalties([grids[r, a]], ratios[r]), zeros)
        warn_about([*unfinished, found], settings)

        self._remember_columns(X, matrix)
        self.alpha_, self.mse_path_ = grids[r, a], np.squeeze(table)
        self.alphas_ = grids if isinstance(given, int) and len(ratios) > 1 else grids[0]
        self.coef_, self.intercept_ = found.params[1:].copy(), found.params[0]
        self.dual_gap_, self.n_iter_ = found.gap, found.n_epochs
        if "l1_ratio" in vars(self):
            self.l1_ratio_ = ratios[r]
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how metadata reaches the splitter."""
        return router(self)


def _errors(
    path: Iterator[Solution], length: int, X: Table, y: Floats, weights: Floats
) -> tuple[Floats, list[Solution]]:
    """Return each solution's mean squared error on these rows, and those that did not converge."""
    errors, unfinished = np.empty(length), list[Solution]()
    for block in row_blocks(length, _SCORED_VALUES // max(X.shape)):
        found = [*itertools.islice(path, block.stop - block.start)]
        unfinished += [each for each in found if not each.converged][:1]
        params = np.array([each.params for each in found])
        predicted = X.scores(params[:, 1:].copy(), params[:, 0].copy(), 1)
        errors[block] = np.average(np.square(predicted.T - y), axis=1, weights=weights)
    return errors, unfinished


@estimator_class
class ElasticNetCV(_CrossValidatedMixin, LinearRegressorMixin, LinearMixin, Regressor, Estimator):
    """An `ElasticNet` that picks the penalty with the least mean squared error on held-out folds.

    Parameters
    ----------
    l1_ratio : float or sequence of float, default=0.5
        The candidates.
    alphas : int or sequence of float, default=100
        The candidates. An integer gives that many in equal ratios, from the least penalty that
        makes every coefficient 0 down to `eps` times that. `n_alphas` is its older name.
    eps : float, default=1e-3
    cv : int, splitter or iterable of (train, test), default=None
        An integer gives that many folds, and None five.
    fit_intercept, max_iter, tol, positive, selection, random_state, verbose, n_jobs
        As in `ElasticNet`.
    n_alphas, precompute, copy_X
        Accepted as in scikit-learn.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The best candidate: of several, the first ratio, and then the strongest penalty.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds)
        Without its axes of length one.
    coef_, intercept_, dual_gap_, n_iter_, n_features_in_, feature_names_in_
        As in `ElasticNet`, for the fit on all the rows.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from cs233fast import ElasticNetCV
    >>> model = ElasticNetCV(l1_ratio=[0.5, 1]).fit(*load_diabetes(return_X_y=True))
    >>> float(model.l1_ratio_), model.mse_path_.shape
    (1.0, (2, 100, 5))
    """

    path = staticmethod(enet_path)
    _: KW_ONLY
    l1_ratio: ArrayLike = 0.5
    eps: float = 1e-3
    n_alphas: int | str = "deprecated"
    alphas: ArrayLike | None = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    cv: Any = None
    copy_X: bool = True
    verbose: bool | int = False
    n_jobs: int | None = None
    positive: bool = False
    random_state: int | np.random.RandomState | None = None
    selection: str = "cyclic"


@estimator_class
class LassoCV(_CrossValidatedMixin, LinearRegressorMixin, LinearMixin, Regressor, Estimator):
    """An `ElasticNetCV` with only the L1 penalty. It has the other parameters and attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from cs233fast import LassoCV
    >>> LassoCV().fit(*load_diabetes(return_X_y=True)).alpha_.round(4).item()
    0.0038
    """

    path = staticmethod(lasso_path)
    l1_ratio: ClassVar[float] = 1.0
    _: KW_ONLY
    eps: float = 1e-3
    n_alphas: int | str = "deprecated"
    alphas: ArrayLike | None = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    cv: Any = None
    copy_X: bool = True
    verbose: bool | int = False
    n_jobs: int | None = None
    positive: bool = False
    random_state: int | np.random.RandomState | None = None
    selection: str = "cyclic"
