"""The nearest-neighbour rows. Each peer runs every exact method of its that is in contention."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row, once_per_data

K = 5
GRID = list(range(1, 31))
N_FOLDS = 5
N_CALLS = 300
N_CHECKED = 200  # queries that are held against brute force

_MODULES = {
    OURS: "cs233fast",
    "scikit-learn": "sklearn.neighbors",
    "oneDAL": "sklearnex.neighbors",
    "aoclda": "aoclda.sklearn._neighbors",
}
Timed = Callable[[], Any]


def _search(library: str, algorithm: str, data: Split, metric: str = "minkowski") -> Timed:
    warnings.simplefilter("ignore")  # aoclda lists the parameters that it passes over
    search = import_module(_MODULES[library]).NearestNeighbors
    model = partial(search, n_neighbors=K, algorithm=algorithm, metric=metric, n_jobs=-1)
    return lambda: model().fit(data.X).kneighbors(data.queries)[1]


def _faiss_search(data: Split) -> Timed:
    faiss = import_module("faiss")

    def run() -> Any:
        index = faiss.IndexFlatL2(data.X.shape[1])
        index.add(data.X)
        return index.search(data.queries, K)[1]

    return run


def _pykdtree_search(data: Split) -> Timed:
    tree = import_module("pykdtree.kdtree").KDTree
    return lambda: tree(data.X).query(data.queries, k=K)[1]


def _choose_k(data: Split) -> Timed:
    model = import_module("cs233fast").KNeighborsClassifierCV
    return lambda: model(GRID, cv=N_FOLDS).fit(data.X, data.y).cv_results_["mean_test_score"]


def _grid_search(library: str, parallel_folds: bool, data: Split) -> Timed:
    classifier = import_module(_MODULES[library]).KNeighborsClassifier
    search = import_module("sklearn.model_selection").GridSearchCV(
        classifier(algorithm="brute", n_jobs=1 if parallel_folds else -1),
        {"n_neighbors": GRID},
        cv=N_FOLDS,
        n_jobs=-1 if parallel_folds else None,
    )
    return lambda: search.fit(data.X, data.y).cv_results_["mean_test_score"]


def _predict_singly(library: str, algorithm: str, data: Split) -> Timed:
    classifier = import_module(_MODULES[library]).KNeighborsClassifier
    model = classifier(K, algorithm=algorithm).fit(data.X, data.y)
    return lambda: [model.predict(data.queries[i : i + 1])[0] for i in range(N_CALLS)]


def _true_sums(queries: Any, X: Any) -> Any:
    """The sparse rows have unit length, so they rank alike under both metrics."""
    return 2 - 2 * (queries @ X.T).toarray() if issparse(X) else cdist(queries, X, "sqeuclidean")


def _checked(data: Split) -> Any:
    return np.linspace(0, data.queries.shape[0] - 1, N_CHECKED).astype(int)


@once_per_data
def _least_sums(data: Split) -> Any:
    parts = (_true_sums(data.queries[part], data.X) for part in np.array_split(_checked(data), 10))
    return np.vstack([np.sort(np.partition(sums, K, axis=1)[:, :K], axis=1) for sums in parts])


def wrong_neighbours(data: Split, found: Any) -> float:
    """Return the share of checked queries with a wrong neighbour. Any choice among ties passes."""
    given = [_true_sums(data.queries[[i]], data.X[found[i]])[0] for i in _checked(data)]
    right = np.isclose(np.sort(given, axis=1), _least_sums(data), rtol=1e-12, atol=0)
    return float(np.mean(~right.all(axis=1)))


def _votes(sums: Any, labels: Any, k: int) -> Any:
    """Return each query's prediction from 1 neighbour, from 2, and so on up to k."""
    limits = np.partition(sums, k - 1, axis=1)[:, k - 1]
    close = [np.flatnonzero(line <= limit) for line, limit in zip(sums, limits, strict=True)]
    nearest = labels[
        [rows[sums[i, rows].argsort(kind="stable")[:k]] for i, rows in enumerate(close)]
    ]
    return (nearest[:, :, None] == np.arange(labels.max() + 1)).cumsum(axis=1).argmax(axis=2)


def _wrong_predictions(data: Split, predicted: Any) -> float:
    """Return the share that differ from brute force, among queries with no tie for k-th place."""
    sums = cdist(data.queries[:N_CALLS], data.X, "sqeuclidean")
    last_in, first_out = np.sort(sums, axis=1)[:, K - 1 : K + 1].T
    return float(np.mean((_votes(sums, data.y, K)[:, -1] != predicted)[last_in < first_out]))


@once_per_data
def _true_scores(data: Split) -> Any:
    folds = import_module("sklearn.model_selection").StratifiedKFold(N_FOLDS).split(data.X, data.y)
    accuracies = []
    for train, test in folds:
        votes = _votes(cdist(data.X[test], data.X[train], "sqeuclidean"), data.y[train], max(GRID))
        accuracies.append((votes == data.y[test, None]).mean(axis=0))
    return np.mean(accuracies, axis=0)


def _score_gap(data: Split, scores: Any) -> float:
    """Return the largest gap from brute force's scores, rounded down to 0.001 to forgive ties."""
    return float(np.floor(1000 * np.abs(_true_scores(data) - scores).max()) / 1000)


def _entries(
    run: Callable[..., Timed], *algorithms: str, dense: bool = True
) -> dict[str, Contender]:
    peers = {
        f"{library} {algorithm}": partial(run, library, algorithm)
        for library in ("scikit-learn", "oneDAL", "aoclda")[: 2 + dense]
        for algorithm in algorithms
    }
    return {OURS: partial(run, OURS, "auto"), **peers}


WIDE = {**_entries(_search, "brute"), "faiss": _faiss_search}
_NARROW = {**_entries(_search, "kd_tree"), "pykdtree": _pykdtree_search}
_GRID_SEARCHES: dict[str, Contender] = {
    OURS: _choose_k,
    **{
        f"{library}{', parallel folds' * parallel}": partial(_grid_search, library, parallel)
        for library in ("scikit-learn", "oneDAL")
        for parallel in (False, True)
    },
}
_SINGLY = _entries(_predict_singly, "brute", "kd_tree")
_TEXT, _TEXT_COSINE = (
    _entries(partial(_search, metric=m), "brute", dense=False) for m in ("l2", "cosine")
)
_gauss32 = partial(datasets.gaussian, 100_000, 32, 10_000)
_gauss128 = partial(datasets.gaussian, 100_000, 128, 5_000)
_letter32 = partial(datasets.letter, np.float32)
_cube = partial(datasets.uniform, 1_000_000, 3, 100_000)

ROWS = [
    Row("knn-fashion", datasets.fashion, WIDE, wrong_neighbours, 15, 40),
    Row("knn-gauss32", _gauss32, WIDE, wrong_neighbours, 2, 5),
    Row("knn-gauss128", _gauss128, WIDE, wrong_neighbours, 2, 5),
    Row("knn-letter", _letter32, {**WIDE, **_NARROW}, wrong_neighbours, 3, 8),
    Row("knn-3d", _cube, _NARROW, wrong_neighbours, 2.5, 6),
    Row("knn-choose-k", datasets.standardised_letter, _GRID_SEARCHES, _score_gap, 50, 150),
    Row("knn-one-row", datasets.letter, _SINGLY, _wrong_predictions, 8, 30),
    Row("knn-text", datasets.text, _TEXT, wrong_neighbours, 1, 5),
    Row("knn-text-cosine", datasets.text, _TEXT_COSINE, wrong_neighbours, 1, 5),
]
