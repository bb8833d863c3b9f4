"""The base class of every estimator: fitting all or nothing, the columns, and the saved form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from cs233fast._base.dispatch import read_training, refuse_inputs
from cs233fast._core.data.arrays import Array
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Table
from cs233fast._registry import ESTIMATORS, MULTI_OUTPUT, SPARSE
from cs233fast._validation.matrix import as_matrix
from cs233fast._validation.ownership import detached
from cs233fast._validation.parameters import check_class_weight, check_common, check_flag
from cs233fast._validation.rounding import check_query_rounding, narrow_ranges
from cs233fast._validation.tables import as_table

_FORMAT_KEY = "_cs233fast_format"
_Table = TypeVar("_Table", bound=Array | Table)
_Fit = TypeVar("_Fit", bound=Callable[..., Any])


def fitting(fit: _Fit) -> _Fit:
    """Check what all estimators share, and restore the model if `fit` fails or is interrupted.

    A fit must check its other parameters before it reads X. It may rebind attributes, but must
    not write into the old ones.
    """

    @wraps(fit)
    def all_or_nothing(self: "Estimator", *arguments: Any, **keywords: Any) -> Any:
        earlier = vars(self).copy()
        check_shared_parameters(self)
        refuse_inputs(self, *arguments, **keywords)
        try:
            return fit(self, *arguments, **keywords)
        except BaseException:
            self.__dict__ = earlier
            raise

    return cast(_Fit, all_or_nothing)


def check_shared_parameters(model: "Estimator") -> None:
    check_common(model.verbose, vars(model).get("random_state"))
    check_class_weight(vars(model).get("class_weight"), model._class_weight_forms)
    for name in model._flags:
        check_flag(name, getattr(model, name))


class Estimator(BaseEstimator):
    n_features_in_: int
    n_jobs: int | None
    verbose: bool | int
    _format: ClassVar[int] = 1
    _oldest_format: ClassVar[int] = 1
    _inputs: ClassVar[tuple[str, ...]] = ()  # from the registry; a user's subclass inherits them
    _flags: ClassVar[tuple[str, ...]] = ()  # the parameters that are annotated `bool`
    _class_weight_forms: ClassVar[tuple[Any, ...]] = ("balanced",)  # see `check_class_weight`
    _per_row_attributes: ClassVar[tuple[str, ...]] = ()  # large, and not needed to predict

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = SPARSE in self._inputs
        tags.target_tags.multi_output = MULTI_OUTPUT in self._inputs
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def to_sklearn(self) -> Any:
        """Return a plain scikit-learn model with the same predictions, to its own rounding.

        Raises
        ------
        UnsupportedError
            If there can be none. The message says why.
        """
        from cs233fast._conversion import to_sklearn  # rarely wanted

        self._check_fitted()
        return to_sklearn(self)

    def _has_names(self, X: Any) -> bool:
        """scikit-learn's check of column names takes longer than a search for one row."""
        return type(X) not in (np.ndarray, list) or "feature_names_in_" in vars(self)

    def _remember_columns(self, X: Any, matrix: Table) -> None:
        if self._has_names(X):
            validate_data(self, X, skip_check_array=True, reset=True)
        self.n_features_in_ = matrix.shape[1]
        self._remember_ranges(matrix)

    def _remember_ranges(self, matrix: Table) -> None:
        """Keep the ranges needed to check the rounding of queries. Most data has none."""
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

    def _as_training(self, X: Any, n_threads: int, compact: bool = True, **options: Any) -> Table:
        """Return X as a clean matrix, or as a table that reads it in place. See `as_table`."""
        return read_training(self, X, n_threads, compact, **options)

    def _require_memory(self, X: Table, per_row: float, besides: float = 0) -> None:
        """Refuse at once a fit whose working arrays cannot fit. Shards hold those of their rows."""
        n_bytes = besides + (0 if X.is_sharded else per_row * len(X))
        require_memory(n_bytes, f"Fitting {type(self).__name__}", "Use fewer rows or columns.")

    def _as_more_training(self, X: Any, n_threads: int) -> Table:
        return self._with_known_columns(X, partial(self._as_training, X, n_threads))

    def _as_queries(self, X: Any, n_threads: int, *, compact: bool = True) -> Array:
        """Return X as a clean matrix with the columns seen in fit."""
        return self._with_known_columns(X, partial(as_matrix, X, "X", n_threads, compact=compact))

    def _as_query_table(self, X: Any, n_threads: int, *, compact: bool = True) -> Table:
        """The same, but a large memory map stays one, and so may a sparse matrix."""
        sparse = SPARSE in self._inputs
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

    def _scratch_per_row(self) -> int:
        """Return how many numbers a prediction needs beyond its row, scores and result."""
        return 0

    def _copy_with(self, **attributes: Any) -> Self:
        """Return a shallow copy, which a later fit does not change."""
        copy = object.__new__(type(self))
        copy.__dict__ = {**vars(self), **attributes}
        copy._forget(*self._per_row_attributes)
        return copy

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


_Class = TypeVar("_Class", bound=type[Estimator])


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def estimator_class(cls: _Class) -> _Class:
    """Make the class's fields its parameters, and read its kinds of input from the registry."""
    dataclass(eq=False, repr=False, match_args=False)(cls)
    cls._inputs = ESTIMATORS[cls.__name__].inputs
    cls._flags = tuple(name for name, kind in cls.__init__.__annotations__.items() if kind is bool)
    return cls


# A mixin inherits from none of our classes. Type checkers must still know what `self` is.
if TYPE_CHECKING:
    Mixin = Estimator
else:
    Mixin = object
