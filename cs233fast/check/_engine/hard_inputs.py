"""Inputs that break sound textbook code: why each does, and the same case without it."""

from collections.abc import Iterator

import numpy as np

from cs233fast.check._engine.findings import Array
from cs233fast.check._engine.subject import POINTS, Case, is_numeric

OFFSETS = "large offsets"
UNSCALED = "unscaled columns"
ZERO_DISTANCE = "a query equal to a row"
ONE_COLUMN = "one column"
_FAR = 100  # an offset of this many times the spread is large

# An algorithm's `HARD_INPUTS` adds those that only its subjects' `hazard` names.
EXPLANATIONS = {
    OFFSETS: "The rows are far from the origin, as timestamps are. There |a|^2 - 2ab + |b|^2 and "
    "X.T @ X lose their digits to cancellation, and a relative tolerance such as np.allclose's "
    "takes every move for none. Subtract the mean first.",
    UNSCALED: "It is right once the same columns are moved near the origin and rescaled. A fixed "
    "step converges only on data of the scale that it suits: standardise, or choose the step from "
    "the data.",
    ZERO_DISTANCE: "The distance is zero, so dividing by it fails, and |a|^2 - 2ab + |b|^2 can "
    "round below zero, where the root is NaN. Clip it at zero.",
    ONE_COLUMN: "np.cov and squeeze drop an axis of length one, and there is no second column to "
    "index.",
    "ties": "Small whole numbers make distances, scores and column values exactly equal, and can "
    "make columns dependent.",
    "near ties": "Multiples of 0.1 make sums that are equal on paper and differ by rounding, so == "
    "and a strict < go either way.",
    "equidistant rows": "Rows are unit vectors along the axes, so many distances and eigenvalues "
    "are equal, and a column can be constant.",
    "duplicates": "Rows repeat, so distances are zero, matrices are singular, and equal rows can "
    "have different labels.",
    "identical rows": "All rows are the same, so every distance and variance is zero, and nothing "
    "can be divided by them or inverted.",
    "zero rows": "Some rows are all zeros, so they have no direction and no length to divide by.",
    "one row": "There is no second row, n - 1 is zero, X.T @ X is singular, and squeeze drops "
    "the axis.",
    "more columns than rows": "X.T @ X and the covariance are singular, so they have no inverse. "
    "Use lstsq, pinv or the SVD.",
    "large scores": "exp overflows above 709. Subtract the largest score first.",
}


def near_the_origin(case: Case) -> Case | None:
    """Return the case with its large offsets taken off, if it has any.

    The rows end up beside the origin, not around it: code that forgets to centre must still fail.
    """
    names = [name for name in POINTS if is_numeric(case.get(name))]
    if not names:
        return None
    points = np.vstack([case[name] for name in names]).astype(np.float64)
    axis = 0 if case[names[0]].ndim == 2 else None
    least, spread = points.min(axis=axis), _or_one(np.ptp(points, axis=axis))
    shift = np.where(np.abs(least) > _FAR * spread, least - spread, 0)
    return {**case, **{name: case[name] - shift for name in names}} if shift.any() else None


def off_the_rows(case: Case) -> Case | None:
    """Return the case with each query that equals a row moved a little, if there is one."""
    if "queries" not in case or not case.keys() & {"k", "radius"}:
        return None
    X, queries = case["X"], case["queries"]
    rows = set(map(tuple, X.tolist()))
    copies = np.array([tuple(query) in rows for query in queries.tolist()])
    nudge = 1e-3 * _or_one(np.ptp(X, axis=0))
    return {**case, "queries": queries + np.outer(copies, nudge)} if copies.any() else None


def rescaled(case: Case) -> Iterator[Case]:
    """Yield the case in a few scales, none standard: code that forgets to undo one must fail."""
    X = case["X"]
    standard = (X - X.mean(axis=0)) / _or_one(X.std(axis=0))
    for scale in (0.7, 2, 0.25):
        yield {**case, "X": (standard + 0.3) * scale}


def _or_one(spreads: Array | np.float64) -> Array:
    return np.where(spreads, spreads, 1)
