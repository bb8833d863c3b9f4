"""Support vector machines. Any optimum will do."""

from typing import Any

import numpy as np

from cs233fast.check._definitions.svm import NEAR_OPTIMUM, hinge_objective, judge_dual
from cs233fast.check._findings import (
    EARLY_STOP,
    Array,
    Findings,
    freedom,
    measured,
    numbers,
    parts,
    relative,
)
from cs233fast.check._subjects.subject import Subject, Trial, has_two_classes

_SCORES = "the scores, less the bias, are the reference's"
ANOTHER_OPTIMUM = "another of several optima"


def _judge_dual(trial: Trial, X: Array, y: Array, kernel: Any, C: float) -> Findings:
    alphas, bias = parts(trial.actual, "multipliers", "bias")
    alphas, bias = numbers(alphas, "multipliers", len(X)), numbers(bias, "bias")
    gram = np.array([[kernel(a, b) for b in X] for a in X])
    limits = C * np.asarray(trial.options.get("sample_weight", np.ones(len(X))), np.float64)
    scores, expected = gram @ (y * alphas), np.array(trial.expected[0])
    yield from judge_dual(y, alphas, limits, y * (scores + bias), 0, dust=1e-4)
    deviation = relative(scores - gram @ (y * expected), 1)
    yield measured(_SCORES, deviation, 1e-4, 0.3, EARLY_STOP)
    differ = (
        relative(alphas - expected, expected.max()) > 0.1 or abs(bias - trial.expected[1]) > 0.1
    )
    if differ:
        yield freedom(_SCORES, ANOTHER_OPTIMUM)


def _judge_primal(trial: Trial, X: Array, y: Array, C: float) -> Findings:
    w, b = parts(trial.actual, "weights", "bias")
    found = np.append(numbers(w, "weights", X.shape[1]), numbers(b, "bias"))
    expected = np.append(*trial.expected)
    if (deviation := relative(found - expected, 1)) <= 1e-5:
        yield measured("the plane is the reference's", deviation, 1e-5)
        return
    squared = trial.options.get("loss") != "hinge"
    objective = hinge_objective(np.c_[X, np.ones(len(X))], y, np.full(len(X), C), squared)
    excess = objective.value(found[None]) / objective.value(expected[None]) - 1
    yield measured("the objective is the least", excess, -1, NEAR_OPTIMUM, EARLY_STOP)


_SHAPE: dict[str, Any] = {"labels": "signs", "rows": (4, 12), "columns": (1, 4), "least_rows": 2}
SUBJECTS = [
    Subject("svm", _judge_dual, condition=has_two_classes, **_SHAPE),
    Subject("linear_svm", _judge_primal, condition=has_two_classes, **_SHAPE),
]
