"""What classifiers with a score for each class share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._base.estimator import Estimator, LinearModel
from cs233fast._base.mixins import Classifier
from cs233fast._base.rowwise import rowwise
from cs233fast._core.data.arrays import Array, Floats, Indices, Table
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.linear.scores import plane_scores
from cs233fast._validation.parameters import check_flag, check_n_jobs


def positive_classes(n_classes: int) -> Indices:
    """Return the class that each one-vs-rest problem calls +1. Two classes need one problem."""
    return np.arange(n_classes == 2, n_classes, dtype=np.int64)


def side_weights(by_class: Floats) -> Floats:
    """Return each problem's weights for -1 and +1. As in scikit-learn, "the rest" weighs 1."""
    if len(by_class) == 2:
        return by_class[np.newaxis]
    return np.column_stack([np.ones(len(by_class)), by_class])


def _for_both_classes(scores: Floats) -> Floats:
    """Give the first of two classes its score of 0."""
    return np.pad(scores, [(0, 0), (1, 0)]) if scores.shape[1] == 1 else scores


class OneVsRestClassifier(Classifier, Estimator):
    classes_: Array

    def _scores(self, X: Any) -> Floats:
        """Return a column per binary problem."""
        raise NotImplementedError

    @rowwise
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return a score per row and class; for two classes, only the second's."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the class with the highest score; ties go to the first."""
        scores = self._scores(X)
        require_memory(17 * len(scores), "The predictions")
        if "_weightless" in vars(self):
            scores = _for_both_classes(scores)
            scores[:, np.isin(self.classes_, self._weightless)] = -np.inf
        winners = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_).take(winners)

    def _remember_weightless(self, codes: Indices, weights: Floats | None) -> None:
        """Note the classes with no row of any weight. Each has a plane, which must never win."""
        self._forget("_weightless")
        if weights is not None and not (totals := np.bincount(codes, weights)).all():
            self._weightless = self.classes_[totals == 0]


class LinearClassifier(OneVsRestClassifier, LinearModel):
    intercept_: Floats
    n_jobs: int | None
    verbose: bool | int

    def _planes(self) -> tuple[Floats, Floats]:
        """Return `coef_` and `intercept_`, checked: users set them by hand."""
        if len(self.classes_) < 2:
            raise ValueError("classes_ must have at least two entries.")
        return self._checked_planes(len(positive_classes(len(self.classes_))))

    def _starts_warm(self, warm_start: Any, classes: Array, matrix: Table) -> bool:
        if not (check_flag("warm_start", warm_start) and self.__sklearn_is_fitted__()):
            return False
        known = getattr(self, "classes_", ())
        if not np.array_equal(classes, known) or matrix.shape[1] != self._n_columns():
            raise ValueError("warm_start needs the classes and columns of the last fit.")
        return True

    def _scores(self, X: Any) -> Floats:
        self._check_fitted()
        n_threads = check_n_jobs(self.n_jobs)
        rows = self._as_query_table(X, n_threads)
        with progress(len(rows), "scoring", "row", self.verbose) as advance:
            return plane_scores(rows, *self._planes(), n_threads, advance)


class SoftmaxClassifier(LinearClassifier):
    """Its scores are log-probabilities, up to a constant for each row."""

    @rowwise
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's probability."""
        return np.exp(self.predict_log_proba(X))

    @rowwise
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Return the logarithms of the probabilities. They keep their digits for any score."""
        scores = self._scores(X)
        require_memory(8 * len(scores) * (2 * len(self.classes_) + 3), "The probabilities")
        scores = _for_both_classes(scores)
        top = scores.argmax(axis=1, keepdims=True)
        scores -= np.take_along_axis(scores, top, axis=1)
        others = np.exp(scores)
        np.put_along_axis(others, top, 0, axis=1)
        return np.asarray(scores - np.log1p(others.sum(axis=1, keepdims=True)))
