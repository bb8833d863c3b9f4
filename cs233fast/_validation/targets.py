"""Labels, regression targets and weights."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from cs233fast._core.arrays import Array, Floats, Indices
from cs233fast._validation.caller import warn
from cs233fast._validation.matrix import as_array, as_numbers, check_values, is_missing
from cs233fast._validation.parameters import check_number


def as_targets(y: Any, n_rows: int) -> Floats:
    """Return a float64 copy of one target, or of one column per target."""
    _require(y)
    targets = as_numbers(y, "y").astype(np.float64, order="C")
    _check_shape(targets, "y", n_rows, most_dimensions=2)
    check_values(targets, "y")
    return targets


def as_labels(y: Any, n_rows: int) -> tuple[list[Array], Indices]:
    """Return each output's sorted classes, and the labels as places in them, a column each."""
    _require(y)
    labels = as_array(y, "y")
    _check_shape(labels, "y", n_rows, most_dimensions=2)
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


def as_sample_weight(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight").astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    _check_shape(weights, "sample_weight", n_rows, most_dimensions=1)
    check_values(weights, "sample_weight")
    for row in np.flatnonzero(weights < 0)[:1]:
        raise ValueError(f"sample_weight is negative in row {row}: {weights[row]:g}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero.")
    return weights


def weights_or_ones(sample_weight: Any, n_rows: int) -> Floats:
    weights = as_sample_weight(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


def row_weights(
    class_weight: Any, classes: Array, codes: Indices, sample_weight: Floats | None
) -> Floats | None:
    """Combine both kinds of weight, scaled by a power of two so that no total can overflow."""
    if class_weight is None and sample_weight is None:
        return None
    weights = np.ones(len(codes)) if sample_weight is None else sample_weight
    counted = weights > 0
    with np.errstate(all="ignore"):  # what overflows or underflows is refused below
        if class_weight is not None:
            by_class = class_weights(class_weight, classes, codes, sample_weight)[codes]
            weights, counted = weights * by_class, counted & (by_class > 0)
    if not counted.any():
        raise ValueError("class_weight leaves every row with a weight of zero.")
    return scaled_weights(weights, counted)[0]


def row_limits(C: float, sample_weight: Any, n_rows: int, by_class: Floats | float = 1.0) -> Floats:
    """Return each row's own C. A weight of zero gives 0, even if C is infinite."""
    weights = weights_or_ones(sample_weight, n_rows)
    counted = (weights > 0) & (by_class > 0)
    if not counted.any():
        raise ValueError("class_weight leaves every row with a weight of zero.")
    with np.errstate(all="ignore"):  # what overflows or underflows is refused below
        limits = np.where(counted, C * weights * by_class, 0.0)
    if math.inf > C and not 1e-150 <= limits[counted].min() <= limits.max() <= 1e150:
        raise ValueError("C times each non-zero weight must lie between 1e-150 and 1e150.")
    return limits


def scaled_weights(weights: Floats, counted: Array) -> tuple[Floats, int]:
    """Return the weights over 2**exponent, which brings the largest near 1, and that exponent."""
    exponent = int(np.frexp(weights.max())[1])
    with np.errstate(under="ignore"):
        scaled = np.ldexp(weights, -exponent)
    if not (np.isfinite(scaled).all() and scaled[counted].min() >= 1e-150):
        raise ValueError("The non-zero weights must lie within a factor of 1e150 of each other.")
    return scaled, exponent


def class_weights(
    class_weight: Any, classes: Array, codes: Indices, sample_weight: Floats | None
) -> Floats:
    """Return a weight per class. "balanced" gives every class the same total weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, sample_weight, len(classes))
        return balanced_weights(totals, totals.sum(), np.count_nonzero(totals))
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}.")
    labels = classes.tolist()
    unknown = class_weight.keys() - set(labels)
    if unknown and set(labels) - class_weight.keys():  # spare keys alone suit a fold of the data
        raise ValueError(f"class_weight names labels that are not in y: {list(unknown)}.")
    for label, weight in class_weight.items():
        check_number(f"class_weight[{label!r}]", weight, 0, 1e150)
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)


def balanced_weights(class_totals: Array, total: float, n_classes: Any) -> Floats:
    shares = n_classes * class_totals
    return np.asarray(total / np.where(shares > 0, shares, math.inf))


def _require(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def _check_shape(array: Array, name: str, n_rows: int, most_dimensions: int) -> None:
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
