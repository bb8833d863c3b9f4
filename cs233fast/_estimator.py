"""What every estimator shares: remembering its columns, and its saved form."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from cs233fast._core.arrays import Array
from cs233fast._validation.matrix import as_matrix

_FORMAT_KEY, _FORMAT = "_cs233fast_format", 1


class Estimator(BaseEstimator):
    n_features_in_: int

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _has_names(self, X: Any) -> bool:
        """scikit-learn's check of column names takes longer than a search for one row."""
        return type(X) not in (np.ndarray, list) or "feature_names_in_" in vars(self)

    def _remember_columns(self, X: Any, matrix: Array) -> None:
        """Record the columns of the training data. Call it once nothing else in fit can fail."""
        if self._has_names(X):
            validate_data(self, X, skip_check_array=True, reset=True)
        self.n_features_in_ = matrix.shape[1]

    def _forget(self, *names: str) -> None:
        """Drop attributes that an earlier fit may have left."""
        for name in vars(self).keys() & names:
            delattr(self, name)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _as_queries(self, X: Any, n_threads: int, *, compact: bool = True) -> Array:
        """Return X as a clean matrix with the columns seen in fit."""
        if self._has_names(X):
            validate_data(self, X, skip_check_array=True, reset=False, ensure_2d=False)
        matrix = as_matrix(X, "X", n_threads, compact=compact)
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return matrix

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), _FORMAT_KEY: _FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved_format = state.pop(_FORMAT_KEY)
        if saved_format > _FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved_format}, and this version "
                f"of cs233fast reads formats up to {_FORMAT}. Upgrade cs233fast."
            )
        self.__dict__.update(state)
