"""The AdaBoost regressor."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score

from cs233fast._base import Estimator, Regressor, estimator_class, fitting, rowwise
from cs233fast._base.mixins import Ensemble
from cs233fast._core.data.arrays import Array, Floats, allocate
from cs233fast._core.data.tables import short_blocks
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.adaboost.regression import LOSSES, boost, weighted_medians
from cs233fast._validation.parameters import check_n_jobs, check_option
from cs233fast._validation.weights import scaled_weights
from cs233fast.adaboost._base import Boosted, check_rounds
from cs233fast.exceptions import InvalidError
from cs233fast.tree import DecisionTreeRegressor


@estimator_class
class AdaBoostRegressor(Boosted, Ensemble, Regressor, Estimator):
    """AdaBoost.R2: regressors fitted to samples that favour the rows with large errors.

    It predicts their weighted median. Boosting stops after a round with no error, or before one
    whose mean loss is a half or more.

    Parameters
    ----------
    estimator : regressor, default=None
        None means ``DecisionTreeRegressor(max_depth=3)``. Our trees share one ranking of X, and
        take missing values and categories.
    n_estimators : int, default=50
    learning_rate : float, default=1.0
        Multiplies each vote.
    loss : {"linear", "square", "exponential"}, default="linear"
        Of each row's error, as a share of the round's largest.
    random_state : int or RandomState, default=None
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.

    Attributes
    ----------
    estimators_ : list of fitted copies of `estimator_`
    estimator_errors_, estimator_weights_ : ndarray of shape (n_estimators,)
        Each round's mean loss and vote; 1 and 0 for the rounds that were not run.
    feature_importances_ : ndarray of shape (n_features,)
        The learners' own, averaged by their votes.
    estimator_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from cs233fast import AdaBoostRegressor
    >>> X, y = [[x] for x in range(40)], [0] * 20 + [1] * 20
    >>> AdaBoostRegressor(random_state=0).fit(X, y).predict([[3], [36]]).tolist()
    [0.0, 1.0]
    """

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    loss: str = "linear"
    random_state: int | np.random.RandomState | None = None
    verbose: bool | int = False
    n_jobs: int | None = None

    def _template(self) -> Any:
        return DecisionTreeRegressor(max_depth=3) if self.estimator is None else self.estimator

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Run the rounds. A row's weight is its chance of being drawn for the first."""
        n_rounds, rate = check_rounds(self.n_estimators, self.learning_rate)
        loss, n_threads = check_option("loss", self.loss, LOSSES), check_n_jobs(self.n_jobs)
        if not (hasattr(template := self._template(), "fit") and hasattr(template, "predict")):
            raise InvalidError(f"estimator must be a regressor, got {template!r}.")
        learners, _, targets, given = self._read_for_learners(X, y, sample_weight, n_threads)
        first = np.ones(len(targets)) if given is None else scaled_weights(given, given > 0)[0]

        def learn(weights: Floats) -> tuple[Any, Array]:
            learner = learners.new()
            rows = learners.random.choice(len(weights), np.count_nonzero(weights), p=weights)
            return learner, learners.fit_on_sample(learner, rows).ravel()

        with progress(n_rounds, "AdaBoost", "round", self.verbose) as advance:
            rounds = boost(learn, targets, first, loss, n_rounds, rate, advance)
        self.estimators_ = self._remember_rounds(rounds, n_rounds)
        return self

    @property
    def feature_importances_(self) -> Floats:
        self._check_fitted()
        return self._mean_importances()

    @rowwise
    def predict(self, X: ArrayLike) -> Floats:
        """Return the weighted median of the learners' predictions."""
        return self._medians(self._by_learner(X))

    def staged_predict(self, X: ArrayLike) -> Iterator[Floats]:
        """Yield `predict` after each round."""
        table = self._by_learner(X)
        return (self._medians(table[:, : count + 1]) for count in range(table.shape[1]))

    def staged_score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Yield the coefficient of determination after each round."""
        return (r2_score(y, each, sample_weight=sample_weight) for each in self.staged_predict(X))

    def _by_learner(self, X: ArrayLike) -> Floats:
        n_rows, predictions = self._predictions(X)
        table = allocate((len(self.estimators_), n_rows), "predictions of the learners")
        shares = np.diff(np.arange(len(table) + 1, dtype=np.int64) * n_rows // len(table)).tolist()
        with progress(n_rows, "predicting", "row", self.verbose) as advance:
            for row, each, share in zip(table, predictions, shares, strict=True):
                row[:] = np.ravel(each)
                advance(share)
        return table.T

    def _medians(self, table: Floats) -> Floats:
        votes = self._checked_votes(table.shape[1])
        return np.concatenate(
            [weighted_medians(table[rows], votes) for rows in short_blocks(table)]
        )

    def _scratch_per_row(self) -> int:
        return len(self.estimators_)
