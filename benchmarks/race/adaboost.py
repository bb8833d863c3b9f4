"""The AdaBoost rows, on Gini stumps."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row


def _errors(module: str, n_rounds: int, data: Split) -> Callable[[], Any]:
    settings = {"criterion": "gini"} if module == "cs233fast" else {}
    model = partial(import_module(module).AdaBoostClassifier, n_estimators=n_rounds, **settings)
    return lambda: model().fit(data.X, data.y).estimator_errors_


def _mean_error(data: Split, errors: Any) -> float:
    return float(np.mean(errors))


def _row(name: str, load: Callable[[], Split], n_rounds: int) -> Row:
    contenders: dict[str, Contender] = {
        OURS: partial(_errors, "cs233fast", n_rounds),
        "scikit-learn": partial(_errors, "sklearn.ensemble", n_rounds),
    }
    return Row(f"adaboost-{name}", load, contenders, _mean_error, 50, 150, 1e-9)


ROWS = [
    _row("letter", datasets.letter_halves, 200),
    _row("fashion", partial(datasets.fashion, 10_000), 20),
]
