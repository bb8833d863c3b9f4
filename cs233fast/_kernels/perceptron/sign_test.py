"""The sign of w·x + b, by a floating-point filter.

A float32 estimate settles it if it exceeds its error bound. Otherwise the float64 sum does. The
bound is derived in docs/exactness.md.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import implements, inlined, kernel
from cs233fast._core.compile.target import WIDTH32
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2, Singles2
from cs233fast._core.data.entries import Csr, is_sparse
from cs233fast._core.data.products import deciding_score, estimated_dot, padded

_SMALLEST_SQUARES = 1e-30  # added to a squared length, for the terms that underflowed
_MOST_LINES = 1 << 20  # the proof assumes it: in longer sums, the roundings compound


class Weights(NamedTuple):
    """Weights with the bias last; their float32 copies; and the norms of those."""

    values: Floats2
    rounded: Singles2
    norms: Floats1

    @classmethod
    def copy_of(cls, values: Floats) -> "Weights":
        rounded = padded(len(values), values.shape[1] - 1, np.float32)
        model = cls(values.copy(), rounded, np.empty(len(values)))
        _round_all(model)
        return model


class RoundedRows(NamedTuple):
    """Rows in float32, each with a 1 for the bias, and their `error_bound_of`."""

    values: Singles2
    error_bounds: Floats1

    @classmethod
    def of(cls, X: Array) -> "RoundedRows":
        rows = cls(padded(len(X), X.shape[1], np.float32), np.empty(len(X)))
        with np.errstate(over="ignore"):  # such a row's bound is infinite
            rows.values[:, : X.shape[1]], rows.values[:, X.shape[1]] = X, 1
        _bound_all(rows)
        return rows


def rounded_rows(n_features: int) -> Array:
    """Return room for two rows, so that one can be written while the other is read."""
    rows = padded(2, n_features, np.float32)
    rows[:, n_features] = 1
    return rows


@kernel
def _round_all(model: Weights) -> None:
    for p in range(len(model.values)):
        round_weights(model, p)


@kernel
def _bound_all(rows: RoundedRows) -> None:
    for i in range(len(rows.values)):
        rows.error_bounds[i] = error_bound_of(rows.values[i])


@inlined
def round_weights(model: Weights, p: int) -> None:
    copy_into(model.rounded[p], model.values[p])
    model.norms[p] = _norm(model.rounded[p])


@inlined
def copy_into(target: Array, source: Array) -> None:
    for j in range(len(source)):
        target[j] = source[j]


def round_row(X: Any, row: int, rounded: Array) -> None:
    raise NotImplementedError


@implements(round_row, np.ndarray)
def _round_dense_row(X: Array, row: int, rounded: Array) -> None:
    copy_into(rounded, X[row])


@implements(round_row, Csr)
def _round_sparse_row(X: Csr, row: int, rounded: Array) -> None:
    """Finding its weights is most of the work, so a filter would save nothing."""


@inlined
def error_bound_of(rounded: Array) -> float:
    """Return how far a row's estimated score may be off, per unit of the weights' norm."""
    n_lines = len(rounded) // WIDTH32
    return (n_lines + 12) * 2.0**-23 * _norm(rounded) if n_lines <= _MOST_LINES else math.inf


@inlined
def signed_score(
    model: Weights, p: int, X: Any, row: int, rounded: Array, error_bound: float
) -> float:
    """Return a number with the sign of the deciding score. It is finite unless that is not."""
    if not is_sparse(X):
        estimate = np.float64(estimated_dot(model.rounded[p], rounded, WIDTH32))
        if error_bound * model.norms[p] < abs(estimate) < math.inf:
            return float(estimate)
    return deciding_score(X, row, model.values[p], model.values.shape[1] - 1)


@inlined
def _norm(rounded: Array) -> float:
    return math.sqrt(estimated_dot(rounded, rounded, WIDTH32) + _SMALLEST_SQUARES)
