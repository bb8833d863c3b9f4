"""The rows for distance and kernel matrices."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row

N_CHECKED = 50  # rows of the matrix that are held against SciPy's float64 loop


def _distances(module: str, metric: str, n_jobs: int | None, data: Split) -> Callable[[], Any]:
    function = import_module(module).pairwise_distances
    return lambda: function(data.queries, data.X, metric=metric, n_jobs=n_jobs)[:N_CHECKED]


def _aoclda_distances(metric: str, data: Split) -> Callable[[], Any]:
    function = import_module("aoclda.metrics").pairwise_distances
    return lambda: function(data.queries, data.X, metric=metric)[:N_CHECKED]


def _faiss_distances(metric: str, data: Split) -> Callable[[], Any]:
    faiss = import_module("faiss")
    if metric == "euclidean":
        return lambda: np.sqrt(faiss.pairwise_distances(data.queries, data.X))[:N_CHECKED]
    return lambda: faiss.pairwise_distances(data.queries, data.X, faiss.METRIC_L1)[:N_CHECKED]


def _relative_error(metric: str, data: Split, distances: Any) -> float:
    """Return the worst relative error, or 0 if it is within float32's rounding."""
    truth = cdist(data.queries[:N_CHECKED], data.X, metric.replace("manhattan", "cityblock"))
    error = float(np.abs(distances / truth - 1).max())
    return error if error > np.finfo(np.float32).eps else 0.0


def _entries(metric: str) -> dict[str, Contender]:
    return {
        OURS: partial(_distances, "cs233fast", metric, None),
        "scikit-learn": partial(_distances, "sklearn.metrics", metric, None),
        "scikit-learn n_jobs=-1": partial(_distances, "sklearn.metrics", metric, -1),
    }


def _row(metric: str, n_rows: int, required: float, goal: float) -> Row:
    contenders: dict[str, Contender] = {
        **_entries(metric),
        "oneDAL": partial(_distances, "sklearnex.metrics", metric, None),
        "aoclda": partial(_aoclda_distances, metric),
        "faiss": partial(_faiss_distances, metric),
    }
    load, error = partial(datasets.fashion, n_rows, n_rows), partial(_relative_error, metric)
    return Row(f"pairwise-{metric}", load, contenders, error, required, goal)


def _text_error(metric: str, data: Split, distances: Any) -> float:
    truth = cdist(data.queries[:N_CHECKED].toarray(), data.X[:N_CHECKED].toarray(), metric)
    return float(np.abs(distances[:, :N_CHECKED] / truth - 1).max())


def _text_row(metric: str) -> Row:
    contenders = _entries(metric)
    error = partial(_text_error, metric)
    return Row(f"pairwise-text-{metric}", datasets.text, contenders, error, 1, 2, 1e-12)


def _rbf(module: str, n_jobs: int | None, data: Split) -> Callable[[], Any]:
    function = import_module(module).pairwise_kernels
    return lambda: function(data.queries, data.X, "rbf", n_jobs=n_jobs)[:N_CHECKED]


def _rbf_error(data: Split, kernels: Any) -> float:
    squares = cdist(data.queries[:N_CHECKED], data.X, "sqeuclidean")
    return float(np.abs(kernels - np.exp(-squares / data.X.shape[1])).max())


_RBF_CONTENDERS: dict[str, Contender] = {
    OURS: partial(_rbf, "cs233fast", None),
    "scikit-learn": partial(_rbf, "sklearn.metrics", None),
    "scikit-learn n_jobs=-1": partial(_rbf, "sklearn.metrics", -1),
}
ROWS = [
    _row("euclidean", 4000, 2, 4),
    _row("manhattan", 2000, 12, 40),
    _text_row("euclidean"),
    _text_row("cosine"),
    Row("pairwise-rbf", datasets.standardised_letter, _RBF_CONTENDERS, _rbf_error, 1, 2, 1e-12),
]
