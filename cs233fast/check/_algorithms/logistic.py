"""Logistic regression minimises the cross-entropy plus ``|w|^2 / (2 * C)``."""

import math
from typing import Any

import numpy as np

import cs233fast
from cs233fast.check._algorithms.inference import judge_logistic_summary
from cs233fast.check._engine.fast_paths import MODERATE, LargeFit, Path, Paths
from cs233fast.check._engine.findings import EARLY_STOP, Claim, Findings, Undecided
from cs233fast.check._engine.fit import Fit, by_class
from cs233fast.check._engine.linear import LinearModel, log_softmax
from cs233fast.check._engine.numerics import Array, encoded
from cs233fast.check._engine.objective import NEWTON, Loss, Objective
from cs233fast.check._engine.results import linear_model, numbers, parts
from cs233fast.check._engine.subject import HardInput, Subject, has_two_classes
from cs233fast.check._engine.trial import Trial

_NEAR_OPTIMUM = 1e-4  # of the objective


def _cross_entropy(rows: Array, penalties: Array, codes: Array, weights: Array) -> Objective:
    """A single output scores the second of two classes."""

    def loss(scores: Array) -> Loss:
        binary = scores.shape[1] == 1
        logs = log_softmax(by_class(scores))
        own, probabilities = codes[:, None] == np.arange(logs.shape[1]), np.exp(logs)
        value, w = -float(weights @ logs[own]), weights[:, None]
        derivatives = w * np.where(own, np.expm1(logs), probabilities)
        if binary:
            return Loss(value, derivatives[:, 1:], w * probabilities[:, :1] * probabilities[:, 1:])
        return Loss(value, derivatives, w * probabilities, np.sqrt(w) * probabilities)

    return Objective(rows, penalties, loss)


def _verify_logistic(fit: Fit) -> Findings:
    model = fit.model
    weights = fit.weights * fit.class_weights()
    C, l1_ratio = _penalty(fit.model)
    linear = LinearModel(fit, fit.signs)
    if model.fit_intercept and model.solver != "liblinear":
        rows = np.ones((fit.n_rows, fit.X.shape[1] + 1))  # centred, since the bias is free
        np.subtract(fit.X, fit.centre, out=rows[:, :-1])
        params = np.c_[linear.coef, linear.biases + linear.coef @ fit.centre]
        penalties = np.r_[np.full(len(fit.centre), 1 / C), 0]
    else:
        rows, params = linear.as_in_liblinear()
        penalties = np.full(rows.shape[1], 1 / C)
    yield linear.judge_predict()
    yield linear.judge_predict_proba()
    if math.isinf(C) and (by_class(rows @ params.T).argmax(axis=1) == fit.codes)[weights > 0].all():
        raise Undecided("it separates the classes, so without a penalty there is no optimum")
    objective = _cross_entropy(rows, (1 - l1_ratio) * penalties, fit.codes, weights)
    objective, loose = objective._replace(l1=l1_ratio * penalties), _NEAR_OPTIMUM
    if fit.is_scikit_learns and _meets_its_own_rule(fit, objective, params, weights):
        loose = objective.loose_tolerance(params)
    tight = min(max(model.tol ** (1 if l1_ratio else 2), 1e-8), 100 * _NEAR_OPTIMUM)
    yield NEWTON.within(objective.newton_gain(params), tight, loose, EARLY_STOP)
    yield from judge_logistic_summary(fit, linear)


def _penalty(model: Any) -> tuple[float, float]:
    """Return C and the L1 ratio."""
    scheme, n_classes = getattr(model, "multi_class", None), len(model.classes_)
    if (
        (model.solver == "liblinear" or scheme == "ovr")
        if n_classes > 2
        else scheme == "multinomial"
    ):
        raise Undecided("only a single softmax, or a sigmoid for two classes, is defined here")
    if not getattr(model, "refit", True):
        raise Undecided("without a refit, it is the mean of several models")
    chosen = hasattr(model, "C_")
    C = np.ravel(model.C_)[0] if chosen else model.C
    ratio = np.ravel(getattr(model, "l1_ratio_" if chosen else "l1_ratio", 0))[0]
    name = getattr(model, "penalty", "deprecated")
    ratio = {"l1": 1, "l2": 0}.get(name, ratio)
    return (math.inf, 0) if name in (None, "none") else (float(C), float(ratio or 0))


def _meets_its_own_rule(fit: Fit, objective: Objective, params: Array, weights: Array) -> bool:
    """scikit-learn stops at a small gradient or a small step, which can be a little further out."""
    if fit.model.solver in ("sag", "saga", "liblinear"):
        return not fit.hit_max_iter
    derivatives = objective.loss(objective.rows @ params.T).derivatives
    gradient = derivatives.T @ fit.X + (objective.penalties * params)[:, :-1]
    return bool(np.abs(gradient).max() <= 2 * fit.model.tol * weights.sum())


def _judge_coefficients(trial: Trial, X: Array, y: Array, C: float) -> Findings:
    shape = np.shape(trial.expected[0])[::-1]
    found, best = linear_model(trial.actual, *shape), linear_model(trial.expected, *shape)
    if len(best) > 1 and abs(_biases(trial).mean()) > 1e-3:
        yield Claim("the coefficients are the reference's").up_to("a constant added to every bias")
    yield _objective(trial, X, y, C).judge(found, best, 1e-6, 10 * _NEAR_OPTIMUM)


def _objective(trial: Trial, X: Array, y: Array, C: float) -> Objective:
    rows, penalties = np.c_[X, np.ones(len(X))], np.r_[np.full(X.shape[1], 1 / C), 0]
    return _cross_entropy(rows, penalties, encoded(y), np.ones(len(X)))


def _biases(trial: Trial) -> Array:
    return numbers(parts(trial.actual, "weights", "biases")[1], "biases", None)


def logistic_regression(X: Array, y: Array, C: float) -> Any:
    model = cs233fast.LogisticRegression(C=C, tol=1e-7).fit(X, y)
    return model.coef_, model.intercept_


def fast_paths() -> Paths:
    yield Path("logistic_regression", "", logistic_regression, MODERATE)
    for variant, shape, n_classes in (("float32 products", (3000, 100), 5), ("wide", (60, 400), 3)):
        model = cs233fast.LogisticRegression()
        yield LargeFit("logistic_regression", variant, model, shape, n_classes)
    for n_classes in (2, 4):
        model = cs233fast.LogisticRegression(C=0.1, l1_ratio=1)
        yield LargeFit(
            "logistic_regression", f"L1, {n_classes} classes", model, (1500, 60), n_classes
        )


_MULTICLASS = HardInput(
    "more than two classes",
    "It returns one row of weights, which separates only two. More need a row for each class, and "
    "the softmax.",
    lambda trial, **_: len(_biases(trial)) == 1 < len(trial.expected[1]),
)
SUBJECTS = [
    Subject("softmax", columns=(2, 8)),
    Subject(
        "logistic_regression",
        _judge_coefficients,
        rows=(6, 16),
        columns=(1, 3),
        least_rows=2,
        precondition=has_two_classes,
        hard_input=_MULTICLASS,
        objective=_objective,
    ),
]
DEFINITIONS = {"LogisticRegression": _verify_logistic, "LogisticRegressionCV": _verify_logistic}
