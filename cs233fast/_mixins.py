"""scikit-learn's mixins, with what our estimators add to them."""

from typing import Any

from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.metrics import accuracy_score, r2_score

from cs233fast._validation.matrix import is_dask


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows, by weight, that are classified rightly."""
        y, guesses, weights = map(_at_hand, (y, self.predict(X), sample_weight))
        return float(accuracy_score(y, guesses, sample_weight=weights))


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, averaged over the targets."""
        y, guesses, weights = map(_at_hand, (y, self.predict(X), sample_weight))
        return float(r2_score(y, guesses, sample_weight=weights))


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _at_hand(column: Any) -> Any:
    """scikit-learn's metrics cannot take chunks of unknown size."""
    return column.compute() if is_dask(column) else column
