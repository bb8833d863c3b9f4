"""Columns of categories. Labels match by value, whichever dtype or library holds them."""

from typing import Any

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._validation.frames import is_frame
from cs233fast._validation.reading import describe_column, is_missing


def labels_in(X: Any, column: int) -> list[Any]:
    codes, labels = _factorised(X, column)
    return [labels[code] for code in np.flatnonzero(np.bincount(codes + 1)[1:])]


def category_codes(X: Any, column: int, known: list[Any]) -> Floats:
    """Return each cell's index in `known`: -1 if it is not there, and NaN if it is missing."""
    codes, labels = _factorised(X, column)
    are_text = [{isinstance(label, str) for label in each} for each in (known, labels)]
    if all(are_text) and are_text[0].isdisjoint(are_text[1]):
        where = describe_column(column, getattr(X, "columns", None))
        raise ValueError(
            f"X holds values such as {labels[0]!r} in {where}, but the model was fitted on "
            f"categories such as {known[0]!r}. Text and other values never match: convert them."
        )
    with np.errstate(over="ignore"):  # a query may hold a fraction in float32
        singles = {float(np.float32(x)): code for code, x in enumerate(known) if type(x) is float}
    index = singles | {label: code for code, label in enumerate(known)}
    return np.array([*(index.get(label, -1.0) for label in labels), np.nan])[codes]


def _factorised(X: Any, j: int) -> tuple[Indices, list[Any]]:
    """Return indices into a list of labels, with -1 for a missing value."""
    if hasattr(X, "iloc") and X.dtypes.iloc[j] == "category":
        column = X.iloc[:, j].cat
        return column.codes.to_numpy(np.int64), column.categories.tolist()
    table = X if is_frame(X) or isinstance(X, np.ndarray) else np.asarray(X, object)
    cells = getattr(X, "iloc", X)[:, j].to_list() if is_frame(X) else table[:, j].tolist()
    labels = [label for label in dict.fromkeys(cells) if not is_missing(label)]
    index = {label: code for code, label in enumerate(labels)}
    return np.array([index.get(cell, -1) for cell in cells], np.int64), labels
