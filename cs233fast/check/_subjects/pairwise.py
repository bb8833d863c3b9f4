"""Distances, kernels and feature maps."""

from typing import Any

import numpy as np

from cs233fast.check._findings import TIE, Array, Findings, close, freedom, numbers
from cs233fast.check._subjects.subject import FAR, Subject, Trial, spread

_SMALLEST_SINGLE = 2.0**-126  # that has all its digits


def _judge_distances(trial: Trial, **points: Array) -> Findings:
    expected = np.array(trial.expected)
    actual = numbers(trial.actual, "the result", *expected.shape)
    scale: Any = expected + _SMALLEST_SINGLE * 2 * (expected > 0) if _storage(trial) else expected
    if trial.options.get("metric") == "cosine":  # a difference from 1
        scale = expected + 1e-5 if _storage(trial) else 1
    claim, coarse = "the distances are the reference's", spread(*points.values())
    yield close(claim, actual, expected, scale, coarse, TIE + _storage(trial))


def _judge_kernels(trial: Trial, **points: Array) -> Findings:
    """A sum of products is as exact as its terms are small."""
    expected = np.array(trial.expected)
    actual = numbers(trial.actual, "the result", *expected.shape)
    metric = trial.options.get("metric", "linear")
    sizes: Any = 1 if metric == "rbf" else np.abs(expected) + 1e-3
    if metric == "linear":
        tables = [np.abs(table) for table in points.values()]
        sizes = tables[0] @ tables[-1].T
    claim = "the values are the reference's"
    yield close(claim, actual, expected, sizes, tight=TIE + _storage(trial))


def _storage(trial: Trial) -> float:
    """Return what a result has lost by being stored as float32, if it has."""
    return 2.0**-24 if getattr(trial.actual, "dtype", None) == np.float32 else 0


def _judge_features(trial: Trial, X: Array, degree: int) -> Findings:
    expected, actual = np.array(trial.expected), numbers(trial.actual, "the result", len(X), None)
    if actual.shape == expected.shape:
        finding = close("the features are the reference's", actual, expected)
        if finding.verdict != "wrong":
            yield finding
            return
    claim = "the features' dot products are the polynomial kernel"
    yield close(claim, actual @ actual.T, (X @ X.T) ** degree, (np.abs(X) @ np.abs(X.T)) ** degree)
    yield freedom(claim, "another map for the same kernel")


SUBJECTS = [
    Subject("distance", _judge_distances, offset=FAR, columns=(1, 9)),
    Subject("pairwise_distances", _judge_distances, offset=FAR, rows=(2, 12)),
    Subject("dot", _judge_kernels, columns=(1, 9)),
    Subject("kernel", _judge_kernels, columns=(1, 9)),
    Subject("pairwise_kernels", _judge_kernels, rows=(2, 12)),
    Subject("polynomial_features", _judge_features, rows=(2, 8), columns=(1, 4)),
]
