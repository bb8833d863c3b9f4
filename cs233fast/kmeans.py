"""k-means clustering."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from cs233fast._base import Estimator, Transformer, estimator_class, fitting, rowwise
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Dense, Table
from cs233fast._core.parallel.progress import progress, silent
from cs233fast._kernels.distance.metrics import make_metric
from cs233fast._kernels.distance.pairwise import pairwise
from cs233fast._kernels.kmeans.assignment import (
    Prepared,
    nearest_centres,
    prepare,
    rdists_to_centres,
)
from cs233fast._kernels.kmeans.lloyd import Clustering, Settings, lloyd
from cs233fast._kernels.kmeans.seeding import choose_seeds, seeding_sample
from cs233fast._validation.caller import warn
from cs233fast._validation.cosine import check_lengths
from cs233fast._validation.matrix import as_matrix
from cs233fast._validation.parameters import (
    check_common,
    check_flag,
    check_integer,
    check_n_jobs,
    check_number,
    check_option,
    checking_parameter,
    is_one_of,
)
from cs233fast._validation.rounding import accept_rounding
from cs233fast._validation.tables import as_table
from cs233fast._validation.weights import relative_weights, scaled_weights, weights_or_ones
from cs233fast.exceptions import InvalidError

__all__ = ["KMeans", "k_means", "kmeans_plusplus"]


@estimator_class
class KMeans(Transformer, ClusterMixin, Estimator):
    """Lloyd's k-means. Its accelerations never change an iterate.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        Greedy k-means++; random rows; centres of shape (n_clusters, n_features); or a function
        of ``(X, n_clusters, random_state=...)`` that returns them.
    n_init : "auto" or int, default="auto"
        Starts to try, of which the lowest inertia is kept. "auto" is 10 for "random" or a
        callable, and otherwise 1. Given centres are tried once, with a warning if more is asked.
    max_iter : int, default=300
        Stopping here, short of `tol`, gives a `ConvergenceWarning`.
    tol : float, default=1e-4
        Stop once the centres' squared shifts add up to at most this times the mean variance of
        the columns, or that within the clusters if it is 1,000 times less. 0 runs to a fixed point.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: rows count by direction only, and centres have length 1.
    verbose : bool, default=False
        Show progress bars.
    random_state : int or RandomState, default=None
    copy_x : bool, default=True
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Both are accepted as in scikit-learn. X is never modified, and the method is ours.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.

    Attributes
    ----------
    cluster_centers_ : float64 ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Equal to ``predict(X)``.
    inertia_ : float
        The weighted sum of squared distances, or of cosine distances, to the nearest centres.
    inertia_history_ : ndarray of shape (n_iterations,)
        The inertia after each iteration of the start that was kept.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import KMeans
    >>> model = KMeans(2, init=[[0], [2]]).fit([[0], [2], [10], [12]])
    >>> model.cluster_centers_.tolist(), model.labels_.tolist()
    ([[1.0], [11.0]], [0, 0, 1, 1])
    """

    _per_row_attributes = ("labels_",)

    n_clusters: int = 8
    _: KW_ONLY
    init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++"
    n_init: str | int = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    metric: str = "euclidean"
    verbose: bool | int = False
    random_state: int | np.random.RandomState | None = None
    copy_x: bool = True
    algorithm: str = "lloyd"
    n_jobs: int | None = None

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres. Rows of weight zero are labelled, but move nothing."""
        settings, n_starts = self._check_settings(), self._count_starts()
        matrix = self._as_training(X, settings.n_threads)
        _check_enough_rows(matrix, self.n_clusters)
        self._require_memory(matrix, 80, _copies_bytes(matrix, self.n_clusters))
        rows, zero = (
            _directions(matrix, "X", settings.n_threads) if settings.spherical else (matrix, None)
        )
        weights, zero_weight = weights_or_ones(sample_weight, len(rows)), 0.0
        if zero is not None:
            zero_weight, weights[zero] = float(weights[zero].sum()), 0
            if not weights.any():
                raise ValueError("X has no row with both a direction and a weight.")
        weights, exponent = (
            (weights, 0) if sample_weight is None else scaled_weights(weights, weights > 0)
        )
        best = self._best_start(rows, weights, settings, n_starts)
        with np.errstate(over="ignore", under="ignore"):
            history = np.ldexp(best.inertias, exponent)
        if not np.isfinite(history[-1]):
            raise ValueError("The weighted inertia overflows. Rescale X or sample_weight.")
        self._warn_about(best)

        self._remember_columns(X, matrix)
        self._spherical, self.cluster_centers_ = settings.spherical, best.centres
        self.labels_, self.inertia_history_ = best.labels, history
        if zero is not None:  # between unit vectors, cosine distance is half the squared distance
            self.labels_[zero], self.inertia_history_ = 0, self.inertia_history_ / 2 + zero_weight
        self.inertia_, self.n_iter_ = float(self.inertia_history_[-1]), len(best.inertias)
        return self

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return each row's nearest centre; ties go to the lowest."""
        return self._label(X)[0]

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Return the distance from each row to each centre; float32 stays float32."""
        n_threads = check_n_jobs(self.n_jobs)
        rows = self._as_query_table(X, n_threads, compact=False)
        name = "cosine" if self._spherical else "euclidean"
        check_lengths(rows, "X", name)
        metric = make_metric(name)
        with progress(len(rows), "measuring", "row", self.verbose) as advance:
            return pairwise(rows, Dense(self._centres()), metric, rows.dtype, n_threads, advance)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return minus the inertia of X about the fitted centres."""
        costs = self._costs(X)
        if sample_weight is not None:
            costs = np.asarray(costs)
            costs = costs * weights_or_ones(sample_weight, len(costs))
        return -float(costs.sum())

    @rowwise
    def _costs(self, X: ArrayLike) -> Floats:
        labels, rows, zero = self._label(X)
        costs = rdists_to_centres(rows, self._centres(), labels, check_n_jobs(self.n_jobs))
        return costs if zero is None else np.where(zero, 1, costs / 2)

    def _check_settings(self) -> Settings:
        check_integer("n_clusters", self.n_clusters, 1)
        check_option("algorithm", self.algorithm, ("lloyd", "elkan"))
        return Settings(
            check_integer("max_iter", self.max_iter, 1),
            check_number("tol", self.tol, 0, 1e150),
            check_option("metric", self.metric, ("euclidean", "cosine")) == "cosine",
            check_n_jobs(self.n_jobs),
        )

    def _count_starts(self) -> int:
        init = self.init
        name = check_option("init", init, ("k-means++", "random")) if isinstance(init, str) else ""
        if not (name or callable(init)):
            _as_centres(init)
        if isinstance(self.n_init, str):
            check_option("n_init", self.n_init, ("auto",))
            return 10 if name == "random" or callable(init) else 1
        n_starts = check_integer("n_init", self.n_init, 1)
        if name or callable(init) or n_starts == 1:
            return n_starts
        warn(
            "Explicit initial center position passed: performing only one init in "
            f"{type(self).__name__} instead of n_init={n_starts}.",
            RuntimeWarning,
        )
        return 1

    def _best_start(
        self, rows: Table, weights: Floats, settings: Settings, n_starts: int
    ) -> Clustering:
        random = check_random_state(self.random_state)
        prepared = self._prepare(rows, settings.n_threads)

        def run() -> Clustering:
            centres = self._start(rows, prepared, weights, settings, random)
            with progress(None, "k-means", "iteration", self.verbose) as advance:
                return lloyd(rows, prepared, weights, centres, settings, advance)

        best = run()
        for _ in range(n_starts - 1):
            other = run()
            # The same clusters found again differ by rounding, which should not renumber them.
            if other.inertias[-1] < best.inertias[-1] * (1 - 1e-11):
                best = other
        return best

    def _prepare(self, rows: Table, n_threads: int) -> Prepared:
        return prepare(rows, int(self.n_clusters), n_threads)

    def _start(
        self,
        X: Table,
        prepared: Prepared,
        weights: Floats,
        settings: Settings,
        random: np.random.RandomState,
    ) -> Floats:
        k = int(self.n_clusters)
        if X.is_sharded and (callable(self.init) or is_one_of(self.init, "k-means++")):
            sample = seeding_sample(weights, k, X.shape[1], random)
            X, weights = X.take(sample), weights[sample]
        if isinstance(self.init, str):
            if self.init == "random":
                shares = weights / weights.sum()
                repeats = bool(np.count_nonzero(shares) < k)
                seeds = random.choice(len(X), k, repeats, shares).astype(np.int64)
            else:
                with progress(k, "seeding", "centre", self.verbose) as advance:
                    seeds = choose_seeds(
                        X, prepared, weights, k, random, settings.n_threads, advance
                    )
            return np.array(X.dense(seeds), np.float64)
        given: Any = (
            self.init(X.stored(), k, random_state=random) if callable(self.init) else self.init
        )
        centres: Table = Dense(_as_centres(given))
        if centres.shape != (k, X.shape[1]):
            what = "clusters" if len(centres) != k else "features of the data"
            raise InvalidError(
                f"The shape of the initial centers {centres.shape} does not match the number of "
                f"{what}: init must have shape {(k, X.shape[1])}."
            )
        if settings.spherical:
            centres, zero = _directions(centres, "init")
            if zero.any():
                raise InvalidError(f"Row {zero.argmax()} of init is zero, so it has no direction.")
        return np.array(centres.dense(), np.float64)

    def _warn_about(self, result: Clustering) -> None:
        if result.excess_shift:
            warn(
                f"k-means stopped at max_iter={self.max_iter} with the centres still moving: the "
                f"last shift was {result.excess_shift:.3g}, and tol is {self.tol:g}.",
                ConvergenceWarning,
            )
        if result.n_occupied < self.n_clusters:
            warn(
                f"Number of distinct clusters ({result.n_occupied}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
            )

    def _centres(self) -> Floats:
        """Return the centres, checked: users set `cluster_centers_` by hand."""
        centres = as_matrix(self.cluster_centers_, "cluster_centers_")
        if centres.shape[1] != self.n_features_in_:
            raise ValueError(f"cluster_centers_ must have {self.n_features_in_} columns.")
        if self._spherical and np.abs(np.square(centres).sum(axis=1) - 1).max() > 1e-12:
            centres = _directions(Dense(centres), "cluster_centers_")[0].dense()
        return np.array(centres, np.float64)

    def _label(self, X: ArrayLike) -> tuple[Array, Table, Array | None]:
        """Return the labels, the rows as they were measured, and which have no direction."""
        n_threads = check_n_jobs(self.n_jobs)
        matrix = self._as_query_table(X, n_threads)
        n_bytes = 32 * len(matrix) + _copies_bytes(matrix, len(self.cluster_centers_))
        require_memory(n_bytes, "Labelling the rows")
        rows, zero = _directions(matrix, "X", n_threads) if self._spherical else (matrix, None)
        with progress(len(rows), "labelling", "row", self.verbose) as advance:
            labels = nearest_centres(rows, self._centres(), n_threads, advance)
        if zero is not None:
            labels[zero] = 0
        return labels, rows, zero

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)


def k_means(
    X: ArrayLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    return_n_iter: bool = False,
    **settings: Any,
) -> tuple[Any, ...]:
    """Fit `KMeans`, whose parameters `settings` are, and return its results.

    Returns
    -------
    cluster_centers, labels, inertia, n_iter
        The last only if `return_n_iter` is true.

    Examples
    --------
    >>> from cs233fast import k_means
    >>> k_means([[0], [2], [10], [12]], 2, random_state=0)[2]
    4.0
    """
    n_results = 3 + check_flag("return_n_iter", return_n_iter)
    model = KMeans(n_clusters, **settings).fit(X, sample_weight=sample_weight)
    return (model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_)[:n_results]


def kmeans_plusplus(
    X: ArrayLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    random_state: int | np.random.RandomState | None = None,
    n_local_trials: int | None = None,
    n_jobs: int | None = None,
) -> tuple[Array, Indices]:
    """Choose the rows that `KMeans` would start from, by greedy k-means++.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), default=None
    x_squared_norms : array-like of shape (n_samples,), default=None
        Accepted as in scikit-learn, and not needed.
    random_state : int or RandomState, default=None
    n_local_trials : int, default=None
        Rows drawn for each centre, of which the best is kept. None is ``2 + log(n_clusters)``,
        and 1 is plain k-means++.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The rows of X that they are.

    Examples
    --------
    >>> from cs233fast import kmeans_plusplus
    >>> sorted(kmeans_plusplus([[0], [0], [9], [9]], 2)[0].tolist())
    [[0.0], [9.0]]
    """
    k, n_threads = check_integer("n_clusters", n_clusters, 1), check_n_jobs(n_jobs)
    n_trials = (
        None if n_local_trials is None else check_integer("n_local_trials", n_local_trials, 1)
    )
    check_common(False, random_state)
    rows = as_table(X, "X", n_threads, compact=False, sparse=True, streams=True)
    _check_enough_rows(rows, k)
    if x_squared_norms is not None and np.shape(x_squared_norms)[:1] != (len(rows),):
        raise InvalidError(
            f"The length of x_squared_norms {np.shape(x_squared_norms)} should be equal to the "
            f"length of n_samples {len(rows)}."
        )
    require_memory(_copies_bytes(rows, k) + 40 * len(rows), "Choosing the centres")
    weights, random = relative_weights(sample_weight, len(rows)), check_random_state(random_state)
    prepared = prepare(rows, k, n_threads, once=True)
    seeds = choose_seeds(rows, prepared, weights, k, random, n_threads, silent, n_trials)
    return np.array(rows.dense(seeds)), seeds


def _check_enough_rows(X: Table, n_clusters: int) -> None:
    if len(X) < n_clusters:
        raise InvalidError(f"n_samples={len(X)} should be >= n_clusters={n_clusters}.")


def _as_centres(init: Any) -> Array:
    with checking_parameter():
        init = init.toarray() if scipy.sparse.issparse(init) else init
        return as_matrix(init, "init", rounding=accept_rounding)


def _copies_bytes(X: Table, n_centres: int) -> int:
    """Return the size of the centres in all their forms, and of the rows' sketches."""
    return 72 * n_centres * X.shape[1] + 2 * X.array_size


def _directions(X: Table, name: str, n_threads: int = 1) -> tuple[Table, Array]:
    """Return the rows at unit length, and which are zero."""
    check_lengths(X, name, "cosine")
    return X.unit_rows(), X.zero_rows(n_threads)
