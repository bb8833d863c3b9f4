"""Operations on one row, for kernels that are compiled for both dense and sparse rows."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from cs233fast._core.compile.jit import implements, inlined, reordered
from cs233fast._core.data.arrays import Array, Floats, FrozenFloats1, FrozenIndices1, Layout
from cs233fast._core.simd import prefetch

# Unsigned, so that indexing by them needs no test for wrapping.
Columns = Annotated[Array, Layout(np.uint32, 1, writable=False)]


class Csr(NamedTuple):
    """What kernels see. Row i has the entries from starts[i] to starts[i + 1]."""

    starts: FrozenIndices1
    columns: Columns
    values: FrozenFloats1


@inlined
def next_pair(
    A: Csr, a: int, a_stop: int, B: Csr, b: int, b_stop: int
) -> tuple[Any, float, float, Any, Any]:
    """Merge two runs of entries: return the next column, its two values, and where to go on."""
    left = np.int64(A.columns[a]) if a < a_stop else 1 << 32
    right = np.int64(B.columns[b]) if b < b_stop else 1 << 32
    x, y = A.values[a] if left <= right else 0.0, B.values[b] if right <= left else 0.0
    return min(left, right), x, y, a + (left <= right), b + (right <= left)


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


def rows_differ(X: Any, row: int, Y: Any, other: int) -> bool:
    raise NotImplementedError


def row_span(X: Any, row: int) -> tuple[int, int, int]:
    """Return where a row's values start and stop, and how many fill a cache line."""
    raise NotImplementedError


def entry_at(X: Any, row: int, index: int) -> tuple[Any, float]:
    """Return the column and the value at an index within a row's span."""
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


@reordered
def sum_of_magnitudes(values: Array) -> float:
    total = 0.0
    for j in range(len(values)):
        total += abs(values[j])
    return total


@implements(add_row, np.ndarray)
def _add_dense_row(X: Array, row: int, step: float, weights: Floats) -> None:
    x = X[row]
    for j in range(len(x)):
        weights[j] += step * x[j]


@implements(rows_differ, np.ndarray)
def _dense_rows_differ(X: Array, row: int, Y: Array, other: int) -> bool:
    differ = False
    for j in range(X.shape[1]):
        differ |= X[row, j] != Y[other, j]
    return differ


@implements(row_span, np.ndarray)
def _dense_span(X: Array, row: int) -> tuple[int, int, int]:
    return row * X.shape[1], (row + 1) * X.shape[1], 64 // X.itemsize


@implements(entry_at, np.ndarray)
def _dense_entry(X: Array, row: int, index: int) -> tuple[Any, float]:
    column = np.uint64(index - row * X.shape[1])
    return column, np.float64(X[row, column])


@implements(prefetch_value, np.ndarray)
def _prefetch_dense(X: Array, index: int) -> None:
    prefetch(X, index)


@implements(is_sparse, Csr)
def _is_sparse(X: Csr) -> bool:
    return True


@implements(quick_product, Csr)
def _quick_sparse_product(X: Csr, row: int, weights: Floats) -> float:
    """Two sums, since one would wait for each addition."""
    start, stop, one = np.uint64(X.starts[row]), np.uint64(X.starts[row + 1]), np.uint64(1)
    even = odd = 0.0
    while start + one < stop:
        even += weights[X.columns[start]] * X.values[start]
        odd += weights[X.columns[start + one]] * X.values[start + one]
        start += one + one
    if start < stop:
        even += weights[X.columns[start]] * X.values[start]
    return even + odd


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


@implements(rows_differ, Csr)
def _sparse_rows_differ(X: Csr, row: int, Y: Csr, other: int) -> bool:
    a, a_stop, b, b_stop = X.starts[row], X.starts[row + 1], Y.starts[other], Y.starts[other + 1]
    while a < a_stop or b < b_stop:
        _, x, y, a, b = next_pair(X, a, a_stop, Y, b, b_stop)
        if x != y:
            return True
    return False


@implements(row_span, Csr)
def _sparse_span(X: Csr, row: int) -> tuple[int, int, int]:
    return X.starts[row], X.starts[row + 1], 8


@implements(entry_at, Csr)
def _sparse_entry(X: Csr, row: int, index: int) -> tuple[Any, float]:
    return np.uint64(X.columns[np.uint64(index)]), X.values[np.uint64(index)]


@implements(prefetch_value, Csr)
def _prefetch_sparse(X: Csr, index: int) -> None:
    prefetch(X.values, index)
    prefetch(X.columns, index)
