"""Kernel parameters, the caller's kernel functions, and the objects that those may take."""

from collections.abc import Callable, Mapping, Set
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Array, Floats, frozen
from cs233fast._core.data.sparse import table_of
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._kernels.distance.base import all_pairs, rows_of
from cs233fast._kernels.gram.formula import (
    ADDITIVE_CHI2,
    CHI2,
    COSINE,
    FRACTIONAL,
    LAPLACIAN,
    LINEAR,
    POLYNOMIAL,
    RBF,
    SIGMOID,
    Formula,
)
from cs233fast._validation.matrix import as_matrix, check_shape, refuse_dask
from cs233fast._validation.parameters import (
    check_number,
    check_option,
    check_positive,
)
from cs233fast._validation.reading import LARGEST_VALUE, as_array, as_numbers
from cs233fast._validation.rounding import RoundingCheck, check_rounding
from cs233fast._validation.tables import as_sparse
from cs233fast.exceptions import InvalidError

MOST_DEGREE = 1000
KINDS = {
    "linear": LINEAR,
    "poly": POLYNOMIAL,
    "polynomial": POLYNOMIAL,
    "rbf": RBF,
    "sigmoid": SIGMOID,
    "cosine": COSINE,
    "laplacian": LAPLACIAN,
    "chi2": CHI2,
    "additive_chi2": ADDITIVE_CHI2,
}
_KEYWORDS = {
    LINEAR: (),
    POLYNOMIAL: ("gamma", "degree", "coef0"),
    RBF: ("gamma",),
    SIGMOID: ("gamma", "coef0"),
    COSINE: (),
    LAPLACIAN: ("gamma",),
    CHI2: ("gamma",),
    ADDITIVE_CHI2: (),
}
_BLOCK_VALUES = 1 << 16


def check_keywords(metric: Any, keywords: Mapping[str, Any], filtered: bool) -> dict[str, Any]:
    """Return the keywords that the kernel takes, less a `gamma` of None."""
    taken = _KEYWORDS[KINDS[check_option("metric", metric, KINDS)]]
    if not filtered and (unknown := sorted(keywords.keys() - taken)):
        raise InvalidError(
            f"The {metric} kernel takes no {unknown[0]}. filter_params=True ignores it."
        )
    given = {name: keywords[name] for name in taken if name in keywords}
    return {name: value for name, value in given.items() if name != "gamma" or value is not None}


def check_formula(name: str, gamma: Any, degree: Any, coef0: Any) -> Formula:
    whole = check_number("degree", degree, 0, MOST_DEGREE).is_integer()
    kind = FRACTIONAL if KINDS[name] == POLYNOMIAL and not whole else KINDS[name]
    return Formula(
        kind,
        check_number("gamma", gamma, 0, np.finfo(float).max),
        check_number("coef0", coef0, -LARGEST_VALUE, LARGEST_VALUE),
        float(degree) if kind == FRACTIONAL else int(degree),
    )


def check_cache_size(megabytes: Any) -> int:
    """Return the size in bytes."""
    return int(min(check_positive("cache_size", megabytes), 2**40) * 2**20)


def resolve_gamma(gamma: Any, X: Array | None, weights: Floats | None) -> Any:
    """Turn None, "auto" and "scale" into numbers. X is None if the kernel has no use for them."""
    if not isinstance(gamma, str | None):
        return gamma
    rule = "auto" if gamma is None else check_option("gamma", gamma, ("scale", "auto"))
    if X is None:
        return 1.0
    if rule == "auto":
        return 1 / X.shape[1]
    weights = np.ones(X.shape[0]) if weights is None else weights
    variance = (_variance if isinstance(X, np.ndarray) else _sparse_variance)(X, weights)
    if 0 < variance < 1e-300:
        raise ValueError(f"X has a variance of {variance:g}, which is out of range. Rescale it.")
    return 1 / (X.shape[1] * variance) if variance else 1.0


def _variance(X: Array, weights: Floats) -> float:
    """Return the variance of all the values, with the rows weighted, and with no copy of X."""
    shares, counted = weights / weights.sum() / X.shape[1], np.flatnonzero(weights)
    blocks: list[Any] = row_blocks(len(counted), _BLOCK_VALUES // X.shape[1])
    blocks = blocks if len(counted) == len(X) else [counted[rows] for rows in blocks]

    def mean_power(centre: float, power: int) -> float:
        deviations = ((np.subtract(X[rows], centre, dtype=np.float64), rows) for rows in blocks)
        return float(sum(np.einsum("ij,i->", d**power, shares[rows]) for d, rows in deviations))

    first = float(X[weights.argmax(), 0])
    return mean_power(first + mean_power(first, 1), 2)


def _sparse_variance(X: Any, weights: Floats) -> float:
    shares, counts = weights / weights.sum() / X.shape[1], np.diff(X.indptr)
    by_entry, of_zeros = np.repeat(shares, counts), (shares * (X.shape[1] - counts)).sum()
    entries = slice(*X.indptr[weights.argmax() :][:2])
    first = float(X.data[entries][X.indices[entries] == 0].sum())
    mean = first + ((by_entry * (X.data - first)).sum() - of_zeros * first)
    return float((by_entry * np.square(X.data - mean)).sum() + of_zeros * mean**2)


def is_table(X: Any) -> bool:
    """Return whether X is meant as rows of numbers, rather than as a list of other things."""
    if scipy.sparse.issparse(X):
        return True
    try:
        return as_numbers(X, "X").ndim == 2
    except (TypeError, ValueError):
        return False


def as_arguments(X: Any, rounding: RoundingCheck = check_rounding) -> Any:
    """Return a clean matrix, or X's own integers: the caller's kernel may index by them."""
    refuse_dask(X, "X")
    if scipy.sparse.issparse(X):
        return as_sparse(X, "X", rounding=rounding).stored()
    given = as_numbers(X, "X")
    if given.dtype.kind == "f":
        return as_matrix(X, "X", rounding=rounding)
    check_shape(given.shape, "X")
    return frozen(given)


def as_objects(X: Any) -> Array:
    """Return the items of a sequence, or the rows of a table, untouched in an object array."""
    if isinstance(X, str | bytes | Mapping | Set) or not hasattr(X, "__len__"):
        raise TypeError(f"X must be a sequence of objects, got {type(X).__name__}.")
    items = as_array(X, "X") if hasattr(X, "shape") else X
    if len(items) == 0:
        raise ValueError("X is empty: it has 0 sample(s) while a minimum of 1 is required.")
    return np.fromiter(items, object, len(items))


def checked_blocks(function: Callable[[Any, Any], Any]) -> Callable[[Array, Array], Floats]:
    """Wrap a kernel on two sets of points. It is given matrices, or lists of other objects."""

    def block(left: Array, right: Array) -> Floats:
        arguments = (list(points) if points.dtype == object else points for points in (left, right))
        result = function(*arguments)
        result = result.toarray() if scipy.sparse.issparse(result) else result
        values = np.asarray(as_numbers(result, "The kernel's result"), np.float64)
        if values.shape != (shape := (left.shape[0], right.shape[0])):
            raise ValueError(
                f"The kernel returned shape {values.shape} for {shape[0]} and {shape[1]} "
                "points. It must return one number for each pair."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel returned NaN or infinity.")
        return values

    return block


def on_blocks(function: Any, keywords: Mapping[str, Any]) -> Callable[[Any, Any], Any]:
    """Wrap a kernel that takes either two sets of points or two points. A trial tells which."""

    def block(left: Any, right: Any) -> Any:
        # One sparse row is a matrix, so only two tell.
        trial, n_tried = ([0, 0], 2) if scipy.sparse.issparse(left) else (slice(1), 1)
        try:
            takes_sets = np.shape(function(left[trial], right[:1], **keywords)) == (n_tried, 1)
        except Exception:  # a real fault shows again below
            takes_sets = False
        if takes_sets:
            return function(left, right, **keywords)
        rows = (rows_of(table_of(x)) if scipy.sparse.issparse(x) else x for x in (left, right))
        return all_pairs(partial(function, **keywords), *rows)

    return block


def checked_pairs(function: Callable[[Any, Any], Any]) -> Callable[[Array, Array], Floats]:
    """Wrap a kernel on two objects as one on two sets of them."""
    return checked_blocks(lambda left, right: [[function(a, b) for b in right] for a in left])
