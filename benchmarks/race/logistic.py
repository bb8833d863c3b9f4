"""The logistic rows: ours with its defaults, and the peers at a tolerance that gets near it."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import log_softmax

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row


def _planes(module: str, solver: str | None, data: Split) -> Callable[[], Any]:
    settings = {"solver": solver, "tol": 1e-5, "max_iter": 3000} if solver else {}
    model = partial(import_module(module).LogisticRegression, **settings)
    warnings.simplefilter("ignore")  # the objective shows who has not converged

    def run() -> Any:
        fitted = model().fit(data.X, data.y)
        return np.column_stack([fitted.coef_, fitted.intercept_]).astype(float)

    return run


def _log_objective(data: Split, planes: Any) -> float:
    scores = data.X @ planes[:, :-1].T + planes[:, -1]
    scores = log_softmax(np.pad(scores, [(0, 0), (int(len(planes) == 1), 0)]), axis=1)
    loss = -scores[np.arange(len(scores)), data.y].sum()
    return float(np.log(loss + np.square(planes[:, :-1]).sum() / 2))


def _row(name: str, load: Callable[[], Split], solver: str, required: float, goal: float) -> Row:
    contenders: dict[str, Contender] = {
        OURS: partial(_planes, "cs233fast", None),
        f"scikit-learn {solver}": partial(_planes, "sklearn.linear_model", solver),
        "scikit-learn newton-cg": partial(_planes, "sklearn.linear_model", "newton-cg"),
        "oneDAL": partial(_planes, "sklearnex.linear_model", "lbfgs"),
    }
    return Row(f"logistic-{name}", load, contenders, _log_objective, required, goal, 1e-5)


ROWS = [
    _row("fashion", partial(datasets.fashion, 10_000), "lbfgs", 1.5, 5),
    _row("letter", datasets.letter, "newton-cholesky", 8, 40),
    _row("text", datasets.text, "lbfgs", 1, 2),
    _row("text-halves", datasets.text_halves, "lbfgs", 1, 2),
]
