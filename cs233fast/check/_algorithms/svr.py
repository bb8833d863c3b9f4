"""A support vector regression is optimal when its errors meet the KKT conditions."""

from functools import partial
from typing import Any

import numpy as np

import cs233fast
from cs233fast.check._algorithms.kernels import Kernel, gram_matrix, settings_for
from cs233fast.check._algorithms.svm import (
    ANOTHER_OPTIMUM,
    BOUNDS,
    KKT,
    hinge_objective,
    judge_hinges,
)
from cs233fast.check._engine.fast_paths import MODERATE, LargeFit, Path, Paths
from cs233fast.check._engine.findings import EARLY_STOP, Claim, Findings, Undecided
from cs233fast.check._engine.fit import PREDICT, Fit
from cs233fast.check._engine.linear import LinearModel, linear_scores
from cs233fast.check._engine.numerics import EPSILON, Array, relative
from cs233fast.check._engine.objective import Objective
from cs233fast.check._engine.results import arrays, indices, linear_model
from cs233fast.check._engine.subject import Subject
from cs233fast.check._engine.trial import Trial

_NEAR_TUBE = 1e-2  # of the targets' range, if that is less than 1


def _judge_dual(
    beta: Array,
    bounds: Array,
    errors: Array,
    epsilon: float,
    tol: float,
    unit: float,
    near: float = 0,
) -> Findings:
    """An error is the target less the score. Multipliers a share `near` from a bound are at it."""
    size, counted = np.abs(beta).max(initial=0), (bounds > 0) | (beta != 0)
    yield BOUNDS.within(relative((np.abs(beta) - bounds).clip(0), size), 4 * EPSILON)
    yield Claim("the multipliers add up to 0").within(
        relative(beta.sum(), np.abs(beta).sum()), 1e-8
    )
    room, violations = bounds * (1 - 4 * EPSILON) - near * size, []
    for signed, error in ((beta, errors), (-beta, -errors)):
        kink = np.where(signed >= -near * size, epsilon, -epsilon)
        violations.append(np.where(counted & (signed < room), error - kink, 0).max())
    tight = max(tol / unit, 1e-6)
    yield KKT.within(max(violations) / unit, tight, max(_NEAR_TUBE, 2 * tight), EARLY_STOP)


def _verify_svr(fit: Fit) -> Findings:
    model, y, every = fit.model, fit.y[:, 0].astype(np.float64), np.arange(fit.n_rows)
    fit.require_size(model.shape_fit_[0])
    support = indices(model.support_, "support_", fit.n_rows, None)
    if fit.is_scikit_learns:  # it numbers only the rows that have weight
        support = np.flatnonzero(fit.weights)[support]
    dual, bias = fit.attribute("dual_coef_", 1, len(support)).T, fit.attribute("intercept_", 1)
    if model.kernel == "linear":
        coef, centred = fit.attribute("coef_", 1, fit.X.shape[1]), fit.X[support] - fit.centre
        size = np.abs(dual).sum() * np.abs(centred).max(axis=0, initial=0)
        size += 1e-6 * np.abs(dual[:, 0]) @ np.abs(fit.X[support]) * fit.is_scikit_learns
        claim = Claim("coef_ is the weighted sum of the support vectors")
        yield claim.within(relative(dual[:, 0] @ centred - coef[0], size), 1e-8)
        scores, sizes = linear_scores(fit.X, coef, bias)
    else:
        scores, sizes = Kernel(fit).sums(every, support, dual)
        scores, sizes = scores + bias, sizes + np.abs(bias)
    rounding, unit = 4 * EPSILON * sizes.max(), min(np.ptp(y) or 1, 1)
    if rounding > _NEAR_TUBE * unit:
        raise Undecided("the scores are sums that cancel to less than their rounding")
    beta = np.bincount(support, dual[:, 0], fit.n_rows)
    bounds = np.where(fit.weights > 0, fit.weights * model.C, 0)
    yield from _judge_dual(
        beta, bounds, y - scores[:, 0], model.epsilon, model.tol + rounding, unit
    )
    errors = fit.output("predict", 1) - scores[fit.sample]
    yield PREDICT.within(relative(errors, sizes.max()), 1e-4 if fit.single else 1e-8)


def _as_hinges(rows: Array, y: Array, bounds: Array, epsilon: float) -> tuple[Array, Array, Array]:
    """Each row has one hinge above its target, and one below."""
    return np.vstack([rows, -rows]), np.tile(bounds, 2), np.r_[y, -y] - epsilon


def _verify_linear_svr(fit: Fit) -> Findings:
    model, y = fit.model, fit.y.astype(np.float64)
    linear = LinearModel(fit, y)
    rows, (w,) = linear.as_in_liblinear()
    hinges = _as_hinges(rows, y[:, 0], model.C * fit.weights, model.epsilon)
    yield judge_hinges(fit, *hinges, w, model.loss.startswith("squared"))
    scores, sizes = linear.scores(fit.sample)
    errors = fit.output("predict", 1) - scores
    yield PREDICT.within(relative(errors, sizes.max()), 1e-4 if fit.single else 1e-8)


def _judge_multipliers(trial: Trial, X: Array, y: Array, kernel: Any, C: float) -> Findings:
    beta, bias = arrays(trial.actual, weights=y.shape, bias=())
    gram, best = gram_matrix(kernel, X), np.array(trial.expected[0])
    epsilon, bounds = trial.options.get("epsilon", 0.1), np.full(len(X), C)
    yield from _judge_dual(beta, bounds, y - gram @ beta - bias, epsilon, 0, 1, near=1e-4)
    claim = Claim("the scores, less the bias, are the reference's")
    yield claim.within(relative(gram @ (beta - best)), 1e-4, 0.3, EARLY_STOP)
    if relative(beta - best, C) > 0.1 or abs(bias - trial.expected[1]) > 0.1:
        yield claim.up_to(ANOTHER_OPTIMUM)


def _primal_objective(trial: Trial, X: Array, y: Array, C: float) -> Objective:
    hinges = _as_hinges(
        np.c_[X, np.ones(len(X))], y, np.full(len(X), C), trial.options.get("epsilon", 0)
    )
    return hinge_objective(*hinges, trial.options.get("loss", "").startswith("squared"))


def _judge_primal(trial: Trial, X: Array, y: Array, C: float) -> Findings:
    found, best = (linear_model(each, X.shape[1]) for each in (trial.actual, trial.expected))
    yield _primal_objective(trial, X, y, C).judge(found, best, 1e-5, 1e-3)


def svr(X: Array, y: Array, kernel: Any, C: float) -> Any:
    model = cs233fast.SVR(C=C, tol=1e-8, **settings_for(kernel)).fit(X, y)
    return np.bincount(model.support_, model.dual_coef_[0], len(X)), model.intercept_[0]


def linear_svr(X: Array, y: Array, C: float, **options: Any) -> Any:
    model = cs233fast.LinearSVR(C=C, tol=1e-10, max_iter=10**6, **options).fit(X, y)
    return model.coef_, model.intercept_


def fast_paths() -> Paths:
    yield Path("svr", "", svr, MODERATE, allowed=(ANOTHER_OPTIMUM,))
    for kernel in ("rbf", "linear"):
        yield LargeFit("svr", kernel, cs233fast.SVR(kernel=kernel), (2000, 20))
    for loss in ("epsilon_insensitive", "squared_epsilon_insensitive"):
        yield Path("linear_svr", loss, linear_svr, MODERATE, options={"loss": loss}, n_cases=10)
        yield LargeFit("linear_svr", loss, cs233fast.LinearSVR(loss=loss), (2000, 30))


_subject = partial(Subject, labels="values", rows=(4, 12), columns=(1, 4), least_rows=2)
SUBJECTS = [
    _subject("svr", _judge_multipliers),
    _subject("linear_svr", _judge_primal, objective=_primal_objective),
]
DEFINITIONS = {"LinearSVR": _verify_linear_svr, "SVR": _verify_svr}
