"""What the classifiers share: their labels, and their predictions."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax, softmax

from cs233fast._base import fitting, rowwise
from cs233fast._core.data.arrays import Array, Floats
from cs233fast._validation.targets import all_classes, as_labels, indices_among
from cs233fast._validation.weights import as_sample_weight, class_weights
from cs233fast.exceptions import InvalidError
from cs233fast.neural_network._base import NetworkMixin, if_stochastic


class ClassOutputs(NetworkMixin):
    class_weight: Any
    classes_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on one label for each row, or on a column of 0 and 1 for each of several."""
        return self._fit(X, y, sample_weight, is_partial=False)

    @if_stochastic
    @fitting
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Run one more epoch, on these rows. The first call must list all the `classes`."""
        self._settings()  # a bad parameter comes before missing classes
        if self.class_weight == "balanced":
            raise InvalidError(
                "class_weight='balanced' needs all the rows at once, so partial_fit refuses it."
            )
        return self._fit(
            X, y, sample_weight, True, all_classes(classes, vars(self).get("classes_"), 1)
        )

    def _read_targets(
        self, y: Any, sample_weight: Any, n_rows: int, resumes: bool, classes: Any
    ) -> tuple[Floats, Floats | None]:
        present, codes = as_labels(y.toarray() if scipy.sparse.issparse(y) else y, n_rows)
        weights, is_multilabel = as_sample_weight(sample_weight, n_rows), len(present) > 1
        found = np.arange(len(present)) if is_multilabel else present[0]
        if resumes:
            self._check_same_classes(found, is_multilabel, is_warm=classes is None)
        self.classes_ = (
            self.classes_ if resumes else found if classes is None or is_multilabel else classes
        )
        was_weightless = vars(self).get("_weightless", False)
        self._forget("_weightless")
        n_classes = len(self.classes_)
        self.n_outputs_ = n_classes if is_multilabel or n_classes > 2 else 1
        self.out_activation_ = "softmax" if n_classes > 2 and not is_multilabel else "logistic"
        if is_multilabel:
            return self._indicators(present, codes), weights
        labels = indices_among(self.classes_, found)[codes[:, 0]]
        if self.class_weight is not None:
            by_class = class_weights(self.class_weight, self.classes_, labels, weights)[labels]
            weights = by_class if weights is None else by_class * weights
            if not weights.any():
                raise ValueError("class_weight leaves every row with a weight of zero.")
        # Such a class has an output, but must never win until it has been given some weight.
        counts, totals = (np.bincount(labels, each, n_classes) for each in (None, weights))
        if (weightless := (totals == 0) & (was_weightless if resumes else counts > 0)).any():
            self._weightless = weightless
        return labels[:, np.newaxis].astype(np.float64), weights

    def _check_same_classes(self, found: Array, is_multilabel: bool, is_warm: bool) -> None:
        if is_multilabel != self._is_multilabel() or (
            is_multilabel and len(found) != self.n_outputs_
        ):
            n_columns = self.n_outputs_ if self._is_multilabel() else 1
            raise ValueError(f"y must have {n_columns} column(s), as in the previous call.")
        if is_warm and set(found.tolist()) != set(self.classes_.tolist()):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {found}"
            )

    def _indicators(self, present: list[Array], codes: Array) -> Floats:
        for column, labels in enumerate(present):
            if not set(labels.tolist()) <= {0, 1}:
                raise ValueError(
                    "Multioutput target data is not supported: with several columns, y must hold "
                    f"only 0 and 1, but column {column} has {labels[:5].tolist()}."
                )
        if self.class_weight is not None:
            raise InvalidError("class_weight needs one label for each row. Use sample_weight.")
        return np.ascontiguousarray(codes + np.array([labels[0] for labels in present], np.float64))

    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _winners(self, scores: Floats) -> Array:
        """Return a column of class numbers, or the indicators of several labels."""
        if self.out_activation_ == "softmax":
            return np.asarray(scores.argmax(axis=1)[:, np.newaxis])
        return (scores > 0).astype(np.int64)

    def _scorer(self, targets: Floats, weights: Floats | None) -> Callable[[Floats], float]:
        def accuracy(scores: Floats) -> float:
            return float(
                np.average((self._winners(scores) == targets).all(axis=1), weights=weights)
            )

        return accuracy

    def _class_scores(self, X: Any) -> tuple[Floats, np.dtype[Any]]:
        """Return a column for each of `classes_`."""
        scores, dtype = self._outputs(X)
        if len(self.classes_) not in ((1, 2) if self.n_outputs_ == 1 else (self.n_outputs_,)):
            raise ValueError(f"classes_ does not fit a network of {self.n_outputs_} output(s).")
        if self.n_outputs_ == 1:
            scores = (
                np.hstack([-scores, scores])
                if len(self.classes_) > 1
                else np.full_like(scores, np.inf)
            )
        if "_weightless" in vars(self):
            scores[:, self._weightless] = -np.inf
            if self.n_outputs_ == 1:
                scores[:, ~self._weightless] = np.inf
        return scores, dtype

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable class, or for several labels those more likely than not."""
        scores = self._class_scores(X)[0]
        if self._is_multilabel():
            return self._winners(scores)
        return np.asarray(np.asarray(self.classes_).take(scores.argmax(axis=1)))

    @rowwise
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the probability of each of `classes_`."""
        return self._probabilities(*self._class_scores(X))

    @rowwise
    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return the logarithms, which are finite except for a class that has had no weight."""
        scores, dtype = self._class_scores(X)
        shares, is_softmax = self._probabilities(scores, dtype), self.out_activation_ == "softmax"
        with np.errstate(under="ignore", over="ignore"):
            logs = np.asarray(log_softmax(scores, 1) if is_softmax else log_expit(scores), dtype)
        return np.asarray(np.log(shares, out=logs, where=shares >= np.finfo(dtype).tiny))

    def _probabilities(self, scores: Floats, dtype: np.dtype[Any]) -> Array:
        with np.errstate(under="ignore", over="ignore"):
            is_softmax = self.out_activation_ == "softmax"
            return np.asarray(softmax(scores, axis=1) if is_softmax else expit(scores), dtype)
