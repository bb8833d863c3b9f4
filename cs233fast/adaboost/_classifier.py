"""The AdaBoost classifier."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax

from cs233fast._base import Classifier, Estimator, estimator_class, fitting, rowwise
from cs233fast._base.mixins import Ensemble, accuracy
from cs233fast._core.data.arrays import Array, Floats, Indices, allocate
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.adaboost.boosting import Stumps, boost, stump_votes
from cs233fast._kernels.adaboost.stumps import StumpFinder
from cs233fast._validation.matrix import as_indices
from cs233fast._validation.parameters import (
    check_n_jobs,
    check_option,
)
from cs233fast._validation.targets import as_classes
from cs233fast._validation.weights import as_sample_weight, row_weights
from cs233fast.adaboost._base import Boosted, check_rounds
from cs233fast.adaboost._learners import check_learner
from cs233fast.adaboost._stump import Stump

# The function that learns from weights, the classes, and the rows' classes and first weights.
_Prepared = tuple[Callable[[Floats], tuple[Any, Array]], Array, Indices, Floats]


@estimator_class
class AdaBoostClassifier(Boosted, Ensemble, Classifier, Estimator):
    """Discrete AdaBoost, for any number of classes, on stumps that are optimal over all midpoints.

    A round with weighted error e gets the vote ``log((1 - e) / e) + log(n_classes - 1)``. Boosting
    stops after a round with no error, or before one that is no better than chance.

    Parameters
    ----------
    estimator : classifier, default=None
        Any whose `fit` takes `sample_weight`. None means our stumps. It is given X with the
        axes or the sparse format, CSR or CSC, that X came in. Our trees share one ranking of X, and
        take missing values and categories.
    n_estimators : int, default=50
    learning_rate : float, default=1.0
        Multiplies each vote.
    criterion : {"auto", "error", "gini"}, default="auto"
        What a stump minimises. "gini" is scikit-learn's. "auto" is the weighted error for two
        classes, and Gini for more. It has no effect on an `estimator`.
    algorithm : "SAMME"
        scikit-learn's name for this rule. Any other is refused.
    random_state : int or RandomState, default=None
        Seeds each copy of `estimator`. Stumps are not random.
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.

    Attributes
    ----------
    estimators_ : list of Stump, or of fitted copies of `estimator`
    estimator_ : classifier
        Only if `estimator` was given: what each round copies.
    estimator_errors_, estimator_weights_ : ndarray of shape (n_estimators,)
        Each round's error and vote; 1 and 0 for the rounds that were not run.
    feature_importances_ : ndarray of shape (n_features,)
        For stumps, each column's share of the votes.
    classes_, n_classes_, n_features_in_
        As in scikit-learn.
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import AdaBoostClassifier
    >>> model = AdaBoostClassifier(n_estimators=2).fit([[1], [2], [3], [4], [5]], list("aabab"))
    >>> print(*model.estimators_, sep="; ")
    'a' if x[0] <= 2.5 else 'b'; 'a' if x[0] <= 4.5 else 'b'
    """

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    criterion: str = "auto"
    algorithm: str = "SAMME"
    random_state: int | np.random.RandomState | None = None
    verbose: bool | int = False
    n_jobs: int | None = None

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Run the rounds. Rows of weight zero are left out."""
        n_rounds, rate = check_rounds(self.n_estimators, self.learning_rate)
        n_threads = check_n_jobs(self.n_jobs)
        check_option("algorithm", self.algorithm, ("SAMME", "deprecated"))
        criterion = check_option("criterion", self.criterion, ("auto", "error", "gini"))
        if stumps := self.estimator is None:
            learn, classes, codes, weights = self._prepare_stumps(
                X, y, sample_weight, criterion, n_threads
            )
        else:
            learn, classes, codes, weights = self._prepare_learners(X, y, sample_weight, n_threads)
        n_counted = int(np.count_nonzero(np.bincount(codes, weights)))
        with progress(n_rounds, "AdaBoost", "round", self.verbose) as advance:
            rounds = boost(learn, weights, n_counted, n_rounds, rate, advance)
        if not rounds:
            raise ValueError(
                "The first weak classifier is no better than chance, or worse than random "
                "guessing, so there is nothing to boost."
            )
        learners = self._remember_rounds(rounds, n_rounds)
        self.classes_, self.n_classes_ = classes, len(classes)
        self._stumps = np.array(learners, np.float64) if stumps else None
        self._learners = [] if stumps else learners
        return self

    def _prepare_stumps(
        self, X: Any, y: Any, sample_weight: Any, criterion: str, n_threads: int
    ) -> _Prepared:
        matrix = self._as_training(X, n_threads)
        given = as_sample_weight(sample_weight, len(matrix))
        classes, codes = as_classes(y, len(matrix), least=1)
        weights = _scaled(classes, codes, given)
        tallies = 40_000 * len(classes) * n_threads + 32 * matrix.shape[1]
        self._require_memory(matrix, 88 + 5 * matrix.row_length, tallies)
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        is_multiclass = np.count_nonzero(np.bincount(codes, weights)) > 2
        gini = criterion == "gini" or (criterion == "auto" and bool(is_multiclass))
        finder = StumpFinder(matrix, rows, codes[rows], len(classes), gini, n_threads)
        self._remember_columns(X, matrix)
        self._forget("estimator_", "categories_")
        return finder.best, classes, codes[rows], weights[rows]

    def _prepare_learners(self, X: Any, y: Any, sample_weight: Any, n_threads: int) -> _Prepared:
        check_learner(self.estimator)
        learners, (classes,), codes, given = self._read_for_learners(X, y, sample_weight, n_threads)
        labels = classes[codes]

        def learn(weights: Floats) -> tuple[Any, Array]:
            return (learner := learners.new()), np.asarray(learners.fit(learner, weights) != labels)

        return learn, classes, codes, _scaled(classes, codes, given)

    @property
    def estimators_(self) -> list[Any]:
        self._check_fitted()
        if self._stumps is None:
            return self._learners
        labels = np.asarray(self.classes_).tolist()
        return [
            Stump(int(j), at, labels[int(a)], labels[int(b)])
            for j, at, a, b in self._stumps.tolist()
        ]

    @property
    def feature_importances_(self) -> Floats:
        self._check_fitted()
        if self._stumps is None:
            return self._mean_importances()
        votes = self._votes() * np.isfinite(self._stumps[:, 1])
        totals = np.bincount(self._stumps[:, 0].astype(np.int64), votes, self.n_features_in_)
        return np.asarray(totals / self._votes().sum())

    @rowwise
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each class's share of the votes, less an even part of the others' share.

        For two classes, return the second's score less the first's.
        """
        return self._scores(self._shares(X))

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the class with the most votes; ties go to the first."""
        return np.asarray(np.take(self.classes_, self._shares(X).argmax(axis=1)))

    @rowwise
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return scikit-learn's softmax of the scores, which is not calibrated."""
        return np.asarray(softmax(self._logits(self._shares(X)), axis=1))

    @rowwise
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Return the logarithms of `predict_proba`."""
        return np.asarray(log_softmax(self._logits(self._shares(X)), axis=1))

    def staged_decision_function(self, X: ArrayLike) -> Iterator[Floats]:
        """Yield `decision_function` after each round."""
        return map(self._scores, self._staged_shares(X))

    def staged_predict(self, X: ArrayLike) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return (np.take(self.classes_, shares.argmax(axis=1)) for shares in self._staged_shares(X))

    def staged_predict_proba(self, X: ArrayLike) -> Iterator[Floats]:
        """Yield `predict_proba` after each round."""
        return (softmax(self._logits(shares), axis=1) for shares in self._staged_shares(X))

    def staged_score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Yield the accuracy after each round."""
        return (accuracy(y, predicted, sample_weight) for predicted in self.staged_predict(X))

    def _votes(self) -> Floats:
        votes = self._checked_votes(len(self._learners if self._stumps is None else self._stumps))
        if len(self.classes_) != self.n_classes_:
            raise ValueError(f"classes_ must have {self.n_classes_} entries, as n_classes_ says.")
        return votes

    def _checked_stumps(self, votes: Floats) -> Stumps:
        """Compiled code trusts their features and classes."""
        stumps = np.asarray(self._stumps)
        features = as_indices(stumps[:, 0], "The stumps' features", self.n_features_in_)
        labels = as_indices(stumps[:, 2:].ravel(), "The stumps' classes_", len(self.classes_))
        return Stumps(features, np.array(stumps[:, 1], np.float64), labels.reshape(-1, 2), votes)

    def _shares(self, X: ArrayLike) -> Floats:
        """Return each class's share of the votes for each row."""
        if self._stumps is None:
            return deque(self._staged_shares(X), maxlen=1)[0]
        n_threads, votes = check_n_jobs(self.n_jobs), self._votes()
        rows, stumps = self._as_query_table(X, n_threads), self._checked_stumps(votes)
        with progress(len(rows), "voting", "row", self.verbose) as advance:
            totals = stump_votes(rows, stumps, len(self.classes_), n_threads, advance)
        return np.asarray(totals / votes.cumsum()[-1])

    def _staged_shares(self, X: ArrayLike) -> Iterator[Floats]:
        self._check_fitted()
        votes = self._votes()
        if self._stumps is None:
            n_rows, predictions = self._predictions(X)
            pairs = zip(self._learners, predictions, strict=True)
            choices = (each.classes_.searchsorted(labels) for each, labels in pairs)
        else:
            table = self._as_query_table(X, check_n_jobs(self.n_jobs), compact=False)
            n_rows = len(table)
            rows = table.stored().tocsc() if table.is_sparse else table.stored()
            choices = (
                np.where(_column(rows, j) > at, b, a)
                for j, at, (a, b), _ in zip(*self._checked_stumps(votes), strict=True)
            )
        totals = allocate((n_rows, len(self.classes_)), "votes", n_copies=3)
        indices = np.arange(n_rows, dtype=np.int64)
        for chosen, vote, so_far in zip(choices, votes, votes.cumsum(), strict=True):
            totals[indices, chosen] += vote
            yield totals / so_far

    def _scores(self, shares: Floats) -> Floats:
        if shares.shape[1] == 1:
            return np.zeros_like(shares)
        if shares.shape[1] == 2:
            return 2 * (shares[:, 1] - shares[:, 0])
        return np.asarray(shares - (1 - shares) / (shares.shape[1] - 1))

    def _logits(self, shares: Floats) -> Floats:
        return np.asarray(shares * (shares.shape[1] / max(shares.shape[1] - 1, 1) ** 2))


def _column(rows: Any, j: int) -> Floats:
    column = rows[:, j] if isinstance(rows, np.ndarray) else rows[:, [j]].toarray()[:, 0]
    return np.asarray(column, np.float64)


def _scaled(classes: Array, codes: Indices, sample_weight: Floats | None) -> Floats:
    weights = row_weights(None, classes, codes, sample_weight)
    return np.ones(len(codes)) if weights is None else weights
