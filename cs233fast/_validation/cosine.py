"""The lengths of rows that cosine distance can take."""

import numpy as np

from cs233fast._core.data.arrays import Array, Table
from cs233fast._core.data.shards import executor_for, zero_rows
from cs233fast._core.data.sparse import Sparse, subset
from cs233fast._core.data.tables import short_blocks

_COSINE_LENGTHS = 1e-75, 1e75  # the formula multiplies two squared lengths


def check_cosine_range(X: Table, name: str) -> None:
    """Refuse rows too long or short for the cosine formula. No float32 row is."""
    if X.dtype == np.float32:
        return
    rows = executor_for(X, 1, lambda shard, _: shard.start).total(_rows_out_of_range)
    for row in rows[:1]:
        raise ValueError(
            f"Row {row} of {name} is out of range for cosine distance: a row must be all zeros or "
            f"have a length between {_COSINE_LENGTHS[0]:g} and {_COSINE_LENGTHS[1]:g}. Rescale it."
        )


def _rows_out_of_range(first_row: int, X: Table) -> list[int]:
    """Return the first, if there is any."""
    for rows in [slice(0, len(X))] if isinstance(X, Sparse) else short_blocks(X):
        lengths = np.sqrt(_squared_lengths(X, rows))
        suspects = np.flatnonzero((lengths < _COSINE_LENGTHS[0]) | (lengths > _COSINE_LENGTHS[1]))
        suspects += rows.start
        for row in suspects[~zero_rows(subset(X, suspects), 1)] if len(suspects) else ():
            return [first_row + int(row)]
    return []


def _squared_lengths(X: Table, rows: slice) -> Array:
    if isinstance(X, Sparse):
        return X.row_sums(np.square(X.csr.values))[rows]
    block = X[rows]
    return np.asarray(np.einsum("ij,ij->i", block, block))
