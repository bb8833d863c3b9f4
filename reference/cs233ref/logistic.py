"""Logistic regression by Newton's method, for a finite optimum.

One far row can outweigh the others in the Hessian by the square of its size, so sums are taken in
decimals with that many more digits.
"""

import math
from collections.abc import Sequence
from decimal import Decimal, getcontext, localcontext
from itertools import chain
from typing import Any, cast

from cs233ref.linalg import Matrix, solve
from cs233ref.pairwise import Row, Rows

Long = list[Decimal]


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
    rows = [[Decimal(float(value)) for value in (*x, fit_intercept)] for x in X]
    weights = [
        Decimal(float(w)) for w in ([1] * len(X) if sample_weight is None else sample_weight)
    ]
    classes = sorted(set(y))
    with localcontext(prec=38 + 2 * max(0, *(value.adjusted() for x in rows for value in x))):
        planes = _newton(rows, [classes.index(label) for label in y], weights, Decimal(1 / C))
    found = [[float(value) for value in plane] for plane in planes[len(classes) == 2 :]]
    return [plane[:-1] for plane in found], [plane[-1] for plane in found]


def _newton(rows: list[Long], codes: list[int], weights: Long, penalty: Decimal) -> list[Long]:
    n_classes, width = max(codes) + 1, len(rows[0])
    unknowns = [(k, j) for k in range(n_classes == 2, n_classes) for j in range(width)]
    penalties = [(j < width - 1) * penalty for _, j in unknowns]

    def planes(theta: Long) -> list[Long]:
        found = [theta[at : at + width] for at in range(0, len(theta), width)]
        return [[Decimal(0)] * width] * (n_classes == 2) + found

    def evaluate(theta: Long) -> tuple[float, list[Long]]:
        """Return the objective, and each row's probabilities."""
        terms, probabilities = [float(_dot(penalties, [t * t for t in theta])) / 2], []
        for x, code, weight in zip(rows, codes, weights, strict=True):
            scores = [_dot(plane, x) for plane in planes(theta)]
            powers = [Decimal(math.exp(score - max(scores))) for score in scores]
            terms.append(
                float(weight) * (float(max(scores) - scores[code]) + math.log(sum(powers)))
            )
            probabilities.append([power / sum(powers) for power in powers])
        return math.fsum(terms), probabilities

    theta = [Decimal(0)] * len(unknowns)
    for _ in range(5 * getcontext().prec):  # a far row's margin grows by about 1 a step
        before, probabilities = evaluate(theta)
        gradient = [p * t for p, t in zip(penalties, theta, strict=True)]
        # A shift common to all the planes changes nothing. A little damping keeps it out.
        hessian = [
            [(a == b) * (p + Decimal("1e-9")) for b in unknowns]
            for a, p in zip(unknowns, penalties, strict=True)
        ]
        for x, code, weight, p in zip(rows, codes, weights, probabilities, strict=True):
            for a, (k, j) in enumerate(unknowns):
                gradient[a] += weight * (p[k] - (k == code)) * x[j]
                for b, (m, i) in enumerate(unknowns):
                    hessian[a][b] += weight * p[k] * ((k == m) - p[m]) * x[j] * x[i]
        step = cast(Long, solve(cast(Rows, hessian), cast(Row, gradient)))
        after, next_ones = evaluate(moved := [t - s for t, s in zip(theta, step, strict=True)])
        # A step that promises little proves little is left, unless some probability still falls.
        pairs = zip(chain(*probabilities), chain(*next_ones), strict=True)
        if _dot(gradient, step) < 1e-16 and all(2 * new >= old for old, new in pairs):
            return planes(moved if after <= before * (1 + 1e-12) else theta)
        while after > before * (1 + 1e-12):
            after, _ = evaluate(moved := [(t + m) / 2 for t, m in zip(theta, moved, strict=True)])
        theta = moved
    raise RuntimeError("no optimum was found")


def _dot(a: Long, b: Long) -> Decimal:
    return sum((x * y for x, y in zip(a, b, strict=True)), Decimal(0))
