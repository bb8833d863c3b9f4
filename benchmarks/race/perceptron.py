"""The perceptron rows. In a fixed order there is one right answer, which each result is held to."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks._shared import sized
from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row

SONAR_EPOCHS = sized(275_227)  # the last is clean; scikit-learn would not stop there by itself
KERNEL_ROWS, KERNEL_EPOCHS = 2000, 100


def _fit(
    module: str, n_epochs: int, n_jobs: int | None, intercept: bool, data: Split
) -> Callable[[], Any]:
    settings = {"max_iter": n_epochs, "tol": None, "shuffle": False, "n_jobs": n_jobs}
    model = partial(import_module(module).Perceptron, fit_intercept=intercept, **settings)
    warnings.filterwarnings("ignore", "The perceptron did not converge")
    return lambda: model().fit(data.X, data.y).coef_


def _weight_error(n_epochs: int, intercept: bool, data: Split, coef: Any) -> float:
    """Return the distance from the weights that float64 gives, over their length."""
    in_float64 = data._replace(X=data.X.astype(float))
    exact = _fit("sklearn.linear_model", n_epochs, -1, intercept, in_float64)()
    return float(np.linalg.norm(coef - exact) / np.linalg.norm(exact))


def _row(
    name: str,
    load: Callable[[], Split],
    n_epochs: int,
    required: float,
    goal: float,
    intercept: bool = True,
) -> Row:
    contenders: dict[str, Contender] = {
        OURS: partial(_fit, "cs233fast", n_epochs, None, intercept),
        "scikit-learn n_jobs=-1": partial(_fit, "sklearn.linear_model", n_epochs, -1, intercept),
    }
    error = partial(_weight_error, n_epochs, intercept)
    return Row(f"perceptron-{name}", load, contenders, error, required, goal)


def _letter_halves() -> Split:
    X, y, queries = datasets.letter_halves()
    return Split(X[:KERNEL_ROWS] - 7, y[:KERNEL_ROWS], queries - 7)


def _kernel_scores(data: Split) -> Callable[[], Any]:
    settings = {"degree": 3, "gamma": 1, "max_iter": KERNEL_EPOCHS, "shuffle": False}
    model = partial(import_module("cs233fast").KernelPerceptron, "poly", **settings)
    warnings.filterwarnings("ignore", "The perceptron did not converge")
    return lambda: model().fit(data.X, data.y).decision_function(data.queries)


def _mapped_scores(data: Split) -> Callable[[], Any]:
    """No peer has a kernel perceptron, so this one takes the map, made before the clock starts."""
    feature_map = import_module("cs233fast").polynomial_features
    X, queries = feature_map(data.X, 3), feature_map(data.queries, 3)
    settings = {"max_iter": KERNEL_EPOCHS, "tol": None, "shuffle": False}
    model = partial(import_module("sklearn.linear_model").Perceptron, **settings)
    return lambda: model().fit(X, data.y).decision_function(queries)


def _disagreement(data: Split, scores: Any) -> float:
    return float(np.mean((scores > 0) != (_mapped_scores(data)() > 0)))


ROWS = [
    _row("fashion", datasets.fashion, 10, 8, 20),
    _row("sonar", datasets.sonar, SONAR_EPOCHS, 1, 5),
    # On sparse rows scikit-learn's intercept learns a hundred times slower.
    _row("text", datasets.text, 10, 1, 5, intercept=False),
    Row(
        "perceptron-kernel",
        _letter_halves,
        {OURS: _kernel_scores, "scikit-learn on the map": _mapped_scores},
        _disagreement,
        1,
        5,
    ),
]
