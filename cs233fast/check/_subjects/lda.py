"""LDA, with any scale for its axes, and any of the usual divisors."""

import itertools
from typing import Any

import numpy as np
from scipy.special import softmax

from cs233fast.check._definitions.data import middle
from cs233fast.check._definitions.lda import AXES, Classes, Whitened
from cs233fast.check._definitions.pairwise import unit_rows
from cs233fast.check._findings import (
    COARSE,
    Array,
    Finding,
    Findings,
    Undecided,
    close,
    freedom,
    numbers,
    parts,
    relative,
)
from cs233fast.check._subjects.pca import judge_directions
from cs233fast.check._subjects.subject import Subject, Trial, encoded

_OFFSET = 1e6  # rounding a class's mean changes the between-class scatter at first order


def _judge_scatter(trial: Trial, X: Array, y: Array) -> Findings:
    expected = np.array(trial.expected)
    size = np.sqrt(np.outer(*[expected.sum(axis=0).diagonal()] * 2)) + 1e-20 * np.abs(X).max() ** 2
    n, n_classes = len(X), len(set(y.tolist()))
    given = parts(trial.actual, "within", "between")
    for name, actual, wanted, own in zip(
        ("within", "between"), given, expected, (n - n_classes, n_classes - 1), strict=True
    ):
        claim = f"the {name}-class scatter is the reference's"
        actual = numbers(actual, name, *wanted.shape)
        yield _up_to_a_factor(claim, actual, wanted, size, [1 / max(d, 1) for d in (n, n - 1, own)])


def _judge_axes(trial: Trial, X: Array, y: Array) -> Findings:
    best, expected = map(np.array, trial.expected)
    axes, values = parts(trial.actual, "axes", "values")
    axes, values = numbers(axes, "axes", *best.shape), numbers(values, "values", len(best))
    classes, n = _classes(X, y), len(X)
    n_classes = len(classes.counts)
    divisors = itertools.product((1, n, n - 1, n - n_classes), (1, n, n - 1, n_classes - 1))
    claim = "the values are the reference's"
    factors = [within / between for within, between in divisors]
    yield _up_to_a_factor(claim, values, expected, expected[0] + 1e-9, factors)
    yield from _whitened(classes).judge_axes(axes, 1e-7, 100 * COARSE)
    yield from judge_directions(AXES, unit_rows(axes), unit_rows(best))
    lengths = np.linalg.norm(best, axis=1)
    alike = np.abs((unit_rows(axes) * unit_rows(best)).sum(axis=1)) > 1 - COARSE
    if relative((np.linalg.norm(axes, axis=1) - lengths)[alike], lengths[alike]) > 1e-7:
        yield freedom(AXES, "the scale of the axes")


def _judge_posteriors(trial: Trial, X: Array, y: Array, queries: Array) -> Findings:
    claim, expected = "the posteriors are the reference's", np.array(trial.expected)
    actual, classes = numbers(trial.actual, "the result", *expected.shape), _classes(X, y)
    finding = close(claim, actual, expected, 1)
    if finding.verdict == "wrong":
        priors, evidence = classes.counts / len(X), _whitened(classes).evidence(queries - middle(X))
        for name, lost in (("n - K", len(priors)), ("n-1", 1)):
            other = softmax(evidence * (1 - lost / len(X)) + np.log(priors), axis=1)
            if close(claim, actual, other, 1).verdict != "wrong":
                finding = freedom(claim, f"{name} instead of n as the divisor")
    yield finding


def _up_to_a_factor(
    claim: str, actual: Array, expected: Array, size: Any, factors: list[float]
) -> Finding:
    finding = close(claim, actual, expected, size)
    rescaled = (close(claim, actual / factor, expected, size) for factor in factors)
    if finding.verdict == "wrong" and any(each.verdict != "wrong" for each in rescaled):
        return freedom(claim, "covariances instead of sums")
    return finding


def _classes(X: Array, y: Array) -> Classes:
    if not _has_a_regular_scatter_within_classes(X, y):
        raise Undecided("the reference needs a within-class scatter that is not singular")
    return Classes(X, encoded(y)[1], middle(X))


def _has_a_regular_scatter_within_classes(X: Array, y: Array, **_: Any) -> bool:
    X = X.astype(np.float64)
    classes = Classes(X, encoded(y)[1], middle(X))
    covariance, ranges = classes.covariance(), np.ptp(X, axis=0)
    if (
        len(classes.counts) < 2
        or not ranges.all()
        or not np.ptp(classes.means / ranges, axis=0).max() > 1e-6
    ):
        return False
    return bool(np.linalg.eigvalsh(covariance / ranges / ranges[:, None])[0] > 1e-7)


def _has_every_axis(X: Array, y: Array) -> bool:
    """An axis that separates nothing is arbitrary, and some solvers make it complex."""
    if not _has_a_regular_scatter_within_classes(X, y):
        return False
    values = _whitened(_classes(X.astype(np.float64), y)).values[: len(set(y.tolist())) - 1]
    return bool(values[-1] > 1e-6 * values[0])


def _whitened(classes: Classes) -> Whitened:
    return Whitened(classes.means, classes.covariance(), classes.counts / classes.counts.sum())


def _hazard(trial: Trial, y: Array, **_: Array) -> str:
    return "a class with one row" if np.bincount(encoded(y)[1]).min() == 1 else ""


_SHAPE: dict[str, Any] = {"rows": (12, 24), "columns": (2, 4), "offset": _OFFSET, "hazard": _hazard}
SUBJECTS = [
    Subject("scatter_matrices", _judge_scatter, **_SHAPE),
    Subject("lda", _judge_axes, least_rows=6, condition=_has_every_axis, **_SHAPE),
    Subject(
        "lda_predict_proba",
        _judge_posteriors,
        least_rows=6,
        condition=_has_a_regular_scatter_within_classes,
        **_SHAPE,
    ),
]
