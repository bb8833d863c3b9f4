"""Labels and regression targets."""

from collections.abc import Sequence, Set
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._validation.caller import warn
from cs233fast._validation.frames import frame_column, is_frame, is_series, series_values
from cs233fast._validation.matrix import check_values
from cs233fast._validation.reading import as_array, as_numbers, is_missing
from cs233fast._validation.rounding import Source, check_target_rounding, holds_large
from cs233fast.exceptions import InvalidError, UnsupportedError


def as_targets(y: Any, n_rows: int) -> Floats:
    """Return a float64 copy of one target, or of one column per target."""
    _require(y)
    targets = as_numbers(y, "y").astype(np.float64, order="C")
    check_per_row(targets, "y", n_rows, most_dimensions=2)
    check_values(targets, "y")
    check_target_rounding(Source("y", y, targets.reshape(n_rows, -1)))
    return targets


def as_one_target(y: Any, n_rows: int) -> Floats:
    targets = as_targets(y, n_rows)
    refuse_multi_output(targets)
    if targets.ndim == 2:
        warn_of_column()
    return targets.ravel()


def warn_of_column() -> None:
    warn(
        "A column-vector y was passed when a 1d array was expected. Please change the shape of y "
        "to (n_samples,), for example using ravel().",
        DataConversionWarning,
    )


def as_labels(y: Any, n_rows: int) -> tuple[list[Array], Indices]:
    """Return each output's sorted classes, and a column of indices into them."""
    classes, codes = encoded_labels(y, n_rows)
    if len(classes) == 1 and len((y if hasattr(y, "shape") else np.asarray(y)).shape) == 2:
        warn_of_column()
    return classes, codes


def encoded_labels(y: Any, n_rows: int) -> tuple[list[Array], Indices]:
    """As `as_labels`, with no warning."""
    _require(y)
    if is_frame(y):  # its columns may have no dtype in common that holds them all
        check_per_row(np.broadcast_to(0, y.shape), "y", n_rows, most_dimensions=2)
        columns = [frame_column(y, column) for column in range(y.shape[1])]
    else:
        labels = series_values(y) if is_series(y) else as_array(y, "y")
        check_per_row(labels, "y", n_rows, most_dimensions=2)
        listed = isinstance(y, Sequence)
        if listed and labels.dtype.kind == "U":
            for column in np.array(y, dtype=object).reshape(n_rows, -1).T:
                _check_label_objects(column)  # NumPy has turned any NaN or number into text
        elif listed and labels.dtype.kind == "f" and holds_large(labels):
            labels = np.array(y, dtype=object)  # it has rounded any integers
        columns = list(labels.reshape(n_rows, -1).T)
    classes, codes = zip(*map(_encode, columns), strict=True)
    return list(classes), np.column_stack(codes)


def exact_labels(labels: list[Any]) -> Array:
    """Return labels as an array. NumPy alone would make floats of 5 and 2**63 + 1."""
    array = np.array(labels)
    rounded = array.dtype.kind == "O" or (array.dtype.kind == "f" and holds_large(array))
    if not rounded or not any(isinstance(label, int | np.integer) for label in labels):
        return array
    if all(label % 1 == 0 for label in labels):
        whole = [*map(int, labels)]
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
                return np.array(whole, dtype)
    raise ValueError(
        f"The labels in y run from {min(labels)} to {max(labels)}, and no integer dtype holds them "
        "all. Convert them to strings, or number them from 0."
    )


def side_by_side(columns: list[Array]) -> Array:
    """Return columns of labels as one array: of objects, if a common dtype would change any."""
    integers = [column for column in columns if column.dtype.kind in "iu"]
    text = {column.dtype.kind == "U" for column in columns}
    rounds = np.result_type(*columns).kind == "f" and any(map(holds_large, integers))
    return np.stack(columns, axis=1, dtype=object if rounds or len(text) > 1 else None)


def as_classes(y: Any, n_rows: int, least: int = 2) -> tuple[Array, Indices]:
    """Return the sorted classes of a single output, and the labels as indices into them."""
    (classes, *_), codes = as_labels(y, n_rows)
    refuse_multi_output(codes)
    if len(classes) < least:
        raise ValueError(f"y must hold at least {least} classes, got 1 class: {classes.tolist()}.")
    return classes, codes.ravel()


def all_classes(classes: Any, known: Array | None, least: int = 2) -> Array:
    """Return the classes that `partial_fit` is given, or those `known` from its last call."""
    if classes is None:
        if known is None:
            raise InvalidError("classes must be passed on the first call to partial_fit.")
        return np.asarray(known)
    labels = list(classes) if isinstance(classes, Set) else classes
    listed = as_classes(labels, len(classes), least)[0]
    if known is not None and not np.array_equal(listed, known):
        raise InvalidError(
            f"classes={listed.tolist()} is not the same as on the last call to partial_fit: "
            f"{known.tolist()}."
        )
    return listed


def refuse_multi_output(y: Any) -> None:
    """Look at the shape alone, or at the first row of a list."""
    nested = type(y) is list and y and type(y[0]) in (list, tuple)
    shape: Any = (len(y), len(y[0])) if nested else getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        raise UnsupportedError(f"y should be a 1d array, or one column; got {shape[1]} columns.")


def as_signs(y: Any, n_rows: int) -> tuple[Array, Floats]:
    """Return the one or two classes, and the labels as -1 or 1. The later class is 1."""
    classes, codes = as_classes(y, n_rows, least=1)
    if len(classes) > 2 or (len(classes) == 1 and classes.tolist()[0] not in (-1, 0, 1)):
        raise ValueError(f"y must hold two classes, got {len(classes)}.")
    return classes, 2.0 * (codes if len(classes) == 2 else codes + (classes[0] == 1)) - 1


def indices_among(classes: Array, labels: Array) -> Indices:
    """Return the index in `classes` of each of some distinct labels."""
    indices = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in indices]:
        raise ValueError(f"y holds labels that are not among the classes: {unknown}.")
    return np.array([indices[label] for label in labels.tolist()], np.int64)


def _require(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def check_per_row(array: Array, name: str, n_rows: int, most_dimensions: int) -> None:
    if not 1 <= array.ndim <= most_dimensions or 0 in array.shape[1:]:
        raise ValueError(f"{name} must have one entry per row of X, got shape {array.shape}.")
    if len(array) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} rows, {name} has {len(array)}."
        )


def _encode(labels: Array) -> tuple[Array, Indices]:
    if labels.dtype.kind == "c":
        raise InvalidError(f"Complex data not supported: y has dtype {labels.dtype}.")
    if labels.dtype.kind == "O":
        _check_label_objects(labels)
        if not isinstance(labels[0], str):
            return _encode(exact_labels(labels.tolist()))
        classes = sorted(set(labels))  # hashing is far faster than sorting every object
        indices = {label: index for index, label in enumerate(classes)}
        return np.array(classes, object), np.fromiter(map(indices.get, labels), np.int64)
    if labels.dtype.kind in "mM" and np.isnat(labels).any():
        raise ValueError(f"Input y contains a missing label in row {np.isnat(labels).argmax()}.")
    if labels.dtype.kind == "f":
        check_values(labels, "y")
        for row in np.flatnonzero(labels != np.floor(labels))[:1]:
            raise ValueError(
                f"Unknown label type: y is continuous ({labels[row]:g} in row {row}), and a "
                "classifier needs discrete classes."
            )
    if labels.dtype.kind in "bif" and labels.min() >= 0 and float(labels.max()) < len(labels):
        whole = labels.astype(np.int64)  # counting is far faster than sorting
        present = np.bincount(whole) > 0
        codes = present.cumsum(dtype=np.int64) - 1
        return np.flatnonzero(present).astype(labels.dtype), codes[whole]
    return np.unique(labels, return_inverse=True)


def _check_label_objects(labels: Array) -> None:
    if all(issubclass(kind, str) for kind in set(map(type, labels))):
        return
    for row, label in enumerate(labels):
        if is_missing(label):
            raise ValueError(f"Input y contains NaN or a missing label in row {row}.")
    for row, label in enumerate(labels):
        number = isinstance(label, int | float | np.number | np.bool_)
        if not (isinstance(label, str) if isinstance(labels[0], str) else number):
            raise TypeError(
                f"Unknown label type: y holds {label!r:.40} in row {row}. Labels must be all "
                "strings or all numbers."
            )
