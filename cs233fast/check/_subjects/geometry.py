"""Margins and separability."""

from typing import Any

import numpy as np

import cs233ref
from cs233fast.check import _inputs as inputs
from cs233fast.check._findings import (
    EARLY_STOP,
    Array,
    Findings,
    close,
    holds,
    indices,
    measured,
    numbers,
    relative,
)
from cs233fast.check._subjects.subject import FAR, Subject, Trial, has_two_classes


def _judge_distances(trial: Trial, X: Array, w: Array, b: float, y: Any = None) -> Findings:
    expected, sizes = np.array(trial.expected), (np.abs(X) @ np.abs(w) + abs(b)) / np.linalg.norm(w)
    actual = numbers(trial.actual, "the result", *expected.shape)
    yield close("the distance is the reference's", actual, expected, sizes.max())


def _judge_decision(trial: Trial, **_: Array) -> Findings:
    answer = indices(trial.actual, "the result", 2)
    yield holds("the answer is that of exact arithmetic", answer == trial.expected)


def _judge_bound(trial: Trial, **_: Array) -> Findings:
    deviation = relative(numbers(trial.actual, "the result") - trial.expected, trial.expected)
    yield measured("the bound is the reference's", deviation, 1e-6, 1e-2, EARLY_STOP)


def _judge_contrast(trial: Trial, X: Array) -> Findings:
    yield close(
        "the contrast is the reference's", numbers(trial.actual, "the result"), trial.expected
    )


def _has_a_normal(w: Array, **_: Any) -> bool:
    return bool(w.any())


def _has_a_wide_margin(X: Array, y: Array) -> bool:
    """The reference's descent takes about as many sweeps as the bound."""
    return has_two_classes(y) and cs233ref.perceptron(X.tolist(), y.tolist(), 12)[2][-1] == 0


def _has_two_distinct_rows(X: Array) -> bool:
    return bool(np.ptp(X, axis=0).any())


# Tenths that lie in one plane on paper need not in binary, so no verdict on them would be fair.
_INEXACT = (inputs.near_ties,)
SUBJECTS = [
    Subject("signed_distance", _judge_distances, condition=_has_a_normal),
    Subject("margin", _judge_distances, "signs", condition=_has_a_normal),
    Subject(
        "separable",
        _judge_decision,
        "signs",
        (3, 9),
        (1, 4),
        least_rows=2,
        unsuited=_INEXACT,
        condition=has_two_classes,
    ),
    Subject(
        "mistake_bound",
        _judge_bound,
        "signs",
        (3, 8),
        (1, 4),
        least_rows=2,
        condition=_has_a_wide_margin,
    ),
    Subject("shatters", _judge_decision, rows=(2, 5), columns=(1, 3), unsuited=_INEXACT),
    Subject(
        "distance_contrast",
        _judge_contrast,
        offset=FAR,
        least_rows=2,
        condition=_has_two_distinct_rows,
    ),
]
