"""Labels and regression targets."""

from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from cs233fast._core.arrays import Array, Floats, Indices
from cs233fast._validation.caller import warn
from cs233fast._validation.matrix import check_values
from cs233fast._validation.reading import as_array, as_numbers, is_missing


def as_targets(y: Any, n_rows: int) -> Floats:
    """Return a float64 copy of one target, or of one column per target."""
    _require(y)
    targets = as_numbers(y, "y").astype(np.float64, order="C")
    check_per_row(targets, "y", n_rows, most_dimensions=2)
    check_values(targets, "y")
    return targets


def as_labels(y: Any, n_rows: int) -> tuple[list[Array], Indices]:
    """Return each output's sorted classes, and the labels as places in them, a column each."""
    _require(y)
    labels = as_array(y, "y")
    check_per_row(labels, "y", n_rows, most_dimensions=2)
    if labels.shape[1:] == (1,):
        warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples,), for example using ravel().",
            DataConversionWarning,
        )
    if isinstance(y, list | tuple) and labels.dtype.kind == "U":
        for column in np.array(y, dtype=object).reshape(n_rows, -1).T:
            _check_label_objects(column)  # NumPy has turned any NaN or number into text
    classes, codes = zip(*map(_encode, labels.reshape(n_rows, -1).T), strict=True)
    return list(classes), np.column_stack(codes)


def as_classes(y: Any, n_rows: int, least: int = 2) -> tuple[Array, Indices]:
    """Return the sorted classes of a single output, and the labels as places in them."""
    (classes, *others), codes = as_labels(y, n_rows)
    if others:
        raise ValueError(f"y should be a 1d array, got {codes.shape[1]} columns of labels.")
    if len(classes) < least:
        raise ValueError(f"y must hold at least {least} classes, got 1 class: {classes.tolist()}.")
    return classes, codes.ravel()


def as_signs(y: Any, n_rows: int) -> tuple[Array, Floats]:
    """Return the one or two classes, and the labels as -1 or 1. The later class is 1."""
    classes, codes = as_classes(y, n_rows, least=1)
    if len(classes) > 2 or (len(classes) == 1 and classes.tolist()[0] not in (-1, 0, 1)):
        raise ValueError(f"y must hold two classes, got {len(classes)}.")
    return classes, 2.0 * (codes if len(classes) == 2 else codes + (classes[0] == 1)) - 1


def places_among(classes: Array, labels: Array) -> Indices:
    """Return where each of some distinct labels stands in `classes`."""
    places = {label: place for place, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in places]:
        raise ValueError(f"y holds labels that are not among the classes: {unknown}.")
    return np.array([places[label] for label in labels.tolist()])


def _require(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def check_per_row(array: Array, name: str, n_rows: int, most_dimensions: int) -> None:
    if not 1 <= array.ndim <= most_dimensions or 0 in array.shape[1:]:
        raise ValueError(f"{name} must have one entry per row of X, got shape {array.shape}.")
    if len(array) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, {name} has {len(array)}."
        )


def _encode(labels: Array) -> tuple[Array, Indices]:
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: y has dtype {labels.dtype}.")
    if labels.dtype.kind == "O":
        _check_label_objects(labels)
        if not isinstance(labels[0], str):
            return _encode(np.array(labels.tolist()))
        classes = sorted(set(labels))  # hashing is far faster than sorting every object
        places = {label: place for place, label in enumerate(classes)}
        return np.array(classes, object), np.fromiter(map(places.get, labels), np.int64)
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
        return np.flatnonzero(present).astype(labels.dtype), (present.cumsum() - 1)[whole]
    return np.unique(labels, return_inverse=True)


def _check_label_objects(labels: Array) -> None:
    if all(issubclass(kind, str) for kind in set(map(type, labels))):
        return
    for row, label in enumerate(labels):
        if is_missing(label):
            raise ValueError(f"Input y contains NaN or a missing label in row {row}.")
    for row, label in enumerate(labels):
        number = isinstance(label, int | float | np.number | np.bool_)
        if isinstance(labels[0], str) != isinstance(label, str) or not (
            isinstance(label, str) or (number and np.asarray(label).dtype.kind != "O")
        ):
            raise TypeError(
                f"Unknown label type: y holds {label!r:.40} in row {row}. Labels must be all "
                "strings or all numbers."
            )
