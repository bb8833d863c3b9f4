"""Defaults against defaults. A peer counts if it predicts as well, however far from its optimum.

y goes on past the training rows, with the queries' labels.
"""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row
from cs233fast._registry import ESTIMATORS

N_FOLDS = 10
SMALL_FITS = (
    "KNeighborsClassifier", "LinearDiscriminantAnalysis", "LinearSVC", "LogisticRegression",
    "Perceptron", "RidgeClassifier", "SVC",
)  # fmt: skip


def _kind(package: str, name: str) -> Any:
    """Where a peer lacks an estimator, its users run scikit-learn's."""
    module = ESTIMATORS[name].sklearn
    warnings.simplefilter("ignore")  # the score shows what stopping early costs
    if package == "aoclda":
        import_module("aoclda.sklearn").skpatch(print_patched=False)
    elif package == "sklearnex":
        import_module(package).patch_sklearn(verbose=False)
    return getattr(import_module(package if package == OURS else f"sklearn.{module}"), name)


def _predictions(package: str, name: str, data: Split) -> Callable[[], Any]:
    kind, y = _kind(package, name), data.y[: data.X.shape[0]]

    def run() -> Any:
        (model := kind()).fit(data.X, y)
        return model.predict(data.queries)

    return run


def _test_error(data: Split, predicted: Any) -> float:
    return float(np.mean(predicted != data.y[data.X.shape[0] :]))


def _fold_scores(package: str, data: Split) -> Callable[[], Any]:
    kinds = [_kind(package, name) for name in SMALL_FITS]
    score = import_module("sklearn.model_selection").cross_val_score
    return lambda: [score(kind(), data.X, data.y, cv=N_FOLDS) for kind in kinds]


def _breast_cancer() -> Split:
    X, y = import_module("sklearn.datasets").load_breast_cancer(return_X_y=True)
    return Split((X - X.mean(axis=0)) / X.std(axis=0), y, X[:0])


def _contenders(task: Any, peers: tuple[str, ...], *arguments: str) -> dict[str, Contender]:
    packages = {OURS: OURS, "scikit-learn": "sklearn", "oneDAL": "sklearnex", "aoclda": "aoclda"}
    entrants = OURS, "scikit-learn", *peers
    return {name: partial(task, packages[name], *arguments) for name in entrants}


def _row(
    row: str,
    name: str,
    load: Callable[[], Split],
    ratios: tuple[float, float],
    peers: tuple[str, ...] = (),
    within: float = 0.01,
) -> Row:
    contenders = _contenders(_predictions, peers, name)
    return Row(f"default-{row}", load, contenders, _test_error, *ratios, within)


_text, _fashion = datasets.noisy_text, datasets.labelled_fashion
ROWS = [
    _row("perceptron-text", "Perceptron", _text, (3, 8)),
    # Its score moves by this much from one epoch to the next.
    _row("perceptron-fashion", "Perceptron", partial(_fashion, 20_000), (3, 10), within=0.03),
    _row("logistic-text", "LogisticRegression", _text, (3, 8), ("oneDAL",)),
    _row("logistic-fashion", "LogisticRegression", _fashion, (1.5, 5), ("oneDAL", "aoclda")),
    _row("linearsvc-text", "LinearSVC", _text, (3.5, 8)),
    Row(
        "default-small-fits",
        _breast_cancer,
        _contenders(_fold_scores, ("oneDAL",)),
        lambda _, scores: 1 - float(np.mean(scores)),
        2,
        5,
        0.01,
    ),
]
