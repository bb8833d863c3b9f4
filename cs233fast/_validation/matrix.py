"""Tables of numbers."""

import numbers
from collections.abc import Callable, Iterable, Sized
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.exceptions import DataConversionWarning

from cs233fast._core.arrays import Array, Floats, Indices, Table, converted, frozen, require_memory
from cs233fast._core.blocks import row_blocks, run_blocks
from cs233fast._validation.caller import warn

LARGEST_VALUE = 1e150  # squared differences, and sums of ten million of them, stay finite
_BLOCK_VALUES = 1 << 17  # the second of two reductions finds them in the cache
_LEAST_THREADED_VALUES = 1 << 20


def as_matrix(data: Any, name: str, n_threads: int = 1, *, compact: bool = False) -> Array:
    """Return a read-only, C-ordered, finite matrix, copying only if `data` is not one.

    float32 stays float32 and the rest becomes float64. With `compact`, dtypes that float32 holds
    exactly become float32.
    """
    refuse_dask(data, name)
    array = as_numbers(data, name)
    check_shape(array.shape, name)
    matrix = _converted(array, working_dtype(array.dtype, compact), name)
    check_values(matrix, name, n_threads, getattr(data, "columns", None))
    if rounds_integers(data, matrix):
        warn_of_rounding(name)
    return frozen(matrix)


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if 0 in shape:
        raise ValueError(
            f"{name} is empty: it has 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be a 2D array with one row per sample, got shape {shape}. Reshape "
            f"your data with {name}.reshape(-1, 1) for one column, or (1, -1) for one row."
        )


def working_dtype(dtype: np.dtype[Any], compact: bool) -> np.dtype[Any]:
    single = dtype.type is np.float32 or (compact and dtype.itemsize <= 2)
    return np.dtype(np.float32 if single else np.float64)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None


def refuse_dask(data: Any, name: str, taker: str = "this call") -> None:
    if is_dask(data):
        raise TypeError(
            f"{name} is a Dask collection, and {taker} needs all its rows in one place. Pass "
            f"{name}.compute() if that fits in memory, or else a sample."
        )


def warn_of_rounding(name: str) -> None:
    message = f"{name} holds integers above 2**53, which float64 rounds. Subtract an offset."
    warn(message, DataConversionWarning)


def as_parameters(data: Any, name: str, shape: tuple[int, ...]) -> Floats:
    """Return a finite float64 copy of coefficients, which may lack their axes of length one."""
    array = np.array(as_numbers(data, name), np.float64, order="C")
    if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"Input {name} contains NaN or infinity.")
    return array.reshape(shape)


def as_indices(data: Any, name: str, count: int) -> Indices:
    """Return a list of whole numbers from 0 to count - 1."""
    array = as_numbers(data, name)
    if array.ndim != 1 or not ((array >= 0) & (array < count) & (array == np.floor(array))).all():
        raise ValueError(f"{name} must be a list of whole numbers from 0 to {count - 1}.")
    return array.astype(np.int64)


def as_numbers(data: Any, name: str) -> Array:
    """Return a plain boolean, integer or floating array of any shape. It may hold NaN."""
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return data
    columns = getattr(data, "columns", None)
    if columns is not None and hasattr(data, "dtypes"):
        data = _frame_values(data, name)
    array = as_array(data, name)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if array.dtype.kind in "OSUT":  # read again: one string turns a whole list into text
        return _numbers_from_objects(np.asarray(data, dtype=object), name, columns)
    raise TypeError(f"{name} has dtype {array.dtype}, which is not numeric. Convert it to numbers.")


def as_array(data: Any, name: str) -> Array:
    """Return a dense, rectangular array with nothing masked, of any dtype."""
    if scipy.sparse.issparse(data):
        raise TypeError(
            f"{name} is sparse, and dense data is required. Use {name}.toarray(), after reducing "
            "the columns if they are many, as scikit-learn's TruncatedSVD does."
        )
    if np.ma.is_masked(data):
        place = describe_place(np.argwhere(np.ma.getmaskarray(data))[0])
        raise ValueError(f"{name} has a masked value {place}. Fill or drop missing values.")
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: {_describe_raggedness(data)}.") from error


def check_values(
    array: Table,
    name: str,
    n_threads: int = 1,
    columns: Any = None,
    *,
    first_row: int = 0,
    locate: Callable[[Any], Any] = list,
) -> None:
    """Refuse NaN, infinity and values past LARGEST_VALUE, naming where `locate` puts the first."""

    def check(rows: slice) -> None:
        block = array[rows]
        if float(block.min()) >= -LARGEST_VALUE and float(block.max()) <= LARGEST_VALUE:
            return
        index = np.argwhere(~(np.abs(block, dtype=np.float64) <= LARGEST_VALUE))[0]
        value = float(block[tuple(index)])
        index[0] += first_row + rows.start
        place = describe_place(locate(index), columns)
        if np.isnan(value):
            raise ValueError(f"Input {name} contains NaN {place}. Fill or drop missing values.")
        if np.isinf(value):
            raise ValueError(f"Input {name} contains infinity {place}.")
        raise _too_large(name, f"{value:g}", place)

    blocks = row_blocks(len(array), _BLOCK_VALUES * len(array) // array.size)
    run_blocks(check, blocks, n_threads if array.size >= _LEAST_THREADED_VALUES else 1)


def describe_place(index: Any, columns: Any = None) -> str:
    if len(index) < 2:
        return f"in row {index[0]}" if len(index) else "as its only value"
    label = "" if columns is None else f" ({list(columns)[index[1]]!r})"
    return f"in row {index[0]}, column {index[1]}{label}"


def is_missing(value: object) -> bool:
    """Recognise None, NaN and pandas' missing values, without importing pandas."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _converted(array: Array, dtype: np.dtype[Any], name: str) -> Array:
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    require_memory(array.size * dtype.itemsize, f"A {dtype} copy of {name}")
    with np.errstate(over="ignore"):  # a long double that overflows is reported as infinity
        return converted(array, dtype)


def rounds_integers(data: Any, matrix: Array) -> bool:
    """Return whether `data` holds an integer that its float64 form `matrix` does not."""
    if matrix.dtype == np.float32 or (isinstance(data, np.ndarray) and data.dtype.kind == "f"):
        return False
    large = (matrix >= 2.0**53) | (matrix <= -(2.0**53))
    if not large.any():
        return False
    cells: Iterable[Any]
    if hasattr(data, "dtypes"):  # a whole frame would be converted to one dtype, and so rounded
        table = getattr(data, "iloc", data)
        cells = (cell for j in np.flatnonzero(large.any(axis=0)) for cell in table[:, int(j)])
    else:
        cells = np.asarray(data, None if isinstance(data, np.ndarray) else object)[large]
    return any(isinstance(cell, numbers.Integral) and int(cell) != float(cell) for cell in cells)


def _frame_values(frame: Any, name: str) -> Any:
    dtypes = list(frame.dtypes)
    for place, (label, dtype) in enumerate(zip(frame.columns, dtypes, strict=True)):
        if getattr(dtype, "kind", "") in ("m", "M") or getattr(dtype, "is_temporal", bool)():
            raise TypeError(
                f"Column {place} ({label!r}) of {name} holds dates or times. Convert it to numbers."
            )
    numeric = all(getattr(dtype, "kind", "O") in "biuf" for dtype in dtypes)
    # pandas would hand over a mix with booleans, or nullable columns, as slow Python objects.
    if numeric and any(dtype.kind == "b" or not isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return frame


def _numbers_from_objects(array: Array, name: str, columns: Any) -> Array:
    if all(issubclass(kind, float | np.floating | bool) for kind in set(map(type, array.flat))):
        return array.astype(np.float64)
    values = np.empty(array.shape)
    for index, value in np.ndenumerate(array):
        try:
            values[index] = _number_from(value)
        except OverflowError:
            raise _too_large(name, "a huge integer", describe_place(index, columns)) from None
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            place = describe_place(index, columns)
            raise kind(f"{name} holds {value!r:.40} {place}: {error}.") from None
    return values


def _number_from(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise ValueError("could not convert string to float. Encode text columns as numbers")
    if isinstance(value, list | tuple | np.ndarray):
        raise ValueError("a cell must be one number; the input is ragged or nested")
    if isinstance(value, np.datetime64 | np.timedelta64):
        raise TypeError("dates and times are not numeric. Convert them to numbers")
    if isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real):
        raise ValueError("Complex data not supported")
    return np.nan if is_missing(value) else float(value)


def _describe_raggedness(rows: Any) -> str:
    sizes = [f"{len(row)} values" if isinstance(row, Sized) else "a bare number" for row in rows]
    for row, size in enumerate(sizes):
        if size != sizes[0]:
            return f"row {row} has {size}, but row 0 has {sizes[0]}"
    return "some cell holds a sequence instead of a number"


def _too_large(name: str, value: str, place: str) -> ValueError:
    return ValueError(
        f"Input {name} contains {value} {place}, which is out of range: magnitudes may be at most "
        f"{LARGEST_VALUE:g}. Rescale the data."
    )
