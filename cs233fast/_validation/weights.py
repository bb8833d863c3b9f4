"""Weights of rows and of classes."""

import math
from typing import Any

import numpy as np

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._validation.matrix import check_values
from cs233fast._validation.reading import as_numbers
from cs233fast.exceptions import InvalidError


def as_sample_weight(sample_weight: Any, n_rows: int, signed: bool = False) -> Floats | None:
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight").astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim == 1 and len(weights) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}."
        )
    if weights.ndim > 1:
        raise ValueError(
            "Sample weights must be 1D array or scalar: sample_weight must have one entry per row "
            f"of X, got shape {weights.shape}."
        )
    check_values(weights, "sample_weight")
    for row in np.flatnonzero(weights < 0)[: not signed]:
        raise ValueError(
            f"Negative values in data passed to `sample_weight`: it is negative in row {row}: "
            f"{weights[row]:g}."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero.")
    return weights


def weights_or_ones(sample_weight: Any, n_rows: int) -> Floats:
    weights = as_sample_weight(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


def relative_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Return weights of which only the ratios matter, so that no total can overflow."""
    weights = as_sample_weight(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else scaled_weights(weights, weights > 0)[0]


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


def weighted_c(C: float, sample_weight: Any, n_rows: int, by_class: Floats | float = 1.0) -> Floats:
    """Return each row's own C. A weight of zero gives 0, even if C is infinite."""
    weights = weights_or_ones(sample_weight, n_rows)
    counted = (weights > 0) & (by_class > 0)
    if not counted.any():
        raise ValueError("class_weight leaves every row with a weight of zero.")
    with np.errstate(all="ignore"):  # what overflows or underflows is refused below
        bounds = np.where(counted, C * weights * by_class, 0.0)
    if math.inf > C and not 1e-150 <= bounds[counted].min() <= bounds.max() <= 1e150:
        raise ValueError("C times each non-zero weight must lie between 1e-150 and 1e150.")
    return bounds


def scaled_weights(weights: Floats, counted: Array) -> tuple[Floats, int]:
    """Return the weights over 2**exponent, which brings the largest near 1, and that exponent."""
    exponent = int(np.frexp(weights.max())[1])
    with np.errstate(under="ignore"):  # `ldexp` is slow, and 2**-exponent may be out of range
        scaled = weights * 2.0 ** -(exponent // 2)
        scaled *= 2.0 ** (exponent // 2 - exponent)
    if not (np.isfinite(scaled).all() and scaled.min(where=counted, initial=1) >= 1e-150):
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
    labels = classes.tolist()
    unknown = class_weight.keys() - set(labels)
    if unknown and set(labels) - class_weight.keys():  # a fold may lack a class
        raise InvalidError(f"class_weight names labels that are not in y: {list(unknown)}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)


def balanced_weights(class_totals: Array, total: float, n_classes: Any) -> Floats:
    shares = n_classes * class_totals
    return np.asarray(total / np.where(shares > 0, shares, math.inf))
