"""What the AdaBoost classifier and regressor share."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from cs233fast._base import Mixin
from cs233fast._base.estimator import check_shared_parameters
from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.memory import require_memory
from cs233fast._validation.features import as_features
from cs233fast._validation.matrix import as_parameters
from cs233fast._validation.parameters import check_integer, check_n_jobs, check_positive
from cs233fast._validation.targets import as_classes, as_one_target, refuse_multi_output
from cs233fast._validation.weights import as_sample_weight
from cs233fast.adaboost._learners import (
    Learners,
    TreeLearners,
    as_given,
    flattened,
    is_our_tree,
    predictions_of,
)


class Boosted(Mixin):
    estimator: Any
    estimators_: Any
    random_state: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = is_our_tree(self._template())
        return tags

    def _template(self) -> Any:
        return self.estimator

    def _read_for_learners(
        self, X: Any, y: Any, sample_weight: Any, n_threads: int
    ) -> tuple[Learners, list[Array], Array, Floats | None]:
        """Also return the classes, if any; y, as values or indices into those; and the weights."""
        self.estimator_ = estimator = self._template()
        self._forget("categories_")
        if is_our_tree(estimator) and is_classifier(estimator) == is_classifier(self):
            check_shared_parameters(estimator)
            table, training = estimator._read(X, y, sample_weight, n_threads, in_ensemble=True)
            refuse_multi_output(training.y)
            self._remember_columns(X, table)
            self.categories_ = training.categories
            learners = TreeLearners(estimator, table, training, self.random_state, n_threads)
            return learners, training.classes, training.y[:, 0], training.sample_weight
        flat = flattened(X)  # another learner may keep the rows that it is given
        table = self._as_training(flat, n_threads, compact=False, owned=True)
        weights, classes = as_sample_weight(sample_weight, len(table)), list[Array]()
        targets: Array
        if is_classifier(self):
            (*classes, codes) = as_classes(y, len(table), least=1)
            y, targets = classes[0][codes], codes
        else:
            y = targets = as_one_target(y, len(table))
        self._require_memory(table, 88)
        self._remember_columns(flat, table)
        return Learners(estimator, table, X, y, self.random_state), classes, targets, weights

    def _predictions(self, X: Any) -> tuple[int, Iterator[Array]]:
        """Check X. Return its number of rows, and each learner's predictions in turn."""
        self._check_fitted()
        n_threads = check_n_jobs(self.n_jobs)
        if "categories_" in vars(self) and all(map(is_our_tree, self.estimators_)):
            table = self._with_known_columns(
                X, partial(as_features, X, self.categories_, n_threads)
            )
            return len(table), (predictions_of(each, table, n_threads) for each in self.estimators_)
        table = self._as_query_table(flattened(X), n_threads, compact=False)
        rows = as_given(table, X)
        return len(table), (each.predict(rows) for each in self.estimators_)

    def _remember_rounds(self, rounds: list[tuple[Any, float, float]], n_rounds: int) -> list[Any]:
        """Return the learners."""
        learners, errors, votes = zip(*rounds, strict=True)
        self.estimator_errors_ = np.pad(errors, (0, n_rounds - len(rounds)), constant_values=1)
        self.estimator_weights_ = np.pad(votes, (0, n_rounds - len(rounds)))
        return list(learners)

    def _checked_votes(self, n_rounds: int) -> Floats:
        votes = as_parameters(self.estimator_weights_[:n_rounds], "estimator_weights_", (n_rounds,))
        if not votes.cumsum().min() > 0:
            raise ValueError("estimator_weights_ must add up to more than 0 after every round.")
        return votes

    def _mean_importances(self) -> Floats:
        each = [learner.feature_importances_ for learner in self.estimators_]
        return np.asarray(np.average(each, axis=0, weights=self._checked_votes(len(each))))


def check_rounds(n_estimators: Any, learning_rate: Any) -> tuple[int, float]:
    n_rounds = check_integer("n_estimators", n_estimators, 1)
    require_memory(16 * n_rounds, "An error and a vote for each round", "Lower n_estimators.")
    return n_rounds, check_positive("learning_rate", learning_rate, 1e100)
