"""Logistic regression and the softmax."""

from typing import Any

import numpy as np

from cs233fast.check._definitions.logistic import NEAR_OPTIMUM, cross_entropy, with_free_bias
from cs233fast.check._findings import (
    EARLY_STOP,
    Array,
    Finding,
    Findings,
    close,
    freedom,
    measured,
    numbers,
    parts,
    relative,
)
from cs233fast.check._subjects.convergence import judge_descent
from cs233fast.check._subjects.subject import Subject, Trial, encoded, has_two_classes

_COMMON_BIAS = "a constant added to every bias"


def _judge_softmax(trial: Trial, scores: Array) -> Findings:
    actual = numbers(trial.actual, "the result", len(scores))
    yield close("the probabilities are the reference's", actual, trial.expected)


def _judge_planes(trial: Trial, X: Array, y: Array, C: float) -> Findings:
    claim, (best, best_biases) = "the planes are the reference's", map(np.array, trial.expected)
    coef, biases = parts(trial.actual, "weights", "biases")
    coef, biases = numbers(coef, "weights", *best.shape), numbers(biases, "biases", len(best))
    if len(best) > 1:
        if abs(biases.mean()) > 1e-3:
            yield freedom(claim, _COMMON_BIAS)
        biases, best_biases = biases - biases.mean(), best_biases - best_biases.mean()
    if (deviation := relative(np.c_[coef - best, biases - best_biases], 1)) <= 1e-6:
        yield measured(claim, deviation, 1e-6)
        return
    rows, penalties, planes = with_free_bias(X, C, coef, biases)
    objective = cross_entropy(rows, penalties, encoded(y)[1], np.ones(len(X)))
    excess = (
        objective.value(planes) / objective.value(with_free_bias(X, C, best, best_biases)[2]) - 1
    )
    yield measured("the objective is the least", excess, -1, 10 * NEAR_OPTIMUM, EARLY_STOP)


def _converging(trial: Trial, X: Array, y: Array, C: float) -> Finding | None:
    rows, penalties = np.c_[X, np.ones(len(X))], np.r_[np.full(X.shape[1], 1 / C), 0]
    objective = cross_entropy(rows, penalties, encoded(y)[1], np.ones(len(X)))
    return judge_descent(trial, objective, X=X, y=y, C=C)


def _hazard(trial: Trial, **_: Any) -> str:
    n_planes = len(numbers(parts(trial.actual, "weights", "biases")[1], "biases", None))
    return "more than two classes" if n_planes == 1 < len(trial.expected[1]) else ""


SUBJECTS = [
    Subject("softmax", _judge_softmax, columns=(2, 8)),
    Subject(
        "logistic_regression",
        _judge_planes,
        rows=(6, 16),
        columns=(1, 3),
        least_rows=2,
        condition=has_two_classes,
        hazard=_hazard,
        converging=_converging,
        takes_steps=True,
    ),
]
