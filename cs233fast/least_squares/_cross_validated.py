"""Ridge regression that chooses its penalty by cross-validation."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.metadata_routing import MetadataRouter

from cs233fast._base import Estimator, Regressor, estimator_class, fitting
from cs233fast._base.cross_validation import (
    Folds,
    Metadata,
    as_scorer,
    best_index,
    check_splitter,
    for_rows,
    route,
    router,
    split,
)
from cs233fast._base.linear import LinearMixin, LinearRegressorMixin
from cs233fast._core.data.arrays import Floats, allocate
from cs233fast._core.data.tables import ALL, Table
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.least_squares.leave_one_out import leave_one_out_errors
from cs233fast._validation.parameters import (
    check_n_jobs,
    check_option,
    check_penalties,
)
from cs233fast._validation.targets import as_targets
from cs233fast._validation.weights import as_sample_weight, scaled_weights
from cs233fast.exceptions import InvalidError
from cs233fast.least_squares._linear import Ridge, solve_for

_ALPHAS_AT_ONCE = 16  # they share a Gram matrix, and each holds a factor of it


class _Predicted(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions

    decision_function = predict


@estimator_class
class RidgeCV(LinearRegressorMixin, LinearMixin, Regressor, Estimator):
    """A `Ridge` that picks `alpha` by cross-validation, by default leaving out one row at a time.

    Parameters
    ----------
    alphas : sequence of float, default=(0.1, 1.0, 10.0)
        The candidates. Leaving one out needs them to be positive.
    fit_intercept : bool, default=True
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None means the negative mean squared error when leaving
        one out, and otherwise the coefficient of determination.
    cv : int, splitter or iterable of (train, test), default=None
        None leaves out each row in turn, whatever its weight, for about the cost of three fits.
    store_cv_results : bool, default=False
        Keep `cv_results_`. It needs ``cv=None``.
    alpha_per_target : bool, default=False
        Choose for each column of y. It needs ``cv=None``.
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.
    gcv_mode
        Accepted as in scikit-learn; the method is ours.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
        The first of the best candidates, and its score.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's squared error times its weight; or, with `scoring`, its prediction.
    coef_, intercept_, n_features_in_, feature_names_in_
        As in `Ridge`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from cs233fast import RidgeCV
    >>> RidgeCV([0.001, 0.01, 0.1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    alphas: ArrayLike = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    verbose: bool | int = False
    n_jobs: int | None = None

    positive: ClassVar[bool] = False
    _per_row_attributes = ("cv_results_",)

    @fitting
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Score every candidate, and then fit all the rows with the best.

        `sample_weight` weighs the fits and, if the scorer takes it, the scores. With metadata
        routing on, `params` go to the splitter and the scorer.
        """
        alphas = self._check_settings()
        for_splitter, for_scorer = route(self, "fit", self._get_scorer(), sample_weight, params)
        matrix = self._as_training(X, check_n_jobs(self.n_jobs))
        targets, weights = as_targets(y, len(matrix)), as_sample_weight(sample_weight, len(matrix))
        if for_scorer.get("sample_weight") is not None:
            for_scorer = {**for_scorer, "sample_weight": weights}
        self._forget("cv_results_")
        if self.cv is None:
            scores, gram = self._leave_one_out(matrix, targets, weights, alphas, for_scorer)
        else:
            folds = split(self, matrix.stored(), targets, weights, for_splitter)
            scores = self._score_folds(matrix, targets, weights, alphas, folds, for_scorer)
            gram = None
        best = best_index(scores)
        Y = targets.reshape(len(matrix), -1)
        found = solve_for(self, matrix, Y, weights, [*alphas[best]], row_gram=gram)

        self._remember_columns(X, matrix)
        self.alpha_: Any = alphas[best] if len(best) > 1 else float(alphas[best[0]])
        self.best_score_: Any = np.nanmax(scores, axis=1) if len(best) > 1 else np.nanmax(scores)
        self.coef_ = found.coef[0] if len(found.coef) == 1 else found.coef
        self.intercept_ = found.intercept if targets.ndim == 2 else found.intercept[0]
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how metadata reaches the splitter and the scorer."""
        return router(self, self._get_scorer())

    def _get_scorer(self) -> Any:
        scorer = as_scorer(self.scoring, "r2")
        routes = self.scoring is None and sklearn.get_config()["enable_metadata_routing"]
        return scorer.set_score_request(sample_weight=True) if routes else scorer

    def _check_settings(self) -> Floats:
        check_splitter(self.cv)
        if self.gcv_mode is not None:
            check_option("gcv_mode", self.gcv_mode, ("auto", "svd", "eigen"))
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name) and self.cv is not None:
                raise InvalidError(f"cv!=None and {name}=True are incompatible.")
        return check_penalties(self.alphas, may_be_zero=self.cv is not None)

    def _leave_one_out(
        self, X: Table, y: Floats, weights: Floats | None, alphas: Floats, metadata: Metadata
    ) -> tuple[Floats, Floats | None]:
        """Return a score for each alpha, in one row or in a row for each target.

        Also return the `row_gram` that the final fit may use, if there is one.
        """
        is_weighted, Y = weights is not None, y.reshape(len(X), -1)
        weights = np.ones(len(X)) if weights is None else weights
        scaled, exponent = scaled_weights(weights, weights > 0) if is_weighted else (weights, 0)
        if len(indices := np.flatnonzero(weights)) < 2:
            raise ValueError("Leaving one out needs two rows of non-zero weight, got 1 sample.")
        rows = ALL if len(indices) == len(X) else indices
        counted, n_threads = X if rows is ALL else X.take(rows), check_n_jobs(self.n_jobs)
        problem = Y[rows], scaled[rows], np.ldexp(alphas, -exponent), self.fit_intercept
        with progress(len(counted), "leaving one out", "row", self.verbose) as advance:
            errors, gram = leave_one_out_errors(counted, *problem, n_threads, advance)
        if self.scoring is None:
            results = np.square(errors, out=errors)
            results *= weights[rows, np.newaxis, np.newaxis]
            scores = np.einsum("ijk->jk", results) / -len(results)
            scores = scores if self.alpha_per_target else scores.mean(axis=0, keepdims=True)
        else:
            results = Y[rows, :, np.newaxis] - errors
            scorer, extras = self._get_scorer(), for_rows(metadata, indices, len(X))
            outputs: Any = (
                range(Y.shape[1]) if self.alpha_per_target or y.ndim == 1 else [slice(None)]
            )
            by_alpha = np.moveaxis(results, 2, 0)
            scores = np.array(
                [
                    [scorer(_Predicted(), p[:, k], Y[rows, k], **extras) for p in by_alpha]
                    for k in outputs
                ]
            )
        if self.store_cv_results:
            self.cv_results_ = allocate((*y.shape, len(alphas)), "leave-one-out results")
            self.cv_results_[:] = 0 if self.scoring is None else np.nan
            self.cv_results_[rows] = results.reshape(-1, *self.cv_results_.shape[1:])
        return np.asarray(scores, np.float64), None if is_weighted else gram

    def _score_folds(
        self,
        X: Table,
        y: Floats,
        weights: Floats | None,
        alphas: Floats,
        folds: Folds,
        metadata: Metadata,
    ) -> Floats:
        model = Ridge(fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)
        scorer, scores, Y = self._get_scorer(), np.zeros((1, len(alphas))), y.reshape(len(X), -1)
        with progress(len(folds), "cross-validation", "fold", self.verbose) as advance:
            for train, test in folds:
                rows, shares = X.take(train), None if weights is None else weights[train]
                held_out = (X.take(test).stored(), y[test])
                extras = for_rows(metadata, test, len(X))
                for some in row_blocks(
                    len(alphas), _ALPHAS_AT_ONCE if len(rows) > X.shape[1] else 1
                ):
                    tiled = np.tile(Y[train], len(alphas[some]))
                    each = alphas[some].repeat(Y.shape[1])
                    found = solve_for(model, rows, tiled, shares, [*each])
                    for k, part in enumerate(row_blocks(len(each), Y.shape[1]), some.start):
                        own = part if y.ndim == 2 else part.start
                        model.alpha, model.coef_ = alphas[k], found.coef[own]
                        model.intercept_ = found.intercept[own]
                        scores[0, k] += scorer(model, *held_out, **extras) / len(folds)
                advance(1)
        return scores
