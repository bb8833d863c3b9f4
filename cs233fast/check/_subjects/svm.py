"""Support vector machines. Any optimum will do."""

from typing import Any

import numpy as np

from cs233fast.check._definitions.svm import (
    BALANCE,
    BOUNDS,
    NEAR_OPTIMUM,
    hinge_objective,
    judge_dual,
)
from cs233fast.check._findings import (
    EARLY_STOP,
    Array,
    Finding,
    Findings,
    converging,
    freedom,
    measured,
    numbers,
    parts,
    relative,
)
from cs233fast.check._subjects.convergence import judge_descent
from cs233fast.check._subjects.subject import Subject, Trial, has_two_classes

_SCORES = "the scores, less the bias, are the reference's"
ANOTHER_OPTIMUM = "another of several optima"
_NEARLY_THERE = 0.1  # of the dual objective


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


def _dual_converging(trial: Trial, X: Array, y: Array, kernel: Any, C: float) -> Finding | None:
    """Its multipliers are feasible and nearly optimal, and its bias is no further off than they."""
    found = _judge_dual(trial, X, y, kernel, C)
    if any(each.verdict == "wrong" and each.claim in (BOUNDS, BALANCE) for each in found):
        return None
    alphas, bias = parts(trial.actual, "multipliers", "bias")
    signed, best = y * numbers(alphas, "multipliers", len(X)), y * np.array(trial.expected[0])
    gram = np.array([[kernel(a, b) for b in X] for a in X])
    reached, most = (y @ each - each @ gram @ each / 2 for each in (signed, best))
    bias_error = abs(numbers(bias, "bias") - trial.expected[1])
    if bias_error > 3 * np.abs(gram @ (signed - best)).max():
        return None
    left = 1 - reached / most
    return converging(left) if left <= _NEARLY_THERE else None


def _dual_hazard(trial: Trial, C: float, **_: Any) -> str:
    alphas = np.array(trial.expected[0])
    free = (alphas > 1e-6 * alphas.max()) & (alphas < (1 - 1e-6) * C)
    return "" if free.any() else "no support vector on the margin"


def _primal_converging(trial: Trial, X: Array, y: Array, C: float) -> Finding | None:
    objective = hinge_objective(np.c_[X, np.ones(len(X))], y, np.full(len(X), C), squared=True)
    return judge_descent(trial, objective, X=X, y=y, C=C)


_SHAPE: dict[str, Any] = {"labels": "signs", "rows": (4, 12), "columns": (1, 4), "least_rows": 2}
SUBJECTS = [
    Subject(
        "svm",
        _judge_dual,
        condition=has_two_classes,
        hazard=_dual_hazard,
        converging=_dual_converging,
        **_SHAPE,
    ),
    Subject(
        "linear_svm",
        _judge_primal,
        condition=has_two_classes,
        converging=_primal_converging,
        takes_steps=True,
        **_SHAPE,
    ),
]
