"""Values that float64 does not hold: long integers, long doubles, decimals, fractions and text.

They are rounded only where that cannot matter: it must make no different rows equal, and move no
value by more than 1e-9 of its column's range.
"""

import functools
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Table, short_blocks
from cs233fast._validation.frames import frame_column, is_frame, is_series, series_values
from cs233fast._validation.reading import describe_column

LARGE = 2.0**53  # float64 holds every integer below this
_MOST_SHIFT = 1e-9
_TINIEST = 5e-324
_EXACT_DTYPES = re.compile(r"(u?int(8|16|32)|float(16|32|64)?|double|bool|boolean)\b", re.I)

Ranges = Mapping[int, tuple[float, float]]  # the least and greatest value of some columns


class Source(NamedTuple):
    """Input as it was given, and as it was read. Both are CSR arrays, or neither."""

    name: str
    given: Any
    values: Any


RoundingCheck = Callable[[Source], object]


class Rounding(NamedTuple):
    """Statistics of some rows. Index 0 is of their rounded values, and index 1 of the errors."""

    lows: Floats  # by column
    highs: Floats
    hashes: Array  # by row


def check_rounding(*sources: Source) -> None:
    """Refuse rounding that could matter among all these rows."""
    if rounded := [source for source in sources if is_rounded(source)]:
        rounding = functools.reduce(merged, map(measure, sources))
        verify(rounding, rounded[0].name, getattr(rounded[0].given, "columns", None))


def check_query_rounding(training: Ranges, source: Source) -> None:
    """Check the rounding of queries against the training ranges from `narrow_ranges`."""
    if training and source.values.shape[1] > max(training) and is_rounded(source):
        rounding, columns = measure(source), getattr(source.given, "columns", None)
        for column, (low, high) in training.items():
            width = max(high, rounding.highs[0, column]) - min(low, rounding.lows[0, column])
            _check_shift(rounding, column, width, source.name, columns)


def check_target_rounding(source: Source) -> None:
    """Targets are not compared with each other, so it does no harm if two become equal."""
    if is_rounded(source):
        _check_shifts(measure(source), source.name, getattr(source.given, "columns", None))


def accept_rounding(_: Source) -> None:
    pass


def narrow_ranges(X: Table) -> dict[int, tuple[float, float]]:
    """Return the ranges of the columns that are too narrow for an integer's rounding to be safe."""
    if X.dtype.kind != "f" or X.first_peak() < LARGE / 2:
        return {}
    lows, highs = (ends.astype(np.float64) for ends in X.column_ranges(1))
    peaks = np.maximum(-lows, highs)
    narrow = (peaks >= LARGE / 2) & (_MOST_SHIFT * (highs - lows) < 2 * np.spacing(peaks))
    return {int(j): (float(lows[j]), float(highs[j])) for j in np.flatnonzero(narrow)}


def holds_large(array: Array) -> bool:
    return array.size > 0 and peak_of(array) >= LARGE


def peak_of(array: Array) -> float:
    """Return the largest magnitude, passing over NaN."""
    return max(-float(np.fmin.reduce(array, None)), float(np.fmax.reduce(array, None)))


def is_rounded(source: Source) -> bool:
    dtype = getattr(source.given, "dtype", None)
    if isinstance(dtype, np.dtype) and _is_exact(dtype):
        return False
    return any(_errors(given, values) is not None for given, values in _blocks(source))


def measure(source: Source) -> Rounding:
    return merged(*(_measure(values, _errors(given, values)) for given, values in _blocks(source)))


def merged(*parts: Rounding) -> Rounding:
    lows, highs, hashes = zip(*parts, strict=True)
    return Rounding(np.fmin.reduce(lows), np.fmax.reduce(highs), np.hstack(hashes))


def verify(rounding: Rounding, name: str, columns: Any = None) -> None:
    _check_shifts(rounding, name, columns)
    order = np.argsort(rounding.hashes[0])
    same_values, same_errors = np.diff(rounding.hashes[:, order]) == 0
    if (same_values & ~same_errors).any():
        uneven = np.flatnonzero(rounding.highs[1] > rounding.lows[1])
        where = " or ".join(describe_column(column, columns) for column in uneven[:3])
        raise _refusal(name, where, "make different rows equal")


def _check_shifts(rounding: Rounding, name: str, columns: Any) -> None:
    lows, highs, _ = rounding
    # A constant such as Decimal("0.1") is the float that anyone would write for it.
    constant = (lows == highs).all(axis=0) & (np.abs(lows[0]) < LARGE / 2) & (lows[0] != 0)
    for column in np.flatnonzero((lows[1] != 0) | (highs[1] != 0)).tolist():
        if not constant[column]:
            _check_shift(rounding, column, highs[0, column] - lows[0, column], name, columns)


def _check_shift(rounding: Rounding, column: int, width: float, name: str, columns: Any) -> None:
    shift = max(-rounding.lows[1, column], rounding.highs[1, column])
    if shift > _MOST_SHIFT * width:
        harm = f"move them by up to {shift:.3g}, in a range of {width:.3g}"
        raise _refusal(name, describe_column(column, columns), harm)


def _refusal(name: str, where: str, harm: str) -> ValueError:
    return ValueError(
        f"The values in {where} of {name} have more digits than float64 holds, and rounding would "
        f"{harm}. Subtract an offset from that column, such as its first value, or use a coarser "
        "unit. To accept the rounding, convert it to float."
    )


def _is_exact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= (8 if dtype.kind == "f" else 4)


def _blocks(source: Source) -> Iterator[tuple[Any, Any]]:
    _, given, values = source
    if scipy.sparse.issparse(given) or is_frame(given):
        yield given, values
        return
    if isinstance(given, Sequence) and not isinstance(given, memoryview):
        given = list(given)  # NumPy would round integers that come with floats
    else:
        given = series_values(given) if is_series(given) else np.asarray(given)
    for rows in short_blocks(values):
        yield given[rows], values.dense(rows) if isinstance(values, Table) else values[rows]


def _errors(given: Any, values: Any) -> Any:
    """Return `given - values`, or None if that is 0."""
    if scipy.sparse.issparse(given):
        errors = _errors(given.data, values.data)
        parts = errors, values.indices, values.indptr
        return None if errors is None else scipy.sparse.csr_array(parts, values.shape)
    if is_frame(given):
        return _frame_errors(given, values)
    if not isinstance(given, np.ndarray):
        mixed = holds_large(values)  # NumPy would round integers that come with floats
        given = np.asarray(given, object if mixed else None)
    given = given.reshape(values.shape)
    if _is_exact(given.dtype) or (given.dtype.kind in "iu" and not holds_large(values)):
        return None
    if given.dtype.kind in "iu":  # each half is exact in float64
        errors = ((given >> 32) * 2.0**32 - values) + (given & 0xFFFFFFFF)
    elif given.dtype.kind == "f":
        errors = np.where((values == 0) & (given != 0), _TINIEST, given - values).astype(np.float64)
    elif set(map(type, given.flat)) <= {float, bool, int} and not holds_large(values):
        return None
    else:
        errors = np.frompyfunc(_error, 2, 1)(given, values).astype(np.float64)
    return errors if errors.any() else None


def _frame_errors(frame: Any, values: Floats) -> Floats | None:
    dtypes, errors = list(frame.dtypes), None
    suspects = {dtype for dtype in set(dtypes) if not _EXACT_DTYPES.match(str(dtype))}
    if all(re.match("u?int", str(dtype), re.I) for dtype in suspects) and not (
        suspects and holds_large(values)
    ):
        return None
    for column in (column for column, dtype in enumerate(dtypes) if dtype in suspects):
        if (found := _errors(frame_column(frame, column), values[:, column])) is not None:
            errors = np.zeros(values.shape) if errors is None else errors
            errors[:, column] = found
    return errors


def _error(cell: Any, value: float) -> float:
    if not math.isfinite(value):
        return 0.0
    if isinstance(cell, str | bytes):
        cell = _written(cell.decode() if isinstance(cell, bytes) else cell, value)
    cell = int(cell) if isinstance(cell, numbers.Integral) else cell
    if value == 0:  # the ratio of a decimal that underflows may have any number of digits
        return math.copysign(_TINIEST, value) if cell != 0 else 0.0
    if not hasattr(cell, "as_integer_ratio"):
        return 0.0
    (a, b), (c, d) = cell.as_integer_ratio(), value.as_integer_ratio()
    return float((a * d - c * b) / (b * d))


def _written(text: str, value: float) -> Decimal | float:
    """Return the number that text stands for: the float, if that is how a float is printed."""
    exact = Decimal(text)
    is_integer = text.strip().lstrip("+-").isdigit()
    return value if not is_integer and exact == Decimal(repr(value)) else exact


def _measure(values: Any, errors: Any) -> Rounding:
    errors = values * 0 if errors is None else errors
    both = [table.astype(np.float64) for table in (values, errors)]
    if scipy.sparse.issparse(values):
        lows, highs = zip(
            *(Sparse.from_matrix(table).column_ranges(1) for table in both), strict=True
        )
    else:
        lows, highs = (tuple(map(end.reduce, both)) for end in (np.fmin, np.fmax))
    return Rounding(np.array(lows), np.array(highs), np.array([*map(_row_hashes, both)]))


def _row_hashes(table: Any) -> Array:
    """Return 64 bits for each row. Zeros add nothing, so a sparse row hashes as its dense form."""
    salts = _mixed(np.arange(1, table.shape[1] + 1, dtype=np.float64)) | np.uint64(1)
    if scipy.sparse.issparse(table):
        parts = _mixed(table.data), table.indices, table.indptr
        return np.asarray(scipy.sparse.csr_array(parts, table.shape) @ salts)
    return np.asarray(_mixed(table) @ salts)


def _mixed(values: Floats) -> Array:
    """Scramble the bits, by xorshifts and odd multipliers, which lose nothing."""
    bits = (values + 0.0).view(np.uint64)  # adding turns -0.0 into 0.0
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        bits = (bits ^ (bits >> np.uint64(33))) * np.uint64(multiplier)
    return np.asarray(bits ^ (bits >> np.uint64(33)))
