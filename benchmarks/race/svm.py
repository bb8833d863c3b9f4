"""The rows for support vector machines."""

import functools
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row

Load = Callable[[], Split]
_fashion = partial(datasets.fashion, 10_000, 2000)


def _predictions(module: str, data: Split, tol: float = 1e-3) -> Callable[[], Any]:
    model = partial(import_module(module).SVC, C=10, tol=tol)
    y = data.y.astype(data.X.dtype)  # as aoclda needs it
    return lambda: model().fit(data.X, y).predict(data.queries)


@functools.cache
def _optimal_predictions(load: Load) -> Any:
    return _predictions("sklearn.svm", load(), tol=1e-7)()


def _disagreement(load: Load, data: Split, predictions: Any) -> float:
    return float(np.mean(predictions != _optimal_predictions(load)))


def _kernel_row(name: str, load: Load, required: float, goal: float) -> Row:
    modules = {
        OURS: "cs233fast",
        "scikit-learn": "sklearn.svm",
        "oneDAL": "sklearnex.svm",
        "aoclda": "aoclda.sklearn._svm",
    }
    contenders: dict[str, Contender] = {
        entrant: partial(_predictions, module) for entrant, module in modules.items()
    }
    # At the default tol, a query or two on a boundary may fall either way.
    return Row(f"svc-{name}", load, contenders, partial(_disagreement, load), required, goal, 1e-3)


def _planes(module: str, loss: str, data: Split) -> Callable[[], Any]:
    model = partial(import_module(module).LinearSVC, loss=loss, random_state=0)
    warnings.filterwarnings("ignore", "Liblinear failed to converge")

    def run() -> Any:
        fitted = model().fit(data.X, data.y)
        return np.column_stack([fitted.coef_, fitted.intercept_])

    return run


def _log_objective(loss: str, data: Split, planes: Any) -> float:
    signs = np.where(data.y[:, np.newaxis] == np.arange(len(planes)), 1, -1)
    deficits = np.maximum(1 - signs * (data.X @ planes[:, :-1].T + planes[:, -1]), 0)
    losses = deficits if loss == "hinge" else np.square(deficits)
    return float(np.log(np.square(planes).sum() / 2 + losses.sum()))


def _linear_row(name: str, load: Load, loss: str) -> Row:
    contenders: dict[str, Contender] = {
        OURS: partial(_planes, "cs233fast", loss),
        "scikit-learn": partial(_planes, "sklearn.svm", loss),
    }
    return Row(f"linear-svc-{name}", load, contenders, partial(_log_objective, loss), 1, 5, 1e-6)


ROWS = [
    _kernel_row("letter", datasets.standardised_letter, 10, 25),
    _kernel_row("fashion", _fashion, 5, 12),
    _linear_row("letter", datasets.standardised_letter, "squared_hinge"),
    _linear_row("fashion", _fashion, "squared_hinge"),
    _linear_row("letter-hinge", datasets.standardised_letter, "hinge"),
    _linear_row("fashion-hinge", _fashion, "hinge"),
    _linear_row("text", datasets.text, "squared_hinge"),
    _linear_row("text-hinge", datasets.text, "hinge"),
]
