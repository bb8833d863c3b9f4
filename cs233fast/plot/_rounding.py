"""Telling the directions in which rows spread from those that hold only rounding error."""

from typing import Any

import numpy as np
import scipy.linalg

from cs233fast._core.data.arrays import Array, Floats

_HARMLESS = 1e-5  # of a column's spread: LDA ignores a direction ten times as thick


def rounding_errors(X: Any, rows: Array) -> Floats:
    """Return, for each column, a spread that rounding alone could give it."""
    names = [str(dtype).lower() for dtype in getattr(X, "dtypes", [getattr(X, "dtype", "")])]
    bits = [16 if "float16" in name else 32 if "float32" in name else 64 for name in names]
    eps = np.array([np.finfo(f"float{n}").eps for n in bits], float)
    spread = rows.std(axis=0, dtype=float)
    stored = eps * np.hypot(rows.mean(axis=0, dtype=float), spread)
    inherited = eps**0.75 * spread  # a column keeps its errors when an offset is taken out
    # The widest of many directions is wider than any one of them, the more so with few rows.
    return np.asarray((stored + inherited) * (1 + np.sqrt(rows.shape[1] / len(rows))))


def without_empty_axes(axes: Floats, centred: Floats, errors: Floats) -> Floats:
    """Set to zero each axis along which the rows show nothing new but rounding error."""
    first, second = axes.T
    if _spread(centred @ first) <= np.linalg.norm(first * errors):
        first = np.zeros_like(first)
    along = centred @ first
    along -= along.mean()
    # A computed axis leans a little towards the first, and so repeats a little of it.
    new = second - first * (along @ (centred @ second) / (along @ along or 1))
    is_empty = _spread(centred @ new) <= np.linalg.norm(np.hypot(new, second) * errors)
    return np.column_stack([first, np.zeros_like(second) if is_empty else second])


def _spread(values: Floats) -> float:
    """Return the standard deviation, by a norm that does not underflow."""
    return float(scipy.linalg.norm(values - values.mean()) / np.sqrt(len(values)))


def real_directions(centred: Floats, errors: Floats) -> Floats | None:
    """Return, as columns, the directions with more than rounding error. None means all."""
    spread = centred.std(axis=0)
    if not (errors > _HARMLESS * spread)[spread > 0].any():
        return None
    units = np.where(errors > 0, errors, 1)
    _, sizes, directions = np.linalg.svd((centred - centred.mean(axis=0)) / units, False)
    real = sizes > np.sqrt(len(centred))
    real[0] = True  # LDA needs a column
    return None if real.all() else np.asarray((directions[real] / units).T)
