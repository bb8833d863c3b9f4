"""Reading the two tables of a pairwise function."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from cs233fast._base.mixins import csr_result
from cs233fast._core.data.arrays import Array
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Table
from cs233fast._kernels.distance.base import all_pairs, rows_of
from cs233fast._validation.kernels import as_objects, is_table
from cs233fast._validation.reading import as_numbers
from cs233fast._validation.rounding import Source, check_rounding

_Table = TypeVar("_Table", bound=Array | Table)


def as_pair(
    X: ArrayLike, Y: ArrayLike | None, read: Callable[..., _Table]
) -> tuple[_Table, _Table]:
    sources: list[Source] = []
    left = read(X, "X", rounding=sources.append)
    right = left if Y is None or Y is X else read(Y, "Y", rounding=sources.append)
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            "Incompatible dimension for X and Y matrices: "
            f"X has {left.shape[1]} columns, but Y has {right.shape[1]}."
        )
    check_rounding(*sources)
    return left, right


def as_precomputed(X: Any, Y: Any, read: Callable[..., Table]) -> Any:
    """Return X, checked. Y only says how many columns it must have."""
    table = read(X, "X")
    n_wanted = len(table) if Y is None else np.shape(Y)[0]
    if table.shape[1] != n_wanted:
        raise ValueError(
            "Precomputed metric requires shape (n_queries, n_indexed). Got "
            f"{table.shape} for {n_wanted} indexed."
        )
    if table.is_sparse:
        return csr_result(table.stored())
    return X if type(X) is np.ndarray and X.dtype == table.dtype else table.dense().copy()


def on_objects(function: Callable[[Any, Any], Any], X: Any, Y: Any) -> Array:
    """Call the function on rows in their own dtype, or on any other objects."""

    def items(data: Any) -> Any:
        if issparse(data):
            return rows_of(Sparse.from_matrix(data.tocsr()))
        return np.array(as_numbers(data, "X")) if is_table(data) else as_objects(data)

    single = all(getattr(each, "dtype", None) == np.float32 for each in (X, X if Y is None else Y))
    others = None if Y is None or Y is X else items(Y)
    return all_pairs(function, items(X), others, np.float32 if single else np.float64)
