"""Tables that mix numbers with categories, and have missing values, for Gower's distance."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.tables import Table
from cs233fast._validation.categories import category_codes, labels_in
from cs233fast._validation.frames import categorical_columns, frame_column, is_frame
from cs233fast._validation.matrix import check_shape
from cs233fast._validation.reading import as_array, as_numbers, is_missing
from cs233fast.exceptions import InvalidError

Categories = list[list[Any] | None]  # each column's values, or None if it holds numbers


def categories_of(tables: Sequence[Any], categorical: Any) -> Categories:
    """A column holds categories if `categorical` names it, its dtype does, or it has text."""
    tables = [_as_cells(X, "X") for X in tables]
    by_table = [*map(_columns, tables)]
    if len({len(columns) for columns in by_table}) > 1:
        raise ValueError(f"X has {len(by_table[0])} columns, but Y has {len(by_table[1])}.")
    named, categories = _named(tables[0], categorical, len(by_table[0])), Categories()
    for j, parts in enumerate(zip(*by_table, strict=True)):
        is_numeric = j not in named and all(map(_holds_numbers, parts))
        values = (label for X in tables for label in labels_in(X, j))
        categories.append(None if is_numeric else list(dict.fromkeys(values)))
    return categories


def as_codes(X: Any, name: str, categories: Categories) -> Floats:
    """Return the numbers, and each category's index. One that is not listed gets -1."""
    columns = _columns(X := _as_cells(X, name))
    codes = np.zeros((len(columns[0]), len(columns)))
    for j, (column, known) in enumerate(zip(columns, categories, strict=False)):
        if known is not None:
            codes[:, j] = category_codes(X, j, known)
        elif column.dtype.kind in "mM":
            since = column - np.datetime64(0, "s") if column.dtype.kind == "M" else column
            codes[:, j] = since / np.timedelta64(1, "s")
        else:
            codes[:, j] = as_numbers(column, f"Column {j} of {name}")
    return codes


def ranges_of(tables: list[Table], categories: Categories) -> Floats:
    """Return each numeric column's range over all the tables, and 0 for the others."""
    lows = np.fmin.reduce([np.fmin.reduce(X.dense(), dtype=np.float64) for X in tables])
    highs = np.fmax.reduce([np.fmax.reduce(X.dense(), dtype=np.float64) for X in tables])
    return np.where([known is None for known in categories], np.nan_to_num(highs - lows), 0.0)


def _as_cells(X: Any, name: str) -> Any:
    if is_frame(X):
        check_shape(X.shape, name)
        return X
    table = as_array(X.toarray() if scipy.sparse.issparse(X) else X, name)
    check_shape(table.shape, name)
    # NumPy turns all of a list into text if any of it is.
    return np.array(X, object) if table.dtype.kind in "US" else table


def _columns(X: Any) -> list[Array]:
    return [frame_column(X, j) for j in range(X.shape[1])] if is_frame(X) else list(X.T)


def _holds_numbers(column: Array) -> bool:
    if column.dtype.kind != "O":
        return column.dtype.kind in "biufmM"
    return all(isinstance(value, Real) or is_missing(value) for value in column)


def _named(X: Any, categorical: Any, n_columns: int) -> set[int]:
    names = list(X.columns) if is_frame(X) else []
    chosen = set(categorical_columns(X))
    listed = np.ravel(np.array([] if categorical is None else categorical, object)).tolist()
    if len(listed) == n_columns and all(isinstance(each, bool | np.bool_) for each in listed):
        listed = np.flatnonzero(listed).tolist()
    for each in listed:
        if each not in (names if isinstance(each, str) else range(n_columns)):
            raise InvalidError(f"categorical lists {each!r}, which is no column of X.")
        chosen.add(names.index(each) if isinstance(each, str) else int(each))
    return chosen
