"""The LDA row."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row


def _planes(module: str, solver: str, data: Split) -> Callable[[], Any]:
    model = partial(import_module(module).LinearDiscriminantAnalysis, solver)

    def run() -> Any:
        fitted = model().fit(data.X, data.y)
        return fitted.coef_, fitted.intercept_

    return run


def _training_error(data: Split, planes: Any) -> float:
    return float(np.mean((data.X @ planes[0].T + planes[1]).argmax(axis=1) != data.y))


_CONTENDERS: dict[str, Contender] = {
    OURS: partial(_planes, "cs233fast", "svd"),
    "scikit-learn eigen": partial(_planes, "sklearn.discriminant_analysis", "eigen"),
    "scikit-learn lsqr": partial(_planes, "sklearn.discriminant_analysis", "lsqr"),
}
ROWS = [Row("lda-fashion", datasets.fashion, _CONTENDERS, _training_error, 5, 12, 1e-4)]
