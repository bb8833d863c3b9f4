"""Logistic regression minimises the cross-entropy plus ``|w|^2 / (2 * C)``."""

import math
from typing import Any

import numpy as np

import cs233fast
from cs233fast.check._engine.convergence import judge_descent, read_linear
from cs233fast.check._engine.data import (
    Data,
    by_class,
    is_scikit_learns,
    linear_scores,
    precision,
    predicts_linearly,
    ran_out,
    read_coefficients,
    with_intercept_column,
)
from cs233fast.check._engine.fast_paths import MODERATE, LargeFit, Path, Paths
from cs233fast.check._engine.findings import (
    EARLY_STOP,
    Array,
    Finding,
    Findings,
    Undecided,
    close,
    freedom,
    measured,
)
from cs233fast.check._engine.objective import NEWTON, Loss, Objective, judge_optimum
from cs233fast.check._engine.results import linear_model, numbers, parts
from cs233fast.check._engine.subject import Subject, Trial, encoded, has_two_classes

_NEAR_OPTIMUM = 1e-4  # of the objective


def _cross_entropy(rows: Array, penalties: Array, codes: Array, weights: Array) -> Objective:
    """A single output scores the second of two classes."""

    def loss(scores: Array) -> Loss:
        binary = scores.shape[1] == 1
        logs = _log_softmax(by_class(scores))
        own, probabilities = codes[:, None] == np.arange(logs.shape[1]), np.exp(logs)
        value, w = -float(weights @ logs[own]), weights[:, None]
        slopes = w * np.where(own, np.expm1(logs), probabilities)
        if binary:
            return Loss(value, slopes[:, 1:], w * probabilities[:, :1] * probabilities[:, 1:])
        return Loss(value, slopes, w * probabilities, np.sqrt(w) * probabilities)

    return Objective(rows, penalties, loss)


def _log_softmax(scores: Array) -> Array:
    """SciPy's rounds a loss below 1e-16 to zero, and on separable rows that is all there is."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    others = np.exp(np.sort(shifted, axis=1)[:, :-1]).sum(axis=1, keepdims=True)
    return np.asarray(shifted - np.log1p(others))


def judge_probabilities(model: Any, data: Data, coef: Array, biases: Array) -> Finding:
    rows = data.sample()
    scores, sizes = linear_scores(data.X[rows], coef, biases)
    expected = np.exp(_log_softmax(by_class(scores)))
    errors = np.abs(data.output(model, "predict_proba", rows, expected.shape[1]) - expected)
    rounding = 16 * precision(model.coef_) * (1 + sizes[sizes < 1e299].max(initial=0))
    return measured("predict_proba is the softmax of the scores", errors.max() - rounding)


def _verify_logistic(model: Any, data: Data) -> Findings:
    codes, C, n_classes = data.codes(model.classes_), _effective_c(model), len(model.classes_)
    coef, biases = read_coefficients(model, data, 1 if n_classes == 2 else n_classes)
    weights = data.weights * data.class_weights(model)[codes]
    if model.fit_intercept and model.solver != "liblinear":
        rows = np.ones((data.n_rows, data.X.shape[1] + 1))  # centred, since the bias is free
        np.subtract(data.X, data.centre, out=rows[:, :-1])
        params = np.c_[coef, biases + coef @ data.centre]
        penalties = np.r_[np.full(len(data.centre), 1 / C), 0]
    else:
        rows, params = with_intercept_column(model, data.X, coef, biases)
        penalties = np.full(rows.shape[1], 1 / C)
    yield predicts_linearly(model, data, coef, biases)
    yield judge_probabilities(model, data, coef, biases)
    objective = _cross_entropy(rows, penalties, codes, weights)
    if math.isinf(C) and _separates(rows @ params.T, codes, weights):
        raise Undecided("it separates the classes, so without a penalty there is no optimum")
    loose = _NEAR_OPTIMUM
    if is_scikit_learns(model) and _meets_its_own_rule(model, data, objective, params, weights):
        loose = objective.loose_tolerance(params)
    tight = min(max(model.tol**2, 1e-8), 100 * _NEAR_OPTIMUM)
    yield measured(NEWTON, objective.newton_gain(params), tight, loose, EARLY_STOP)


def _effective_c(model: Any) -> float:
    penalty = getattr(model, "penalty", "l2")
    if penalty in ("l1", "elasticnet") or (penalty == "deprecated" and vars(model).get("l1_ratio")):
        raise Undecided("only the L2 penalty, or none, is defined here")
    is_ovr = model.solver == "liblinear" or getattr(model, "multi_class", None) == "ovr"
    if not hasattr(model, "C") or (is_ovr and len(model.classes_) > 2):
        raise Undecided("only a single softmax with a given C is defined here")
    return math.inf if penalty in (None, "none") else float(model.C)


def _separates(scores: Array, codes: Array, weights: Array) -> bool:
    return bool((by_class(scores).argmax(axis=1) == codes)[weights > 0].all())


def _meets_its_own_rule(
    model: Any, data: Data, objective: Objective, params: Array, weights: Array
) -> bool:
    """scikit-learn stops at a small gradient or a small step, which can be a little further out."""
    if model.solver in ("sag", "saga", "liblinear"):
        return not ran_out(model)
    slopes = objective.loss(objective.rows @ params.T).slopes
    gradient = slopes.T @ data.X + (objective.penalties * params)[:, :-1]
    return bool(np.abs(gradient).max() <= 2 * model.tol * weights.sum())


def _judge_softmax(trial: Trial, scores: Array) -> Findings:
    actual = numbers(trial.actual, "the result", len(scores))
    yield close("the probabilities are the reference's", actual, trial.expected)


def _judge_coefficients(trial: Trial, X: Array, y: Array, C: float) -> Findings:
    claim, shape = "the coefficients are the reference's", np.shape(trial.expected[0])[::-1]
    if shape[1] > 1 and abs(linear_model(trial.actual, *shape)[:, -1].mean()) > 1e-3:
        yield freedom(claim, "a constant added to every bias")
    found, best = read_linear(trial.actual, *shape), read_linear(trial.expected, *shape)
    yield judge_optimum(claim, _objective(X, y, C), found, best, 1e-6, 10 * _NEAR_OPTIMUM)


def _objective(X: Array, y: Array, C: float) -> Objective:
    rows, penalties = np.c_[X, np.ones(len(X))], np.r_[np.full(X.shape[1], 1 / C), 0]
    return _cross_entropy(rows, penalties, encoded(y)[1], np.ones(len(X)))


def _converging(trial: Trial, X: Array, y: Array, C: float) -> Finding | None:
    return judge_descent(trial, _objective(X, y, C), X=X, y=y, C=C)


def _hazard(trial: Trial, **_: Any) -> str:
    n_outputs = len(numbers(parts(trial.actual, "weights", "biases")[1], "biases", None))
    return "more than two classes" if n_outputs == 1 < len(trial.expected[1]) else ""


def logistic_regression(X: Array, y: Array, C: float) -> Any:
    model = cs233fast.LogisticRegression(C=C, tol=1e-7).fit(X, y)
    return model.coef_, model.intercept_


def fast_paths() -> Paths:
    yield Path("logistic_regression", "", logistic_regression, MODERATE)
    for variant, shape, n_classes in (("float32 products", (3000, 100), 5), ("wide", (60, 400), 3)):
        model = cs233fast.LogisticRegression()
        yield LargeFit("logistic_regression", variant, model, shape, n_classes)


SUBJECTS = [
    Subject("softmax", _judge_softmax, columns=(2, 8)),
    Subject(
        "logistic_regression",
        _judge_coefficients,
        rows=(6, 16),
        columns=(1, 3),
        least_rows=2,
        condition=has_two_classes,
        hazard=_hazard,
        converging=_converging,
        takes_steps=True,
    ),
]
DEFINITIONS = {"LogisticRegression": _verify_logistic}
HARD_INPUTS = {
    "more than two classes": "It returns one row of weights, which separates only two. More need "
    "a row for each class, and the softmax.",
}
