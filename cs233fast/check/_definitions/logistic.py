"""Logistic regression minimises the cross-entropy plus ``|w|^2 / (2 * C)``."""

import math
from typing import Any

import numpy as np

from cs233fast.check._definitions.data import (
    Data,
    by_class,
    is_scikit_learns,
    middle,
    plane_scores,
    precision,
    predicts_by_planes,
    ran_out,
    read_planes,
)
from cs233fast.check._definitions.descent import NEWTON, Loss, Objective
from cs233fast.check._findings import (
    EARLY_STOP,
    Array,
    Finding,
    Findings,
    Undecided,
    measured,
    numbers,
)

NEAR_OPTIMUM = 1e-4  # of the objective


def cross_entropy(rows: Array, penalties: Array, codes: Array, weights: Array) -> Objective:
    """A single plane scores the second of two classes."""

    def loss(scores: Array) -> Loss:
        binary = scores.shape[1] == 1
        logs = _log_softmax(by_class(scores))
        own, chances = codes[:, None] == np.arange(logs.shape[1]), np.exp(logs)
        value, w = -float(weights @ logs[own]), weights[:, None]
        slopes = w * np.where(own, np.expm1(logs), chances)
        if binary:
            return Loss(value, slopes[:, 1:], w * chances[:, :1] * chances[:, 1:])
        return Loss(value, slopes, w * chances, np.sqrt(w) * chances)

    return Objective(rows, penalties, loss)


def _log_softmax(scores: Array) -> Array:
    """SciPy's rounds a loss below 1e-16 to zero, and on separable rows that is all there is."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    others = np.exp(np.sort(shifted, axis=1)[:, :-1]).sum(axis=1, keepdims=True)
    return np.asarray(shifted - np.log1p(others))


def with_free_bias(X: Array, C: float, coef: Array, biases: Array) -> tuple[Array, Array, Array]:
    """Return rows, penalties and planes about a point among the rows, with the bias last."""
    centre = middle(X)
    rows = np.ones((len(X), X.shape[1] + 1))
    np.subtract(X, centre, out=rows[:, :-1])
    return rows, np.r_[np.full(len(centre), 1 / C), 0], np.c_[coef, biases + coef @ centre]


def judge_probabilities(model: Any, data: Data, coef: Array, biases: Array) -> Finding:
    rows = data.sample()
    scores, sizes = plane_scores(data.X[rows], coef, biases)
    expected = np.exp(_log_softmax(by_class(scores)))
    answer = data.ask(model, "predict_proba", data.points[rows])
    errors = np.abs(numbers(answer, "predict_proba", *expected.shape) - expected)
    rounding = 16 * precision(model.coef_) * (1 + sizes[sizes < 1e299].max(initial=0))
    return measured("predict_proba is the softmax of the scores", errors.max() - rounding)


def verify_logistic(model: Any, data: Data) -> Findings:
    codes, C, n_classes = data.codes(model.classes_), _effective_c(model), len(model.classes_)
    coef, biases = read_planes(model, data, 1 if n_classes == 2 else n_classes)
    weights = data.weights * data.class_weights(model)[codes]
    if model.fit_intercept and model.solver != "liblinear":
        rows, penalties, planes = with_free_bias(data.X, C, coef, biases)
    else:
        unit = model.intercept_scaling if model.fit_intercept else 1
        rows, planes = np.c_[data.X, np.full(len(codes), unit)], np.c_[coef, biases / unit]
        penalties = np.full(rows.shape[1], 1 / C)
        rows[:, -1] *= model.fit_intercept
    yield predicts_by_planes(model, data, coef, biases)
    yield judge_probabilities(model, data, coef, biases)
    objective = cross_entropy(rows, penalties, codes, weights)
    if math.isinf(C) and _separates(rows @ planes.T, codes, weights):
        raise Undecided("it separates the classes, so without a penalty there is no optimum")
    loose = NEAR_OPTIMUM
    if is_scikit_learns(model) and _meets_its_own_rule(model, data, objective, planes, weights):
        loose = objective.share_of_a_loose_stop(planes)
    tight = min(max(model.tol**2, 1e-8), 100 * NEAR_OPTIMUM)
    yield measured(NEWTON, objective.removable_share(planes), tight, loose, EARLY_STOP)


def _effective_c(model: Any) -> float:
    penalty = getattr(model, "penalty", "l2")
    if penalty in ("l1", "elasticnet") or (penalty == "deprecated" and vars(model).get("l1_ratio")):
        raise Undecided("only the L2 penalty, or none, is defined here")
    one_vs_rest = model.solver == "liblinear" or getattr(model, "multi_class", None) == "ovr"
    if not hasattr(model, "C") or (one_vs_rest and len(model.classes_) > 2):
        raise Undecided("only a single softmax with a given C is defined here")
    return math.inf if penalty in (None, "none") else float(model.C)


def _separates(scores: Array, codes: Array, weights: Array) -> bool:
    return bool((by_class(scores).argmax(axis=1) == codes)[weights > 0].all())


def _meets_its_own_rule(
    model: Any, data: Data, objective: Objective, planes: Array, weights: Array
) -> bool:
    """scikit-learn stops at a small gradient or a small step, which can be a little further out."""
    if model.solver in ("sag", "saga", "liblinear"):
        return not ran_out(model)
    slopes = objective.loss(objective.rows @ planes.T).slopes
    gradient = slopes.T @ data.X + (objective.penalties * planes)[:, :-1]
    return bool(np.abs(gradient).max() <= 2 * model.tol * weights.sum())
