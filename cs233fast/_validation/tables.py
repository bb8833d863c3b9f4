"""Tables that are not made into one clean array: memory maps and sparse matrices."""

import mmap
from typing import Any

import numpy as np
import scipy.sparse

from cs233fast._core.arrays import Array, Table
from cs233fast._core.sparse import Sparse
from cs233fast._core.tables import Streamed, short_blocks
from cs233fast._validation.matrix import (
    as_matrix,
    check_shape,
    check_values,
    rounds_integers,
    warn_of_rounding,
    working_dtype,
)

_MOST_COPIED_VALUES = 1 << 22  # a smaller memory map is treated as any array


def as_table(
    data: Any, name: str, n_threads: int, *, compact: bool, sparse: bool, streams: bool = False
) -> Table:
    """As `as_matrix`, but it may keep a matrix `sparse`, or leave a memory map where it lies."""
    if type(data) is not np.ndarray and sparse and scipy.sparse.issparse(data):
        return as_sparse(data, name)
    if not (streams and is_large_map(data)):
        return as_matrix(data, name, n_threads, compact=compact)
    array = np.asarray(data)
    if check_streamed(array, name, n_threads):
        warn_of_rounding(name)
    return Streamed(array, working_dtype(array.dtype, compact))


def is_large_map(data: Any) -> bool:
    if not isinstance(data, np.ndarray) or data.size <= _MOST_COPIED_VALUES:
        return False
    owner: Any = data
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    plain = data.ndim == 2 and data.dtype.kind in "biuf" and not np.ma.isMaskedArray(data)
    return plain and isinstance(owner, mmap.mmap)


def check_streamed(array: Array, name: str, n_threads: int, first_row: int = 0) -> bool:
    """Check the values a block at a time. Return whether float64 rounds any that is an integer."""
    if array.dtype.kind == "f":
        blocks = Streamed(array, working_dtype(array.dtype, compact=True))
        check_values(blocks, name, n_threads, first_row=first_row)
        return False
    blocks = Streamed(array, np.float64)
    return array.itemsize == 8 and any(
        rounds_integers(array[b], blocks[b]) for b in short_blocks(array)
    )


def as_sparse(data: Any, name: str) -> Sparse:
    """Return sorted entries with duplicates added up, as `toarray` would add them."""
    check_shape(data.shape, name)
    if data.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: {name} has dtype {data.dtype}.")
    if max(data.shape) >= 2**31:
        raise ValueError(f"A sparse {name} must have under 2**31 rows and columns: {data.shape}.")
    try:
        matrix = _own_csr(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a sound sparse matrix: {error}.") from None
    if not matrix.has_canonical_format:
        matrix.data = matrix.data.copy()
        matrix.sum_duplicates()
    with np.errstate(over="ignore"):
        table = Sparse(matrix, working_dtype(matrix.dtype, compact=False))
    starts, columns, values = table.csr

    def locate(index: Any) -> list[int]:
        return [int(starts.searchsorted(index[0], "right")) - 1, int(columns[index[0]])]

    if len(values):
        check_values(values, name, locate=locate)
    if rounds_integers(matrix.data, values):
        warn_of_rounding(name)
    return table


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
