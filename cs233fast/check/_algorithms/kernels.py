"""Kernels and their feature maps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cs233fast
from cs233fast.check._algorithms.pairwise import squared_distances_to, storage_error
from cs233fast.check._engine.data import Data, blocks, is_scikit_learns
from cs233fast.check._engine.fast_paths import MODERATE, RESCALED, Path, Paths
from cs233fast.check._engine.findings import TIE, Array, Findings, Undecided, close, freedom
from cs233fast.check._engine.results import numbers
from cs233fast.check._engine.subject import Subject, Trial, whole_number


def _variance(X: Array, weights: Array) -> float:
    """Return the variance of all the values, with each row counted by its weight."""
    values, weights = X[weights > 0], weights[weights > 0]
    values -= values[0, 0]
    values -= np.average(values.mean(axis=1), weights=weights)
    return float(np.average(np.einsum("ij,ij->i", values, values), weights=weights) / X.shape[1])


class Kernel:
    """A model's kernel among its training points, from its parameters."""

    def __init__(self, model: Any, data: Data, *, on_pairs: bool = False) -> None:
        """`on_pairs` says that a callable may take two rows instead of two sets of rows."""
        self._model, self._data, self._on_pairs = model, data, on_pairs
        self._function = getattr(model, "pair_kernel", None) or model.kernel
        self.is_formula = isinstance(self._function, str) and self._function != "precomputed"
        self._gamma = model.gamma
        if self.is_formula and isinstance(model.gamma, str | None):
            weights = np.ones(data.n_rows) if is_scikit_learns(model) else data.weights
            variance = _variance(data.X, weights) if model.gamma == "scale" else 1
            self._gamma = 1 / (data.X.shape[1] * variance) if variance else 1.0

    def sums(self, rows: Array, support: Array, weights: Array) -> tuple[Array, Array]:
        """Return ``kernel(rows, support) @ weights``, and the size of the terms of each sum."""
        sums, sizes = np.zeros((2, len(rows), weights.shape[1]))
        if len(support):
            values_of = self._against(support)
            for block in blocks(len(rows), len(support)):
                values = values_of(rows[block])
                sums[block], sizes[block] = values @ weights, np.abs(values) @ np.abs(weights)
        return sums, sizes

    def _against(self, support: Array) -> Callable[[Array], Array]:
        model, name, data = self._model, self._function, self._data
        if callable(name):
            return lambda rows: self._called(data.points[rows], data.points[support])
        if name == "precomputed":
            return lambda rows: data.X[np.ix_(rows, support)]
        B = data.X[support]
        if name == "rbf":
            squares = squared_distances_to(B)
            return lambda rows: np.exp(-self._gamma * squares(data.X[rows]))
        if name == "linear":
            return lambda rows: data.X[rows] @ B.T
        if name in ("poly", "polynomial"):
            return lambda rows: (self._gamma * (data.X[rows] @ B.T) + model.coef0) ** model.degree
        if name == "sigmoid":
            return lambda rows: np.tanh(self._gamma * (data.X[rows] @ B.T) + model.coef0)
        raise Undecided(f"the kernel {name!r} is not known")

    def _called(self, A: Any, B: Any) -> Array:
        function, keywords = self._function, getattr(self._model, "kernel_params", None) or {}
        A, B = (list(points) if points.dtype == object else points for points in (A, B))
        on_sets = function is self._model.kernel
        if on_sets and self._on_pairs:
            try:
                on_sets = np.shape(function(A[:1], B[:1], **keywords)) == (1, 1)
            except Exception:  # a real fault shows again below
                on_sets = False
        if on_sets:
            return np.asarray(function(A, B, **keywords), np.float64)
        return np.array([[function(a, b, **keywords) for b in B] for a in A], np.float64)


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
    yield close(claim, actual, expected, sizes, tight=TIE + storage_error(trial))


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


def polynomial_features(X: Array, degree: int) -> Any:
    return cs233fast.polynomial_features(X.astype(np.float64), degree)


def gram_matrix(kernel: Any, X: Array) -> Array:
    return np.array([[kernel(a, b) for b in X] for a in X])


def settings_for(kernel: Any) -> dict[str, Any]:
    """Turn one of the reference's kernels into an estimator's parameters."""
    keywords = {"metric": "linear", "coef0": 1, **getattr(kernel, "keywords", {})}
    return {"kernel": keywords.pop("metric"), **keywords}


def fast_paths() -> Paths:
    path = partial(Path, "pairwise_kernels", rows=(1, 50), columns=(1, 34))
    for metric in ("linear", "poly", "rbf", "sigmoid"):
        kinds = RESCALED if metric == "rbf" else MODERATE
        yield path(metric, cs233fast.pairwise_kernels, kinds, options={"metric": metric})
    yield Path("polynomial_features", "", polynomial_features, MODERATE)


_DRAW = {"degree": whole_number(1, 3)}
SUBJECTS = [
    Subject("dot", _judge_kernels, columns=(1, 9)),
    Subject("kernel", _judge_kernels, columns=(1, 9)),
    Subject("pairwise_kernels", _judge_kernels, rows=(2, 12)),
    Subject("polynomial_features", _judge_features, rows=(2, 8), columns=(1, 4), draw=_DRAW),
]
