"""Wide rows on fewer axes, with the same products, for when their Gram matrix lacks the digits.

A rotation spreads a large column's rounding error over all that it mixes. So only columns of like
size are rotated together.
"""

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Streamed, Table
from cs233fast._kernels.linalg.moments import blocked_qr
from cs233fast._kernels.linear.design import Design

_LIKE_SIZE = 256  # a ratio, which multiplies the rounding error of a group's smallest column


def transposed(rows: Table) -> Design:
    columns = (
        rows.transposed() if isinstance(rows, Sparse) else Streamed(rows.dense().T, np.float64)
    )
    return Design(columns, np.zeros((1, len(rows))))


def factors_by_size(
    rows: Table, ridge: float, n_threads: int, subset: Indices | None = None
) -> list[Floats]:
    """Return the R factor of each group of columns, transposed, so that it has a column per row.

    A group's columns are also of like size in the `subset` of the rows.
    """
    used, columns = rows.used_columns(), transposed(rows)
    tables = [rows] if subset is None else [rows, rows.take(subset)]
    keys = np.array([_size_classes(table, ridge, n_threads)[used] for table in tables])
    groups = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
    parts = (columns._replace(indices=used[groups == k]) for k in np.unique(groups))
    return [blocked_qr(part, n_threads)[:, 1:] for part in parts] or [np.zeros((1, len(rows)))]


def _size_classes(rows: Table, ridge: float, n_threads: int) -> Floats:
    """Count from the largest. Zeros stand apart, and all that the ridge outweighs are alike."""
    sizes = np.abs(rows.column_ranges(n_threads)).max(axis=0)
    logs = np.log(sizes.clip(max(ridge**0.5, 1e-300)))
    return np.where(sizes > 0, (logs.max() - logs) // np.log(_LIKE_SIZE), -1)
