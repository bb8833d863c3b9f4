"""The k-means rows: 30 iterations from the first k rows, and one fit with default settings."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import issparse

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row

N_ITERATIONS = 30
_ENTRANTS = {
    OURS: ("cs233fast", "lloyd"),
    "scikit-learn Lloyd": ("sklearn.cluster", "lloyd"),
    "scikit-learn Elkan": ("sklearn.cluster", "elkan"),
    "oneDAL": ("sklearnex.cluster", "lloyd"),
}


def _fit(module: str, algorithm: str, k: int, seeded: bool, data: Split) -> Callable[[], Any]:
    start = data.X[:k].toarray() if issparse(data.X) else data.X[:k]
    fixed = {"init": start, "n_init": 1, "max_iter": N_ITERATIONS, "tol": 0}
    settings = {"random_state": 0} if seeded else fixed
    kind = getattr(import_module(module), "kmeans" if "aoclda" in module else "KMeans")
    model = partial(kind, k, algorithm=algorithm, **settings)
    warnings.filterwarnings("ignore", "k-means stopped at max_iter")
    return lambda: model().fit(data.X).cluster_centers_


def _faiss_fit(k: int, data: Split) -> Callable[[], Any]:
    faiss = import_module("faiss")

    def run() -> Any:
        n_rows, n_columns = data.X.shape
        model = faiss.Kmeans(n_columns, k, niter=N_ITERATIONS, max_points_per_centroid=n_rows)
        model.train(data.X, init_centroids=data.X[:k].copy())
        return model.centroids

    return run


def _log_inertia(data: Split, centres: Any) -> float:
    centres, total = centres.astype(np.float64), 0.0
    for first in range(0, len(data.y), 2000):
        rows = data.X[first : first + 2000].astype(np.float64)
        sums = (centres * centres).sum(axis=1) - 2 * rows @ centres.T
        total += sums.min(axis=1).sum() + (rows.power(2) if issparse(rows) else rows**2).sum()
    return float(np.log(total))


def _row(name: str, load: Callable[[], Split], k: int, required: float, goal: float) -> Row:
    seeded = name.endswith("default")
    contenders: dict[str, Contender] = {
        entrant: partial(_fit, *how, k, seeded) for entrant, how in _ENTRANTS.items()
    }
    # faiss takes no sparse rows, and its defaults do another job: random starts on a subsample.
    if not seeded and name != "text":
        contenders["faiss"] = partial(_faiss_fit, k)
    for algorithm in ("lloyd", "elkan") if name != "text" else ():
        how = "aoclda.sklearn._kmeans", algorithm
        contenders[f"aoclda {algorithm.title()}"] = partial(_fit, *how, k, seeded)
    # Rounding steers runs from one start slightly apart; different seeds, further.
    equal_within = 3e-3 if seeded else 1e-4
    return Row(f"kmeans-{name}", load, contenders, _log_inertia, required, goal, equal_within)


ROWS = [
    _row("fashion10", datasets.fashion, 10, 4, 10),
    _row("fashion256", datasets.fashion, 256, 8, 20),
    _row("gauss32", partial(datasets.gaussian, 200_000, 32, 0), 100, 2.5, 6),
    _row("3d", partial(datasets.uniform, 1_000_000, 3, 0, np.float32), 64, 6, 15),
    _row("default", datasets.fashion, 256, 5, 15),
    _row("text", datasets.text, 20, 1, 2),
]
