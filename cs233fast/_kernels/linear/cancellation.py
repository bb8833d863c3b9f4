"""Refusing a classifier whose far rows need scores that float64 cannot hold."""

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices


def allowed_gap(tol: float) -> float:
    """Return the share of the objective by which a model may miss the optimum, and be kept."""
    return min(max(tol, 1e-4), 0.5)


def cancellation_error(
    multipliers: Floats, distances: Floats, rows: Indices | None = None
) -> ValueError:
    """Name the first row whose term in the weights is huge: its multiplier times its distance."""
    terms = multipliers * (distances - 1) if multipliers[distances > 1].any() else distances
    opposed = np.flatnonzero(terms >= terms.max() / 1000)
    return ValueError(
        f"Row {(opposed if rows is None else rows[opposed]).min()} is one of several that lie far "
        "from the rest and contradict each other. Their scores would need huge terms to cancel, "
        "beyond the precision of float64. If they hold a placeholder for missing values, drop or "
        "impute it."
    )
