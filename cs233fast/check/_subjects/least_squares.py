"""Least squares. Where several solutions fit equally well, any will do."""

from typing import Any

import numpy as np

from cs233fast.check._definitions.descent import Loss, Objective
from cs233fast.check._findings import Array, Finding, Findings, close, freedom, numbers, parts
from cs233fast.check._subjects.convergence import judge_descent
from cs233fast.check._subjects.subject import Subject, Trial

_OFFSET = 1e5  # QR on the raw columns loses five digits here, and the normal equations ten


def _judge_plane(trial: Trial, X: Array, y: Array) -> Findings:
    """Each weight counts by its column's spread."""
    w, b = parts(trial.actual, "weights", "bias")
    w, b, (best, best_b) = numbers(w, "weights", X.shape[1]), numbers(b, "bias"), trial.expected
    spreads = (
        np.ptp(X, axis=0) if trial.options.get("fit_intercept", True) else np.abs(X).max(axis=0)
    )
    size = max(np.abs(best * spreads).max(), np.abs(y).max())
    scale = np.append(np.full(len(w), size), size + np.abs(X * best).max())
    claim = "the plane is that of exact arithmetic"
    finding = close(claim, np.append(w * spreads, b), np.append(best * spreads, best_b), scale)
    slopes = close(claim, w * spreads, best * spreads, size)
    is_another = "wrong" in (finding.verdict, slopes.verdict)
    if not is_another:
        yield finding
        if finding.verdict == "agrees":
            return
    claim = "the fitted values are those of exact arithmetic"
    errors = (X - X[0]) @ (w - best) + (X[0] @ (w - best) + b - best_b)
    yield (fitted := close(claim, errors, np.zeros(len(X)), np.abs(y).max()))
    if fitted.verdict != "wrong" and is_another:
        yield freedom(claim, "another of the solutions that fit equally well")


def _converging(trial: Trial, X: Array, y: Array) -> Finding | None:
    def loss(scores: Array) -> Loss:
        errors = scores - y[:, None]
        return Loss(float(np.square(errors).sum()) / 2, errors, np.ones(errors.shape))

    rows = np.c_[X, np.ones(len(X))]
    return judge_descent(trial, Objective(rows, np.zeros(rows.shape[1]), loss), X=X, y=y)


def _judge_dual(trial: Trial, X: Array, y: Array, kernel: Any, alpha: float) -> Findings:
    actual, size = numbers(trial.actual, "the result", len(X)), np.abs(trial.expected).max()
    yield close("the weights are the reference's", actual, trial.expected, size)


def _has_a_clear_rank(X: Array, y: Array) -> bool:
    """Exact arithmetic tells apart columns that are dependent to within rounding. Floats cannot."""
    X = X.astype(np.float64)
    rows = np.unique(X, axis=0)
    rows = (rows[1:] - rows[0])[:, np.ptp(X, axis=0) > 0]
    if not rows.size or (X.round() == X).all():
        return True
    singular = np.linalg.svd(rows / np.abs(rows).max(axis=0), compute_uv=False)
    return bool(singular[-1] > 1e-4 * singular[0])


SUBJECTS = [
    Subject(
        "least_squares",
        _judge_plane,
        "values",
        (7, 16),
        (1, 4),
        _OFFSET,
        condition=_has_a_clear_rank,
        converging=_converging,
        takes_steps=True,
    ),
    Subject("kernel_ridge", _judge_dual, "values", (3, 12)),
]
