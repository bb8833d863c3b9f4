"""Rows and centres at unit length, for spherical k-means. Zero rows stay zero."""

import numpy as np

from cs233fast._core.data.arrays import Floats, Table, frozen
from cs233fast._core.data.shards import Sharded
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Streamed, unit_rows
from cs233fast._kernels.distance.metrics import SMALLEST_SUM


def directions(X: Table) -> Table:
    if isinstance(X, Sharded):
        return X.changed(unit_rows)
    if isinstance(X, Streamed):
        return Streamed(X, np.float64, X.spare, unit_rows)
    if not isinstance(X, Sparse):
        return frozen(unit_rows(X[:]))
    starts, _, values = X.csr
    lengths = np.sqrt(X.row_sums(np.square(values)))
    return X.with_values(values / np.repeat(np.where(lengths > 0, lengths, 1), np.diff(starts)))


def onto_sphere(means: Floats, fallback: Floats) -> Floats:
    squares = np.square(means).sum(axis=1, keepdims=True)
    # Scaling a unit row again can move it off the identical rows that it stands for, and cycle.
    is_unit = np.abs(squares - 1) <= (means.shape[1] + 8) * 2.0**-52
    return np.where(squares > SMALLEST_SUM, np.where(is_unit, means, unit_rows(means)), fallback)
