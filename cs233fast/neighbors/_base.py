"""What the neighbour estimators share: the training rows, their metric, and their searcher."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from cs233fast._base import Mixin
from cs233fast._base.mixins import csr_result
from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.tables import Table
from cs233fast._kernels.neighbors.precomputed import PrecomputedSearcher
from cs233fast._kernels.neighbors.searchers import RowSearcher, searcher_for
from cs233fast._kernels.neighbors.sharded import ShardedSearcher
from cs233fast._validation.metrics import Measure, check_metric, check_search, takes_missing
from cs233fast._validation.ownership import owned_object
from cs233fast._validation.parameters import check_n_jobs, is_one_of
from cs233fast._validation.precomputed import is_precomputed
from cs233fast._validation.tables import as_table
from cs233fast.exceptions import InvalidError
from cs233fast.neighbors._saving import gathered, opened_rows, saved_rows

Graph: TypeAlias = scipy.sparse.csr_matrix | scipy.sparse.csr_array
AnySearcher: TypeAlias = RowSearcher | ShardedSearcher | PrecomputedSearcher


class Training(NamedTuple):
    """Checked input to fit."""

    given: Any
    X: Table
    metric: Any
    metric_params: dict[str, Any]


class NeighborsMixin(Mixin):
    _format = _oldest_format = 2

    def _check_training(self, X: ArrayLike) -> Training:
        measure = check_search(self)
        n_threads = check_n_jobs(self.n_jobs)
        X = _rows_of(X)
        read = partial(
            self._as_training,
            n_threads=n_threads,
            owned=True,
            compact=not callable(measure.metric),
        )
        measure, matrix = measure.read_training(X, read, n_threads)
        return Training(X, matrix, *measure)

    def _store(self, training: Training) -> None:
        self._remember_columns(training.given, training.X)
        self._fit_X, self.n_samples_fit_ = training.X, len(training.X)
        self.effective_metric_ = training.metric
        self.effective_metric_params_ = training.metric_params
        self._searchers: dict[bool, tuple[Any, AnySearcher]] = {}

    def _searcher(self, among: Indices | None = None) -> AnySearcher:
        """Return the searcher of all rows, or of the one subset that a fitted model may have.

        Users set the metric by hand, so each is kept with the one that it was made for.
        """
        key, measure = among is None, (self.effective_metric_, self.effective_metric_params_)
        known = self._searchers.get(key)
        if known is None or not all(map(is_same, known[0], measure)):
            known = self._searchers[key] = owned_object(measure), self._new_searcher(among)
        return known[1]

    def _measure(self) -> Measure:
        return check_metric(self.effective_metric_, 2, self.effective_metric_params_)

    def _new_searcher(self, among: Indices | None) -> AnySearcher:
        if is_precomputed(self.effective_metric_):
            return PrecomputedSearcher(among)
        X = self._fit_X
        if X.shape[1] != self.n_features_in_:
            raise ValueError(f"The model's own rows have {X.shape[1]} columns, unlike X.")
        distance = self._measure().distance(X.shape[1])
        if X.is_sharded:
            return ShardedSearcher(X, distance, among)
        return searcher_for(X if among is None else X.take(among), distance)

    def _queries(self, X: ArrayLike | None, n_threads: int) -> Table:
        if X is None:
            return self._fit_X
        if isinstance(X, Table):
            return X
        measure = Measure(self.effective_metric_, self.effective_metric_params_)
        options: dict[str, Any] = {
            "compact": not callable(measure.metric),
            "sparse": True,
            "streams": True,
        }

        def read(**rounding: Any) -> Table:
            return measure.read(
                X, "X", partial(as_table, name="X", n_threads=n_threads, **options, **rounding)
            )

        return self._with_known_columns(X, read)

    def _graph(self, distances: Floats, rows: Indices, starts: Indices, mode: str) -> Graph:
        entries = distances if mode == "distance" else np.ones(len(rows))
        return csr_result((entries, rows, starts), (len(starts) - 1, len(self._fit_X)))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_searchers", None)  # an index is tied to this CPU's vector width
        if "_fit_X" in state:
            state["_fit_X"] = saved_rows(state["_fit_X"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._fit_X, self._searchers = opened_rows(self._fit_X), {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed(self.metric)
        tags.input_tags.allow_nan = takes_missing(self.metric)
        return tags


# The mixins of the two kinds of query inherit from none of ours, but rely on this one.
if TYPE_CHECKING:
    QueryMixin = NeighborsMixin
else:
    QueryMixin = object


def check_mode(mode: Any) -> None:
    if not is_one_of(mode, "connectivity", "distance"):
        raise InvalidError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead."
        )


def is_same(a: Any, b: Any) -> bool:
    """Compare metrics and their parameters, which may hold arrays."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(is_same(a[key], b[key]) for key in a)
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return a is b or bool(a == b)


def _rows_of(X: Any) -> Any:
    """Return X, or the rows of a fitted neighbour model or of a scikit-learn tree."""
    if isinstance(X, NeighborsMixin):
        X._check_fitted()
        return gathered(X._fit_X)
    return X.get_arrays()[0] if hasattr(X, "get_arrays") else getattr(X, "_fit_X", X)
