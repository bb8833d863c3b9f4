"""scikit-learn's mixins, with what our estimators add to them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.metrics import r2_score

from cs233fast._base.dispatch import in_memory
from cs233fast._core.data.arrays import Array
from cs233fast._validation.rounding import holds_large
from cs233fast._validation.targets import as_targets, encoded_labels
from cs233fast._validation.weights import as_sample_weight


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows, by weight, that are classified rightly."""
        return accuracy(*map(in_memory, (y, self.predict(X), sample_weight)))


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, averaged over the targets."""
        y, predicted, weights = map(in_memory, (y, self.predict(X), sample_weight))
        return float(r2_score(as_targets(y, len(predicted)), predicted, sample_weight=weights))


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Ensemble:
    """A sequence of its fitted members."""

    estimators_: Any

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, number: Any) -> Any:
        return self.estimators_[number]

    def __iter__(self) -> Iterator[Any]:
        yield from self.estimators_

    def __bool__(self) -> bool:
        return True  # even before it has a length


def csr_result(*arguments: Any) -> Any:
    """Return a CSR matrix, or an array if scikit-learn is configured to."""
    as_array = get_config().get("sparse_interface") == "sparray"
    return (scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix)(*arguments)


def accuracy(y: Any, predicted: Array, sample_weight: Any) -> float:
    """Return the share of rows with every label right. scikit-learn's may round long integers."""
    classes, codes = encoded_labels(y, len(predicted))
    outputs = predicted.reshape(len(predicted), -1).T
    if len(classes) != len(outputs):
        raise ValueError(f"y has {len(classes)} column(s), but the model predicts {len(outputs)}.")
    truths = (each[column] for each, column in zip(classes, codes.T, strict=True))
    right = np.all([*map(_same_labels, truths, outputs)], axis=0)
    return float(np.average(right, weights=as_sample_weight(sample_weight, len(right))))


def _same_labels(truth: Array, predicted: Array) -> Array:
    if isinstance(truth[0], str | bytes) != isinstance(predicted[0], str | bytes):
        raise ValueError(
            f"Mix of label input types (string and number): y holds {truth[0]!r}, and the model "
            f"predicts {predicted[0]!r}."
        )
    if truth.dtype != predicted.dtype and truth.dtype.kind in "iuf" and holds_large(truth):
        truth, predicted = truth.astype(object), predicted.astype(object)  # Python compares exactly
    return np.asarray(truth == predicted)
