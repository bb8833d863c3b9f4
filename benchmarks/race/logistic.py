"""The logistic rows: ours with its defaults, and the peers at a tolerance that gets near it."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import log_softmax

from benchmarks._shared import sized
from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row


def _planes(module: str, solver: str | None, data: Split) -> Callable[[], Any]:
    settings = {"solver": solver, "tol": 1e-5, "max_iter": 3000} if solver else {}
    model = partial(import_module(module).LogisticRegression, **settings)
    warnings.simplefilter("ignore")  # the objective shows who has not converged

    def run() -> Any:
        (fitted := model()).fit(data.X, data.y)
        return np.column_stack([fitted.coef_, fitted.intercept_]).astype(float)

    return run


def _log_objective(data: Split, planes: Any) -> float:
    scores = data.X @ planes[:, :-1].T + planes[:, -1]
    scores = log_softmax(np.pad(scores, [(0, 0), (int(len(planes) == 1), 0)]), axis=1)
    loss = -scores[np.arange(len(scores)), data.y].sum()
    return float(np.log(loss + np.square(planes[:, :-1]).sum() / 2))


def _wide() -> Split:
    make = import_module("sklearn.datasets").make_classification
    X, y = make(sized(10_000), sized(2000), n_informative=100, n_classes=10, random_state=0)
    X = (5 * X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)
    return Split(X, y, X[:0])


def _row(name: str, load: Callable[[], Split], solver: str, required: float, goal: float) -> Row:
    contenders: dict[str, Contender] = {
        OURS: partial(_planes, "cs233fast", None),
        f"scikit-learn {solver}": partial(_planes, "sklearn.linear_model", solver),
        "scikit-learn newton-cg": partial(_planes, "sklearn.linear_model", "newton-cg"),
        "oneDAL": partial(_planes, "sklearnex.linear_model", "lbfgs"),
    }
    if "text" not in name:  # it takes no sparse rows
        contenders["aoclda"] = partial(_planes, "aoclda.sklearn._linear_model", "lbfgs")
    return Row(name, load, contenders, _log_objective, required, goal, 1e-5)


ROWS = [
    _row("logistic-fashion", partial(datasets.fashion, 10_000), "lbfgs", 4, 10),
    _row("logistic-letter", datasets.letter, "newton-cholesky", 12, 40),
    _row("logistic-text", datasets.text, "lbfgs", 1, 2),
    _row("logistic-text-halves", datasets.text_halves, "lbfgs", 1, 2),
    _row("wide-logistic", _wide, "lbfgs", 1.5, 5),
]
