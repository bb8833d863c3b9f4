"""The PCA row."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row

N_COMPONENTS = 50


def _variances(module: str, data: Split) -> Callable[[], Any]:
    model = partial(import_module(module).PCA, N_COMPONENTS)
    return lambda: model().fit(data.X).explained_variance_


def _relative_error(data: Split, variances: Any) -> float:
    truth = np.linalg.eigvalsh(np.cov(data.X.T, dtype=float))[::-1][:N_COMPONENTS]
    return float(np.abs(variances / truth - 1).max())


_CONTENDERS: dict[str, Contender] = {
    OURS: partial(_variances, "cs233fast"),
    "scikit-learn": partial(_variances, "sklearn.decomposition"),
    "oneDAL": partial(_variances, "sklearnex.decomposition"),
    "aoclda": partial(_variances, "aoclda.sklearn._pca"),
}
ROWS = [Row("pca-fashion", datasets.fashion, _CONTENDERS, _relative_error, 1.5, 3, 1e-7)]
