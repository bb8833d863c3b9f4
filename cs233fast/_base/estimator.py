"""What every estimator shares: fitting all or nothing, its columns, and its saved form."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from cs233fast._core.data.arrays import Array, Floats, Table
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.shards import Sharded
from cs233fast._validation.matrix import as_matrix, as_parameters, is_dask, refuse_dask
from cs233fast._validation.ownership import detached
from cs233fast._validation.parameters import check_random_seed, check_verbosity
from cs233fast._validation.rounding import (
    RoundingCheck,
    check_query_rounding,
    check_rounding,
    narrow_ranges,
)
from cs233fast._validation.tables import as_table

_FORMAT_KEY = "_cs233fast_format"
_Table = TypeVar("_Table", bound=Table)
_Fit = TypeVar("_Fit", bound=Callable[..., Any])


def fitting(fit: _Fit) -> _Fit:
    """Leave the model as it was if `fit` fails or is interrupted.

    A fit may therefore rebind attributes, but must not write into the old ones.
    """

    @wraps(fit)
    def all_or_nothing(self: "Estimator", *arguments: Any, **keywords: Any) -> Any:
        check_verbosity(self.verbose)
        check_random_seed(getattr(self, "random_state", None))
        if not self._fits_shards:
            refuse_dask(arguments[0] if arguments else keywords.get("X"), "X", type(self).__name__)
        earlier = vars(self).copy()
        try:
            return fit(self, *arguments, **keywords)
        except BaseException:
            self.__dict__ = earlier
            raise

    return cast(_Fit, all_or_nothing)


class Estimator(BaseEstimator):
    n_features_in_: int
    n_jobs: int | None
    verbose: bool | int
    _format: ClassVar[int] = 1
    _oldest_format: ClassVar[int] = 1
    _takes_sparse: ClassVar[bool] = False
    _fits_shards: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _has_names(self, X: Any) -> bool:
        """scikit-learn's check of column names takes longer than a search for one row."""
        return type(X) not in (np.ndarray, list) or "feature_names_in_" in vars(self)

    def _remember_columns(self, X: Any, matrix: Table) -> None:
        if self._has_names(X):
            validate_data(self, X, skip_check_array=True, reset=True)
        self.n_features_in_ = matrix.shape[1]
        self._remember_ranges(matrix)

    def _remember_ranges(self, matrix: Table) -> None:
        """Keep what it takes to judge the rounding of later rows. Most data needs nothing."""
        self._forget("_narrow_ranges")
        if ranges := narrow_ranges(matrix):
            self._narrow_ranges = ranges

    def _n_columns(self) -> int:
        return self.n_features_in_

    def _forget(self, *names: str) -> None:
        """Drop attributes that an earlier fit may have left."""
        for name in vars(self).keys() & names:
            delattr(self, name)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _as_training(
        self,
        X: Any,
        n_threads: int,
        *,
        compact: bool = True,
        streams: bool = True,
        owned: bool = False,
        rounding: RoundingCheck = check_rounding,
    ) -> Table:
        """Return X as a clean matrix, or as a stand-in that leaves it as and where it is."""
        if not is_dask(X):
            return as_table(
                X, "X", n_threads, compact=compact, sparse=self._takes_sparse, streams=streams,
                owned=owned, rounding=rounding,
            )  # fmt: skip
        from cs233fast._dask.table import DaskTable

        return DaskTable(X, n_threads if (self.n_jobs or 0) > 0 else 1, compact)

    def _require_memory(self, X: Table, per_row: float, besides: float = 0) -> None:
        """Refuse at once a fit whose working arrays cannot fit. Shards hold those of their rows."""
        n_bytes = besides + (0 if isinstance(X, Sharded) else per_row * len(X))
        require_memory(n_bytes, f"Fitting {type(self).__name__}", "Use fewer rows or columns.")

    def _as_more_training(self, X: Any, n_threads: int) -> Table:
        return self._with_known_columns(X, partial(self._as_training, X, n_threads))

    def _as_queries(self, X: Any, n_threads: int, *, compact: bool = True) -> Array:
        """Return X as a clean matrix with the columns seen in fit."""
        return self._with_known_columns(X, partial(as_matrix, X, "X", n_threads, compact=compact))

    def _as_query_table(self, X: Any, n_threads: int, *, compact: bool = True) -> Table:
        """The same, but a large memory map stays one, and so may a sparse matrix."""
        sparse = self._takes_sparse
        return self._with_known_columns(
            X, partial(as_table, X, "X", n_threads, compact=compact, sparse=sparse, streams=True)
        )

    def _with_known_columns(self, X: Any, read: Callable[..., _Table]) -> _Table:
        if self._has_names(X):
            validate_data(self, X, skip_check_array=True, reset=False, ensure_2d=False)
        table = read(rounding=partial(check_query_rounding, vars(self).get("_narrow_ranges", {})))
        if table.shape[1] != self._n_columns():
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self._n_columns()} features as input."
            )
        return table

    def _scores_per_row(self) -> int:
        """Return about how many numbers a prediction works with, beside its row and its answer."""
        return len(vars(self).get("classes_", ()))

    def _stand_in(self) -> Self:
        """Return a silent twin for answering pieces of X. A later fit does not change it."""
        twin = object.__new__(type(self))
        twin.__dict__ = {**vars(self), "verbose": False}
        twin._forget("labels_", "absorbed_indices_")  # as long as the training rows
        return twin

    def _rehearsing(self) -> Self:
        """Return a twin whose answer for a made-up row has the right shape and dtype."""
        return self._stand_in()

    def _models_by_chunk(
        self, method: str, *arguments: Any, **keywords: Any
    ) -> Callable[[Any], Any]:
        """Return the function from a delayed chunk of X to the delayed model that answers it."""
        from cs233fast._dask.teams import sealed

        model = sealed(self._stand_in())
        return lambda _: model

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), _FORMAT_KEY: self._format}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = detached(dict(state))
        saved_format = state.pop(_FORMAT_KEY, None)
        if not isinstance(saved_format, int):
            raise ValueError(f"This saved {type(self).__name__} has no format number.")
        if saved_format > self._format:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved_format}, and this version "
                f"of cs233fast reads formats up to {self._format}. Upgrade cs233fast."
            )
        if saved_format < self._oldest_format:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved_format}, which no release "
                "of cs233fast wrote. Fit it again."
            )
        self.__dict__.update(state)


class LinearModel(Estimator):
    """As in scikit-learn, it can predict from weights that were set by hand, with no fit."""

    coef_: Floats
    intercept_: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def _n_columns(self) -> int:
        return int(getattr(self, "n_features_in_", None) or np.atleast_2d(self.coef_).shape[1])

    def _checked_planes(self, n_planes: int) -> tuple[Floats, Floats]:
        intercept = self.intercept_ if np.ndim(self.intercept_) else [self.intercept_] * n_planes
        coef = as_parameters(self.coef_, "coef_", (n_planes, self._n_columns()))
        return coef, as_parameters(intercept, "intercept_", (n_planes,))
