"""A row against a vector, for kernels that are compiled for both dense and sparse rows."""

from typing import Any

import numpy as np

from cs233fast._core.compile.jit import implements, reordered
from cs233fast._core.data.arrays import Array, Floats, Table
from cs233fast._core.data.sparse import Csr, Sparse
from cs233fast._core.simd import prefetch


def for_kernels(X: Table) -> Any:
    return X.csr if isinstance(X, Sparse) else X


def row_length(X: Table) -> int:
    """Return how many values a pass reads for each row."""
    return X.mean_length if isinstance(X, Sparse) else X.shape[1]


def is_sparse(X: Any) -> bool:
    raise NotImplementedError


def deciding_product(X: Any, row: int, weights: Floats) -> float:
    """Add `weights[j] * x[j]` left to right in float64."""
    raise NotImplementedError


def quick_product(X: Any, row: int, weights: Floats) -> float:
    """Add the same terms in whatever order is fastest."""
    raise NotImplementedError


def add_row(X: Any, row: int, step: float, weights: Floats) -> None:
    """Add `step * x[j]` to each `weights[j]`."""
    raise NotImplementedError


def row_span(X: Any, row: int) -> tuple[int, int, int]:
    """Return where a row's values start and stop, and how many fill a cache line."""
    raise NotImplementedError


def prefetch_value(X: Any, index: int) -> None:
    raise NotImplementedError


@implements(is_sparse, np.ndarray)
def _is_dense(X: Array) -> bool:
    return False


@implements(deciding_product, np.ndarray)
def _dense_product(X: Array, row: int, weights: Floats) -> float:
    total, x = 0.0, X[row]
    for j in range(len(x)):
        total += weights[j] * x[j]
    return total


@implements(quick_product, np.ndarray)
def _quick_dense_product(X: Array, row: int, weights: Floats) -> float:
    return regrouped_product(X[row], weights)


@reordered
def regrouped_product(x: Array, weights: Floats) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * weights[j]
    return total


@implements(add_row, np.ndarray)
def _add_dense_row(X: Array, row: int, step: float, weights: Floats) -> None:
    x = X[row]
    for j in range(len(x)):
        weights[j] += step * x[j]


@implements(row_span, np.ndarray)
def _dense_span(X: Array, row: int) -> tuple[int, int, int]:
    return row * X.shape[1], (row + 1) * X.shape[1], 64 // X.itemsize


@implements(prefetch_value, np.ndarray)
def _prefetch_dense(X: Array, index: int) -> None:
    prefetch(X, index)


@implements(is_sparse, Csr)
def _is_sparse(X: Csr) -> bool:
    return True


@implements(quick_product, Csr)
@implements(deciding_product, Csr)
def _sparse_product(X: Csr, row: int, weights: Floats) -> float:
    total = 0.0
    for entry in range(np.uint64(X.starts[row]), np.uint64(X.starts[row + 1])):
        total += weights[X.columns[entry]] * X.values[entry]
    return total


@implements(add_row, Csr)
def _add_sparse_row(X: Csr, row: int, step: float, weights: Floats) -> None:
    for entry in range(np.uint64(X.starts[row]), np.uint64(X.starts[row + 1])):
        weights[X.columns[entry]] += step * X.values[entry]


@implements(row_span, Csr)
def _sparse_span(X: Csr, row: int) -> tuple[int, int, int]:
    return X.starts[row], X.starts[row + 1], 8


@implements(prefetch_value, Csr)
def _prefetch_sparse(X: Csr, index: int) -> None:
    prefetch(X.values, index)
    prefetch(X.columns, index)
