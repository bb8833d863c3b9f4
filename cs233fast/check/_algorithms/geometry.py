"""Margins and separability."""

from functools import partial
from typing import Any

import numpy as np

import cs233fast
import cs233ref
from cs233fast.check._engine import inputs
from cs233fast.check._engine.fast_paths import MODERATE, RESCALED, Path, Paths
from cs233fast.check._engine.findings import (
    EARLY_STOP,
    Array,
    Findings,
    close,
    holds,
    measured,
    relative,
)
from cs233fast.check._engine.results import indices, numbers
from cs233fast.check._engine.subject import FAR, Subject, Trial, has_two_classes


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
    actual = numbers(trial.actual, "the result")
    yield close("the contrast is the reference's", actual, trial.expected)


def _has_a_normal(w: Array, **_: Any) -> bool:
    return bool(w.any())


def _has_a_wide_margin(X: Array, y: Array) -> bool:
    """The reference's descent takes about as many sweeps as the bound."""
    return has_two_classes(y) and cs233ref.perceptron(X.tolist(), y.tolist(), 12)[2][-1] == 0


def _has_distinct_rows(X: Array) -> bool:
    return bool(np.ptp(X, axis=0).any())


def fast_paths() -> Paths:
    geometry: Any = cs233fast.geometry
    yield Path("signed_distance", "", geometry.signed_distance, RESCALED)
    yield Path("margin", "", geometry.margin, RESCALED)
    yield Path("separable", "", lambda X, y: bool(geometry.separate(X, y)), RESCALED)
    yield Path("mistake_bound", "", geometry.mistake_bound, MODERATE, n_cases=10)
    yield Path("shatters", "", geometry.shatters, MODERATE)
    yield Path("distance_contrast", "", geometry.distance_contrast, RESCALED)


# Tenths that lie in one plane on paper need not in binary, so no verdict on them would be fair.
_decision = partial(Subject, judge=_judge_decision, unsuited=(inputs.near_ties,))
_SIGNS: dict[str, Any] = {"labels": "signs", "columns": (1, 4), "least_rows": 2}
SUBJECTS = [
    Subject("signed_distance", _judge_distances, condition=_has_a_normal),
    Subject("margin", _judge_distances, "signs", condition=_has_a_normal),
    _decision("separable", rows=(3, 9), condition=has_two_classes, **_SIGNS),
    Subject("mistake_bound", _judge_bound, rows=(3, 8), condition=_has_a_wide_margin, **_SIGNS),
    _decision("shatters", rows=(2, 5), columns=(1, 3)),
    Subject(
        "distance_contrast", _judge_contrast, offset=FAR, least_rows=2, condition=_has_distinct_rows
    ),
]
