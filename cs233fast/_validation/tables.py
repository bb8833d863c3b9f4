"""Tables that are not made into one clean array: memory maps and sparse matrices."""

from typing import Any

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Array
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Dense, Streamed, Table
from cs233fast._validation.matrix import as_matrix, check_shape, check_values, working_dtype
from cs233fast._validation.ownership import is_read_only_map, memory_map_of
from cs233fast._validation.rounding import RoundingCheck, Source, check_rounding
from cs233fast.exceptions import InvalidError, UnsupportedError

_MOST_COPIED_VALUES = 1 << 22  # a smaller memory map is treated as any array


def as_table(
    data: Any,
    name: str,
    n_threads: int,
    *,
    compact: bool,
    sparse: bool,
    streams: bool = False,
    owned: bool = False,
    rounding: RoundingCheck = check_rounding,
) -> Table:
    """As `as_matrix`, but it may keep a matrix `sparse`, or leave a memory map where it lies."""
    if type(data) is not np.ndarray and sparse and scipy.sparse.issparse(data):
        return as_sparse(data, name, owned, rounding)
    if not (streams and is_large_map(data)):
        matrix = as_matrix(data, name, n_threads, compact=compact, owned=owned, rounding=rounding)
        return Dense(matrix)
    array = np.asarray(data)
    check_streamed(array, name, n_threads)
    rounding(Source(name, array, Streamed(array, np.float64)))
    return Streamed(array, working_dtype(array.dtype, compact))


def is_large_map(data: Any) -> bool:
    if not isinstance(data, np.ndarray) or data.size <= _MOST_COPIED_VALUES:
        return False
    plain = data.ndim == 2 and data.dtype.kind in "biuf" and not np.ma.isMaskedArray(data)
    return plain and memory_map_of(data) is not None


def check_streamed(array: Array, name: str, n_threads: int, first_row: int = 0) -> None:
    """Check the values a block at a time."""
    if array.dtype.kind == "f":
        check_values(array, name, n_threads, first_row=first_row)


def as_sparse(
    data: Any, name: str, owned: bool = False, rounding: RoundingCheck = check_rounding
) -> Sparse:
    """Return sorted entries with duplicates added up, as `toarray` would add them."""
    check_shape(data.shape, name)
    if data.dtype.kind not in "biuf":
        raise InvalidError(f"Complex data not supported: {name} has dtype {data.dtype}.")
    if max(data.shape) >= 2**31:
        raise UnsupportedError(f"Sparse {name} needs under 2**31 rows and columns: {data.shape}.")
    table, given, rounded = _if_canonical(data, owned), data, data
    if table is None:
        given = _canonical_copy(data, name, owned)
        with np.errstate(over="ignore"):
            table = Sparse.from_matrix(given, working_dtype(given.dtype, compact=False))
        rounded = table.matrix
    starts, columns, values = table.csr

    def locate(index: Any) -> list[int]:
        return [int(starts.searchsorted(index[0], "right")) - 1, int(columns[index[0]])]

    if len(values):
        check_values(values, name, locate=locate)
    rounding(Source(name, given, rounded))
    return table


def _if_canonical(data: Any, owned: bool) -> Sparse | None:
    """Accept the usual CSR matrix of floats in one pass. Any doubt is for SciPy's checks."""
    if data.format != "csr" or data.dtype not in (np.float32, np.float64):
        return None
    starts, columns, values = data.indptr, data.indices, data.data
    is_flat = starts.shape == (data.shape[0] + 1,) and columns.ndim == values.ndim == 1
    if not (is_flat and starts.dtype == columns.dtype == np.int32):
        return None
    values = values.astype(np.float64, copy=owned and not is_read_only_map(values))
    table = Sparse(starts, columns.copy(), values, data.shape[1], data.dtype)
    return table if table.is_canonical() else None


def _canonical_copy(data: Any, name: str, owned: bool) -> Any:
    """The values are copied only if they must change, or be `owned`."""
    try:
        matrix = _own_csr(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a sound sparse matrix: {error}.") from None
    shared = np.may_share_memory(matrix.data, data.data) if data.format == "csr" else False
    if not matrix.has_canonical_format or (owned and shared and not is_read_only_map(matrix.data)):
        matrix.data = matrix.data.copy()
        matrix.sum_duplicates()
    return matrix


def _own_csr(data: Any) -> Any:
    """Return a CSR array with checked indices of its own: SciPy and the kernels both trust them."""
    if data.format == "coo":
        data = scipy.sparse.coo_array((data.data, (data.row, data.col)), data.shape).tocsr()
    elif data.format not in ("csr", "csc", "bsr"):
        data = data.tocsr()
    kind = getattr(scipy.sparse, f"{data.format}_array")
    matrix = kind((data.data, data.indices.copy(), data.indptr.copy()), data.shape)
    matrix.check_format(full_check=True)
    if np.diff(matrix.indptr).min(initial=0) < 0:  # SciPy skips this test if there are no entries
        raise ValueError("indptr must be a non-decreasing sequence")
    return matrix.tocsr()
