"""`cs233fast warm`: small runs that between them call every kernel, on both dtypes."""

import itertools
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.sparse

import cs233fast as fast
from cs233fast._core.compile.cache import writable_folder
from cs233fast._core.data.arrays import Array, frozen
from cs233fast._core.parallel.threads import in_processes
from cs233fast._kernels.linalg.moments import products
from cs233fast._kernels.linear.rows import Rows
from cs233fast._kernels.logistic.solvers import block_solver
from cs233fast._kernels.neighbors.best import Best, absorb

_DTYPES = (np.float64, np.float32)


def run_warm() -> int:
    """Return the exit status."""
    started, folder = time.monotonic(), writable_folder()
    if folder is None:
        print("cs233fast warm: there is nowhere to write. Set NUMBA_CACHE_DIR.", file=sys.stderr)
        return 1
    for name in in_processes([partial(run_quietly, run) for run in RUNS]):
        print(f"{time.monotonic() - started:4.0f} s  {name}", flush=True)
    print(f"All is compiled, in {folder}")
    return 0


def run_quietly(run: Callable[[], None]) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run()
    return run.__name__.strip("_").replace("_", " ")


def _problems(n_rows: int, n_columns: int) -> Iterator[tuple[Array, Array, Array]]:
    """Yield rows near a plane, with labels and queries, in each pair of dtypes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, n_columns))
    X += 0.01 * rng.normal(size=X.shape)
    y = np.digitize(X[:, 0] / X[:, 0].std() + rng.normal(0, 0.3, n_rows), [-0.5, 0.5])
    for training, querying in itertools.product(_DTYPES, repeat=2):
        yield X.astype(training), y, X.astype(querying)


def _neighbours_and_condensing() -> None:
    for shape in ((20, 3), (1000, 3), (3300, 64)):  # scanned, walked, and projected
        for (X, y, queries), metric in itertools.product(_problems(*shape), ("l2", "l1", "cosine")):
            fast.KNeighborsClassifier(metric=metric).fit(X, y).predict(queries)
            fast.CondensedNearestNeighbour(metric=metric).fit(X, y)
    best = Best.nearest(1, 1)
    absorb(best, best.sums.copy(), best.rows.copy())  # only several threads on many rows reach it


def _distances_and_kernel_machines() -> None:
    for X, y, queries in _problems(200, 10):
        fast.pairwise_distances(queries, X)
        fast.pairwise_kernels(queries, X, "rbf")
        fast.polynomial_features(X, 2)
        fast.KernelPerceptron(max_iter=2).fit(X, y).predict(queries)
        fast.KernelRidge(kernel="poly").fit(X, y).predict(queries)
        for kernel in ("rbf", "poly", "linear"):
            for labels in (y, y > 0):
                fast.SVC(kernel=kernel, C=100).fit(X, labels).predict(queries)
        fast.SVC(kernel="precomputed").fit(X @ X.T, y).predict(queries @ X.T)
        fast.SVC(kernel="linear", C=math.inf).fit(X, X[:, 0] > 0)


def _k_means() -> None:
    for shape in ((300, 3), (25_000, 3), (25_000, 4), (1000, 140)):  # a way of assigning for each
        for X, _, queries in _problems(*shape):
            model = fast.KMeans(20, max_iter=3, random_state=0).fit(X)
            model.score(queries)
            model.transform(queries)


def _linear_models_and_boosting() -> None:
    for X, y, queries in _problems(3000, 400):  # wide enough for products in float32
        fast.LogisticRegression(C=0.01, max_iter=2).fit(X, y)
        fast.Ridge().fit(X, y).predict(queries)
        fast.Ridge(1e-3).fit(X, y)  # refined in float64 too
        fast.PCA(2).fit(X).transform(queries)
        products(Rows(frozen(X), np.zeros((1, 400))), 1, np.float32)  # as long logistic fits do
        fast.LinearSVC(C=100).fit(X[:300, :30], y[:300])  # too wide for one kernel
    block_solver(np.eye(2)[np.newaxis], True, 1)(np.ones((1, 2)))  # only long fits reach it
    for X, y, queries in _problems(400, 4):
        X[:, 1] = X[:, 1].round()
        for model in (
            fast.Perceptron(max_iter=2),
            fast.LinearSVC(loss="hinge", C=100),
            fast.LinearSVC(),
            fast.LogisticRegression(),
            fast.AdaBoostClassifier(n_estimators=2),
            fast.LinearDiscriminantAnalysis(),
        ):
            model.fit(X, y).predict(queries)
        fast.LogisticRegression().fit(X, y > 0)
        fast.AdaBoostClassifier(n_estimators=1).fit(X.round(), y)  # every column in bins


def _sparse_rows() -> None:
    X, y, _ = next(_problems(60, 10))
    rows = scipy.sparse.csr_array(X.round())
    for dtype in _DTYPES:
        fast.pairwise_distances(rows.astype(dtype))
    for model in (
        fast.KNeighborsClassifier(),
        fast.CondensedNearestNeighbour(),
        fast.KMeans(3, init=np.zeros((3, 10))),
        fast.Perceptron(max_iter=2),
        fast.LinearSVC(),
        fast.LogisticRegression(),
    ):
        model.fit(rows, y).predict(rows)
    fast.LogisticRegression().fit(rows, y > 0)


# The longest first, so that the processes finish together.
RUNS = (
    _neighbours_and_condensing,
    _distances_and_kernel_machines,
    _linear_models_and_boosting,
    _k_means,
    _sparse_rows,
)
