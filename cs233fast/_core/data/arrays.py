"""Array types, and allocation that suits the kernels."""

import ctypes
import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cs233fast._core.data.memory import require_memory

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


class Choice:
    """A type that varies between a kernel's signatures, and is the same throughout each."""

    def __init__(self, *values: Any) -> None:
        self.values = values


class Layout(NamedTuple):
    """What a kernel must know of a C-ordered array."""

    dtype: Any
    ndim: int
    writable: bool = True


INPUT = Choice(np.float64, np.float32)  # the dtype of the caller's rows
WORKING = Choice(np.float64, np.float32)  # of panels and results, where that may be another

# The arrays that kernels take. The digit is the number of axes. For "Frozen", see `frozen`.
Floats1 = Annotated[Floats, Layout(np.float64, 1)]
Floats2 = Annotated[Floats, Layout(np.float64, 2)]
Floats3 = Annotated[Floats, Layout(np.float64, 3)]
Singles1 = Annotated[Array, Layout(np.float32, 1)]
Singles2 = Annotated[Array, Layout(np.float32, 2)]
Singles3 = Annotated[Array, Layout(np.float32, 3)]
Working1 = Annotated[Array, Layout(WORKING, 1)]
Working2 = Annotated[Array, Layout(WORKING, 2)]
Working3 = Annotated[Array, Layout(WORKING, 3)]
Indices1 = Annotated[Indices, Layout(np.int64, 1)]
Indices2 = Annotated[Indices, Layout(np.int64, 2)]
Indices3 = Annotated[Indices, Layout(np.int64, 3)]
ShortIndices1 = Annotated[Array, Layout(np.int32, 1)]
Mask1 = Annotated[Array, Layout(np.bool_, 1)]
Mask2 = Annotated[Array, Layout(np.bool_, 2)]
FrozenFloats1 = Annotated[Floats, Layout(np.float64, 1, writable=False)]
FrozenFloats2 = Annotated[Floats, Layout(np.float64, 2, writable=False)]
FrozenIndices1 = Annotated[Indices, Layout(np.int64, 1, writable=False)]
FrozenWorking1 = Annotated[Array, Layout(WORKING, 1, writable=False)]
FrozenWorking2 = Annotated[Array, Layout(WORKING, 2, writable=False)]
Input2 = Annotated[Array, Layout(INPUT, 2, writable=False)]

EPSILON = 2.0**-52  # the spacing of float64 at 1
CACHE_LINE = 64  # bytes
_COPIED_VALUES = 1 << 21


def frozen(array: Array) -> Array:
    """Return a read-only view.

    Numba compiles a kernel anew for read-only arrays, so data that may be the caller's always
    takes this form. It also proves that no kernel writes to it.
    """
    view = array.view()
    view.setflags(write=False)
    return view


def as_panels(rows: Array, width: int, dtype: DTypeLike | None = None) -> Array:
    """Transpose each run of `width` rows into an aligned panel. Spare lanes are 0."""
    (n_whole, n_left), n_features = divmod(len(rows), width), rows.shape[1]
    panels = aligned_empty((n_whole + bool(n_left), n_features, width), dtype or rows.dtype)
    by_row = panels.transpose(0, 2, 1)
    by_row[:n_whole] = rows[: n_whole * width].reshape(n_whole, width, n_features)
    if n_left:
        by_row[-1, :n_left], by_row[-1, n_left:] = rows[n_whole * width :], 0
    return panels


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an array that starts on a cache line: a load that straddles two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    require_memory(size, "A working array", "Use fewer rows or columns.")
    buffer = np.empty(size + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.data))  # `buffer.ctypes` is slow
    return np.ndarray(shape, dtype, buffer, -address % CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    zeros = aligned_empty(shape, dtype)
    zeros.fill(0)
    return zeros


def allocate(
    shape: tuple[int, ...], what: str, dtype: DTypeLike = np.float64, n_copies: float = 1
) -> Array:
    """Return zeros for a result whose size the caller's input decides, if it fits in memory.

    `n_copies` counts the arrays of that size which the call will go on to hold at once.
    """
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize * n_copies
    require_memory(n_bytes, " x ".join([f"{length:,}" for length in shape]) + f" {what}")
    return np.zeros(shape, dtype)


def converted(array: Array, dtype: DTypeLike, rows: Indices | None = None) -> Array:
    """Return a C-ordered copy of all or some rows. It is made in pieces, for Ctrl-C's sake."""
    shape = len(array if rows is None else rows), *array.shape[1:]
    require_memory(math.prod(shape) * np.dtype(dtype).itemsize, "A copy of the rows")
    copy = np.empty(shape, dtype)
    step = max(_COPIED_VALUES // math.prod(array.shape[1:]), 1)
    for start in range(0, len(copy), step):
        piece = slice(start, start + step)
        copy[piece] = array[piece if rows is None else rows[piece]]
    return copy


def is_clean(array: Array, dtype: DTypeLike) -> bool:
    return bool(array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned)


def clean(array: Array, dtype: DTypeLike) -> Array:
    if is_clean(array, dtype):
        return array
    with np.errstate(over="ignore"):  # a long double that overflows is reported as infinity
        return array.astype(dtype, "C")
