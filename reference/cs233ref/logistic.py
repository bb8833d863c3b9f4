"""Logistic regression by Newton's method, for a finite optimum on well-scaled data."""

import math
from collections.abc import Sequence
from typing import Any

from cs233ref.kernels import dot
from cs233ref.linalg import Matrix, solve
from cs233ref.pairwise import Row, Rows


def softmax(scores: Row) -> list[float]:
    """Return the probabilities for some linear scores.

    >>> softmax([1000, 1000])
    [0.5, 0.5]
    """
    powers = [math.exp(score - max(scores)) for score in scores]
    return [power / math.fsum(powers) for power in powers]


def logistic_regression(
    X: Rows,
    y: Sequence[Any],
    C: float,
    *,
    sample_weight: Row | None = None,
    fit_intercept: bool = True,
) -> tuple[Matrix, list[float]]:
    """Return the weights and biases that minimise the cross-entropy plus ``|w|^2 / (2 * C)``.

    There is a plane per class in sorted order, and the planes add up to zero. Two classes have
    one plane, for the second: the first scores 0.

    >>> weights, biases = logistic_regression([[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1], math.inf)
    >>> round(math.exp(weights[0][0]), 9)
    2.0
    """
    classes, width = sorted(set(y)), len(X[0]) + 1
    rows, codes = [[*x, float(fit_intercept)] for x in X], [classes.index(label) for label in y]
    weights = [1.0] * len(X) if sample_weight is None else sample_weight
    learned = range(len(classes) == 2, len(classes))
    unknowns = [(k, j) for k in learned for j in range(width)]
    penalties = [(j < width - 1) / C for _, j in unknowns]

    def planes(theta: Row) -> Matrix:
        found = [list(theta[at : at + width]) for at in range(0, len(theta), width)]
        return [[0.0] * width] * learned.start + found

    def objective(theta: Row) -> float:
        losses = []
        for x, code in zip(rows, codes, strict=True):
            scores = [dot(plane, x) for plane in planes(theta)]
            losses.append(max(scores) - scores[code] - math.log(max(softmax(scores))))
        return dot(weights, losses) + dot(penalties, [t * t for t in theta]) / 2

    theta = [0.0] * len(unknowns)
    for _ in range(200):
        gradient = [penalty * t for penalty, t in zip(penalties, theta, strict=True)]
        # A shift common to all the planes changes nothing. A little damping keeps it out.
        hessian = [
            [(a == b) * (p + 1e-9) for b in unknowns]
            for a, p in zip(unknowns, penalties, strict=True)
        ]
        for x, code, weight in zip(rows, codes, weights, strict=True):
            p = softmax([dot(plane, x) for plane in planes(theta)])
            for a, (k, j) in enumerate(unknowns):
                gradient[a] += weight * (p[k] - (k == code)) * x[j]
                for b, (m, i) in enumerate(unknowns):
                    hessian[a][b] += weight * p[k] * ((k == m) - p[m]) * x[j] * x[i]
        step, before = solve(hessian, gradient), objective(theta)
        while (
            objective(moved := [t - s for t, s in zip(theta, step, strict=True)]) > before + 1e-12
        ):
            step = [s / 2 for s in step]
        theta = moved
        if dot(gradient, step) < 1e-16:
            found = planes(theta)[learned.start :]
            return [plane[:-1] for plane in found], [plane[-1] for plane in found]
    raise RuntimeError("no optimum was found in 200 steps")
