"""A least-squares fit is optimal when no change of weights would move its fitted values."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.optimize import nnls

from cs233fast.check._definitions.data import (
    Data,
    is_scikit_learns,
    middle,
    one_vs_rest,
    plane_scores,
    precision,
    predicts_by_planes,
    read_planes,
)
from cs233fast.check._definitions.pairwise import Kernel
from cs233fast.check._findings import (
    EARLY_STOP,
    EPSILON,
    ROUNDING,
    Array,
    Finding,
    Findings,
    Undecided,
    measured,
    numbers,
    relative,
)

OPTIMAL = "the residuals leave nothing for the columns to fit"
_ITERATIVE = ("lsqr", "sparse_cg", "sag", "saga", "lbfgs")


def verify_regression(model: Any, data: Data) -> Findings:
    targets = data.y.astype(np.float64)
    coef, biases = read_planes(model, data, targets.shape[1])
    yield _judge_fit(model, data, targets, data.weights, coef, biases)
    rows = data.sample()
    expected, sizes = plane_scores(data.X[rows], coef, biases)
    yield _judge_predictions(model, data, rows, expected, sizes)


def verify_ridge_classifier(model: Any, data: Data) -> Findings:
    if data.y.shape[1] > 1 or len(model.classes_) < 2:
        raise Undecided("only one output, of two classes or more, is defined here")
    codes = data.codes(model.classes_)
    targets = one_vs_rest(codes, len(model.classes_))
    coef, biases = read_planes(model, data, targets.shape[1])
    weights = data.weights * data.class_weights(model, weighted=not is_scikit_learns(model))[codes]
    yield _judge_fit(model, data, targets, weights, coef, biases)
    yield predicts_by_planes(model, data, coef, biases)


def verify_kernel_ridge(model: Any, data: Data) -> Findings:
    data.require_size(len(model.dual_coef_))
    targets, weights = data.y.astype(np.float64), data.weights[:, None]
    dual = numbers(model.dual_coef_, "dual_coef_", *targets.shape)
    every = np.arange(data.n_rows)
    fitted, sizes = Kernel(model, data, on_pairs=True).sums(every, every, dual)
    errors = np.abs(weights * (targets - fitted) - np.asarray(model.alpha) * dual)
    rounding, size = 1e3 * EPSILON * weights * sizes, np.abs(weights * targets).max(axis=0)
    if relative(rounding, size) > 0.1:
        raise Undecided("the fitted values are sums that cancel to less than their rounding")
    claim = "dual_coef_ solves (K + alpha) c = y"
    finding = measured(claim, relative((errors - rounding).clip(0), size), *_limits(data))
    if finding.verdict == "wrong" and not np.all(model.alpha):
        raise Undecided("without a ridge, the system may have no solution")
    yield finding
    rows = data.sample()
    yield _judge_predictions(model, data, rows, fitted[rows], sizes[rows])


def _limits(data: Data) -> tuple[float, float]:
    return (1e-4, 1e-2) if data.single else (1e-8, 1e-4)


def _judge_fit(
    model: Any, data: Data, targets: Array, weights: Array, coef: Array, biases: Array
) -> Finding:
    """Fit the residuals, with each column in its own units, and see how far that moves the fit."""
    X, root = data.X, np.sqrt(weights)[:, None]
    if getattr(model, "positive", False) and (coef < 0).any():
        return Finding("wrong", OPTIMAL, "a coefficient is negative, despite positive=True")
    fitted, sizes = plane_scores(X, coef, biases)
    alphas = np.broadcast_to(getattr(model, "alpha", 0.0), len(coef))
    exact = not alphas.any() and (root * (np.abs(targets - fitted) - 1e-8 * sizes) <= 0).all()
    hidden = not exact and _outliers_hide_a_direction(X[weights > 0], model.fit_intercept)
    residuals, columns = root * (targets - fitted), X - data.centre * model.fit_intercept
    level = np.average(residuals / root.clip(1e-300), 0, weights) * model.fit_intercept
    columns -= np.average(columns, 0, weights) * model.fit_intercept
    columns *= root
    blur = EPSILON * np.sqrt(np.einsum("i,ij,ij->j", weights, X, X))  # the columns' own rounding
    moves = np.empty(len(coef))
    for alpha in np.unique(alphas):
        each = alphas == alpha
        rest = (residuals - root * level)[:, each]
        moves[each] = _moves(columns, blur, rest, coef[each], alpha, model.positive)
    moves = np.hypot(moves, np.abs(level if model.fit_intercept else biases) * np.linalg.norm(root))
    moves -= 8 * EPSILON * np.linalg.norm(root * sizes, axis=0)
    spread = targets - np.average(targets, 0, weights) * model.fit_intercept
    size = np.linalg.norm(
        root * (np.abs(spread) + precision(model.coef_) * np.abs(targets) * 1e4), axis=0
    )
    (tight, loose), why = _limits(data), ROUNDING
    solver = getattr(model, "solver_", None)
    if solver in _ITERATIVE or (solver is None and scipy.sparse.issparse(data.given)):
        loose, why = 3e-2, EARLY_STOP
    finding = measured(OPTIMAL, relative(moves.clip(0), size), tight, loose, why)
    if hidden and finding.verdict != "wrong":
        return Finding("inconclusive", OPTIMAL, "a few huge rows hide the others in their rounding")
    return finding


def _outliers_hide_a_direction(rows: Array, centred: bool) -> bool:
    """Return whether columns that look dependent are not, once all rows have the same length."""
    rows -= middle(rows) * centred
    typical = middle(np.abs(rows))
    rows /= np.where(typical > 0, typical, np.abs(rows).max(axis=0).clip(1e-300))
    lengths = np.abs(rows).max(axis=1, keepdims=True)
    if not lengths.max() > 1e8:
        return False
    given, balanced = (
        np.linalg.matrix_rank(each / np.abs(each).max(axis=0).clip(1e-300), 1e-10)
        for each in (rows, rows / lengths.clip(1))
    )
    return bool(given < balanced)


def _moves(
    columns: Array, blur: Array, residuals: Array, coef: Array, alpha: float, positive: bool
) -> Array:
    """Return, for each target, the root of the squared error that the best step would remove."""
    lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns) + alpha)
    kept = lengths > 16 * blur
    if not kept.any():
        return np.zeros(len(coef))
    system, wanted, units = columns[:, kept] / lengths[kept], residuals, lengths[kept]
    if alpha and system.shape[1] > max(len(system), 2000):
        return _wide_moves(columns, residuals, coef, alpha)
    if alpha:
        system = np.vstack([system, np.diag(np.sqrt(alpha) / units)])
        wanted = np.vstack([residuals, -np.sqrt(alpha) * coef.T[kept]])
    if positive:
        starts = coef[:, kept] * units
        steps = np.array(
            [nnls(system, system @ w + r)[0] - w for w, r in zip(starts, wanted.T, strict=True)]
        ).T
    else:
        cutoff = max(1e-10, 16 * (blur[kept] / units).max())
        steps = scipy.linalg.lstsq(system, wanted, cutoff, check_finite=False)[0]
    return np.asarray(np.linalg.norm(system @ steps, axis=0))


def _wide_moves(columns: Array, residuals: Array, coef: Array, alpha: float) -> Array:
    """The same for a ridge on many columns, with no matrix of their number squared."""
    _, singular, directions = scipy.linalg.svd(columns, full_matrices=False)
    gradient = residuals.T @ columns - alpha * coef
    along = gradient @ directions.T
    across = np.square(gradient - along @ directions).sum(axis=1) / alpha
    return np.asarray(np.sqrt(np.square(along) @ (1 / (singular**2 + alpha)) + across))


def _judge_predictions(
    model: Any, data: Data, rows: Array, expected: Array, sizes: Array
) -> Finding:
    answer = data.ask(model, "predict", data.points[rows])
    errors = numbers(answer, "predict's result", *expected.shape) - expected
    claim = "predict follows from the fitted attributes"
    return measured(claim, relative(errors, sizes.max(axis=0)), *_limits(data))
