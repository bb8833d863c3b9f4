"""What the neighbour estimators share: the training rows, and the k-nearest query."""

from typing import Any, Literal, NamedTuple, overload

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from cs233fast._core.arrays import Array, Floats, Indices
from cs233fast._core.progress import progress
from cs233fast._estimator import Estimator
from cs233fast._kernels.metrics import make_metric
from cs233fast._kernels.neighbors.search import Searcher
from cs233fast._validation.matrix import as_matrix, check_cosine_range
from cs233fast._validation.parameters import (
    check_integer,
    check_metric,
    check_n_jobs,
    check_option,
)


class Training(NamedTuple):
    """Checked input to fit."""

    given: Any
    X: Array
    metric: str
    metric_params: dict[str, float]


class NeighborsBase(Estimator):
    n_neighbors: Any
    algorithm: str
    leaf_size: int
    metric: str
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: bool | int

    @overload
    def kneighbors(
        self,
        X: ArrayLike | None = ...,
        n_neighbors: int | None = ...,
        return_distance: Literal[True] = ...,
    ) -> tuple[Floats, Indices]: ...

    @overload
    def kneighbors(
        self, X: ArrayLike | None = ..., n_neighbors: int | None = ..., return_distance: bool = ...
    ) -> Any: ...

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Find the nearest training rows, nearest first; ties go to the lower index.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            None queries the training rows, and no row is then its own neighbour.
        n_neighbors : int, default=None
            None takes the estimator's own.
        return_distance : bool, default=True

        Returns
        -------
        distances : float64 ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance` is true.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        self._check_fitted()
        k = self._k() if n_neighbors is None else check_integer("n_neighbors", n_neighbors, 1)
        distances, rows = self._nearest(X, k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> scipy.sparse.csr_matrix:
        """Return the result of `kneighbors` as a CSR matrix, queries by training rows.

        Its entries are ones if `mode` is "connectivity", and distances if it is "distance".
        """
        check_option("mode", mode, ("connectivity", "distance"))
        distances, rows = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(distances.ravel(), rows.ravel(), starts, mode)

    def _k(self) -> int:
        return check_integer("n_neighbors", self.n_neighbors, 1)

    def _check_training(self, X: ArrayLike) -> Training:
        check_option("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
        check_integer("leaf_size", self.leaf_size, 1)
        metric, metric_params = check_metric(self.metric, self.p, self.metric_params)
        matrix = as_matrix(X, "X", check_n_jobs(self.n_jobs), compact=True)
        if metric == "cosine":
            check_cosine_range(matrix, "X")
        return Training(X, matrix, metric, metric_params)

    def _store(self, training: Training) -> None:
        self._remember_columns(training.given, training.X)
        self._fit_X, self.n_samples_fit_ = training.X, len(training.X)
        self.effective_metric_ = training.metric
        self.effective_metric_params_ = training.metric_params
        self._searchers: dict[str, Searcher] = {}

    def _searcher(self, subset: Indices | None = None) -> Searcher:
        """Return the searcher of all rows, or of the one subset that a fitted model may have.

        Users set the metric by hand, so it is part of the key.
        """
        key = f"{subset is None} {self.effective_metric_} {self.effective_metric_params_}"
        if key not in self._searchers:
            X = self._fit_X if subset is None else self._fit_X[subset]
            X = np.require(np.asarray(X), requirements=["C", "A"])  # a loaded model may be mapped
            if X.ndim != 2 or not X.size or X.dtype not in (np.float32, np.float64):
                X = as_matrix(X, "The saved X")
            name, keywords = check_metric(self.effective_metric_, 2, self.effective_metric_params_)
            metric = make_metric(name, **keywords)
            self._searchers.setdefault(key, Searcher(X, metric))
        return self._searchers[key]

    def _queries(self, X: ArrayLike | None, n_threads: int) -> Array:
        if X is None:
            return self._fit_X
        queries = self._as_queries(X, n_threads)
        if self.effective_metric_ == "cosine":
            check_cosine_range(queries, "X")
        return queries

    def _nearest(
        self, X: ArrayLike | None, k: int, subset: Indices | None = None
    ) -> tuple[Floats, Indices]:
        """Search among the training rows, or among those in `subset`."""
        n_threads, searcher = check_n_jobs(self.n_jobs), self._searcher(subset)
        queries, n_searched = self._queries(X, n_threads), k + (X is None)
        if n_searched > len(searcher.X):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k} and n_samples_fit = {len(searcher.X)}"
                + ("" if subset is None else " rows of non-zero weight")
                + (", and a row is not its own neighbour." if X is None else ".")
            )
        with progress(len(queries), "neighbours", "row", self.verbose) as advance:
            distances, rows = searcher.nearest(queries, n_searched, n_threads, advance)
        if subset is not None:
            rows = subset[rows]
        if X is not None:
            return distances, rows
        others = rows != np.arange(len(rows))[:, None]
        others[others.all(axis=1), -1] = False  # earlier copies of the row crowded it out
        return distances[others].reshape(-1, k), rows[others].reshape(-1, k)

    def _graph(
        self, distances: Floats, rows: Indices, starts: Indices, mode: str
    ) -> scipy.sparse.csr_matrix:
        entries = distances if mode == "distance" else np.ones(len(rows))
        shape = len(starts) - 1, len(self._fit_X)
        return scipy.sparse.csr_matrix((entries, rows, starts), shape=shape)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_searchers", None)  # an index is tied to this CPU's vector width
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._searchers = {}
