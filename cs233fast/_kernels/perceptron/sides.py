"""Which side of a plane a row is on: a float32 filter, then the deciding formula.

The filter's bound is derived in docs/exactness.md.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import helper, implements, inlined, kernel
from cs233fast._core.compile.target import WIDTH32
from cs233fast._core.data.arrays import Array, Floats, Floats1, Floats2, Singles2
from cs233fast._core.data.entries import is_sparse
from cs233fast._core.data.sparse import Csr
from cs233fast._kernels.linear.scores import deciding_score, estimated_dot, padded

_SMALLEST_SQUARES = 1e-30  # added to a squared length, for the terms that underflowed
_MOST_LINES = 1 << 20  # the proof assumes it: in longer sums, the roundings compound


class Planes(NamedTuple):
    """Weights with the bias last; their float32 copies; and the lengths of those."""

    weights: Floats2
    sketches: Singles2
    lengths: Floats1

    @classmethod
    def copy_of(cls, weights: Floats) -> "Planes":
        sketches = padded(len(weights), weights.shape[1] - 1, np.float32)
        planes = cls(weights.copy(), sketches, np.empty(len(weights)))
        _sketch_planes(planes)
        return planes


def row_sketches(depth: int) -> Array:
    """Return room for two rows, so that one can be written while the other is read."""
    rows = padded(2, depth, np.float32)
    rows[:, depth] = 1
    return rows


@kernel
def _sketch_planes(planes: Planes) -> None:
    for p in range(len(planes.weights)):
        sketch_plane(planes, p)


@helper
def sketch_plane(planes: Planes, p: int) -> None:
    copy_into(planes.sketches[p], planes.weights[p])
    planes.lengths[p] = _length(planes.sketches[p])


@inlined
def copy_into(target: Array, source: Array) -> None:
    for j in range(len(source)):
        target[j] = source[j]


def sketch_row(X: Any, row: int, sketch: Array) -> None:
    raise NotImplementedError


@implements(sketch_row, np.ndarray)
def _sketch_dense_row(X: Array, row: int, sketch: Array) -> None:
    copy_into(sketch, X[row])


@implements(sketch_row, Csr)
def _sketch_sparse_row(X: Csr, row: int, sketch: Array) -> None:
    """Finding its weights is most of the work, so a filter would save nothing."""


@inlined
def doubt_of(sketch: Array) -> float:
    """Return how far a row's estimated score may be off, per unit of a plane's length."""
    n_lines = len(sketch) // WIDTH32
    return (n_lines + 12) * 2.0**-23 * _length(sketch) if n_lines <= _MOST_LINES else math.inf


@inlined
def signed_score(planes: Planes, p: int, X: Any, row: int, sketch: Array, doubt: float) -> float:
    """Return a number with the sign of the deciding score. It is finite unless that is not."""
    if not is_sparse(X):
        estimate = np.float64(estimated_dot(planes.sketches[p], sketch, WIDTH32))
        if doubt * planes.lengths[p] < abs(estimate) < math.inf:
            return float(estimate)
    return deciding_score(X, row, planes.weights[p], planes.weights.shape[1] - 1)


@inlined
def _length(sketch: Array) -> float:
    return math.sqrt(estimated_dot(sketch, sketch, WIDTH32) + _SMALLEST_SQUARES)
