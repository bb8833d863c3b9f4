"""Tables of numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Array, Floats, Indices, clean, frozen, is_clean
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.products import is_within
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._validation.ownership import is_read_only_map
from cs233fast._validation.reading import LARGEST_VALUE, as_numbers, describe_position, too_large
from cs233fast._validation.rounding import RoundingCheck, Source, check_rounding, peak_of
from cs233fast.exceptions import InvalidError, UnsupportedError

_BLOCK_VALUES = 1 << 17  # a copy is checked while it is in the cache
_LEAST_THREADED_VALUES = 1 << 20
_FEW_VALUES = 4096
_WORKING = np.float32, np.float64


def as_matrix(
    data: Any,
    name: str,
    n_threads: int = 1,
    *,
    compact: bool = False,
    owned: bool = False,
    rounding: RoundingCheck = check_rounding,
) -> Array:
    """Return a read-only, C-ordered, finite matrix, copying only if `data` is not one.

    float32 stays float32 and the rest becomes float64. With `compact`, dtypes that float32 holds
    exactly become float32. An `owned` matrix is a copy in any case, unless it is a read-only map.
    """
    refuse_dask(data, name)
    array = as_numbers(data, name)
    check_shape(array.shape, name)
    dtype, copy = working_dtype(array.dtype, compact), None
    if not is_clean(array, dtype) or (owned and not is_read_only_map(array)):
        require_memory(array.size * dtype.itemsize, f"A {dtype} copy of {name}")
        copy = np.empty(array.shape, dtype)
    check_values(array, name, n_threads, getattr(data, "columns", None), copy=copy)
    matrix = array if copy is None else copy
    rounding(Source(name, data, matrix))
    return frozen(matrix)


def is_small_and_clean(data: Any) -> bool:
    """Accept a few rows of plain floats with one product. Any doubt is for the full checks."""
    if type(data) is not np.ndarray or data.ndim != 2 or not 0 < data.size <= _FEW_VALUES:
        return False
    is_float = data.dtype in _WORKING and is_clean(data, data.dtype)
    return is_float and float(np.vdot(data, data)) <= LARGEST_VALUE


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if 0 in shape:
        raise ValueError(
            f"{name} is empty. Found array with 0 {'feature' if shape[0] else 'sample'}(s) "
            f"(shape={shape}) while a minimum of 1 is required."
        )
    if len(shape) != 2:
        found = (
            f"Found array with dim {len(shape)}"
            if len(shape) > 2
            else f"Expected 2D array, got {len(shape)}D array instead"
        )
        raise ValueError(
            f"{found}: {name} must be a 2D array with one row per sample, got shape {shape}. "
            f"Reshape your data with {name}.reshape(-1, 1) for one column, or (1, -1) for one row."
        )


def working_dtype(dtype: np.dtype[Any], compact: bool) -> np.dtype[Any]:
    single = dtype.type is np.float32 or (compact and dtype.itemsize <= 2)
    return np.dtype(np.float32 if single else np.float64)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None


def refuse_dask(data: Any, name: str, taker: str = "this call") -> None:
    if is_dask(data):
        raise UnsupportedError(
            f"{name} is a Dask collection, and {taker} needs all its rows in one place. Pass "
            f"{name}.compute() if that fits in memory, or else a sample."
        )


def as_parameters(data: Any, name: str, shape: tuple[int, ...]) -> Floats:
    """Return a finite float64 copy of coefficients, which may lack their axes of length one."""
    data = data.toarray() if scipy.sparse.issparse(data) else data
    array = np.array(as_numbers(data, name), np.float64, order="C")
    if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
        raise InvalidError(f"{name} must have shape {shape}, got {array.shape}.")
    if not np.isfinite(array).all():
        raise InvalidError(f"Input {name} contains NaN or infinity.")
    return array.reshape(shape)


def as_indices(data: Any, name: str, count: int) -> Indices:
    """Return a list of whole numbers from 0 to count - 1."""
    array = as_numbers(data, name)
    if array.ndim != 1 or not ((array >= 0) & (array < count) & (array == np.floor(array))).all():
        raise ValueError(f"{name} must be a list of whole numbers from 0 to {count - 1}.")
    return array.astype(np.int64)


def check_values(
    array: Array,
    name: str,
    n_threads: int = 1,
    columns: Any = None,
    *,
    first_row: int = 0,
    locate: Callable[[Any], Any] = list,
    copy: Array | None = None,
    allow_nan: bool = False,
) -> None:
    """Refuse NaN, infinity and values past LARGEST_VALUE, and name the first one's position.

    Any `copy` is filled on the way, and checked while each block of it is in the cache.
    """

    def read(rows: slice) -> Array:
        if copy is None:
            block = np.asarray(array[rows])
            return block if block.dtype in _WORKING else clean(block, np.float64)
        with np.errstate(over="ignore"):  # a long double that overflows is reported as infinity
            copy[rows] = array[rows]
        return copy[rows]

    if array.size <= _BLOCK_VALUES and _is_in_range(read(slice(None)), allow_nan):
        return

    def check(rows: slice) -> None:
        if _is_in_range(block := read(rows), allow_nan):
            return
        sizes = np.abs(block, dtype=np.float64)
        index = np.argwhere(sizes > LARGEST_VALUE if allow_nan else ~(sizes <= LARGEST_VALUE))[0]
        value = float(block[tuple(index)])
        index[0] += first_row + rows.start
        where = describe_position(locate(index), columns)
        if np.isnan(value):
            raise ValueError(f"Input {name} contains NaN {where}. Fill or drop missing values.")
        if np.isinf(value):
            raise ValueError(f"Input {name} contains infinity {where}.")
        raise too_large(name, f"{value:g}", where)

    blocks = row_blocks(len(array), _BLOCK_VALUES * len(array) // array.size)
    run_blocks(check, blocks, n_threads if array.size >= _LEAST_THREADED_VALUES else 1)


def _is_in_range(block: Array, allow_nan: bool) -> bool:
    if allow_nan:
        return not peak_of(block) > LARGEST_VALUE
    if block.dtype in _WORKING and is_clean(block, block.dtype):
        return is_within(block, LARGEST_VALUE)
    return float(block.min()) >= -LARGEST_VALUE and float(block.max()) <= LARGEST_VALUE
