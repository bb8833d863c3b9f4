"""The least-squares rows. The target is the class number."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row

KERNEL_ROWS = 4000
_MODULES = {
    OURS: "cs233fast",
    "scikit-learn": "sklearn.linear_model",
    "oneDAL": "sklearnex.linear_model",
    "aoclda": "aoclda.sklearn._linear_model",
}


def _fashion(dtype: type) -> Split:
    X, y, queries = datasets.fashion()
    return Split(X.astype(dtype), y.astype(dtype), queries)


def _coefficients(module: str, name: str, data: Split) -> Callable[[], Any]:
    model = getattr(import_module(module), name)
    return lambda: model().fit(data.X, data.y).coef_


def _coefficient_error(alpha: float, data: Split, coef: Any) -> float:
    centred = data.X - data.X.mean(axis=0, dtype=float)
    truth = np.linalg.solve(centred.T @ centred + alpha * np.eye(len(coef)), data.y @ centred)
    return float(np.linalg.norm(coef - truth) / np.linalg.norm(truth))


def _row(label: str, name: str, dtype: type) -> Row:
    contenders: dict[str, Contender] = {
        entrant: partial(_coefficients, module, name) for entrant, module in _MODULES.items()
    }
    error = partial(_coefficient_error, float(name == "Ridge"))
    return Row(label, partial(_fashion, dtype), contenders, error, 1, 2, 1e-9)


def _kernel_predictions(module: str, data: Split) -> Callable[[], Any]:
    model = partial(import_module(module).KernelRidge, kernel="rbf")
    return lambda: model().fit(data.X[:KERNEL_ROWS], data.y[:KERNEL_ROWS]).predict(data.queries)


def _kernel_error(data: Split, predictions: Any) -> float:
    return float(np.abs(predictions - _kernel_predictions("sklearn.kernel_ridge", data)()).max())


_KERNEL_CONTENDERS: dict[str, Contender] = {
    OURS: partial(_kernel_predictions, "cs233fast"),
    "scikit-learn": partial(_kernel_predictions, "sklearn.kernel_ridge"),
}
ROWS = [
    _row("least-squares-fashion", "LinearRegression", np.float64),
    _row("ridge-fashion", "Ridge", np.float64),
    _row("ridge-fashion32", "Ridge", np.float32),
    Row(
        "kernel-ridge", datasets.standardised_letter, _KERNEL_CONTENDERS, _kernel_error, 1, 2, 1e-9
    ),
]
