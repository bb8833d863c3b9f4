"""X for trees, which may have missing values and columns of categories."""

from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import converted
from cs233fast._core.data.tables import Dense, Streamed, Table
from cs233fast._validation.categories import category_codes, labels_in
from cs233fast._validation.frames import categorical_columns, is_frame
from cs233fast._validation.matrix import (
    check_shape,
    check_values,
    is_small_and_clean,
    refuse_dask,
    working_dtype,
)
from cs233fast._validation.reading import as_array, as_numbers
from cs233fast._validation.rounding import RoundingCheck, Source, check_rounding, holds_large
from cs233fast._validation.tables import as_sparse

Categories = dict[int, list[Any]]  # by column: the category that each code stands for


def as_features(
    X: Any, categories: Categories, n_threads: int, rounding: RoundingCheck = check_rounding
) -> Table:
    """Return a table that reads X where it lies. A category that is not listed has the code -1."""
    if not categories and is_small_and_clean(X):
        return Dense(X)
    if type(X) is not np.ndarray and scipy.sparse.issparse(X):
        if not categories:
            return as_sparse(X, "X", rounding=rounding)
        raise ValueError("The model was fitted on columns of categories, so X cannot be sparse.")
    refuse_dask(X, "X")
    X = _encoded(X, categories) if categories else X
    array = as_numbers(X, "X")
    check_shape(array.shape, "X")
    if array.dtype.kind == "f":
        check_values(array, "X", n_threads, getattr(X, "columns", None), allow_nan=True)
    table = Streamed(array, working_dtype(array.dtype, compact=True)).in_place()
    may_round = array.dtype.itemsize > 8 or (array.dtype.kind in "iu" and holds_large(array))
    rounding(Source("X", X, converted(array, np.float64) if may_round else array))
    return table


def categories_in(X: Any, known: Categories | None = None) -> Categories:
    """List those of a frame's categorical columns: any `known`, and then the rest, sorted."""
    categories = {}
    for j in categorical_columns(X) if known is None else known:
        earlier = [] if known is None else known[j]
        seen = set(earlier)
        new = [label for label in labels_in(X, j) if label not in seen]
        with suppress(TypeError):
            new = sorted(new)
        categories[j] = earlier + new
    return categories


def _encoded(X: Any, categories: Categories) -> Any:
    if not is_frame(X):
        as_array(X, "X")  # refuses what is ragged or masked
        X = np.array(X, object)
    check_shape(X.shape, "X")
    columns = {j: category_codes(X, j, known) for j, known in categories.items() if j < X.shape[1]}
    if hasattr(X, "with_columns"):
        return X.with_columns(type(X[:, j])(X.columns[j], codes) for j, codes in columns.items())
    X = X.copy(deep=False) if is_frame(X) else X
    for j, codes in columns.items():
        if is_frame(X):
            X.isetitem(j, codes)
        else:
            X[:, j] = codes
    return X
