"""The condensing rows."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.race import datasets, neighbors
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row


def _letter_halves() -> Split:
    X, y, queries = datasets.letter()
    return Split(X[:2000], (y[:2000] >= 13).astype(int), queries)


def _condense(module: str, data: Split) -> Callable[[], Any]:
    sampler = import_module(module).CondensedNearestNeighbour

    def run() -> Any:
        model = sampler(random_state=0)
        model.fit_resample(data.X, data.y)
        return model.sample_indices_

    return run


def _misclassified(data: Split, prototypes: Any, most_checked: int = 2000) -> float:
    """Return the share of checked training rows that 1-NN on the prototypes gets wrong."""
    checked, prototypes = slice(None, None, -(-len(data.X) // most_checked)), np.sort(prototypes)
    nearest = cdist(data.X[checked], data.X[prototypes], "sqeuclidean").argmin(axis=1)
    return float(np.mean(data.y[prototypes[nearest]] != data.y[checked]))


def _error_of_either_task(data: Split, result: Any) -> float:
    if result.ndim == 1:
        return _misclassified(data, result, neighbors.N_CHECKED)
    return neighbors.wrong_neighbours(data, result)


_SAMPLERS: dict[str, Contender] = {
    OURS: partial(_condense, "cs233fast"),
    "imbalanced-learn": partial(_condense, "imblearn.under_sampling"),
}
# No peer condenses Fashion-MNIST in useful time, so the yardstick is their knn-fashion search.
_AGAINST_SEARCHES = {**neighbors.WIDE, OURS: _SAMPLERS[OURS]}

ROWS = [
    Row("condense-letter", _letter_halves, _SAMPLERS, _misclassified, 500, 2000),
    Row("condense-fashion", datasets.fashion, _AGAINST_SEARCHES, _error_of_either_task, 1, 1),
]
